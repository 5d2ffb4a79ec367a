import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from making import picture, save
from PIL import Image, ImageDraw
from sources import labelled, lines, read, sheet, touch, write

from cnnlab.errors import UserError


def refusal(*paths, **keys):
    with pytest.raises(UserError) as caught:
        read(*paths, **keys)
    return str(caught.value)


@pytest.mark.parametrize("folders", [("cam_n", "cam_s"), ("north", "south")])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("path,label", "{d}\\{f},{c}"),
        ("file,site,label", "{f},{d},{c}"),
        ("folder;name;species", "{d}/;{f};{c}"),
        ("", "{d}/{f} {c}"),
    ],
)
def test_a_sheet_that_covers_the_photos_outranks_the_folders(folders, header, row):
    truth = {f"{d}/{n}.jpg": "ab"[(n + len(d)) % 3 % 2] for d in folders for n in range(6)}
    touch(truth)
    rows = (row.format(d=Path(p).parent, f=Path(p).name, c=c) for p, c in truth.items())
    write("sheet.csv", lines(header, *rows))
    assert read().labels == truth


@pytest.mark.parametrize("header", ["patient_id", "photographer", "width", "date", "sex"])
def test_a_sheet_without_classes_leaves_them_to_the_folders_and_is_mentioned(header):
    truth = labelled("{c}/{n}.jpg")
    write("meta.csv", lines(f"image,{header}", *(f"{p},{n % 3}" for n, p in enumerate(truth))))
    found = read()
    assert found.labels == truth and found.columns[header]["cat/2.jpg"] == "2"
    assert found.notes == ["No labels are taken from meta.csv."]


def test_a_sheet_that_agrees_with_the_folders_is_completed_by_them():
    truth = labelled("{c}/{n}.jpg")
    sheet("labels.csv", dict(list(truth.items())[:9]) | {"cat/0.jpg": "dog"})
    found = read()
    assert found.labels == truth | {"cat/0.jpg": "dog"}
    assert "3 other photos" in found.layout and "cat/0.jpg" in found.notes[0]


def test_numbers_that_follow_the_folders_take_their_names():
    truth = labelled("{c}/{n}.jpg")
    sheet("labels.csv", {photo: int(name == "cat") for photo, name in truth.items()})
    assert read().labels == truth


def test_a_few_rows_beside_class_folders_are_offered_as_corrections():
    truth = labelled("{c}/{n}.jpg")
    sheet("fixes.csv", fixes := {"cat/0.jpg": "dog", "dog/1.jpg": "cat"})
    found = read()
    assert found.labels == truth
    advised = re.search(r"data\.corrections=(\S+)", found.notes[0])[1]
    assert read(corrections=advised).labels == truth | fixes


def test_training_folders_and_a_validation_sheet_make_one_set():
    truth, val = labelled("train/{c}/{n}.jpg"), labelled("val/v{n}.jpg", count=4)
    sheet("val.csv", val, row="{f},{c}")
    found = read()
    assert found.labels == truth | val and found.sides["val/v0.jpg"] == "val"


@pytest.mark.parametrize("header", ["image,truth,camera", "image,answer,light"])
def test_a_test_sheet_with_another_header_is_kept(header):
    train, test = labelled("train/{n}.jpg"), labelled("test/{n}.jpg", ("dog", "cat"))
    sheet("train.csv", train, row="{f},{c}")
    sheet("test.csv", test, header, "{f},{c},{n}")
    found = read()
    assert found.labels == train | test and found.sides["test/0.jpg"] == "test"


def test_a_test_sheet_without_labels_is_mentioned_and_one_with_other_classes_is_refused():
    train, test = labelled("train/{n}.jpg"), labelled("test/{n}.jpg", ("0", "1"))
    sheet("train.csv", train, row="{f},{c}")
    sheet("test.csv", test, "image", "{f}")
    found = read()
    assert found.labels == train and "test.csv has no labels" in found.notes[0]
    sheet("test.csv", test, row="{f},{c}")
    assert "none of the training photos'" in refusal()


def test_sheets_that_disagree_get_a_question():
    truth = labelled("{n}.jpg")
    sheet("new.csv", truth)
    sheet("old.csv", truth | {"0.jpg": "dog"})
    assert "data.labels= one of new.csv, old.csv" in refusal()
    found = read(labels="new.csv")
    assert found.labels == truth and "old.csv" in found.notes[0]


def test_a_sheet_that_cannot_be_read_is_never_passed_over():
    truth = labelled("{c}/{n}.jpg")
    write("budget.xlsx", "broken")
    assert "budget.xlsx is not used" in read().notes[0]
    Path("p/sheet.csv").write_bytes("image,label\n0.jpg,café".encode("cp1252"))
    message = refusal()
    assert "data.encoding=cp1252" in message
    assert read(pattern=re.search(r"data\.pattern='(.*)'", message)[1]).labels == truth


@pytest.mark.parametrize(
    "template",
    [
        *("fold{k}/{c}/{n}.jpg", "2024-03-0{k}/{c}/{n}.jpg", "{c}/fold_{k}/{n}.jpg"),
        *("{c}/2024-03-0{k}/{n}.jpg", "batch_{k}/{c}_{n}.jpg", "cam{k}/images/{c}/{n}.jpg"),
    ],
)
def test_folds_dates_and_batches_are_no_classes(template):
    assert labelled(template) == read().labels


def test_dates_are_classes_only_when_the_user_says_so():
    truth = labelled("{c}/{n}.jpg", ("2024-03-01", "2024-03-02"))
    assert read(pattern=re.search(r"say data\.pattern='(.*)'", refusal())[1]).labels == truth


def test_examples_beside_the_data_set_are_no_class():
    truth = labelled("Dataset/{c}/{n}.jpg")
    touch(["Examples/example.jpg"])
    assert read().labels == truth


def test_both_patterns_of_a_question_work():
    truth = labelled("pets/{c}/{n}.jpg", count=40)
    touch(["figures/plot.png"])
    outer, inner = re.findall(r"data\.pattern='(.*?)'", refusal())
    assert read(pattern=inner).labels == truth
    assert set(read(pattern=outer).labels.values()) == {"pets", "figures"}


@pytest.mark.parametrize(
    "classes",
    [
        *(("A", "a", "B"), ("letter_A", "letter_a"), ("None", "NA", "EU"), (".22 LR", "9mm")),
        *(
            ("black", "white", "black and white"),
            ("fig", "bad fig", "nut", "bad nut", "yam", "bad yam"),
        ),
        *(("part_1", "nut"), ("mask", "no_mask"), ("camera", "phone")),
        *(("bear", "black bear", "polar bear"), ("Melanoma", "Melanoma, invasive")),
    ],
)
def test_names_that_only_look_special_are_classes(classes):
    assert labelled("{c}/{n}.jpg", classes) == read().labels
    sheet("labels.csv", truth := labelled("{n}.jpg", classes, root="q"), row='{p},"{c}"', root="q")
    assert read("q").labels == truth


def test_spellings_of_a_word_and_letters_on_different_sides_are_one_class():
    touch(["train/A/1.jpg", "train/A/2.jpg", "train/Cat/1.jpg", "train/Cat/2.jpg"])
    touch(["test/a/1.jpg", "test/cat/1.jpg"])
    assert set(read().labels.values()) == {"A", "Cat"}


def mask(n):
    image = Image.new("L", (48, 40))
    ImageDraw.Draw(image).ellipse([n, n, 20, 20], fill=255)
    return image


@pytest.mark.parametrize(
    ("template", "role"),
    [
        *(("{c}/{n}.png", "mask"), ("{c}/{n}_mask.png", "mask"), ("{c}/masks/{n}.jpg", "mask")),
        *(("ground_truth/{c}/{n}_mask.png", "mask"), ("{c}/mask_{n}.jpg", "mask")),
        *(("{c}/{n}_thumb.jpg", "preview"), ("previews/{c}/{n}.jpg", "preview")),
        ("{c}/{n}.webp", "preview"),
    ],
)
def test_masks_and_previews_are_left_out_and_counted(template, role):
    truth = labelled("{c}/{n}.jpg")
    for n, (photo, name) in enumerate(truth.items()):
        save(picture(n), Path("p", photo))
        companion = mask(n) if role == "mask" else picture(n).resize((24, 20))
        save(companion, Path("p", template.format(c=name, n=n)))
    found = read()
    assert found.labels == truth and f"Left out 12 {role}s" in found.notes[0]


def test_photos_that_are_only_named_like_masks_stay():
    names = ["mask/1.jpg", "bare/1.jpg", "bare/1.png", "bare/1_mask.jpg", "thumbs/1.jpg"]
    for n, name in enumerate(names):
        save(picture(n), Path("p", name))
    assert sorted(read().labels) == sorted(names)


def test_pipes_bad_links_and_hidden_folders_are_named():
    truth = labelled("{c}/{n}.jpg")
    os.mkfifo("p/cat/pipe.jpg")
    Path("p/cat/self.jpg").symlink_to("self.jpg")
    Path("p/fox").symlink_to("gone")
    touch([".NET/1.jpg"])
    found = read()
    assert found.labels == truth
    assert found.skipped == {
        "cat/pipe.jpg": "not an ordinary file",
        "cat/self.jpg": "a broken link",
        "fox": "a broken link",
        ".NET": "a hidden folder, as it starts with .",
    }


@pytest.mark.parametrize("lost", ["dog", "."])
def test_a_zip_is_unpacked_again_if_the_cache_loses_a_part(lost):
    truth = labelled("{c}/{n}.jpg")
    shutil.make_archive("p", "zip", "p")
    shutil.rmtree(read("p.zip").root / lost)
    assert read("p.zip").labels == truth


@pytest.mark.parametrize("encoding", ["cp437", "utf-8"])
def test_zips_from_windows_and_macos_need_no_encoding(encoding):
    stand_in = "x" * len("menü".encode(encoding))
    with zipfile.ZipFile("p.zip", "w") as archive:
        for name in (f"{stand_in}/1.jpg", "猫/1.jpg"):
            archive.writestr(name, b"")
    content = Path("p.zip").read_bytes()
    Path("p.zip").write_bytes(content.replace(f"{stand_in}/".encode(), "menü/".encode(encoding)))
    assert set(read("p.zip").labels.values()) == {"menü", "猫"}


def test_a_wrong_encoding_is_named():
    sheet("labels.csv", labelled("{n}.jpg"), "\ufeffimage,label")
    assert "data.encoding=klingon is no encoding" in refusal(encoding="klingon")
    assert "marked as UTF-8" in refusal(encoding="cp1252")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("history.csv", lines("epoch,lr", *(f"{n},{n // 5}" for n in range(12)))),
        ("flags.txt", lines(*(f"{n} {n // 6}" for n in range(12)))),
    ],
)
def test_numbers_that_match_photos_by_chance_do_not_outrank_the_folders(file, text):
    truth = labelled("{c}/{n}.jpg")
    write(file, text)
    found = read()
    assert found.labels == truth and file in found.notes[0]


def test_two_columns_of_numbers_that_both_match_the_photos_get_a_question():
    truth = labelled("{n}.jpg")
    rows = [f"{n},{n * 5 % 12},{truth[f'{n * 5 % 12}.jpg']}" for n in range(12)]
    write("labels.csv", lines("id,Bild,label", *rows))
    assert "the header `image`" in refusal()
    write("labels.csv", lines("id,image,label", *rows))
    assert read().labels == truth


def test_sessions_that_each_hold_the_same_names_get_a_question():
    truth = labelled("session_{k}/{c}_{n}.jpg")
    assert read(pattern=re.findall(r"data\.pattern='(.*?)'", refusal())[1]).labels == truth


def test_a_repositorys_figures_are_no_class():
    truth = labelled("src/{c}_{n}.jpg", count=60)
    touch(["docs/overview.png"])
    assert read().labels == truth


def test_classes_that_only_seem_to_be_tags_are_settled_by_a_key():
    truth = labelled("{n}.jpg", ("bear", "black bear", "polar bear"))
    sheet("sheet.csv", truth, "image,labels")
    assert "data.tags=false" in refusal() and read(tags="false").task.name == "classes"
    assert read(label_column="labels").labels == truth
