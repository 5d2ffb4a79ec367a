"""The tutorials' networks. Pooling comes before ReLU: the same function on fewer values."""

from torch import nn

from cnnlab.errors import check_flag, check_number
from cnnlab.models.fused import BatchNorm2d, Conv2d, FusingSequential
from cnnlab.models.layers import Dropout, Head, MaxPool, Shape


class _Stack(FusingSequential):
    """Numbers its layers (conv1, conv2, ...) and fits each to what the one before it gives."""

    def __init__(self, image_shape: Shape) -> None:
        super().__init__()
        self._height, self._width, self._channels = image_shape

    def add(self, kind: str, layer: nn.Module) -> None:
        number = sum(name.rstrip("0123456789") == kind for name in self._modules) + 1
        self.add_module(f"{kind}{number}", layer)

    def conv(self, filters: int, padded: bool = True) -> None:
        padding = int(padded or min(self._height, self._width) < 6)  # Tiny images would vanish.
        self.add("conv", Conv2d(self._channels, filters, 3, padding=padding))
        self._height, self._width = self._height + 2 * padding - 2, self._width + 2 * padding - 2
        self._channels = filters

    def pool(self) -> None:
        if min(self._height, self._width) > 1:
            self.add("pool", MaxPool())
            self._height, self._width = self._height // 2, self._width // 2

    def relu(self) -> None:
        self.add("relu", nn.ReLU(inplace=True))

    def norm(self) -> None:
        kind = nn.BatchNorm1d if "flatten" in self._modules else BatchNorm2d
        self.add("norm", kind(self._channels))

    def dropout(self, rate: float) -> None:
        check_number("model.dropout", rate, most=0.98)
        if rate:
            self.add("dropout", Dropout(rate))

    def dense(self, units: int) -> None:
        self.add_module("flatten", nn.Flatten())
        self.add("dense", nn.Linear(self._height * self._width * self._channels, units))
        self._channels = units
        self.relu()

    def finish(self, class_count: int) -> None:
        self.add_module("head", Head(self._channels, class_count))


def cnn3block(image_shape: Shape, class_count: int, dropout: float = 0.25) -> nn.Module:
    net = _Stack(image_shape)
    for filters in (32, 64, 128):
        net.conv(filters)
        net.relu()
        net.norm()
        net.conv(filters)
        net.pool()
        net.relu()
        net.dropout(dropout)
    net.dense(256)
    net.norm()
    net.dropout(2 * dropout)
    net.finish(class_count)
    return net


def cnn2block(image_shape: Shape, class_count: int, dropout: float = 0.25) -> nn.Module:
    net = _Stack(image_shape)
    for filters in (32, 64):
        net.conv(filters)
        net.relu()
        net.conv(filters)
        net.pool()
        net.relu()
        net.dropout(dropout)
    net.dense(512)
    net.dropout(2 * dropout)
    net.finish(class_count)
    return net


def mnist_cnn(image_shape: Shape, class_count: int) -> nn.Module:
    net = _Stack(image_shape)
    for filters in (32, 64):
        net.conv(filters, padded=False)
        net.pool()
        net.relu()
    net.dense(64)
    net.finish(class_count)
    return net


def weather_cnn(
    image_shape: Shape, class_count: int, batch_norm: bool = False, dropout: float = 0
) -> nn.Module:
    check_flag("model.batch_norm", batch_norm)
    net = _Stack(image_shape)
    for filters in (16, 32, 64):
        net.conv(filters, padded=False)
        net.pool()
        if batch_norm:
            net.norm()
        net.relu()
    net.dense(1024)
    net.dropout(dropout)
    net.finish(class_count)
    return net


def imitate_keras(network: nn.Module) -> None:
    """Keras's initial weights and BatchNorm settings. Its momentum lags badly on short runs."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.momentum, layer.eps = 0.01, 1e-3
        elif isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
