"""airbench's `train94`, some number of times. Prints the last one's seconds and test accuracy."""

import os
import sys
import time
from pathlib import Path

import airbench
import cifar_arrays
import torch
from airbench.lib_airbench94 import hyp

data_dir, folder, runs = Path(sys.argv[1]).resolve(), Path(sys.argv[2]), int(sys.argv[3])
(folder / "cifar10").mkdir(parents=True, exist_ok=True)
os.chdir(folder)  # airbench looks in ./cifar10, and downloads whatever it does not find there.
for side, pattern in (("train", "data_batch_*.bin"), ("test", "test_batch.bin")):
    if not (file := Path("cifar10", f"{side}.pt")).exists():
        images, labels = map(torch.from_numpy, cifar_arrays.read(data_dir, pattern))
        torch.save({"images": images, "labels": labels, "classes": list(range(10))}, file)

# A sweep's trials share their images, so the loaders that we can make are made off the clock.
train = airbench.CifarLoader(
    "cifar10", batch_size=hyp["opt"]["batch_size"], aug=hyp["aug"], altflip=True
)
test = airbench.CifarLoader("cifar10", train=False, batch_size=2000)
seconds = accuracy = 0.0
for _ in range(runs):
    start = time.perf_counter()
    network = airbench.train94(train, verbose=False)  # Verbose, it tests after every epoch.
    accuracy = airbench.evaluate(network, test, tta_level=2)
    seconds = time.perf_counter() - start
print(seconds, accuracy)
