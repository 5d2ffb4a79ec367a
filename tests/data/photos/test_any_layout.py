"""Whatever the layout, the labels are right or the run is refused."""

import csv
import io
import json
import random
from pathlib import Path

from sources import read, touch, write

from cnnlab.errors import UserError

CLASSES = [
    *(["cat", "dog", "owl"], ["A", "a", "B"], ["None", "NA", "EU"], [".22 LR", "9 mm"]),
    *(["猫", "狗"], ["0", "1", "2"], ["great dane", "pug"], ["bus", "train", "car"]),
]
STORES = ["", "images/", "fold{k}/", "2024-05-0{k}/", "cam_{k}/", "data/batch_{k}/"]
NAMES = ["{n}.jpg", "IMG_{n:04}.JPG", "{n:03}.png", "my photo {n}.jpeg"]
SPELLINGS = [
    lambda photo: photo,
    lambda photo: f"./{photo}",
    lambda photo: "C:\\work\\" + photo.replace("/", "\\"),
    lambda photo: f"https://example.org/{photo.replace(' ', '%20')}",
    lambda photo: Path(photo).name,
    lambda photo: Path(photo).stem,
]


def build(root, dice):
    classes, store, name = dice.choice(CLASSES), dice.choice(STORES), dice.choice(NAMES)
    in_folders = dice.random() < 0.3
    if not in_folders and dice.random() < 0.3:
        store = "{place}/"
    levels = dice.sample([store, "{c}/" * in_folders], 2)
    template = dice.choice(["", "export/"]) + "".join(levels) + name
    labels = classes * 8
    dice.shuffle(labels)
    truth = {
        template.format(n=n, c=c, k=n % 2 + 1, place=dice.choice(["north", "south"])): c
        for n, c in enumerate(labels, dice.choice([0, 1, 100]))
    }
    touch(truth, root)
    if not in_folders or dice.random() < 0.3:
        write(*sheet_text(truth, dice), root)
    return truth


def sheet_text(truth, dice):
    spell = dice.choice(SPELLINGS)
    photos = dice.sample(list(truth), len(truth))
    columns = {
        dice.choice(["image", "File Name", "path", "Bild"]): list(map(spell, photos)),
        dice.choice(["label", "Class", "diagnosis", "finding"]): [truth[p] for p in photos],
    }
    extras = {
        "id": list(range(len(photos))),
        "": list(range(len(photos))),
        "patient_id": [dice.randrange(9) for _ in photos],
        "light": [dice.choice(["day", "night"]) for _ in photos],
        "project": ["pets"] * len(photos),
        "note": [dice.choice(["", "", 'blurred, "maybe"; see\nabove']) for _ in photos],
    }
    columns |= {name: extras[name] for name in dice.sample(list(extras), dice.randrange(3))}
    header = dice.sample(list(columns), len(columns))
    table = list(zip(*(columns[name] for name in header), strict=True))
    if dice.random() < 0.2:
        records = (dict(zip(header, row, strict=True)) for row in table)
        return "sheet.jsonl", "\n".join(map(json.dumps, records))
    above = dice.choice([[header], [header], [["Survey of 2024"], [], header], []])
    csv.writer(text := io.StringIO(), delimiter=dice.choice(",;\t|")).writerows([*above, *table])
    return "sheet.csv", dice.choice(["", "\ufeff"]) + text.getvalue()


def test_the_labels_are_right_or_the_run_is_refused():
    refused = 0
    for seed in range(300):
        truth = build(str(seed), random.Random(seed))
        try:
            assert read(str(seed)).labels == truth, seed
        except UserError as error:
            assert "data." in str(error), seed  # It names the key that settles it.
            refused += 1
    assert refused < 60
