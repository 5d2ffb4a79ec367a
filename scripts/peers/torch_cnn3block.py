"""cnn3block in a plain fp32 loop, or in stock Lightning. Prints the seconds of one warm epoch."""

import sys
import time

import cifar_arrays
import lightning
import torch
from PIL import Image
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import ToTensor


def network() -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, width in ((3, 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(before, width, 3, padding=1), nn.ReLU(True), nn.BatchNorm2d(width)]
        layers += [nn.Conv2d(width, width, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2)]
        layers += [nn.Dropout(0.25)]
    layers += [nn.Flatten(), nn.Linear(2048, 256), nn.ReLU(), nn.BatchNorm1d(256), nn.Dropout(0.5)]
    return nn.Sequential(*layers, nn.Linear(256, 10))


def plain_epoch() -> float:
    def batches(pattern: str) -> list[tuple[torch.Tensor, torch.Tensor]]:
        images, labels = map(torch.from_numpy, cifar_arrays.read(sys.argv[1], pattern))
        pixels = images.permute(0, 3, 1, 2).contiguous() / 255
        return list(zip(pixels.split(128), labels.split(128), strict=True))

    net = network()
    optimizer = torch.optim.Adam(net.parameters())

    def train_on(pairs: list[tuple[torch.Tensor, torch.Tensor]]) -> None:
        for images, labels in pairs:
            optimizer.zero_grad()
            functional.cross_entropy(net(images), labels).backward()
            optimizer.step()

    train, held_out = batches("data_batch_*.bin"), batches("test_batch.bin")
    train_on(train[:20])
    start = time.perf_counter()
    train_on(train)
    net.eval()
    with torch.inference_mode():
        for images, labels in held_out:
            functional.cross_entropy(net(images), labels)
    return time.perf_counter() - start


class Cifar(Dataset):
    """Does for each image what torchvision's CIFAR10 does with ToTensor."""

    def __init__(self, pattern: str) -> None:
        self.images, self.labels = cifar_arrays.read(sys.argv[1], pattern)
        self.transform = ToTensor()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.images[index])), self.labels[index]


class Stock(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = network()

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.log("loss", functional.cross_entropy(self.net(batch[0]), batch[1]))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


def lightning_epoch() -> float:
    train = DataLoader(Cifar("data_batch_*.bin"), 128, shuffle=True)
    held_out = DataLoader(Cifar("test_batch.bin"), 128)
    lean = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    module = Stock()
    lightning.Trainer(max_steps=20, accelerator="cpu", **lean).fit(module, train)
    start = time.perf_counter()
    lightning.Trainer(max_epochs=1, accelerator="cpu", **lean).fit(module, train, held_out)
    return time.perf_counter() - start


print({"plain": plain_epoch, "lightning": lightning_epoch}[sys.argv[2]]())
