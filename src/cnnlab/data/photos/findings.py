"""What the user should know about a set of photos before trusting a score from it."""

from collections import defaultdict

import numpy as np

from cnnlab.data.images import ImageSet
from cnnlab.data.module import UNBALANCED
from cnnlab.errors import listing

_FEW = 10


def describe_twins(photos: ImageSet, sides: np.ndarray, classes: list[str]) -> list[str]:
    assert photos.families is not None
    members = defaultdict(list)
    for position, family in enumerate(photos.families.tolist()):
        members[family].append(position)
    families = [family for family in members.values() if len(family) > 1]
    straddling = [family for family in families if len(set(sides[family])) > 1]
    conflicting = [family for family in families if len(set(photos.labels[family])) > 1]

    def spell(chosen: list[list[int]], tags: np.ndarray) -> str:
        groups = (" = ".join(f"{photos.ids[n]} ({tags[n]})" for n in f[:4]) for f in chosen[:20])
        return "; ".join(groups) + ("; and more" if len(chosen) > 20 else "")

    notes = []
    if families:
        kept = "" if straddling else " Each group stays on one side of the split."
        notes.append(
            f"{sum(map(len, families))} photos have an identical or near-identical twin, in"
            f" {len(families)} group{'s' * (len(families) > 1)}.{kept}"
        )
    if straddling:
        notes.append(
            f"Your split is kept, but {len(straddling)} groups of duplicate photos lie across it,"
            f" which can flatter the score: {spell(straddling, sides)}"
        )
    if conflicting:
        names = np.array(classes, dtype=object)[photos.labels]
        notes.append(f"The same photo appears under two labels: {spell(conflicting, names)}")
    return notes


def describe_classes(counts: dict[str, list[int]], classes: list[str]) -> list[str]:
    names, train, test = (
        np.array(classes, dtype=object),
        np.array(counts["train"]),
        np.array(counts["test"]),
    )
    totals = train + test + counts["val"]
    notes = [
        f"{message}: {listing(names[affected], 20)}."
        for affected, message in (
            (totals < _FEW, f"Too few photos (under {_FEW}) to learn or score these classes well"),
            (test == 0, "No test photos, and so no score, for"),
            (train == 0, "No training photos, so the model cannot learn"),
        )
        if affected.any()
    ]
    if train.any() and train.max() >= UNBALANCED * train[train > 0].min():
        notes.append(
            f"The classes are unbalanced: from {train[train > 0].min()} to {train.max()} training"
            " photos. Rare ones weigh more in the loss; read the macro scores beside the accuracy."
        )
    return notes
