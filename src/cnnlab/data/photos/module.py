"""The LightningDataModules for a folder of photos and for the weather set."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cnnlab.config.data import PhotoSettings, sides_of
from cnnlab.data.download import Published, locate
from cnnlab.data.images import Splits
from cnnlab.data.module import ImageData
from cnnlab.data.photos import findings
from cnnlab.data.photos.grouped import GroupedPhotos, decode_and_group, with_fitted_range
from cnnlab.data.photos.known_labels import read_for
from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.sides import (
    choose_sides,
    loosen_if_unsplittable,
    refuse_only_learnt_subjects,
)
from cnnlab.data.photos.source import Source
from cnnlab.data.photos.subjects.patients import with_subjects
from cnnlab.data.rendering import Rendering
from cnnlab.errors import UserError, check_choice, check_number

_WEATHER = Published(
    "weather.zip",
    None,
    [
        "https://data.mendeley.com/public-files/datasets/4drtyfjtfy/files/"
        "a03e6097-f7fb-4e1a-9c6a-8923c6a0d3e0/file_downloaded"
    ],
)


@dataclass(eq=False, kw_only=True)
class Photos(PhotoSettings, ImageData):
    """Photos in three stages: the source's `manifest`, its decoded `photos`, and their split."""

    folder_name = "photos"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(
            "data.test_fraction", self.test_fraction, 0.01, round(0.95 - self.val_fraction, 4)
        )
        check_choice("data.val_from", self.val_from, ["random"])

    @property
    def sources(self) -> list[Path]:
        if self.path is None and not self.location.exists():
            raise UserError("Say where the photos are: data.path=FOLDER, or a zip of it.")
        return super().sources

    @cached_property
    def manifest(self) -> Manifest:
        source = Source(
            self.sources,
            self.labels,
            self.label_column,
            self.pattern,
            self.encoding,
            self.corrections,
            str(self.tags).lower(),
        )
        return with_subjects(read_for(source, self.learnt_by), self.group, self.seen)

    @cached_property
    def photos(self) -> GroupedPhotos:
        shape = self.shape or (*sides_of("data.size", self.size or 64, least=8), 3)
        by_pixels = self.twins == "similar"
        return decode_and_group(
            self.manifest, shape, self.seen, by_pixels, self._wanted_rendering()
        )

    def _wanted_rendering(self) -> Rendering:
        """A checkpoint's rendering holds. Only a range that it lacks can be added."""
        given = self.intensity_range
        span = (float(given[0]), float(given[1])) if given else None
        if (stored := self.rendering) is None:
            return Rendering(self.fit or "squash", span)
        if self.fit not in (None, stored.fit):
            raise UserError(f"data.fit cannot change: the checkpoint has {stored.fit}.")
        if span and stored.intensity_range is None:
            return Rendering(stored.fit, span)
        # The range of an ensemble covers those of its members, and need equal none of them.
        if (
            span
            and stored.intensity_range
            and span != stored.intensity_range
            and len(self.seen) < 2
        ):
            raise UserError(
                "data.intensity_range cannot change: the checkpoint has"
                f" {list(stored.intensity_range)}."
            )
        return stored

    def read(self) -> Splits:
        return self.split(self.photos)

    def split(self, photos: GroupedPhotos) -> Splits:
        """Cut the sides that the user did not supply. A photo that `seen` knows keeps its side."""
        images, given, classes = photos.images, photos.given, photos.classes
        supplied = [side for side in ("val", "test") if side in given]
        wanted = {"test": self.test_fraction, "val": self.val_fraction}
        shares = {side: share for side, share in wanted.items() if share and side not in supplied}
        caveat = ""
        if "test" in shares:
            images, caveat = loosen_if_unsplittable(images, self.manifest.subject_source)
        earlier = self.seen[0] if self.seen else None
        sides = choose_sides(images, given, shares, self.split_seed, earlier, self.manifest.pins)
        if earlier and "test" not in sides:
            refuse_only_learnt_subjects(images, self.manifest, earlier)
        photos = with_fitted_range(photos, sides == "train", self.manifest, self.seen)
        images = replace(images, pixels=photos.images.pixels, rows=photos.images.rows)

        assert images.groups is not None and images.learnt is not None
        is_test = sides == "test"
        overlap = np.isin(images.groups, images.groups[~is_test | images.learnt])[is_test]
        own = f", with your own {' and '.join(supplied)} set" if supplied else ""
        splits = Splits(
            classes,
            train=images[sides == "train"],
            val=images[sides == "val"],
            test=images[is_test],
            layout=self.manifest.layout + own,
            skipped=photos.skipped,
            test_was_given="test" in supplied,
            overlap=None if caveat else overlap,
            caveats=([caveat] if caveat else [])
            + photos.caveats
            + self.manifest.review_caveats(images.ids[is_test]),
            fold_caveats=self.manifest.review_caveats(),
            rendering=photos.rendering,
            subject_readings=self.manifest.subject_readings,
            conflicts=photos.conflicts,
        )
        source = "" if caveat else self.manifest.subject_source  # Parted subjects are no groups.
        notes = findings.describe_groups(images, sides, source) + photos.notes
        notes += findings.describe_overlap(splits)
        if "test" in shares:
            notes += findings.describe_large_groups(images, sides, classes, self.test_fraction)
        return replace(
            splits, notes=notes + findings.describe_classes(splits.class_counts(), classes)
        )


class Weather(Photos):
    folder_name = "weather"

    @property
    def sources(self) -> list[Path]:
        if self.path:
            return super().sources
        photo = locate(self.location, ["sunrise1*.jp*g"], [_WEATHER], self.mirrors)
        return [photo.parents[1] if photo.parent.name == "dataset2" else photo.parent]
