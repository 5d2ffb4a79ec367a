import os
import shutil
import zipfile
from pathlib import Path

import pytest
from making import ROOT, files, photo_folder, picture, save, snapshot
from PIL import Image, ImageEnhance

from cnnlab.data.photos import store
from cnnlab.data.photos.module import Photos, Weather
from cnnlab.errors import UserError


def side_of(splits):
    return {image: side for side, images in splits.sides.items() for image in images.ids}


def test_clutter_is_ignored_and_bad_files_are_named_without_writing_to_the_folder():
    root = photo_folder("p", {"cat": 6, "dog": 6})
    files(
        root,
        [
            ".ipynb_checkpoints/a.jpg",
            "__MACOSX/cat/b.jpg",
            "cat/._0.jpg",
            "dog/Thumbs.db",
            "dog/no_suffix",
        ],
    )
    os.truncate(root / "cat/1.jpg", 700)
    (root / "cat/notes.txt").write_text("hello")
    (root / "cat/loop").symlink_to(root.absolute())
    before = snapshot(root)
    splits = Photos(path=root).splits
    assert splits.classes == ["cat", "dog"] and len(side_of(splits)) == 12
    assert [entry["file"] for entry in splits.skipped] == ["cat/1.jpg", "cat/notes.txt"]
    assert snapshot(root) == before


def test_the_cache_notices_added_changed_and_removed_files(monkeypatch):
    root, opened, original = photo_folder("p", {"cat": 6, "dog": 6}), [], store.open_picture
    Photos(path=root).read()
    monkeypatch.setattr(
        store, "open_picture", lambda file, shape: opened.append(file.name) or original(file, shape)
    )
    save(Image.new("RGB", (9, 9), "white"), root / "cat/2.jpg")
    save(picture(99), root / "dog/new.jpg")
    (root / "dog/0.jpg").unlink()
    splits = Photos(path=root).splits
    pixels = {
        i: p
        for images in splits.sides.values()
        for i, p in zip(images.ids, images.load(), strict=True)
    }
    assert sorted(opened) == ["2.jpg", "new.jpg"] and "dog/0.jpg" not in pixels
    assert pixels["cat/2.jpg"].min() == 255


@pytest.mark.parametrize("seed", range(4))
def test_twins_stay_on_one_side(seed):
    root = photo_folder("p", {"a": 30, "b": 30})
    changes = [
        lambda photo: photo.resize((120, 90)),
        lambda photo: ImageEnhance.Brightness(photo).enhance(0.8),
        lambda photo: photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        lambda photo: photo.crop((1, 1, 48, 40)),
    ]
    for n in range(20):
        save(changes[n % 4](Image.open(root / f"a/{n}.jpg")), root / f"a/twin{n}.png")
    shutil.copy(root / "b/0.jpg", root / "a/copy.jpg")
    splits = Photos(path=root, split_seed=seed).splits
    sides = side_of(splits)
    assert all(sides[f"a/{n}.jpg"] == sides[f"a/twin{n}.png"] for n in range(20))
    assert sides["a/copy.jpg"] == sides["b/0.jpg"]
    assert (
        "42 photos match others closely" in splits.notes[0]
        and "two labels: a/copy.jpg (a) = b/0.jpg (b)" in splits.notes[1]
    )


def test_a_users_split_is_kept_and_repeats_across_it_are_reported():
    photo_folder("p/train", {"a": 10, "b": 10})
    files("p/test", ["b/1.jpg"])
    shutil.copy("p/train/b/0.jpg", "p/test/b/same.jpg")
    splits = Photos(path="p").splits
    assert list(splits.test.ids) == ["test/b/1.jpg", "test/b/same.jpg"] and list(
        splits.test.labels
    ) == [1, 1]
    assert len(splits.val) == 2 and any(
        "validation photo: test/b/same.jpg." in n for n in splits.notes
    )


def test_rare_classes_are_trained_on_weighted_and_mentioned():
    data = Photos(path=photo_folder("p", {"common": 40, "rare": 1}))
    notes = " ".join(data.splits.notes)
    assert (
        data.splits.class_counts()["train"][1] == 1
        and "unbalanced" in notes
        and "no score, for: rare" in notes
    )
    assert data.class_weights()[1] > 4 * data.class_weights()[0]


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_a_zip_gives_the_same_split_as_its_folder(encoding):
    root = photo_folder("p", {"晴天": 6, "多云": 6})

    class Unflagged(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(encoding), self.flag_bits & ~0x800

    with zipfile.ZipFile("p.zip", "w") as archive:
        for file in root.glob("*/*"):
            archive.writestr(Unflagged(file.relative_to(root).as_posix()), file.read_bytes())
    zipped = Photos(path="p.zip", encoding=encoding)
    assert zipped.splits.fingerprint() == Photos(path=root, size=32).splits.fingerprint()
    assert zipped.splits.classes == ["多云", "晴天"]
    if encoding == "gbk":
        with pytest.raises(UserError, match=r"not UTF-8.*data\.encoding=gbk"):
            Photos(path="p.zip").read()


def test_a_zip_whose_names_are_damaged_is_a_clear_error():
    with zipfile.ZipFile("p.zip", "w") as archive:
        archive.writestr("é/0.jpg", b"")
    Path("p.zip").write_bytes(Path("p.zip").read_bytes().replace("é/".encode(), b"\xff\xff/"))
    with pytest.raises(UserError, match="damaged"):
        Photos(path="p.zip").read()


def test_a_sheet_in_the_folder_is_found():
    files("p/images", [f"IMG_{n}.jpg" for n in range(8)])
    Path("p/train.csv").write_text(
        "id,label\n" + "".join(f"IMG_{n},{'ab'[n % 2]}\n" for n in range(8))
    )
    assert (
        Photos(path="p").splits.classes
        == Photos(path="p", labels="train.csv").splits.classes
        == ["a", "b"]
    )


@pytest.mark.parametrize("sheet", ["{}.csv", "{}/_classes.csv"])
def test_a_sheet_for_each_side_gives_the_split(sheet):
    for side in ("train", "test"):
        files("p", [f"{side}/{n}.jpg" for n in range(8)])
        lines = (f"{n}.jpg,{'ab'[n % 2]}\n" for n in range(8))
        Path("p", sheet.format(side)).write_text("filename,label\n" + "".join(lines))
    splits = Photos(path="p").splits
    assert list(splits.test.ids) == [f"test/{n}.jpg" for n in range(8)] and not splits.skipped


def test_folders_that_a_sheet_knows_nothing_of_are_not_taken_for_classes():
    files("p", [f"{('north', 'south')[n % 2]}/IMG_{n}.jpg" for n in range(8)])
    Path("p/meta.csv").write_text(
        "id,finding\n" + "".join(f"IMG_{n},{'ab'[n // 4]}\n" for n in range(8))
    )
    with pytest.raises(UserError, match=r"data\.labels=meta\.csv"):
        Photos(path="p").read()
    assert Photos(path="p", labels="meta.csv").splits.classes == ["a", "b"]


def test_no_known_weather_duplicates_straddle_the_split(real_data):
    known = ROOT.parent / "shared/data/weather-duplicates.txt"
    if not known.exists():
        pytest.skip("there is no list of duplicates")
    sides = {
        Path(image).name: side
        for image, side in side_of(Weather(data_dir=real_data).splits).items()
    }
    assert len(sides) == 1121
    photos = Weather(data_dir=real_data).photos.images
    families = {Path(image).name: f for image, f in zip(photos.ids, photos.families, strict=True)}
    for line in known.read_text().splitlines():
        assert len({(sides[name], families[name]) for name in line.split()[1:]}) == 1, line
