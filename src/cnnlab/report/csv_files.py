"""The CSV files of a run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from cnnlab.data.images import ImageSet, Splits, join_sets
from cnnlab.runs.folder import RunFolder
from cnnlab.tasks.task import Task


def write_split(folder: RunFolder, splits: Splits) -> None:
    if splits.test.digests is None:  # Only photos have names worth listing.
        return
    splits = splits.without_rehearsed()
    photos = join_sets([replace(i, pixels=splits.test.pixels) for i in splits.sides.values()])
    sides = [side for side, images in splits.sides.items() for _ in range(len(images))]
    labels = photos.spelled(splits.classes)
    rows = zip(photos.ids, labels, sides, photos.group_names(), strict=True)
    folder.write_sheet("split.csv", ["image", "label", "split", "group"], sorted(rows))


def write_predictions(
    folder: RunFolder,
    prefix: str,
    images: ImageSet,
    log_probs: Tensor,
    task: Task,
    classes: list[str],
    more_columns: Mapping[str, Sequence[object]],
) -> None:
    probabilities, answers = log_probs.exp().numpy(), task.answers(log_probs)
    each_class = (column.astype(float).round(6).tolist() for column in probabilities.T)
    columns = {
        "image": images.ids,
        "label": images.spelled(classes),
        "predicted": task.spell(answers, classes),
        "confidence": task.confidence(probabilities, answers).astype(float).round(6).tolist(),
        **more_columns,
        **dict(zip(task.columns(classes), each_class, strict=False)),
    }
    rows = zip(*columns.values(), strict=True)
    folder.write_sheet(f"{prefix}predictions.csv", list(columns), rows)


def write_suspects(
    folder: RunFolder, ranked: Iterable[tuple[ImageSet, int, int, float, str]], classes: list[str]
) -> None:
    labels: dict[int, np.ndarray] = {}  # Spelled once for each set.
    rows = []
    for images, position, _, score, suggested in ranked:
        if id(images) not in labels:
            labels[id(images)] = images.spelled(classes)
        rows.append(
            (images.ids[position], labels[id(images)][position], suggested, round(score, 6))
        )
    folder.write_sheet("suspect_labels.csv", ["image", "label", "suggested", "score"], rows)
