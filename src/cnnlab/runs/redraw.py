"""Drawing a finished run's report from its stored numbers, its checkpoint and its images."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from cnnlab.classes import match_classes
from cnnlab.data.augment import Augment
from cnnlab.data.images import ImageSet, Splits
from cnnlab.data.module import ImageData
from cnnlab.errors import UserError
from cnnlab.models.ensemble import Ensemble
from cnnlab.report.gallery import Tile
from cnnlab.runs import examples
from cnnlab.runs.assessment import Exam, publish
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.hardware import Hardware
from cnnlab.runs.scoring import answer
from cnnlab.spreadsheet import read_csv


def redraw_report(
    folder: RunFolder, best: Checkpoint, data: ImageData, trust: Collection[str], hardware: Hardware
) -> None:
    metrics, ensemble = folder.read_json("metrics.json"), Ensemble([best.classifier(trust)])
    splits = _own_images(data, ensemble.classes)
    if not len(splits.test):
        raise UserError(f"None of the run's test images is in {data.location} any more.")
    if splits.fingerprint() != best.record["fingerprint"]:
        metrics["notes"].append(
            "Some of the run's images have since been changed, moved, relabelled or removed. The"
            " numbers are the run's own, and the pictures show the images as they are now."
        )
    suspects = _suspects(folder.path / "suspect_labels.csv", splits)
    if "with_overlap" in metrics["test"]:
        splits = splits.without_overlap()
    augment = data.augment.without(best.record.get("left_out", []))
    exam = Exam(
        ensemble,
        splits,
        answer(ensemble, splits.test, hardware),
        augment=Augment() if metrics["trained_on_features"] else augment,
    )
    publish(folder, folder.read_config(), metrics, exam, suspects, draw=True)


def _own_images(data: ImageData, classes: list[str]) -> Splits:
    """The images that the run had, under its own classes. Any that came later are left out."""
    splits = data.splits
    numbers = np.array(match_classes(splits.classes, classes))

    def is_own(images: ImageSet) -> np.ndarray:
        known = numbers[images.labels] >= 0
        return (
            known
            if images.digests is None
            else known & (data.seen[0].sides_of(images.digests) != "")
        )

    own = {s: replace(i, labels=numbers[i.labels])[is_own(i)] for s, i in splits.sides.items()}
    overlap = None if splits.overlap is None else splits.overlap[is_own(splits.test)]
    return Splits(classes, own["train"], own["val"], own["test"], overlap=overlap)


def _suspects(sheet: Path, splits: Splits) -> list[Tile]:
    """The user may have worked on the sheet, so rows that no longer fit are passed over."""
    places = {i: (images, n) for images in splits.sides.values() for n, i in enumerate(images.ids)}
    ranked = []
    with suppress(OSError, ValueError, AttributeError):
        for row in read_csv(sheet):
            with suppress(KeyError, ValueError):
                suggested = splits.classes.index(row["suggested"])
                ranked.append(
                    examples.Suspect(*places[row["image"]], suggested, float(row["score"]))
                )
    return examples.suspect_tiles(examples.worst_of_each_family(ranked), splits.classes)
