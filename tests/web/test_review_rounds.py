"""Training with a review's sheet, after every kind of run, and reviewing that run in turn."""

import shutil
from pathlib import Path

import pytest
from making import cli, metrics, photo_folder, picture, save
from reviewing import decide, listed, open_review, split_of, train_again

from cnnlab.data.photos.manifest import REVIEWED
from cnnlab.data.photos.module import Photos
from cnnlab.spreadsheet import write_csv


@pytest.fixture
def train(backbone):
    def train(*words):
        quick = ["report=false", "logger=none", "folds=false", "run_dir=run"]
        start = [] if words[0].startswith("finetune=") else ["data=photos", *backbone]
        cli("train", *start, *quick, *words)
        return Path("run")

    return train


def on_side(run, side, label):
    return [name for name, each in split_of(run).items() if each == (label, side)]


def is_marked(run):
    return metrics(run)["verdicts"].count(REVIEWED)


def _sheet(photos):
    for number in range(60):
        save(picture([5, number], number % 2), f"flat/{number}.jpg")
    cells = [(f"{n}.jpg", ["red", "green"][n % 2]) for n in range(60)]
    write_csv(Path("labels.csv"), ["file", "class"], cells)
    return ["data.path=flat", "data.labels=labels.csv"]


def _sheets_among_the_photos(photos):
    _sheet(photos)
    shutil.move("labels.csv", "flat")
    write_csv(Path("flat/fixes.csv"), ["image", "label"], [("1.jpg", "red"), ("2.jpg", "green")])
    return ["data.path=flat", "data.corrections=flat/fixes.csv"]


def _own_test_set(photos):
    photo_folder("p/train", {"red": 20, "green": 20})
    photo_folder("p/test", {"red": 5, "green": 5}, seed=1)
    return ["data.path=p", "folds=3"]


def _own_corrections(photos):
    """With a side for every photo, they are a supplied split."""
    names = sorted(str(file.relative_to(photos)) for file in photos.rglob("*.jpg"))
    labels = {name: name.partition("/")[0] for name in names} | {
        "red/7.jpg": "",
        "red/8.jpg": "blue",
    }
    cells = [(name, labels[name], "test" if "2" in name else "train") for name in names]
    write_csv(Path("fixes.csv"), ["image", "label", "split"], cells)
    return [f"data.path={photos}", "data.corrections=fixes.csv", "folds=3"]


KINDS = {
    "folds": lambda photos: [f"data.path={photos}", "folds=3"],
    "final": lambda photos: [f"data.path={photos}", "folds=3", "final=true"],
    "zip": lambda photos: [f"data.path={shutil.make_archive('p', 'zip', photos)}"],
    "several": lambda photos: [f"data.path=[{photos},{photo_folder('more', {'red': 9}, 1)}]"],
    "sheet": _sheet,
    "sheets among the photos": _sheets_among_the_photos,
    "budget": lambda photos: [f"data.path={photos}", "budget=10s"],
    "own test set": _own_test_set,
    "own corrections": _own_corrections,
}


@pytest.mark.parametrize("kind", [*KINDS, "finetune"])
def test_only_the_decisions_change(kind, train, photos, photo_run, inbox):
    if kind == "finetune":  # It rehearses its source's third class.
        new = photo_folder("new", {"red": 15, "green": 15}, seed=2)
        run = train(f"finetune={photo_run}", f"data.path={new}", "epochs=1")
    else:
        run = train(*KINDS[kind](photos))
    session = open_review(
        run, inbox=shutil.make_archive("in", "zip", inbox) if kind == "zip" else inbox
    )
    changed, excluded = on_side(run, "train", "red")[:2]
    added = listed(session, "new")[0]
    decide(session, {changed: "green", excluded: "", added: "red"})
    new = train_again(session)
    expected = split_of(run) | {changed: ("green", "train"), added: ("red", "train")}
    del expected[excluded]
    assert split_of(new) == expected
    before, after = metrics(run), metrics(new)
    assert (before["cv"] or {}).get("images") == (after["cv"] or {}).get("images")
    assert is_marked(new) == bool(after["cv"])  # No test label has changed.


def test_each_round_carries_the_earlier_ones_and_their_mark(train, photos, inbox):
    run = train(f"data.path={photos}")
    tested, (kept, excluded) = on_side(run, "test", "red")[0], on_side(run, "train", "red")[:2]
    first = open_review(run, inbox=inbox)
    decide(first, {tested: "blue", kept: "red", excluded: "", "inbox/a/0.jpg": "red"})
    decide(first, {"inbox/a/2.jpg": ""})
    second = open_review(train_again(first), inbox=inbox)
    assert set(listed(second, "doubtful")[-3:]) == {tested, kept, "inbox/a/0.jpg"}
    assert len(listed(second, "new")) == 10
    decide(second, {"inbox/b/1.jpg": "green", "inbox/a/0.jpg": "blue"})
    namesake = save(picture(77, 2), "later/inbox/a/0.jpg").parents[1]
    third = open_review(train_again(second), inbox=namesake)
    decide(third, {"inbox-2/a/0.jpg": "blue"})
    last = train_again(third)

    added = {"inbox/a/0.jpg": "blue", "inbox/b/1.jpg": "green", "inbox-2/a/0.jpg": "blue"}
    expected = split_of(run) | {tested: ("blue", "test")}
    del expected[excluded]
    assert split_of(last) == expected | {name: (to, "train") for name, to in added.items()}
    assert last.name == "run-4" and is_marked(last) == 1 and not is_marked(run)
    cli("evaluate", f"checkpoint={last}", "report=false", "run_dir=again")
    assert is_marked("again") == 1


def test_an_old_model_that_is_scored_on_reviewed_labels_is_marked(train, photos):
    session = open_review(run := train(f"data.path={photos}"))
    words = ["evaluate", f"checkpoint={run}", f"data.corrections={session.ledger.file}"]
    decide(session, {on_side(run, "train", "red")[0]: "blue"})
    assert REVIEWED not in cli(*words, "report=false")
    decide(session, {on_side(run, "test", "red")[0]: ""})
    assert REVIEWED in cli(*words, "report=false")


def test_photos_that_the_source_leaves_unlabelled_keep_their_own_names(train, photos):
    shutil.copytree(photos, "p")
    save(picture(1, 0), "p/unlabelled/1.jpg")
    session = open_review(train("data.path=p"), inbox="p")
    assert listed(session, "new") == ["unlabelled/1.jpg"]
    decide(session, {"unlabelled/1.jpg": "red"})
    shutil.copy(session.ledger.file, "p")  # It must not pass for the source's own sheet.
    new = train_again(session)
    assert split_of(new)["unlabelled/1.jpg"] == ("red", "train")
    assert metrics(new)["layout"] == "a folder for each class, corrected by corrections.csv"


def test_the_sheet_follows_folders_that_move_or_join(train, photos, inbox):
    session = open_review(train(f"data.path={photos}"), inbox=inbox)
    decide(session, {"red/1.jpg": "blue", "inbox/a/0.jpg": "red"})

    def labels(*paths):
        return Photos(path=list(map(str, paths)), corrections=session.ledger.file).manifest.labels

    expected = labels(photos)
    assert labels(photos, inbox) == expected and len(expected) == 91
    joined = labels(photos, photo_folder("more", {"red": 3}, seed=1))
    assert (joined[f"{photos.name}/red/1.jpg"], joined["more/red/1.jpg"]) == ("blue", "red")
    moved = shutil.move(inbox, "elsewhere/inbox")
    words = ["inspect", "data=photos", f"data.path={photos}"]
    assert "does not exist" in cli(*words, f"data.corrections={session.ledger.file}", status=1)
    assert "data.corrections" in cli(*words, f"data.labels={session.ledger.file}", status=1)
    assert labels(photos, moved) == expected
    assert len(listed(open_review("run", inbox=moved), "new")) == 11 and labels(photos) == expected
