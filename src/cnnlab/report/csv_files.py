"""The CSV files of a run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from cnnlab.data.images import ImageSet, Splits, join_sets
from cnnlab.runs.folder import RunFolder


def write_split(folder: RunFolder, splits: Splits) -> None:
    if splits.test.digests is None:  # Only photos have names worth listing.
        return
    splits = splits.without_rehearsed()
    photos = join_sets([replace(i, pixels=splits.test.pixels) for i in splits.sides.values()])
    sides = [side for side, images in splits.sides.items() for _ in range(len(images))]
    labels = np.array(splits.classes, dtype=object)[photos.labels]
    rows = zip(photos.ids, labels, sides, photos.group_names(), strict=True)
    folder.write_sheet("split.csv", ["image", "label", "split", "group"], sorted(rows))


def write_predictions(
    folder: RunFolder,
    prefix: str,
    images: ImageSet,
    log_probs: Tensor,
    classes: list[str],
    more_columns: Mapping[str, Sequence[object]],
) -> None:
    confidence, predicted = log_probs.exp().max(1)
    names = np.array(classes, dtype=object)
    columns = {
        "image": images.ids,
        "label": names[images.labels],
        "predicted": names[predicted.numpy()],
        "confidence": confidence.double().round(decimals=6).tolist(),
        **more_columns,
    }
    rows = zip(*columns.values(), strict=True)
    folder.write_sheet(f"{prefix}predictions.csv", list(columns), rows)


def write_suspects(
    folder: RunFolder, ranked: Iterable[tuple[ImageSet, int, int, float]], classes: list[str]
) -> None:
    rows = (
        (images.ids[position], classes[images.labels[position]], classes[rival], round(score, 6))
        for images, position, rival, score in ranked
    )
    folder.write_sheet("suspect_labels.csv", ["image", "label", "suggested", "score"], rows)
