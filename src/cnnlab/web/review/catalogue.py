"""The photos that a review is about: each one's file, and its row before any decision."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cnnlab.data.folders import as_folder
from cnnlab.data.photos.listing import list_folder
from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.reviewed import Brought, is_place_of, locate
from cnnlab.data.photos.sheets.review_sheet import CHANGED, EARLIER, KEPT, OWN_SHEET, Row
from cnnlab.errors import UserError
from cnnlab.spreadsheet import read_csv


@dataclass
class Catalogue:
    """A photo's number is its place in `rows`, and is all that a request can say of it."""

    manifest: Manifest
    rows: list[Row] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)  # By `Row.image`.
    listed: dict[str, int] = field(default_factory=dict)  # By the name in the run's sheets.
    groups: dict[int, str] = field(default_factory=dict)
    missing: int = 0  # The run's photos that the source no longer labels.
    _brought: Brought = field(default_factory=Brought)

    def add_run(self, split: Path, is_final: bool) -> None:
        """The photos of the run's `split.csv`, and those that its own corrections left out."""
        manifest, records = self.manifest, read_columns(split, "image", "label", "split")
        # That sheet has a question mark for each byte of a name that is not UTF-8.
        spelled = {as_listed(photo): photo for photo in manifest.labels}
        found = locate((record["image"] for record in records), spelled)
        self.missing = len(records) - len(found)
        for record in records:
            if photo := spelled.get(found.get(record["image"], "")):
                # A final run trained on every photo, so it has no sides of its own to keep.
                side = "" if is_final and record["split"] == "train" else record["split"]
                number = self.listed[record["image"]] = self.add(self._row_of(photo, side))
                self.groups[number] = record.get("group", "")
        for photo, row in manifest.corrected.items():
            self.add(self._row_of(photo, row.split))

    def add_unlabelled(self, place: Path, decided: list[Row]) -> list[int]:
        """The numbers of the photos in a folder or zip that have no label, in the source or not."""
        root, manifest = as_folder(place), self.manifest
        if not (photos := list_folder(root).photos):
            raise UserError(f"There are no photos in {place}.")
        real_folder = cache(os.path.realpath)

        def real(root: Path, file: str) -> tuple[str, str]:
            folder, name = os.path.split(os.path.join(root, file))  # noqa: PTH118 - for speed
            return real_folder(folder), name

        own = [*manifest.skipped, *manifest.labels]
        in_source = {real(manifest.root, manifest.file_of(photo)): photo for photo in own}
        name, numbers = self._name_for(place, decided), []
        for photo in photos:
            if (known := in_source.get(real(root, photo))) is None:
                numbers.append(self.add(Row(f"{name}/{photo}", "", folder=str(place))))
            elif known not in manifest.labels:
                numbers.append(self.add(Row(known, "")))
        return [number for number in numbers if not self.rows[number].decision]

    def add(self, row: Row) -> int:
        """A photo that is known already keeps its row."""
        if row.image not in self.numbers:
            self.rows.append(row)
            self.numbers[row.image] = len(self.rows) - 1
        return self.numbers[row.image]

    def file_of(self, number: int) -> Path:
        row, manifest = self.rows[number], self.manifest
        if row.folder:
            return self._brought.file_of(row)
        return manifest.root / manifest.file_of(row.image)

    def _row_of(self, photo: str, side: str) -> Row:
        label, given = self.manifest.labels.get(photo, ""), self.manifest.sides.get(photo)
        row = self.manifest.corrected.get(photo, Row(photo, label, label))
        decision = row.decision
        if photo in self.manifest.corrected and decision != OWN_SHEET:
            decision = (CHANGED if row.is_helped else KEPT) + EARLIER
        supplied = "yes" if given in ("val", "test") else ""
        side = given if given and supplied else side
        return Row(photo, label, row.was, decision, side, supplied, row.folder)

    def _name_for(self, place: Path, decided: list[Row]) -> str:
        """The first part of its photos' names: the one it had before, or one that is free."""
        rows = [*self.rows, *decided]
        names = {row.folder: row.image.partition("/")[0] for row in rows if row.folder}
        for folder, name in names.items():
            if is_place_of(folder, place):
                return name
        taken = {photo.partition("/")[0] for photo in (*self.numbers, *self.manifest.skipped)}
        name, count = place.name, 1
        while name in taken or name in names.values():
            name = f"{place.name}-{(count := count + 1)}"
        return name


def as_listed(name: str) -> str:
    return name.encode(errors="replace").decode()


def read_columns(sheet: Path, *columns: str) -> list[dict[str, str]]:
    try:
        records = read_csv(sheet)
    except (UnicodeError, AttributeError) as error:  # The second: a row with too many cells.
        raise UserError(f"{sheet} is no longer as the run wrote it.") from error
    if records and not records[0].keys() >= set(columns):
        raise UserError(f"{sheet} no longer has the columns {','.join(columns)}.")
    return records
