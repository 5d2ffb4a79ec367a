import io
import json
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from making import picture
from pyarrow import parquet
from sources import labelled, lines, read, sheet, touch, write

from cnnlab.data.photos.module import Photos
from cnnlab.errors import UserError

LINKS = [
    "/data/upload/3/0a1b2c3d-{f}",
    "http://localhost:8080/data/upload/12/0a1b2c3d-{f}",
    "/data/local-files/?d=survey%202/{p}",
    "s3://bucket/survey/{p}",
    "https://example.org/{p}?signature=a/b",
]


@pytest.mark.parametrize("link", LINKS)
def test_label_studios_counter_is_no_file_name(link):
    truth = dict(reversed(labelled("photos/{n}.jpg").items()))
    header = "annotation_id,annotator,created_at,id,image,lead_time,pet"
    sheet("export.csv", truth, header, "{n},1,2024-01-01,{n}," + link + ",1.5,{c}")
    found = read()
    assert found.labels == truth
    assert "'image'" in found.layout and "'pet' of export.csv, a Label Studio" in found.layout


def task(link, *choices, **more):
    result = [{"from_name": "pet", "type": "choices", "value": {"choices": list(choices)}}]
    return {"id": 1, "data": {"image": link}, "annotations": [{"result": result, **more}]}


def test_label_studios_json_with_renamed_uploads_and_skipped_tasks():
    truth = labelled("my photo ({n}).jpg")
    touch(["skipped.jpg"])
    link = "/data/upload/1/0a1b2c3d-my_photo_{}.jpg"
    tasks = [task(link.format(n), name) for n, name in enumerate(truth.values())]
    write("export.json", json.dumps([*tasks, task("skipped.jpg", "cat", was_cancelled=True)]))
    found = read()
    assert found.labels == truth and list(found.skipped) == ["skipped.jpg"]
    write("export.json", json.dumps([task(link.format(0), "cat", "dog"), *tasks[1:]]))
    assert read().labels == truth | {"my photo (0).jpg": "cat;dog"}


def test_label_studios_short_json_and_its_own_copies_of_the_uploads():
    truth = labelled("upload/0a1b2c3d-{n}.jpg")
    records = [
        {"image": f"/data/upload/1/{Path(p).name}", "id": 1, "choice": c, "annotator": 1}
        | {"annotation_id": 1}
        for p, c in truth.items()
    ]
    write("export.json", json.dumps(records))
    assert read().labels == truth


@pytest.mark.parametrize("name", ["no_label", "Unlabeled"])
def test_a_tools_folder_for_unlabelled_photos_is_no_class(name):
    truth = labelled("{c}/frame_{n}.jpg")
    touch([f"{name}/frame_99.jpg"])
    found = read()
    assert found.labels == truth and list(found.skipped) == [f"{name}/frame_99.jpg"]


def test_roboflows_columns():
    touch(f"{side}/{n}.jpg" for side in ("train", "valid") for n in range(3))
    header = "filename, Unlabeled, cat, test"
    write("train/_classes.csv", lines(header, "0.jpg, 1, 0, 0", "1.jpg, 0, 1, 0", "2.jpg, 0, 0, 1"))
    write("valid/_classes.csv", lines(header, "0.jpg, 0, 1, 0", "1.jpg, 0, 1, 0", "2.jpg, 0, 0, 0"))
    found = read()
    assert found.labels == {
        "train/1.jpg": "cat",
        "train/2.jpg": "test",
        "valid/0.jpg": "cat",
        "valid/1.jpg": "cat",
    }
    assert found.sides["valid/0.jpg"] == "val"


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_hugging_faces_metadata_speaks_of_its_own_folder(suffix):
    truth = {}
    for side, classes in (("train", ("cat", "dog")), ("validation", ("dog", "cat"))):
        truth |= (part := labelled(side + "/{n}.png", classes))
        row = '{{"file_name": "{f}", "label": "{c}", "patient": "P{n}"}}'
        forms = {"jsonl": ("", row), "csv": ("file_name,label,patient", "{f},{c},P{n}")}
        sheet(f"{side}/metadata.{suffix}", part, *forms[suffix])
    Path("p/validation/3.png").unlink()
    del truth["validation/3.png"]
    found = read()
    assert found.labels == truth and found.sides["validation/0.png"] == "val"
    assert found.columns["patient"]["train/3.png"] == "P3"


def shard(name, labels, names=("cat", "dog"), column="label"):
    rows = []
    for n, label in enumerate(labels):
        picture([len(name), n]).save(content := io.BytesIO(), "PNG")
        rows.append({"image": {"bytes": content.getvalue(), "path": None}, column: label})
    table = pa.Table.from_pylist(rows)
    if names:
        about = {"info": {"features": {"image": {}, column: {"names": list(names)}}}}
        table = table.replace_schema_metadata({"huggingface": json.dumps(about)})
    Path("p/data").mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, f"p/data/{name}.parquet")


def test_parquet_shards_are_unpacked_once_and_again_if_the_cache_loses_a_file():
    shard("train-00000-of-00002", [0, 1] * 4, column="pet")
    shard("train-00001-of-00002-a", [1, 1], column="pet")
    shard("test-00000-of-00001", [1, 0, -1], column="pet")
    found = read()
    assert list(found.labels.values()) == [*["cat", "dog"] * 4, "dog", "dog", "dog", "cat"]
    assert list(found.skipped) == ["test/000002.png"]
    file = Path(found.elsewhere["train/000000.png"])
    written = file.stat().st_mtime_ns
    assert read().labels == found.labels and file.stat().st_mtime_ns == written
    file.unlink()
    splits = Photos(path="p").splits
    assert len(splits.train) + len(splits.val) == 10 and len(splits.test) == 2


def test_parquet_class_names_may_be_in_the_card():
    shard("train", [0, 1, 1], names=())
    features = "  - name: label\n    dtype:\n      class_label:\n        names:\n"
    names = "          '0': no\n          '1': yes\n"
    write("README.md", f"---\ndataset_info:\n  features:\n{features}{names}---\n")
    assert list(read().labels.values()) == ["no", "yes", "yes"]


def test_parquet_that_cannot_be_read_says_why(monkeypatch):
    write("data/train-0.parquet", "version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match="git lfs pull"):
        read()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match="pip install pyarrow"):
        read()


@pytest.mark.parametrize("template", ["images/batch_{k}/{n}.jpg", "my set/a {k}/b {n}.jpg"])
@pytest.mark.parametrize(
    ("file", "names", "first"),
    [
        ("meta/classes.txt", "great dane\npug\n", 0),
        ("classes.csv", "name\ngreat dane\npug\n", 0),
        ("synsets.txt", "great dane\npug\n", 1),
        ("meta/classes.txt", "2 pug\n1 great dane\n", 1),
        ("label_map.csv", "name,id\ngreat dane,0\npug,1\n", 0),
        ("cat_to_name.json", '{"6": "pug", "5": "great dane"}', 5),
        ("class_to_idx.json", '{"pug": 1, "great dane": 0}', 0),
    ],
)
def test_lists_of_paths_with_a_file_of_names(template, file, names, first):
    truth = labelled(template, ("great dane", "pug"))
    rows = [f"{photo} {first + (name == 'pug')}" for photo, name in truth.items()]
    write("meta/train.txt", lines(*rows[:8]))
    write("meta/val.txt", lines(*rows[8:]))
    write(file, names)
    found = read()
    assert found.labels == truth and file in found.layout and not found.skipped
    assert [found.sides[photo] for photo in truth] == ["train"] * 8 + ["val"] * 4


def test_names_that_could_count_from_zero_or_one_are_not_guessed():
    sheet("labels.csv", truth := labelled("{n}.jpg", ("1", "2")))
    write("classes.txt", lines("cat", "dog", "owl"))
    found = read()
    assert found.labels == truth and "keep their numbers" in found.notes[0]
    write("classes.txt", lines("1 cat", "2 dog", "3 owl"))
    assert set(read().labels.values()) == {"cat", "dog"}


def test_lists_of_paths_alone_give_the_sides_of_class_folders():
    truth = labelled("images/{c}/{n}.jpg")
    stems = [photo.removeprefix("images/").removesuffix(".jpg") for photo in truth]
    write("meta/train.txt", lines(*stems[:8]))
    write("meta/test.txt", lines(*stems[8:]))
    found = read()
    assert found.labels == truth
    assert [found.sides[photo] for photo in truth] == ["train"] * 8 + ["test"] * 4


def test_tiny_imagenet():
    classes = ("n01443537", "n01629819")
    truth = labelled("tiny/train/{c}/images/{c}_{n}.JPEG", classes)
    val = labelled("tiny/val/images/val_{n}.JPEG", classes)
    touch(["tiny/test/images/test_0.JPEG"])
    sheet("tiny/val/val_annotations.txt", val, "", "{f}\t{c}\t0\t{n}\t9\t9")
    found = read()
    assert found.labels == truth | val and found.sides["tiny/val/images/val_0.JPEG"] == "val"
    write("tiny/words.txt", lines("n01443537\tgoldfish, Carassius", "n01629819\tsalamander"))
    assert set(read().labels.values()) == {"goldfish", "salamander"}


def test_our_predictions_label_photos_that_have_no_other_labels():
    truth = labelled("{n}.jpg", ("cat", "dog", "unsure", ""))
    header = "image,predicted,confidence,second,second_confidence,third,third_confidence,note"
    sheet("inbox.csv", truth, header, "{p},{c},0.9,owl,0.1,,,")
    sure = {photo: name for photo, name in truth.items() if name in ("cat", "dog")}
    assert read().labels == sure
    assert read(labels="inbox.csv", label_column="predicted").labels == sure
    shutil.rmtree("p")
    truth = labelled("{c}/{n}.jpg")
    sheet("inbox.csv", truth, header, "{p},dog,0.9,owl,0.1,,,")
    found = read()
    assert found.labels == truth and "inbox.csv are not used" in found.notes[0]


def test_names_may_hold_numbers():
    sheet("labels.csv", labelled("x{n}.jpg", ("0", "1")))
    write("classes.txt", lines("1 euro", "2 euro"))
    assert read().labels["x1.jpg"] == "2 euro"


def test_label_studios_links_are_followed_in_a_trimmed_export():
    truth = dict(reversed(labelled("{n}.jpg").items()))
    sheet("export.csv", truth, "id,image,label", "{n},/data/upload/1/0a1b2c3d-{f},{c}")
    assert read().labels == truth
