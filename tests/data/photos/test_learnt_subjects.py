"""A checkpoint's subjects are known again in the next batch, however few photos each has."""

import re
from pathlib import Path

import numpy as np
import pytest
from altering import scene
from making import cli, rows, save

from cnnlab.data.photos.module import Photos
from cnnlab.data.photos.provenance import Provenance
from cnnlab.runs.migrations import migrate_record

QUICK = ["epochs=1", "report=false"]
NAMES = [first + last for first in ("an", "bo", "cy", "di", "ed") for last in "klmnop"]


def batch(root, path, people, views=3, cell=None):
    """Returns the person in each photo. `cell` spells them in a sheet's column."""
    truth, lines = {}, ["image,label,cow_id"]
    for s in people:
        for v in range(views):
            label = "ab"[s % 2]
            photo = path.format(c=label, s=s, v=v, n=len(truth), name=NAMES[s])
            save(scene([len(root), s, v], (48, 48)), Path(root, photo))
            truth[photo] = s
            lines.append(f"{photo},{label},{(cell or '').format(s=s)}")
    if cell:
        Path(root, "labels.csv").write_text("\n".join(lines))
    return truth


def trained_on(root, **keys):
    data = Photos(path=root, **keys)
    record = Provenance().after_training_on(data.splits, data.sources).to_stored()
    return data.splits, record


def learnt_in(root, record, **keys):
    images = Photos(path=root, seen=[Provenance.from_stored(record)], **keys).photos.images
    return set(images.ids[images.learnt])


@pytest.mark.parametrize(
    ("path", "cell", "later_cell"),
    [
        ("{c}/patient{s}_{v}.jpg", None, None),
        ("{c}/P{s:03}_{v}.jpg", None, None),
        ("{c}/{name}/{v}.jpg", None, None),
        ("{c}/{name}_{v}.jpg", None, None),
        ("{n}.jpg", "K{s}", "K{s}"),
        ("{n}.jpg", "P{s:03}", "p{s}"),
    ],
)
def test_one_new_photo_of_a_learnt_subject_is_known(path, cell, later_cell):
    before = batch("p", path, range(20), cell=cell)
    splits, record = trained_on("p")
    learnt = {before[photo] for photo in (*splits.train.ids, *splits.val.ids)}
    later = batch("later", path, range(30), views=1, cell=later_cell)
    assert learnt_in("later", record) == {photo for photo, s in later.items() if s in learnt}
    assert not learnt_in("later", record, group="none")


def test_a_place_in_the_names_is_not_reused_where_it_means_something_else():
    batch("p", "{c}/{name}_{v}.jpg", range(20))
    seen = [Provenance.from_stored(trained_on("p")[1])]
    batch("later", "{c}/{c}_{n}.jpg", range(10))
    assert not Photos(path="later", seen=seen).manifest.subjects


def test_a_typed_pattern_reads_a_batch_of_one_subject():
    batch("p", "{c}/cam{s}_{v}.jpg", range(2))
    record = trained_on("p", group=r"cam\d")[1]
    later = batch("later", "{c}/cam0_{n}.jpg", range(2))
    assert learnt_in("later", record, group=r"cam\d") == set(later)


def test_leading_zeros_make_no_second_subject():
    batch("p", "{n}.jpg", range(20), cell="P{s}")
    sheet = Path("p/labels.csv")
    sheet.write_text(re.sub(r"(0\.jpg,.,P)", r"\g<1>00", sheet.read_text()))
    data = Photos(path="p")
    assert len(np.unique(data.photos.images.groups)) == 20
    assert "into 20 subjects" in data.splits.notes[0]


@pytest.mark.parametrize("path", ["{c}/patient{s}/{v}.jpg", "{c}/patient_{c}_{v}.jpg"])
def test_too_few_subjects_are_said_and_still_count_as_learnt(path):
    batch("p", path, range(2), views=10)
    splits, record = trained_on("p")
    assert "too few subjects (by 'patient' and" in splits.caveats[0] and len(splits.test)
    assert not any("fall into" in note for note in splits.notes)
    later = batch("later", path, range(2))
    assert learnt_in("later", record) == set(later)


def test_a_checkpoint_from_before_subjects_has_an_unknown_overlap_of_them():
    batch("p", "{c}/patient{s}_{v}.jpg", range(10))
    batch("later", "{c}/patient{s}_{v}.jpg", range(10))
    stored = trained_on("p")[1]
    first_format = {key: stored[key] for key in ("learnt", "tested")}
    first_format |= {"format": 1, "config": {"data": {"path": "p"}}, "fingerprint": ""}
    first_format["blueprint"] = {"network": "speednet", "options": {}, "image_shape": [8, 8, 3]}
    old = Provenance.from_stored(migrate_record(first_format, Path("old.ckpt"))["provenance"])
    data = Photos(path="later", seen=[old])
    assert "overlap of subjects is unknown" in data.splits.caveats[0]
    assert not old.after_training_on(data.splits, data.sources).lists_subjects
    assert not Photos(path="later", seen=[old], group="none").splits.caveats
    assert not Photos(path="p", seen=[old]).splits.caveats  # Its photos name its subjects.


def test_fine_tuning_on_learnt_subjects_alone_names_the_cause_and_the_way_out():
    before = batch("p", "{c}/patient{s}_{v}.jpg", range(12))
    cli(
        "train",
        "data=photos",
        "model=mnist_cnn",
        "data.size=16",
        "data.path=p",
        *QUICK,
        "run_dir=a",
    )
    learnt = {before[row["image"]] for row in rows("a/split.csv") if row["split"] != "test"}
    batch("later", "{c}/patient{s}_{v}.jpg", sorted(learnt), views=1)
    words = ["train", "finetune=a", "data.path=later", *QUICK]
    printed = " ".join(cli(*words, "run_dir=b", status=1).split())
    assert f"subjects of {len(learnt)} of the {len(learnt)} new photos" in printed
    assert "data.group=none" in printed
    cli(*words, "data.group=none", "run_dir=c")
    assert "no photos left" in cli("evaluate", "checkpoint=a", "data.path=later", status=1)
