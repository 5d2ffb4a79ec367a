"""Choosing among the readings of subjects, and knowing a checkpoint's subjects again."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cnnlab.data.photos.manifest import Manifest, column_key
from cnnlab.data.photos.provenance import Provenance
from cnnlab.data.photos.subjects.guesses import Guess, Rank, guess
from cnnlab.data.photos.subjects.readings import Names, Reader, Reading
from cnnlab.errors import UserError, listing

_LEAST_SHARE = 0.25
_MOST_SEARCHES = 3


@dataclass(frozen=True)
class Subjects:
    names: Names = field(default_factory=dict)
    readings: list[Reading] = field(default_factory=list)  # Those that gave the names.
    learnt: set[str] = field(default_factory=set)  # Photos of subjects that a checkpoint learnt.

    @property
    def source(self) -> str:
        """Where they were found, in words."""
        return ", or else ".join(dict.fromkeys(map(str, self.readings)))

    def filled(self, reading: Reading, names: Names) -> Subjects:
        """With `names` for photos that have none. A known patient's lesion gives that patient."""
        owners = _owners(names, self.names)
        sole = {name: min(found) for name, found in owners.items() if len(found) == 1}
        new = {p: sole.get(name, name) for p, name in names.items() if p not in self.names}
        if not new:
            return self
        return replace(self, names=self.names | new, readings=[*self.readings, reading])


def find_subjects(
    manifest: Manifest, group: str | None, seen: Sequence[Provenance] = ()
) -> Subjects:
    """`group` is `auto`, `none`, a column's name or a regular expression on the path."""
    if group is None or group.lower() == "none":
        return Subjects()
    reader = Reader(manifest)
    stored = {Reading(*row): None for each in seen for row in each.subject_readings}
    recalled = {reading: reader.read(reading) for reading in stored}
    learnt = {reading: _learnt(names, seen) for reading, names in recalled.items()}
    if group.lower() != "auto":
        found = _typed(reader, group, [reading for reading in recalled if recalled[reading]])
        return replace(found, learnt=_learnt(found.names, seen))
    found = _guessed(reader)
    for reading, names in recalled.items():
        # A place in the path may mean something else in another batch.
        if reading.kind in ("column", "pattern") or learnt[reading]:
            found = found.filled(reading, names)
    return replace(found, learnt=_learnt(found.names, seen).union(*learnt.values()))


def _guessed(reader: Reader) -> Subjects:
    """The photos that one search leaves over may be named in a way of their own."""
    found, manifest, share = Subjects(), reader.manifest, _LEAST_SHARE
    for _ in range(_MOST_SEARCHES):
        guesses = guess(reader, share)
        if not guesses:
            break
        # A part of the file names may fit only the photos that are covered, so it is sought anew.
        fillers = [each for each in guesses if each.rank != Rank.FILE_NAME]
        for each in (_coarsest(guesses), *fillers):
            found = found.filled(each.reading, each.names)
        rest = {p: label for p, label in manifest.labels.items() if p not in found.names}
        reader, share = Reader(replace(manifest, labels=rest)), _LEAST_SHARE / 5
    return found


def _coarsest(guesses: list[Guess]) -> Guess:
    """The first, or one that holds it whole, as a location holds its sequences."""
    chosen = guesses[0]
    for other in guesses[1:]:
        if chosen.rank != Rank.INDIVIDUALS and other.rank < Rank.FEW and _holds(other, chosen):
            chosen = other
    return chosen


def _holds(outer: Guess, inner: Guess) -> bool:
    if not inner.names.keys() <= outer.names.keys():
        return False
    owners = _owners(inner.names, outer.names).values()
    return all(len(each) == 1 for each in owners) and len(set().union(*owners)) < len(owners)


def _owners(inner: Names, outer: Names) -> dict[str, set[str]]:
    """For each of the `inner` names, the `outer` ones that its photos have."""
    owners = defaultdict(set)
    for photo in inner.keys() & outer.keys():
        owners[inner[photo]].add(outer[photo])
    return owners


def _typed(reader: Reader, group: str, recalled: list[Reading]) -> Subjects:
    manifest = reader.manifest
    for header in manifest.columns:
        if column_key(header) == column_key(group):
            reading = Reading("column", header)
            return Subjects(reader.read(reading), [reading])
    columns = f"one of the columns {listing(manifest.columns)}, " if manifest.columns else ""
    ways = f"Give {columns}a regular expression whose group is the subject, auto or none."
    reading = Reading("pattern", group)
    try:
        names = reader.read(reading)
    except re.error as error:
        raise UserError(
            f"data.group is no column and no regular expression ({error}). {ways}"
        ) from error
    if len(set(names.values())) < 2 and reading not in recalled:
        raise UserError(
            f"data.group={group} is no column, and finds no two subjects in paths like"
            f" {listing(manifest.labels, 2)}. {ways}"
        )
    return Subjects(names, [reading])


def _learnt(names: Names, seen: Sequence[Provenance]) -> set[str]:
    values = np.array(sorted(set(names.values())), dtype=object)
    known = {name for each in seen for name in values[each.has_learnt(values.tolist())]}
    return {photo for photo, name in names.items() if name in known}
