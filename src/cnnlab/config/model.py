"""The settings under `model`. Its other keys are the network's own arguments."""

from dataclasses import dataclass

from cnnlab.config.data import sides_of, size_of_at_least
from cnnlab.config.setting import Check, Node, Settings, one_of, setting
from cnnlab.errors import UserError, check_flag, unknown

CLASSIFIER = "cnnlab.models.classifier.Classifier"
DEFAULT_BACKBONE = "tf_efficientnetv2_b0.in1k"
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
    "pretrained": "cnnlab.models.pretrained.pretrained",
}


def check_network(key: str, network: object) -> None:
    if str(network) not in NETWORKS and "." not in str(network):
        raise unknown(key, network, NETWORKS)


def _check_names(key: str, names: object) -> None:
    if not names:
        raise UserError(f"{key} needs a backbone's name, such as {DEFAULT_BACKBONE}.")


def _for_each(check: Check) -> Check:
    def check_each(key: str, value: object) -> None:
        for each in value if isinstance(value, list) else [value]:
            check(key, each)

    return check_each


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
    name: str | list[str] = setting(
        DEFAULT_BACKBONE, "pretrained: the backbone's name in timm, or [several]", _check_names
    )
    weights: str | list[str] | None = setting(
        None, "pretrained: a local file, in place of the hub", kind="path"
    )
    size: int | list[int] | None = setting(
        None,
        "pretrained: the size that it works at; its own unless given",
        _for_each(size_of_at_least(32)),
    )
    head: str = setting(
        "auto",
        "pretrained: kernel or linear; auto is kernel while the backbone stays frozen",
        one_of("auto", "kernel", "linear"),
    )
    views: int | list[int] = setting(
        1, "pretrained: 2 also looks at the centre, enlarged", _for_each(one_of(1, 2))
    )

    @classmethod
    def check_values(cls, values: Node) -> None:
        super().check_values(values)
        if not isinstance(values.get("name"), list):
            for key in ("views", "weights"):
                if isinstance(values.get(key), list):
                    raise UserError(f"model.{key} takes a list only if model.name is one.")
            if values.get("size") is not None:
                sides_of("model.size", values["size"], least=32)
