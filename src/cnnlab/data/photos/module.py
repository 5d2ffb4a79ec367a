"""The LightningDataModules for a folder of photos and for the weather set."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cnnlab.data.download import Published, locate
from cnnlab.data.folders import as_folder
from cnnlab.data.images import NO_MARKS, ImageSet, Splits, natural_order
from cnnlab.data.module import ImageData
from cnnlab.data.photos.discovery import find_labels
from cnnlab.data.photos.findings import describe_classes, describe_twins
from cnnlab.data.photos.listing import list_folder
from cnnlab.data.photos.marks import recognise
from cnnlab.data.photos.store import decode_photos
from cnnlab.data.split import stratified_sides
from cnnlab.errors import UserError, check_choice, check_number, listing
from cnnlab.names import check_name

MAX_CLASSES = 5_000
_WEATHER = Published(
    "weather.zip",
    None,
    [
        "https://data.mendeley.com/public-files/datasets/4drtyfjtfy/files/"
        "a03e6097-f7fb-4e1a-9c6a-8923c6a0d3e0/file_downloaded"
    ],
)


@dataclass(eq=False, kw_only=True)
class Photos(ImageData):
    folder_name = "photos"

    labels: str | Path | None = None
    label_column: str | None = None
    pattern: str | None = None
    size: int | None = None
    test_fraction: float = 0.2
    twins: str = "similar"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(
            "data.test_fraction", self.test_fraction, 0.01, round(0.95 - self.val_fraction, 4)
        )
        check_name("data.twins", self.twins)
        check_choice("data.val_from", self.val_from, ["random"])
        if self.size is not None:
            check_number("data.size", self.size, least=8, most=1024, whole=True)

    def folder(self) -> Path:
        if self.path is None and not self.location.exists():
            raise UserError("Say where the photos are: data.path=FOLDER, or a zip of it.")
        return as_folder(self.location)

    def read(self) -> Splits:
        root = self.folder()
        if not (files := list_folder(root)).photos:
            raise UserError(f"There are no photos in {self.location}.")
        found = find_labels(root, files, self.labels, self.label_column, self.pattern)
        notes = found.unify_spellings()
        found.drop_unlabelled_test_set()
        classes = sorted(sorted(set(found.labels.values())), key=natural_order)
        if len(classes) > MAX_CLASSES:
            raise UserError(
                f"Found {len(classes):,} classes ({found.layout}); the limit is {MAX_CLASSES:,}."
            )
        number = {name: position for position, name in enumerate(classes)}
        labels = {photo: number[name] for photo, name in sorted(found.labels.items())}
        shape = self.shape or (self.size or 64, self.size or 64, 3)
        photos, unreadable = decode_photos(root, labels, shape, self.twins == "similar")
        skipped = [
            {"file": f, "reason": why} for f, why in sorted((found.skipped | unreadable).items())
        ]
        if not len(photos):
            reasons = listing((f"{entry['file']} ({entry['reason']})" for entry in skipped), 3)
            raise UserError(f"No photo in {self.location} has a label and can be read: {reasons}")
        present, renumbered = np.unique(photos.labels, return_inverse=True)
        photos, classes = replace(photos, labels=renumbered), [classes[n] for n in present]

        given = np.array([found.sides.get(photo, "train") for photo in photos.ids], dtype=object)
        learnt = self.recognise(photos, self.seen)
        sides = self._complete_split(photos, given, learnt)
        if flattering := int((learnt & (sides == "test")).sum()):
            notes.append(
                f"The source checkpoint learnt from {flattering} of your test photos, which"
                " flatters the score."
            )
        if kept := [side for side in ("val", "test") if side in given]:
            found.layout += f", with your own {' and '.join(kept)} set"
        splits = Splits(
            classes,
            train=photos[sides == "train"],
            val=photos[sides == "val"],
            test=photos[sides == "test"],
            layout=found.layout,
            skipped=skipped,
            test_was_given="test" in kept,
        )
        notes += describe_twins(photos, sides, classes)
        return replace(splits, notes=notes + describe_classes(splits.class_counts(), classes))

    def recognise(self, images: ImageSet, known: np.ndarray | None) -> np.ndarray:
        assert images.marks is not None
        return recognise(
            images.marks, NO_MARKS if known is None else known, self.twins == "similar"
        )

    def _complete_split(
        self, photos: ImageSet, given: np.ndarray, learnt: np.ndarray
    ) -> np.ndarray:
        """Cut the sides that the user did not supply out of the training photos."""
        assert photos.families is not None
        wanted = {"test": self.test_fraction, "val": self.val_fraction}
        fractions = {side: share for side, share in wanted.items() if side not in given}
        pool = given == "train"
        has_twin_elsewhere = np.isin(photos.families[pool], photos.families[~pool])
        barred = {"val": has_twin_elsewhere, "test": has_twin_elsewhere | learnt[pool]}
        sides = given.copy()
        sides[pool] = stratified_sides(
            photos.labels[pool], fractions, self.split_seed, photos.families[pool], barred
        )
        return sides


class Weather(Photos):
    folder_name = "weather"

    def folder(self) -> Path:
        if self.path:
            return super().folder()
        photo = locate(self.location, ["sunrise1*.jp*g"], [_WEATHER], self.mirrors)
        return photo.parents[1] if photo.parent.name == "dataset2" else photo.parent
