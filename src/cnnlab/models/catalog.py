"""Building a network from its name in the catalog, or from the dotted path of a user's own."""

from inspect import Parameter
from typing import Any

from torch import nn

from cnnlab.config.model import NETWORKS, check_network
from cnnlab.config.targets import bind, call, parameters_of
from cnnlab.errors import UserError


def build_network(
    network: str, image_shape: tuple[int, int, int], class_count: int, options: dict[str, Any]
) -> nn.Module:
    """Ours take the shape and class count first. torchvision's and timm's take `num_classes`."""
    check_network("model.network", network)
    bound = bind("model", options | {"_target_": NETWORKS.get(network, network)})
    parameters = parameters_of(bound)
    required = [p for p in parameters.values() if p.default is p.empty]
    takes_only_keywords = [p.kind for p in required] == [Parameter.VAR_KEYWORD]
    if "image_shape" not in parameters and ("num_classes" in parameters or takes_only_keywords):
        built = call("model", bound, num_classes=class_count)
    else:
        built = call("model", bound, image_shape, class_count)
    if not isinstance(built, nn.Module):
        raise UserError(f"The network {network} gives a {type(built).__name__}, and no nn.Module.")
    return built
