"""Filling the queue of copies that have different labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from cnnlab.data.photos.grouped import decode_and_group
from cnnlab.data.photos.module import Photos
from cnnlab.data.rendering import Rendering
from cnnlab.web.review.catalogue import Catalogue
from cnnlab.web.review.queues import Entry, Queue

_FAMILY = re.compile(r"g[0-9a-f]{12}")  # Any other group of split.csv is named for a subject.


def find_conflicts(queue: Queue, catalogue: Catalogue, data: Photos, doubts: list[Entry]) -> None:
    """The families whose labels are most in doubt come first, and so do such photos in each."""
    families, of_subjects = [], []
    for group, members in _mixed(catalogue.groups, catalogue).items():
        if _FAMILY.fullmatch(str(group)):
            families.append(members)
        else:
            of_subjects += members
    if of_subjects:
        families += _mixed(_families_among(of_subjects, catalogue, data), catalogue).values()
    doubt = {entry.photo: entry for entry in doubts if not entry.is_runner_up}

    def trust_in(photo: int) -> float:
        return -(doubt[photo].score or 0) if photo in doubt else 0

    entries = []
    for family in sorted(families, key=lambda members: min(map(trust_in, members))):
        ranked = tuple(sorted(family, key=trust_in))
        entries += [doubt.get(photo, Entry(photo))._replace(copies=ranked) for photo in ranked]
    queue.entries = entries


def _mixed(groups: Mapping[int, object], catalogue: Catalogue) -> dict[object, list[int]]:
    """The members of each group that has several labels."""
    members, sizes = defaultdict(list), Counter(groups.values())
    for photo, group in groups.items():
        if sizes[group] > 1:
            members[group].append(photo)
    rows = catalogue.rows
    return {g: photos for g, photos in members.items() if len({rows[n].label for n in photos}) > 1}


def _families_among(photos: list[int], catalogue: Catalogue, data: Photos) -> dict[int, int]:
    labels = {catalogue.rows[photo].image: catalogue.rows[photo].label for photo in photos}
    assert data.shape is not None
    images = decode_and_group(
        replace(catalogue.manifest, labels=labels),
        data.shape,
        [],
        data.twins == "similar",
        data.rendering or Rendering(),
    ).images
    assert images.families is not None
    return dict(zip(map(catalogue.numbers.__getitem__, images.ids), images.families, strict=True))
