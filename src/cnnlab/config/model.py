"""The settings under `model`. Its other keys are the network's own arguments."""

from dataclasses import dataclass

from cnnlab.config.data import size_of_at_least
from cnnlab.config.setting import Settings, setting
from cnnlab.errors import check_flag, unknown

CLASSIFIER = "cnnlab.models.classifier.Classifier"
# Checkpoints store these names, so the code behind them is free to move.
NETWORKS = {
    "cnn2block": "cnnlab.models.tutorial.cnn2block",
    "cnn3block": "cnnlab.models.tutorial.cnn3block",
    "mnist_cnn": "cnnlab.models.tutorial.mnist_cnn",
    "weather_cnn": "cnnlab.models.tutorial.weather_cnn",
    "resnet20": "cnnlab.models.residual.resnet20",
    "se_resnet20": "cnnlab.models.residual.se_resnet20",
    "resnet18": "cnnlab.models.residual.resnet18",
    "densenet": "cnnlab.models.residual.densenet",
    "speednet": "cnnlab.models.speednet.SpeedNet",
    "pretrained": "cnnlab.models.pretrained.Pretrained",
}


def check_network(key: str, network: object) -> None:
    if str(network) not in NETWORKS and "." not in str(network):
        raise unknown(key, network, NETWORKS)


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    prefix = "model."

    network: str | None = setting(
        None, "a shipped network's name, or the dotted path of your own", check_network
    )
    symmetric: bool = setting(False, "pixels in [-1, 1] and not [0, 1]", check_flag)
    keras: bool = setting(False, "Keras's initial weights and BatchNorm settings", check_flag)


@dataclass(frozen=True, kw_only=True)
class PretrainedSettings(ModelSettings):
    name: str = setting("tf_efficientnetv2_b0.in1k", "pretrained: the backbone's name in timm")
    weights: str | None = setting(
        None, "pretrained: a local file, in place of the hub", kind="path"
    )
    size: int | list[int] | None = setting(
        None, "pretrained: the size that it works at; its own unless given", size_of_at_least(32)
    )
