import shutil
from pathlib import Path

import numpy as np
import pytest
from altering import ALTERATIONS, letter, scene, window
from making import save
from PIL import Image

from cnnlab.data.copies.families import named_copies
from cnnlab.data.copies.links import connect, find_links
from cnnlab.data.copies.thumbnail import make_thumbnail
from cnnlab.data.photos.module import Photos


def families(path, **settings):
    images = Photos(path=path, **settings).photos.images
    found = {}
    for image, family in zip(images.ids, images.families, strict=True):
        found.setdefault(family, set()).add(image)
    return sorted(sorted(family) for family in found.values() if len(family) > 1)


def scenes(root, count=12):
    for n in range(count):
        save(scene(n), Path(root, "ab"[n % 2], f"{n}.jpg"))
    return root


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_altered_copy_joins_its_original_and_no_other(name):
    scenes("p")
    for n in (0, 2, 4):
        save(ALTERATIONS[name](scene(n)), f"p/a/x{n}.jpg")
    assert families("p") == [[f"a/{n}.jpg", f"a/x{n}.jpg"] for n in (0, 2, 4)]
    assert not families("p", twins="identical")


def test_the_frames_of_a_pan_form_one_chain_though_its_ends_share_nothing():
    scenes("p")
    view = scene(99, (512, 384))
    for n in range(25):
        save(window(view, 0.028 * n, 0.3, 0.3).resize((128, 96)), f"p/a/frame{n:02}.jpg")
    assert families("p") == [[f"a/frame{n:02}.jpg" for n in range(25)]]


def test_frames_in_which_things_move_are_known_by_their_order():
    scenes("p", 40)
    for n in range(16):
        frame = scene(99)
        frame.paste(scene(100).crop((0, 0, 36, 36)), (10 + 5 * n, 30))
        save(frame, f"p/a/take{n}.png")
    assert families("p", group="none") == [sorted(f"a/take{n}.png" for n in range(16))]


def test_the_search_in_a_set_of_many_cells_finds_every_copy_and_no_others():
    pictures = [scene(n, (64, 48)) for n in range(1400)]
    pictures += [window(picture, 0.1, 0.05, 0.85).rotate(180) for picture in pictures[:100]]
    thumbnails = np.stack(list(map(make_thumbnail, pictures)))
    links = find_links(thumbnails.__getitem__, 1500)
    links = links[links["sure"]]
    assert np.array_equal(connect(1500, links["photo"], links["partner"]), np.arange(1500) % 1400)


def test_printed_letters_are_no_copies_though_they_align():
    random = np.random.default_rng(0)
    for n in range(120):
        save(letter("bdpqEF"[n % 6], random), f"p/class{n % 6}/{n}.png")
    shutil.copy("p/class0/0.png", "p/class0/again.png")
    assert families("p") == [["class0/0.png", "class0/again.png"]]


def test_parts_from_one_machine_are_look_alikes_and_the_notes_say_so():
    for n in range(60):
        save(Image.blend(scene(0), scene(n + 1), 0.17), f"p/{'ab'[n % 2]}/{n}.png")
    splits = Photos(path="p").splits
    notes = " ".join(splits.notes)
    assert "look alike across classes" in notes and "same photo" not in notes
    assert 10 <= len(splits.test) <= 14 and not splits.caveats


def test_only_the_same_photo_is_called_the_same_photo():
    scenes("p")
    save(scene(0), "p/b/same.png")
    save(ALTERATIONS["tilted"](scene(2)), "p/b/tilted.png")
    same, alike = Photos(path="p").photos.notes
    assert same == "The same photo appears under two labels: a/0.jpg (a) = b/same.png (b)"
    assert "a/2.jpg (a) and b/tilted.png (b)" in alike and "same" not in alike


def test_a_grey_version_is_not_the_same_photo_though_the_colours_cancel_out():
    scenes("p")
    grey = np.asarray(scene(99).convert("L")).clip(40, 215)[..., None].repeat(3, 2).astype(int)
    tint = np.linspace(-30, 30, grey.shape[1]).round()[:, None] * [1, 0, -1]
    save(Image.fromarray(grey.astype(np.uint8)), "p/a/grey.png")
    save(Image.fromarray((grey + tint).astype(np.uint8)), "p/b/colour.png")
    (note,) = Photos(path="p").photos.notes
    assert "a/grey.png (a) and b/colour.png (b)" in note and "same" not in note


@pytest.mark.parametrize(
    ("names", "are_copies"),
    [
        ([f"x/leaf_jpg.rf.{'a' * 32}.jpg", f"y/leaf_jpg.rf.{'b' * 32}.jpg"], True),
        (["7.jpg", "7_aug3.jpg"], True),
        (["IMG_2_flipLR.JPG", "IMG_2_90deg.JPG"], True),
        (["owl.jpg", "owl - Copy.jpg"], True),
        (["owl (1).jpg", "owl (2).jpg"], False),
        (["leaf_rotated_001.jpg", "leaf_rotated_002.jpg"], False),
        (["monday/1.jpg", "tuesday/1.jpg"], False),
    ],
)
def test_names_tell_of_copies_within_a_class(names, are_copies):
    ids = np.array(names, dtype=object)
    assert len(named_copies(ids, np.array([0, 0]))[0]) == are_copies
    assert not len(named_copies(ids, np.array([0, 1]))[0])


def test_blank_and_tiny_pictures_are_no_trouble():
    for n in range(8):
        save(Image.new("RGB", (1 + n, 1), (30 * n, 0, 0)), f"p/{'ab'[n % 2]}/{n}.png")
    assert not families("p")


def test_a_damaged_list_of_links_is_made_again(monkeypatch):
    monkeypatch.setenv("CNNLAB_CACHE", "cache")
    save(ALTERATIONS["turned"](scene(0)), Path(scenes("p"), "a/x.jpg"))
    assert families("p")
    (file,) = Path("cache/copies").glob("*/links.npy")
    file.write_bytes(b"")
    assert families("p") == [["a/0.jpg", "a/x.jpg"]]
