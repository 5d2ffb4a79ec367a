import json

import numpy as np
import pytest
from sources import labelled, lines, read, sheet, touch, write

from cnnlab.data.split import deal
from cnnlab.errors import UserError
from cnnlab.tasks.naming import CLASSES, TAGS

NAMES = ["haze", "road", "sea"]
TRUTH = {
    f"{n}.jpg": [name for bit, name in enumerate(NAMES) if n >> bit & 1][:: 1 if n < 8 else -1]
    for n in range(24)
}


def tags_of(manifest):
    assert manifest.task is TAGS
    return {photo: set(TAGS.names_in(label)) for photo, label in manifest.labels.items()}


def label_studio(tags):
    answer = {"from_name": "scene", "type": "choices", "value": {"choices": tags}}
    return [{"result": [answer] if tags else [], "completed_by": 1}]


SPELLINGS = {
    **{
        mark: ("image,labels", lambda p, t, mark=mark: [f'{p},"{mark.join(t)}"'])
        for mark in (" ", ",", ", ", ";", "|", " | ", "+", "/", "\n")
    },
    "json": ("image,label", lambda p, t: [f'{p},"{json.dumps(t).replace(chr(34), 2 * chr(34))}"']),
    "python": ("image,label", lambda p, t: [f'{p},"{t}"']),
    "flags": ("id,haze,road,sea", lambda p, t: [",".join([p, *(str(int(n in t)) for n in NAMES)])]),
    "crosses": ("id;haze;road;sea", lambda p, t: [";".join([p, *("x" * (n in t) for n in NAMES)])]),
    "signs": (
        "id,haze,road,sea",
        lambda p, t: [p + "".join(f",{2 * (n in t) - 1}" for n in NAMES)],
    ),
    "bare": ("image,label", lambda p, t: [f'{p},"[{", ".join(t)}]"']),
    "masks": (
        "ImageId,ClassId,EncodedPixels",
        lambda p, t: [f"{p},{n},{'1 5' * (n in t)}" for n in NAMES],
    ),
    "rows": ("image,tag", lambda p, t: [f"{p},{name}" for name in t or [""]]),
    "verdicts": (
        "image,label,confidence",
        lambda p, t: [f"{p},{name},{int(name in t)}" for name in NAMES],
    ),
    "spilt": ("image,label", lambda p, t: [",".join([p, *t])]),
    "case": (
        "image,tags",
        lambda p, t: [f"{p},{' '.join(t).title() if p < '11' else ' '.join(t)}"],
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_tags(spelling):
    header, rows_for = SPELLINGS[spelling]
    touch(TRUTH)
    write("labels.csv", lines(header, *(row for each in TRUTH.items() for row in rows_for(*each))))
    found = read()
    assert tags_of(found) == {photo: set(tags) for photo, tags in TRUTH.items()}
    assert "tags from" in found.layout


def test_label_studio_tells_a_photo_without_tags_from_one_that_nobody_saw():
    touch([*TRUTH, "unseen.jpg"])
    tasks = [{"data": {"image": p}, "annotations": label_studio(t)} for p, t in TRUTH.items()]
    write("export.json", json.dumps([*tasks, {"data": {"image": "unseen.jpg"}, "annotations": []}]))
    assert tags_of(read()) == {photo: set(tags) for photo, tags in TRUTH.items()}


@pytest.mark.parametrize(
    "classes",
    [
        ["great dane", "pug", "shih tzu"],
        ["apple", "rotten apple", "pear", "rotten pear"],
        ['"tench, Tinca tinca"', '"goldfish, Carassius auratus"'],
    ],
)
def test_a_name_of_several_words_is_one_class(classes):
    sheet("labels.csv", labelled("{n}.jpg", classes))
    assert read().task is CLASSES and len(read().classes()) == len(classes)


@pytest.mark.parametrize(("cell", "word"), [("blue green", "space"), ('"blue,green"', "comma")])
def test_where_it_could_be_either_it_asks_and_both_answers_work(cell, word):
    sheet("labels.csv", labelled("{n}.jpg", ["blue", "green", cell]))
    with pytest.raises(UserError, match=f"data.tags={word} for tags, or data.tags=false"):
        read()
    assert tags_of(read(tags=word))["2.jpg"] == {"blue", "green"}
    assert read(tags="false").labels["2.jpg"] == cell.strip('"')


def test_tags_may_hold_spaces_and_the_sign_that_parts_them_in_our_own_sheets():
    sheet("labels.csv", labelled("{n}.jpg", ["leaf spot|rust", "rust", "leaf spot|a;b"]))
    assert tags_of(read())["2.jpg"] == {"leaf spot", "a;b"}


def test_a_small_sheet_is_read_as_the_large_one_beside_it():
    touch([*TRUTH, "v1.jpg", "v2.jpg", "t.jpg"])
    write("train.csv", lines("image,labels", *(f"{p},{' '.join(t)}" for p, t in TRUTH.items())))
    write("val.csv", lines("image,labels", "v1.jpg,haze sea", "v2.jpg,road"))
    write("test.csv", lines("image,labels", "t.jpg,"))
    found = tags_of(read())
    assert found["v1.jpg"] == {"haze", "sea"} and "t.jpg" not in found


@pytest.mark.parametrize("both", ["haze sea", "sea;haze"])
def test_corrections_change_clear_and_leave_out(both):
    sheet("labels.csv", {p: " ".join(t) for p, t in TRUTH.items()}, "image,labels")
    touch(TRUTH)
    write("fixes.csv", lines("image,label", f"1.jpg,{both}", "2.jpg,", "3.jpg,exclude"), ".")
    found = tags_of(read(corrections="fixes.csv"))
    assert found["1.jpg"] == {"haze", "sea"} and found["2.jpg"] == set() and "3.jpg" not in found


def test_the_split_shares_out_rare_tags():
    shares = np.geomspace(0.005, 0.5, 20)
    tags = np.random.default_rng(0).random((2000, 20)) < shares
    tested = tags[deal(TAGS.strata(tags), [0.2], 0) == 0].sum(0)
    assert np.abs(tested - 0.2 * tags.sum(0))[:6].max() < 2
    assert tested / tags.sum(0) == pytest.approx(0.2, abs=0.07)


@pytest.mark.parametrize(
    "classes",
    [
        ["blue", "green", "yellow", "blue green", "yellow green"],
        ["black", "white", "tabby", "black & white", "tabby & white"],
        ["Men|Shoes", "Men|Shirts", "Women|Shoes"],
        ["4:3", "3:4", "16:9"],
    ],
)
def test_names_that_are_made_of_other_names_get_a_question(classes):
    sheet("labels.csv", labelled("{n}.jpg", classes, 15))
    with pytest.raises(UserError, match="one class or several tags"):
        read()
    assert read(tags="false").classes() == set(classes)


def test_grades_and_the_opinions_of_raters_are_no_tags():
    sheet("labels.csv", labelled("{n}.jpg", ["3+3", "3+4", "4+3", "4+4"]))
    assert len(read().classes()) == 4 and read().task is CLASSES
    votes = (f"{n}.jpg,{w},{'ab'[(n + w * n // 2) % 2]}" for n in range(12) for w in range(2))
    write("labels.csv", lines("image,worker_id,label", *votes))
    assert read().task is CLASSES and read().classes() == {"a", "b"}


def test_one_slip_in_a_one_hot_sheet_gets_a_question():
    truth = labelled("{n}.jpg", ["1,0,0", "0,1,0", "0,0,1"], 90)
    sheet("labels.csv", truth | {"0.jpg": "1,1,0"}, "image,a,b,c")
    with pytest.raises(UserError, match=r"such as 0\.jpg\. Say data\.tags=true"):
        read()
    assert len(read(tags="false").labels) == 89 and tags_of(read(tags="true"))["0.jpg"] == {
        "a",
        "b",
    }


def test_flags_in_one_cell_go_by_position_and_unfilled_rows_have_no_label():
    touch([*TRUTH, "later.jpg"])
    cells = {p: " ".join(str(int(name in t)) for name in NAMES) for p, t in TRUTH.items()}
    sheet("labels.csv", cells | {"later.jpg": ""})
    assert tags_of(read()) == {p: {str(NAMES.index(n)) for n in t} for p, t in TRUTH.items()}
    cells = {photo: cell.replace(" ", ",") for photo, cell in cells.items()}
    sheet("labels.csv", cells | {"later.jpg": ",,"}, "image,haze,road,sea")
    assert tags_of(read()).keys() == TRUTH.keys()
    sheet("labels.csv", cells | {"later.jpg": "-1,0,0"}, "image,haze,road,sea")
    with pytest.raises(UserError, match="haze has -1 beside 0"):
        read(tags="true")


def test_with_false_even_a_list_is_one_class():
    sheet("labels.csv", labelled("{n}.jpg", ["['a']", "\"['a', 'b']\""]))
    assert read(tags="false").classes() == {"['a']", "['a', 'b']"}


def test_a_stray_cell_never_drops_its_tag_and_a_total_is_no_stray():
    touch(TRUTH)
    cells = {p: ",".join(str(int(name in t)) for name in NAMES) for p, t in TRUTH.items()}
    sheet("labels.csv", cells | {"Total": "12,12,12"}, "image,haze,road,sea")
    assert tags_of(read()) == {photo: set(tags) for photo, tags in TRUTH.items()}
    sheet("labels.csv", cells | {"1.jpg": "NaN,0,0"}, "image,haze,road,sea")
    for setting in ("auto", "true"):
        with pytest.raises(UserError, match="haze has NaN beside 0 and 1"):
            read(tags=setting)
