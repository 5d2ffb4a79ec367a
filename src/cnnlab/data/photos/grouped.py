"""A manifest's photos, decoded and gathered into the groups that must stay together."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cnnlab.data.images import Conflict, ImageSet, Shape, natural_order
from cnnlab.data.labelled import label_columns
from cnnlab.data.photos.findings import (
    describe_conflicts,
    describe_limits,
    describe_unknown_subjects,
    describe_unlabelled,
    find_conflicts,
)
from cnnlab.data.photos.kinship import find_kinship
from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.marks import make_marks
from cnnlab.data.photos.provenance import Provenance
from cnnlab.data.photos.shades import describe_shades
from cnnlab.data.photos.sides import join_groups
from cnnlab.data.photos.store import Store, decode_photos
from cnnlab.data.rendering import Rendering, fit_range
from cnnlab.errors import UserError, listing


@dataclass(frozen=True)
class GroupedPhotos:
    classes: list[str]
    images: ImageSet
    given: np.ndarray  # The side that the user put each on; "train" where they did not say.
    skipped: list[dict[str, str]]
    notes: list[str]
    caveats: list[str]  # What any score on them does not show.
    store: Store
    rendering: Rendering
    conflicts: list[Conflict]


def decode_and_group(
    manifest: Manifest,
    shape: Shape,
    seen: Sequence[Provenance],
    by_pixels: bool,
    rendering: Rendering,
) -> GroupedPhotos:
    photo_at = {manifest.file_of(photo): photo for photo in sorted(manifest.labels)}
    store, rows_by_file, failures = decode_photos(manifest.root, list(photo_at), shape, rendering)
    rows_by_photo = {photo_at[file]: row for file, row in rows_by_file.items()}
    unreadable = {photo_at[file]: reason for file, reason in failures.items()}
    reasons = sorted((manifest.skipped | unreadable).items())
    if not rows_by_photo:
        if len(causes := set(unreadable.values())) == 1:
            raise UserError(f"No photo can be read. For {listing(unreadable, 1)}: {causes.pop()}.")
        examples = listing((f"{file} ({reason})" for file, reason in reasons), 3)
        raise UserError(f"No photo has a label and can be read: {examples}")
    ids, rows = np.array(list(rows_by_photo), dtype=object), np.array(list(rows_by_photo.values()))
    classes = sorted(sorted(manifest.classes(ids)), key=natural_order)
    if not classes:
        raise UserError(f"No photo has any tag ({manifest.layout}).")
    columns = label_columns(
        manifest.task.encode([manifest.labels[photo] for photo in ids], classes)
    )
    chunks = np.array_split(rows, len(rows) // 512 + 1)
    marks = np.concatenate([make_marks(store.digests[c], store.thumbnails[c]) for c in chunks])

    ungrouped = ImageSet(store.pixels, rows, ids=ids, marks=marks, **columns)
    shades = describe_shades(ungrouped, store, rendering, seen)
    kinship = find_kinship(ungrouped, store, seen, by_pixels, rendering)
    subjects = np.array([manifest.subjects.get(photo, "") for photo in ids], dtype=object)
    of_learnt_subjects = np.array([photo in manifest.of_learnt_subjects for photo in ids])
    images = replace(
        ungrouped,
        families=kinship.families,
        subjects=subjects,
        groups=join_groups(kinship.families, subjects),
        learnt=kinship.learnt | of_learnt_subjects,
        files=np.array([os.path.join(manifest.root, file) for file in rows_by_file], object),  # noqa: PTH118 - Path is slow
    )
    conflicts = find_conflicts(images)
    return GroupedPhotos(
        classes,
        images,
        given=np.array([manifest.sides.get(photo, "train") for photo in ids], dtype=object),
        skipped=[{"file": file, "reason": reason} for file, reason in reasons],
        notes=manifest.notes
        + describe_limits(kinship)
        + describe_conflicts(conflicts, manifest.labels)
        + shades,
        caveats=describe_unknown_subjects(images, seen) + describe_unlabelled(manifest.skipped),
        store=store,
        rendering=rendering,
        conflicts=conflicts,
    )


def with_fitted_range(
    photos: GroupedPhotos, is_train: np.ndarray, manifest: Manifest, seen: Sequence[Provenance]
) -> GroupedPhotos:
    """If they have no range yet, all deep photos scaled by that of the ones for training."""
    images = photos.images
    span = fit_range(photos.store.facts["range"][images.rows[is_train]])
    if photos.rendering.intensity_range or photos.rendering.decoder == 1 or not span:
        return photos
    rendering = replace(photos.rendering, intensity_range=span)
    files = list(map(manifest.file_of, images.ids))
    store, rows, failures = decode_photos(manifest.root, files, images.shape, rendering)
    if failures:
        raise UserError(f"{listing(failures, 3)} changed while being read. Run the command again.")
    scaled = replace(images, pixels=store.pixels, rows=np.array([rows[file] for file in files]))
    outdated = describe_shades(images, photos.store, photos.rendering, seen)
    notes = [note for note in photos.notes if note not in outdated]
    notes += describe_shades(scaled, store, rendering, seen)
    return replace(photos, images=scaled, notes=notes, store=store, rendering=rendering)
