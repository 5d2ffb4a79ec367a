import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from making import cli, photo_folder, picture, save
from PIL import Image


@pytest.fixture(scope="session")
def spoiled_run(tmp_path_factory, backbone):
    """Its photos have odd names, three wrong labels, and a copy under a second label."""
    home = tmp_path_factory.mktemp("spoiled")
    photos = photo_folder(home / "photos", {"red": 40, "=1+1": 40, "<img src=x>": 40})
    save(picture(1, 0), photos / "=1+1" / '<b>"wrong".jpg')
    save(picture(2, 0), photos / "<img src=x>" / os.fsdecode(b"caf\xe9.jpg"))
    shutil.copy(photos / "red/0.jpg", photos / "=1+1/copy.jpg")
    turned = Image.Exif()
    turned[0x0112] = 6
    save(picture(3, 0, (60, 30)), photos / "red/turned.jpg", exif=turned)
    deep = np.asarray(picture(4).convert("L")).astype(np.uint16) * 16
    save(Image.fromarray(deep), photos / "red/deep.png")
    words = ["data=photos", f"data.path={photos}", *backbone, "logger=none", "folds=false"]
    cli("train", *words, f"run_dir={home / 'run'}")
    return home / "run"


@pytest.fixture
def run(spoiled_run):
    """A copy, which a review may write to."""
    return shutil.copytree(spoiled_run, Path("run").absolute())


@pytest.fixture
def inbox():
    """Names and folders that would pass for classes, if it were read as a source."""
    for number in range(12):
        save(picture([9, number], number % 2), f"inbox/{'ab'[number % 2]}/{number}.jpg")
    Path("inbox/broken.jpg").write_text("no photo")
    return Path("inbox").absolute()
