import numpy as np
import pytest
from making import cli, photo_folder, save
from PIL import Image


@pytest.fixture(scope="session")
def exported(tmp_path_factory, photo_run):
    file = tmp_path_factory.mktemp("exported") / "model.onnx"
    cli("export", f"checkpoint={photo_run}", f"output={file}")
    return file


@pytest.fixture(scope="session")
def inbox(tmp_path_factory):
    """New photos of the three tints, four chequered strangers, and a broken file."""
    root = photo_folder(tmp_path_factory.mktemp("inbox"), {"red": 8, "green": 8, "blue": 8}, seed=5)
    for side in (4, 5, 6, 8):
        board = (np.indices((40, 48)) // side).sum(0) % 2 * 255
        save(Image.fromarray(board.astype(np.uint8)), root / f"strangers/{side}.png")
    (root / "broken.jpg").write_text("x")
    return root
