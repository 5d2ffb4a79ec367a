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
