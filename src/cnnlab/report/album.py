"""A gallery as the plain data from which the page's script shows the photos."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from cnnlab.report.gallery import ON_VIEW, Gallery, Tile
from cnnlab.runs.metrics import DataSummary, Metrics


def album_of(gallery: Gallery, metrics: DataSummary, is_padded: bool) -> dict[str, Any]:
    """Photos and classes go by their numbers."""
    classes = metrics.classes
    tiles, class_numbers = gallery.in_turn(), {name: n for n, name in enumerate(classes)}
    numbers = {tile: number for number, tile in enumerate(tiles)}
    lists = {
        "batch": gallery.batch,
        "predictions": gallery.predictions,
        "mistakes": gallery.mistakes,
        "right": gallery.right,
        "suspects": gallery.suspects,
        "conflicts": [tile for pair in gallery.conflicts for tile in pair[:2]],
        **{f"class {name}": shown for name, shown in gallery.classes.items()},
        **{f"corruption {name}": shown for name, shown in gallery.corruptions.items()},
    }
    return {
        "classes": classes,
        "photos": [_plain(tile, class_numbers) for tile in tiles],
        "lists": {name: [numbers[tile] for tile in shown] for name, shown in lists.items()},
        "areSame": [is_same for *_, is_same in gallery.conflicts],
        "hasFoldMaps": gallery.has_fold_maps,
        "paddedTo": metrics.image_shape if is_padded else None,
        "tallies": _tallies(metrics) if isinstance(metrics, Metrics) else None,
        "onView": ON_VIEW,
    }


def _tallies(metrics: Metrics) -> list[list[int]]:
    """For each class: how many were recognised, missed, and wrongly taken for it."""
    scores = metrics.explained
    if not scores.confusion_matrix:
        matrices = (scores.per_class[name]["matrix"] for name in metrics.classes)
        return [[found, missed, alarms] for (_, alarms), (missed, found) in matrices]
    matrix = np.array(scores.confusion_matrix)
    right = matrix.diagonal()
    return np.stack([right, matrix.sum(1) - right, matrix.sum(0) - right], 1).tolist()


def _plain(tile: Tile, numbers: dict[str, int]) -> dict[str, Any]:
    photo: dict[str, Any] = {"name": tile.name, "label": tile.label, "side": tile.side}
    photo["has"] = [numbers[name] for name in tile.has]
    if answer := tile.answer:
        photo |= {"answer": answer.label, "confidence": round(answer.confidence, 4)}
        photo["said"] = [numbers[name] for name in answer.classes]
        photo["shares"] = [(numbers[name], round(share, 4)) for name, share in answer.shares]
    if tile.file:
        photo["file"] = Path(tile.file).absolute().as_uri()
    if tile.fold is not None:
        photo["fold"] = tile.fold
    if tile.dispute:
        photo |= {"suggested": tile.dispute.suggested, "rank": tile.dispute.rank}
    if tile.picture:
        photo |= {"url": tile.picture.url, "size": tile.picture.size}
        photo |= {"isReduced": True} if tile.picture.is_reduced else {}
    if tile.heat is not None:
        photo |= {
            "heat": base64.b64encode(tile.heat.tobytes()).decode(),
            "about": numbers[tile.about],
        }
    return photo
