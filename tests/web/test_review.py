"""The lists, the sheet and the server. test_review_rounds.py trains with the sheet."""

import io
import os
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import requests
from making import ROOT, cli, photo_folder, picture, rows, save, snapshot
from PIL import Image
from reviewing import decide, listed, open_review, serving, split_of, train_again
from scans import save_dicom

from cnnlab.errors import UserError
from cnnlab.spreadsheet import read_csv, write_csv
from cnnlab.web.review.queues import Entry, Queue
from cnnlab.web.review.suggestions import varied_order
from cnnlab.web.review.views import picture_of

NOT_UTF8 = os.fsdecode(b"<img src=x>/caf\xe9.jpg")
WRONG = {'=1+1/<b>"wrong".jpg', NOT_UTF8, "=1+1/copy.jpg"}


def test_the_lists_hold_wrong_labels_mistakes_copies_and_new_photos(run, inbox):
    session = open_review(run, inbox=inbox)
    assert set(listed(session, "doubtful")[:5]) >= WRONG
    assert listed(session, "copies") == ["=1+1/copy.jpg", "red/0.jpg"]
    answers = read_csv(run / "predictions.csv") + read_csv(run / "val_predictions.csv")
    assert len(listed(session, "mistakes")) == sum(r["label"] != r["predicted"] for r in answers)
    new = session.queues()["new"]
    suggested = {session.row_of(e.photo).image: e.suggested for e in new.entries}
    assert suggested == {f"inbox/{'ab'[n % 2]}/{n}.jpg": ["red", "=1+1"][n % 2] for n in range(12)}
    assert new.status == "1 photo could not be read."


def test_copies_are_found_among_the_photos_of_one_subject(backbone):
    photos = photo_folder("p", {"red": 20, "green": 20})
    shutil.copy("p/red/13.jpg", "p/green/23.jpg")
    words = ["data=photos", f"data.path={photos}", r"data.group=(\d)\.jpg", "report=false"]
    cli("train", *words, *backbone, "run_dir=run")
    assert sorted(listed(open_review("run"), "copies")) == ["green/23.jpg", "red/13.jpg"]


def test_new_photos_are_uncertain_and_unlike_each_other_and_stay_where_they_were_shown():
    features = np.array([[1, 0], [1, 0.01], [-1, 0], [0, 1]])
    assert varied_order(features, np.array([0.9, 0.89, 0.5, 0.2])) == [0, 2, 3, 1]
    queue = Queue("", "", entries=[Entry(n) for n in range(4)])
    queue.show(0, 2)
    queue.reorder([Entry(n) for n in (5, 3, 1, 2, 0)])
    assert [entry.photo for entry in queue.entries] == [0, 1, 5, 3, 2]


def test_photos_are_shown_upright_in_their_own_shape_and_depth(run):
    save(picture(5, size=(64, 32)), "inbox/phone.heic")
    save_dicom(Path("inbox/scan.dcm"), np.arange(600, dtype=np.uint16).reshape(20, 30))
    session = open_review(run, inbox="inbox")

    def shown(name, side=1600):
        return Image.open(io.BytesIO(picture_of(session, session.catalogue.numbers[name], side)[0]))

    assert shown("red/turned.jpg").size == (30, 60) and shown(NOT_UTF8, 24).size == (24, 20)
    assert shown("inbox/phone.heic").size == (64, 32) and shown("inbox/scan.dcm").size == (30, 20)
    assert 60 < np.mean(shown("red/deep.png")) < 200 and np.ptp(shown("red/deep.png")) > 200


def test_decisions_survive_a_kill_and_the_printed_command_trains_with_them(run, spoiled_run):
    untouched = snapshot(spoiled_run.parent / "photos") | snapshot(run)
    with serving(run) as (address, process):
        shown = requests.get(f"{address}/api/queues/doubtful?count=5").json()
        body = [
            {"photo": each["photo"], "action": "label", "label": "red"}
            for each in shown
            if each["image"] in WRONG
        ]
        old_key = requests.post(f"{address}/api/decisions", json=body).json()["key"]
        process.kill()
    with serving(run) as (address, process):
        assert requests.get(f"{address}/api/state").json()["tally"] == {"relabelled": 3}
        assert requests.post(f"{address}/api/undo?key={old_key}").status_code == 409
        foreign = {"origin": "http://photos.example"}
        assert requests.post(f"{address}/api/training", headers=foreign).status_code == 403
        for path in ("photos/-1", "photos/999", "photos/..%2Fconfig.yaml", "new/config.yaml"):
            assert requests.get(f"{address}/{path}").status_code == 404
        process.terminate()
        printed = process.stdout.read()
        assert process.wait() == 0 and "3 relabelled" in printed
    cli(*shlex.split(printed.partition("To train with them: cnnlab")[2].splitlines()[0]))
    before, after = split_of(run), split_of("run-2")
    assert [after[name][0] for name in before if before[name] != after[name]] == ["red"] * 3
    assert [side for _, side in before.values()] == [side for _, side in after.values()]
    assert all(file.read_bytes() == content for file, content in untouched.items())
    assert not any(
        c.startswith("=") for r in rows(run / "review/corrections.csv") for c in r.values()
    )


def test_two_reviews_of_one_run_lose_nothing_and_undo_only_their_own(run):
    reviews = [open_review(run), open_review(run)]

    def work(n):
        for number in range(n, 40, 2):
            decide(reviews[n], {f"red/{number}.jpg": f"class {n}"})

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, [0, 1]))
    assert open_review(run).tally() == {"relabelled": 40}
    decide(reviews[1], {"red/38.jpg": ""})
    assert reviews[0].ledger.undo() == [] and reviews[0].ledger.undo() == ["red/36.jpg"]
    assert reviews[1].tally() == {"relabelled": 38, "excluded": 1}
    assert not list(run.glob("review/*.kept*"))


def test_edits_by_hand_are_taken_up_and_the_edited_sheet_is_kept(run):
    session = open_review(run)
    decide(session, {"red/1.jpg": "=1+1"})
    edited = [row | {"remark": "mine"} for row in read_csv(session.ledger.file)]
    next(row for row in edited if row["image"] == "red/2.jpg")["label"] = "pink"
    write_csv(session.ledger.file, list(edited[0]), [row.values() for row in edited])
    session.ledger.file.write_text(by_hand := session.ledger.file.read_text().replace(",", ";"))
    decide(session, {"red/3.jpg": ""})
    assert open_review(run).tally() == {"relabelled": 2, "excluded": 1}
    assert (run / "review/corrections.kept1.csv").read_text() == by_hand

    session.ledger.file.write_text("something,else\n")
    with pytest.raises(UserError, match="no longer begins with"):
        decide(session, {"red/4.jpg": ""})
    assert session.ledger.file.read_text() == "something,else\n"


@pytest.mark.parametrize("label", ["", " ", "two\nlines", "x" * 201])
def test_a_label_that_is_no_name_is_refused(run, label):
    with pytest.raises(UserError, match="one line"):
        open_review(run).decide([(0, "label", label)])


@pytest.mark.parametrize("stored", ["format1_photos", "format2_photos"])
def test_a_released_run_is_reviewed_where_its_photos_now_are(stored):
    shutil.copytree(ROOT / "tests/stored" / stored, "run")
    session = open_review("run", f"data.path={ROOT / 'tests/stored/photos'}")
    decide(session, {listed(session, "doubtful")[0]: "c"})
    after = split_of(train_again(session))
    assert [name for name, each in split_of("run").items() if after[name] != each] == listed(
        session, "decided"
    )


def test_what_cannot_be_reviewed_is_refused(run, digits_run):
    assert "data=photos" in cli("review", digits_run, status=1)
    assert "Name one run" in cli("review", status=1)
    assert "does not exist" in cli("review", run, "input=nowhere", status=1)
    assert "its new place" in cli("review", run, "data.path=nowhere", status=1)
    other = photo_folder("other", {"a": 2, "b": 2})
    for file in list(other.rglob("*.jpg")):
        file.rename(file.with_stem(f"x{file.stem}"))
    assert "None of the run's photos" in cli("review", run, f"data.path={other}", status=1)
    Path("empty").mkdir()
    assert "no photos in" in cli("review", run, "input=empty", status=1)
