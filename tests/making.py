"""Inputs for tests, and ways to run the command line on them."""

import contextlib
import csv
import gzip
import io
import json
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from cnnlab.cli import main

ROOT = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-m", "cnnlab"]


def cli(*words, status=0):
    """Run the command line in this process, and return all that it printed."""
    printed, actual = io.StringIO(), 0
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            main([str(word) for word in words])
        except SystemExit as stop:
            actual = stop.code
    assert actual == status, printed.getvalue()
    return printed.getvalue()


def shell(*words, status=0, command=COMMAND, **options):
    """The same in a process of its own."""
    done = start(*words, command=command, **options)
    printed = done.communicate(timeout=240)[0]
    assert done.returncode == status and "Traceback" not in printed, printed
    return printed


def start(*words, command=COMMAND, **options):
    return subprocess.Popen(
        [*command, *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)


def metrics(run):
    return json.loads(Path(run, "metrics.json").read_text())


def rows(file):
    with Path(file).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def weights(run, name="last"):
    return torch.load(Path(run, "checkpoints", f"{name}.ckpt"), weights_only=True)["state_dict"]


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def snapshot(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def picture(seed, tint=None, size=(48, 40)):
    """Smooth random blotches, unlike those of any other seed, and strong in the channel `tint`."""
    coarse = np.random.default_rng(seed).integers(0, 255 if tint is None else 120, (9, 9, 3))
    if tint is not None:
        coarse[..., tint % 3] += 130
    return Image.fromarray(coarse.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def save(image, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return Path(path)


def files(root, names):
    for name in names:
        save(picture(zlib.crc32(name.encode())), Path(root, name), format="JPEG")
    return Path(root)


def photo_folder(root, counts, seed=0):
    for tint, (name, count) in enumerate(counts.items()):
        for number in range(count):
            save(picture([seed, tint, number], tint), Path(root, name, f"{number}.jpg"))
    return Path(root)


def idx_files(folder, zipped=True, seed=0):
    random, arrays = np.random.default_rng(seed), {}
    Path(folder).mkdir(parents=True, exist_ok=True)
    for side, count in (("train", 60), ("t10k", 20)):
        arrays[f"{side}-images-idx3-ubyte"] = random.integers(0, 256, (count, 28, 28), np.uint8)
        arrays[f"{side}-labels-idx1-ubyte"] = (np.arange(count) % 10).astype(np.uint8)
    for name, array in arrays.items():
        content = (
            bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
        )
        Path(folder, name + ".gz" * zipped).write_bytes(
            gzip.compress(content) if zipped else content
        )
    return arrays


def mnist_c_folder(root, names=("fog", "identity", "rotate")):
    for number, name in enumerate(names):
        Path(root, name).mkdir(parents=True)
        for side, count in (("train", 50), ("test", 20)):
            pixels = np.random.default_rng(number).integers(0, 256, (count, 28, 28, 1), np.uint8)
            np.save(Path(root, name, f"{side}_images.npy"), pixels)
            np.save(Path(root, name, f"{side}_labels.npy"), np.arange(count) % 10)
    return Path(root)
