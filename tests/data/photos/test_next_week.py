import re
from pathlib import Path

import pytest
from making import cli, photo_folder, rows
from sources import labelled, lines, read, sheet, touch, write

from cnnlab.data.photos.module import Photos
from cnnlab.errors import UserError


def test_corrections_change_leave_out_and_add_labels():
    truth = labelled("{c}/{n}.jpg")
    touch(["loose.jpg"])
    fixes = ["cat/0.jpg,Dog", "2.jpg,", "dog/1.jpg,left out", "loose.jpg,owl", "gone.jpg,cat"]
    write("fixes.csv", lines("image,label", *fixes), root=".")
    found = read(corrections="fixes.csv")
    del truth["cat/2.jpg"], truth["dog/1.jpg"]
    assert found.labels == truth | {"cat/0.jpg": "dog", "loose.jpg": "owl"}
    assert sorted(found.skipped) == ["cat/2.jpg", "dog/1.jpg", "gone.jpg"]
    notes = " ".join(found.notes)
    assert "1 photo given another label, 2 photos left out, 1 photo newly labelled" in notes
    assert "matched no photo: gone.jpg" in notes and "source lacks: owl" in notes


@pytest.mark.parametrize("place", ["p", "."])
@pytest.mark.parametrize("fixes", [{}, {"0.jpg": "dog"}, {"0.jpg": ""}])
def test_corrections_lie_over_a_sheet_wherever_they_are_kept(place, fixes):
    sheet("labels.csv", truth := labelled("{n}.jpg"))
    sheet("fixes.csv", fixes, root=place)
    found = read(corrections=Path(place, "fixes.csv").absolute())
    assert found.labels == {photo: name for photo, name in (truth | fixes).items() if name}
    assert not any("not used" in note or "No labels" in note for note in found.notes)


def test_corrections_label_a_folder_that_has_no_labels_and_keep_their_split():
    truth = labelled("{n}.jpg")
    sheet("fixes.csv", truth, "image,label,split", "{p},{c},train", root=".")
    Path("fixes.csv").write_text(Path("fixes.csv").read_text().replace("train", "test", 2))
    found = read(corrections="fixes.csv")
    assert found.labels == truth and list(found.sides.values()).count("test") == 2


def test_photos_that_a_typed_sheet_lacks_are_counted_and_the_advice_keeps_them():
    truth = labelled("{c}/{n}.jpg")
    sheet("fixed.csv", fixed := dict(list(truth.items())[:8]) | {"cat/0.jpg": "dog"}, root=".")
    found = read(labels="fixed.csv")
    assert found.labels == fixed and found.notes[0].startswith("4 photos are left out")
    advised = re.search(r"data\.corrections=(\S+)", found.notes[0])[1]
    assert read(corrections=advised).labels == truth | fixed


def test_several_folders_are_read_each_in_its_own_layout():
    old = labelled("{c}/{n}.jpg", root="a/photos")
    new = labelled("{n}.jpg", ("Dog", "owl"), count=4, root="b/photos")
    sheet("labels.csv", new, root="b/photos")
    found = read("a/photos", "b/photos")
    assert found.labels == {f"a-photos/{p}": c for p, c in old.items()} | {
        f"b-photos/{p}": c.lower() for p, c in new.items()
    }
    assert Path(found.file_of("b-photos/1.jpg")) == Path("b/photos/1.jpg").absolute()


@pytest.mark.parametrize(
    ("template", "name"), [("{c}/{n}.jpg", "dog"), ("{c}_{n}.jpg", "dog"), ("{c}/{n}.jpg", "owl")]
)
def test_a_new_batch_may_hold_one_class(template, name):
    labelled("{c}/{n}.jpg")
    new = labelled(template, (name,), root="new")
    assert read("new", "p").labels.items() >= {f"new/{p}": c for p, c in new.items()}.items()


def test_a_batch_without_labels_is_refused_unless_corrections_label_it():
    labelled("{c}/{n}.jpg")
    sheet("fixes.csv", labelled("IMG_{n}.jpg", root="inbox"), root=".")
    with pytest.raises(UserError, match="In inbox: Found no two classes"):
        read("p", "inbox")
    assert read("p", "inbox", corrections="fixes.csv").labels["inbox/IMG_1.jpg"] == "dog"
    assert len(read("p", "inbox", labels="fixes.csv").labels) == 24


def test_a_row_that_fits_two_folders_gets_a_question():
    labelled("{c}/{n}.jpg")
    labelled("{c}/{n}.jpg", root="new")
    sheet("fixes.csv", {"cat/0.jpg": "dog"}, root=".")
    with pytest.raises(UserError, match=r"could be p/cat/0\.jpg or new/cat/0\.jpg"):
        read("p", "new", corrections="fixes.csv")
    with pytest.raises(UserError, match="twice"):
        read("p", "p/cat")


def test_the_split_of_several_folders_reads_back():
    photo_folder("a", {"cat": 8, "dog": 8})
    photo_folder("b", {"cat": 4, "dog": 4}, seed=1)
    words = ["inspect", "data=photos", "data.path=[a,b]"]
    cli(*words, "run_dir=run")
    assert len(rows("run/split.csv")) == 24
    for key in ("labels", "corrections"):
        cli(*words, f"data.{key}=run/split.csv", f"run_dir={key}")
        assert rows(f"{key}/split.csv") == rows("run/split.csv")


@pytest.mark.parametrize("key", ["labels", "corrections"])
def test_odd_class_names_read_back_from_a_split(key):
    truth = labelled("{c}/{n}.jpg", ("1.0", "1.5", "01", "null", "skip"), count=15)
    sheet("split.csv", truth, "image,label,split,group", "{p},{c},train,{n}", root=".")
    assert read(**{key: "split.csv"}).labels == truth


@pytest.mark.parametrize("val_fraction", [0.1, 0])
def test_sides_in_corrections_pin_only_their_own_photos(val_fraction):
    photo_folder("p", {"cat": 30, "dog": 30})
    usual = Photos(path="p", val_fraction=val_fraction).splits
    pins = dict.fromkeys(usual.train.ids[:3], "test") | {usual.train.ids[3]: "val"}
    pins[usual.test.ids[0]] = "train"
    write("fixes.csv", lines("image,split", *map(",".join, pins.items())), root=".")
    splits = Photos(path="p", corrections="fixes.csv", val_fraction=val_fraction).splits
    assert all(photo in splits.sides[side].ids for photo, side in pins.items())
    assert 10 <= len(splits.test) <= 15 and not splits.test_was_given


def test_corrections_move_photos_into_and_out_of_a_supplied_test_set():
    photo_folder("p/train", {"cat": 10, "dog": 10})
    photo_folder("p/test", {"cat": 2, "dog": 2}, seed=1)
    moves = ["train/cat/0.jpg,test", "test/dog/0.jpg,train", "test/dog/1.jpg,val"]
    write("fixes.csv", lines("image,split", *moves), root=".")
    splits = Photos(path="p", corrections="fixes.csv").splits
    assert set(splits.test.ids) == {"train/cat/0.jpg", "test/cat/0.jpg", "test/cat/1.jpg"}
    assert "test/dog/0.jpg" in splits.train.ids and "test/dog/1.jpg" in splits.val.ids


def test_photos_without_a_label_are_counted_among_the_caveats():
    photo_folder("p", {"cat": 8, "dog": 8})
    sheet("last.csv", {f"{c}/{n}.jpg": c for c in ("cat", "dog") for n in range(6)}, root=".")
    caveats = Photos(path="p", labels="last.csv").splits.caveats
    assert caveats == ["4 photos have no label, and took no part."]
