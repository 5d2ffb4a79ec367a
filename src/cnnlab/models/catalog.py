"""Networks by name. Checkpoints store these names, so the code behind them is free to move."""

import inspect
import pkgutil
from typing import TYPE_CHECKING, Any

from cnnlab.errors import UserError, unknown

if TYPE_CHECKING:
    from torch import nn

NETWORKS = {
    "cnn2block": "cnnlab.models.tutorial:cnn2block",
    "cnn3block": "cnnlab.models.tutorial:cnn3block",
    "mnist_cnn": "cnnlab.models.tutorial:mnist_cnn",
    "weather_cnn": "cnnlab.models.tutorial:weather_cnn",
    "resnet20": "cnnlab.models.residual:resnet20",
    "se_resnet20": "cnnlab.models.residual:se_resnet20",
    "resnet18": "cnnlab.models.residual:resnet18",
    "densenet": "cnnlab.models.residual:densenet",
    "speednet": "cnnlab.models.speednet:SpeedNet",
    "pretrained": "cnnlab.models.pretrained:Pretrained",
}


def check_network(network: str) -> None:
    """It is a name above, or the dotted path of the user's own class."""
    if network not in NETWORKS and "." not in network:
        raise unknown("model.network", network, NETWORKS)


def build_network(
    network: str, image_shape: tuple[int, int, int], class_count: int, options: dict[str, Any]
) -> "nn.Module":
    check_network(network)
    try:
        build = pkgutil.resolve_name(NETWORKS.get(network, network))
    except (ImportError, AttributeError) as error:
        raise UserError(f"Cannot import the network {network}: {error}.") from error
    try:
        inspect.signature(build).bind(image_shape, class_count, **options)
    except TypeError as error:
        raise UserError(f"The settings under model do not fit {network}: {error}.") from error
    return build(image_shape, class_count, **options)
