"""The weather tutorial's loop, which decodes in every epoch. Prints the test accuracy."""

import csv
import sys
from pathlib import Path

import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

folder, split_file = map(Path, sys.argv[1:3])
rows = list(csv.DictReader(split_file.read_text().splitlines()))
classes = sorted({row["label"] for row in rows})
prepare = transforms.Compose(
    [transforms.Resize((96, 96)), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
)


class Side(Dataset):
    def __init__(self, name: str) -> None:
        self.rows = [row for row in rows if row["split"] == name]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        row = self.rows[index]
        return prepare(Image.open(folder / row["image"]).convert("RGB")), classes.index(
            row["label"]
        )


@torch.no_grad()
def accuracy(side: Side) -> float:
    return sum(int((net(x).argmax(1) == y).sum()) for x, y in DataLoader(side, 16)) / len(side)


torch.manual_seed(0)
net = nn.Sequential()
for before, filters in ((3, 16), (16, 32), (32, 64)):
    net.extend([nn.Conv2d(before, filters, 3), nn.ReLU(), nn.MaxPool2d(2)])
net.extend([nn.Flatten(), nn.Linear(6400, 1024), nn.ReLU(), nn.Linear(1024, len(classes))])
optimizer = torch.optim.Adam(net.parameters(), 5e-4)
for _ in range(20):
    for images, labels in DataLoader(Side("train"), 16, shuffle=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(images), labels).backward()
        optimizer.step()
    accuracy(Side("val"))
print(accuracy(Side("test")))
