from pathlib import Path

import numpy as np
import torch
from altering import scene
from making import cli, metrics, photo_folder, save
from PIL import Image, ImageDraw, ImageOps

from cnnlab.data.augment import Augment
from cnnlab.data.augment_check import harmful_augmentations
from cnnlab.data.photos.module import Photos

QUICK = ["data=photos", "model=mnist_cnn", "data.size=24", "epochs=1", "report=false"]


def wedges(root, angles, count=40, first=0):
    """A bright triangle on a busy ground, pointing as its class says."""
    for name, angle in angles.items():
        for n in range(first, first + count):
            random, image = np.random.default_rng([angle, n]), scene([angle, n], (48, 48))
            circle = (*random.uniform(18, 30, 2), random.uniform(10, 16))
            ImageDraw.Draw(image).regular_polygon(circle, 3, angle, fill="white")
            save(image, Path(root, name, f"{n}.png"))
    return root


def harmful(path, **effects):
    splits = Photos(path=path).splits
    found = harmful_augmentations(splits.train, Augment(**effects))
    return {name: {splits.classes[n] for n in pair} for name, pair in found.items()}


def test_only_what_turns_one_class_into_another_is_found():
    wedges("sideways", {"left": 90, "right": 270, "up": 0})
    wedges("upright", {"up": 0, "down": 180})
    assert harmful("sideways", flip=True, shift=3, jitter=0.2) == {"flip": {"left", "right"}}
    assert harmful("upright", flip=True, rotation=180) == {"rotation": {"up", "down"}}
    assert not harmful(photo_folder("tints", {"a": 30, "b": 30}), flip=True, rotation=30)


def mirrors(run):
    return torch.load(Path(run, "checkpoints/last.ckpt"))["cnnlab"]["blueprint"]["mirror"]


def test_the_flip_stays_out_through_resuming_and_a_batch_too_small_to_tell():
    wedges("p", {"left": 90, "right": 270})
    assert "augment.flip is left out" in cli("train", *QUICK, "data.path=p", "run_dir=run")
    cli("train", "resume=run", "epochs=2")
    wedges("few", {"left": 90, "right": 270}, count=3, first=50)
    cli("train", "finetune=run", "data.path=few", "epochs=1", "report=false", "run_dir=tuned")
    assert not mirrors("run") and not mirrors("tuned")
    cli("train", *QUICK, "data.path=p", "augment.verify=false", "run_dir=forced")
    assert mirrors("forced") and "left out" not in " ".join(metrics("forced")["notes"])


def test_a_class_made_by_mirroring_the_other_is_found():
    for photo in Path(wedges("p", {"right": 270}), "right").iterdir():
        save(ImageOps.mirror(Image.open(photo)), Path("p/left", photo.name))
    assert len(np.unique(Photos(path="p").splits.train.families)) <= 40
    assert harmful("p", flip=True, shift=3) == {"flip": {"left", "right"}}
