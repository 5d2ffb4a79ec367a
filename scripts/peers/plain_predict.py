"""A plain PIL and torchvision loop over a folder, with the model of a default cnnlab run."""

import sys
from pathlib import Path

import torch
from PIL import Image
from plain_model import load

classes, prepare, logits = load(sys.argv[2])
files = sorted(Path(sys.argv[1]).iterdir())
for start in range(0, len(files), 8):  # Larger batches leave the cache, and are slower.
    batch = torch.stack([prepare(Image.open(f).convert("RGB")) for f in files[start : start + 8]])
    for number in logits(batch).argmax(1).tolist():
        print(classes[number])
