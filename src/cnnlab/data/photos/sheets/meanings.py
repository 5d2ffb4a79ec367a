"""What each row of a sheet says of its photo: a class, some tags, or nothing."""

import re
from collections import defaultdict
from typing import NamedTuple

from cnnlab.data.photos.manifest import column_key
from cnnlab.data.photos.sheets.cells import NO_RESULT
from cnnlab.data.photos.sheets.label_column import Labels
from cnnlab.data.photos.sheets.sheet import Sheet
from cnnlab.data.photos.sheets.tags import (
    TagsInDoubt,
    as_lists,
    find_separator,
    listed_in,
    own_separator,
    tags_in,
)
from cnnlab.errors import UserError, plural
from cnnlab.tasks.naming import CLASSES, TAGS
from cnnlab.tasks.task import Task

EXCEL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_NO_LABEL = ("nan", "NaN", "NAN", "n/a", "N/A", "null", "NULL", "<NA>")
_PARTED_BY = {" ": "spaces", ",": "commas", "\n": "line breaks"}
_RATER = re.compile(r"(annotator|rater|worker|labell?er|reviewer|reader|user)_?(id|name)?")
_NO = ("0", "false", "no")
_ABSENT = {"confidence": _NO, "present": _NO, "value": _NO, "encodedpixels": ("", "-1")}
_SLIPS = 0.02  # So few rows with several labels may be mistakes in a sheet of classes.


class Meanings(NamedTuple):
    task: Task
    labels: list[str]  # One for each row; empty where it gives none.
    separator: str = ""
    how: str = ""  # The tags are written, in words.


def read_meanings(sheet: Sheet, labels: Labels, setting: str, is_final: bool = False) -> Meanings:
    """`setting` is `data.tags`. With `is_final`, an empty cell of tags always means none."""
    cells, blank = _distinct_cells(sheet, labels)
    lists = as_lists(cells) if sheet.table.no_label is None and setting != "false" else {}
    column, cells = [lists.get(c, c) for c in labels.cells], {lists.get(c, c) for c in cells}
    marks: str | None = "" if labels.are_tags else None
    if len(labels.columns) == 1 and sheet.table.no_label is None:
        header = sheet.header[labels.columns[0]]
        marks = find_separator(cells, setting, sheet.name, header, labels.is_typed)
    elif len(labels.columns) == 1:
        marks = own_separator(cells, setting)
    single = {c: c if listed_in(c) is None else "".join(tags_in(c, "")) for c in cells}
    classes = [single.get(cell, "") for cell in column]
    spilt = _spilt_columns(sheet, labels, set(classes))
    is_asked = setting not in ("auto", "false")
    most_slips = 0 if is_asked else max(3, 0.1 * len(set(sheet.photos)))
    is_long = len(_listed_twice(sheet, classes)) > most_slips
    if marks is None and not (spilt or is_long):
        return _as_classes(sheet, classes)

    rows = _tags_by_row(sheet, [column, *map(sheet.column, spilt)], marks or "", blank, is_final)
    rows = _joined_by_photo(sheet, rows) if is_long else rows
    odd = [n for n, own in enumerate(rows) if own is not None and len(own) != 1]
    are_slips = len(odd) <= _SLIPS * len(rows) and sheet.table.no_label is None
    if setting == "false" and are_slips:
        return _as_classes(sheet, [own[0] if own and len(own) == 1 else "" for own in rows])
    if setting == "false" and len(labels.columns) == 1 and not (spilt or is_long):
        return _as_classes(sheet, [cell if cell in cells else "" for cell in column])
    if odd and not is_asked and (are_slips or setting == "false"):
        raise TagsInDoubt(
            f"{sheet.name} gives several labels or none to {plural(len(odd), 'photo')}, such as"
            f" {sheet.cells[odd[0]]}. Say data.tags=true to learn tags"
            + (", or data.tags=false to leave those out." if are_slips else ".")
        )
    how = f"parted by {_PARTED_BY.get(marks, repr(marks))}" if marks else ""
    how = "one to a row" if is_long else "one to a column" if spilt else how
    return Meanings(TAGS, ["" if r is None else TAGS.label_of(r) for r in rows], marks or "", how)


def _distinct_cells(sheet: Sheet, labels: Labels) -> tuple[set[str], set[str]]:
    """Those that say something, and those that stand for no label."""
    cells = {cell for cell, name in zip(labels.cells, sheet.cells, strict=True) if name}
    if NO_RESULT in cells:
        raise UserError(
            f"{sheet.name} has formulas for labels, and does not hold their results. Open it in"
            " Excel or LibreOffice and save it again."
        )
    blank = set(_NO_LABEL if sheet.table.no_label is None else sheet.table.no_label)
    if sheet.table.no_label is None and all(c.lstrip("-").isdigit() for c in cells - {"NA", ""}):
        blank.add("NA")  # R's gap in a column of numbers.
    blank |= set(filter(EXCEL_ERROR.fullmatch, cells))
    return cells - {"", *blank}, blank


def _as_classes(sheet: Sheet, classes: list[str]) -> Meanings:
    if broken := next((name for name in classes if "\n" in name), None):
        raise UserError(
            f"A label in {sheet.name} runs over several lines ({broken[:40]!r}). Look for a"
            " quotation mark that is not closed."
        )
    return Meanings(CLASSES, classes)


def _tags_by_row(
    sheet: Sheet, columns: list[list[str]], marks: str, blank: set[str], is_final: bool
) -> list[list[str] | None]:
    """None for a photo that nobody has looked at."""
    parsed = {cell: tags_in(cell, marks) for column in columns for cell in set(column)}
    filled = set(columns[0]) - {"", *blank}
    # Where no tags can be written as `[]`, an empty cell is one that was not filled in.
    has_plain = any(listed_in(cell) is None for cell in filled) and not sheet.table.is_guess
    were_seen = _raters(sheet) or ["yes" * (has_plain or is_final)] * len(sheet.cells)
    rows = zip(were_seen, _absent(sheet), *columns, strict=True)
    return [
        None
        if cells[0] in blank or not (cells[0] or was_seen)
        else [name for cell in cells for name in parsed[cell] if name not in blank and not absent]
        for was_seen, absent, *cells in rows
    ]


def _absent(sheet: Sheet) -> list[bool]:
    """Whether a row says that its photo lacks the tag, as Open Images and Kaggle's masks do."""
    absent = [False] * len(sheet.cells)
    for n in sheet.others:
        if words := _ABSENT.get(column_key(sheet.header[n])):
            absent = [cell.lower() in words for cell in sheet.column(n)]
    return absent


def _joined_by_photo(sheet: Sheet, rows: list[list[str] | None]) -> list[list[str] | None]:
    tags: dict[str | None, list[str]] = {}
    for photo, own in zip(sheet.photos, rows, strict=True):
        if own is not None:
            tags.setdefault(photo, []).extend(own)
    return [tags.get(photo) for photo in sheet.photos]


def _raters(sheet: Sheet) -> list[str]:
    named = (n for n, name in enumerate(sheet.header) if _RATER.fullmatch(column_key(name)))
    return next(map(sheet.column, named), [])


def _listed_twice(sheet: Sheet, labels: list[str]) -> list[str]:
    """The photos with rows for several labels. Those of raters are opinions, and not tags."""
    said = defaultdict(set)
    for photo, label in zip(sheet.photos, labels, strict=True):
        if photo and label:
            said[photo].add(label.casefold())
    return [] if _raters(sheet) else [photo for photo, own in said.items() if len(own) > 1]


def _spilt_columns(sheet: Sheet, labels: Labels, names: set[str]) -> list[int]:
    """Those without a header into which tags spill over."""
    if len(labels.columns) > 1 or sheet.table.no_label is not None:
        return []
    later = [n for n in sheet.others if n > labels.columns[0] and not sheet.header[n]]
    return [n for n in later if "" in (own := set(sheet.column(n))) and own & names - {""}]
