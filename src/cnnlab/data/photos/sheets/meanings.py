"""What each row of a sheet says of its photo: a class, some tags, or nothing."""

import re
from collections import defaultdict
from typing import NamedTuple

from cnnlab.data.photos.manifest import column_key
from cnnlab.data.photos.sheets.cells import NO_RESULT
from cnnlab.data.photos.sheets.label_column import Labels
from cnnlab.data.photos.sheets.sheet import Sheet
from cnnlab.data.photos.sheets.tags import (
    find_separator,
    listed_in,
    own_separator,
    several_labels,
    tags_in,
)
from cnnlab.errors import UserError
from cnnlab.tasks.naming import CLASSES, TAGS
from cnnlab.tasks.task import Task

EXCEL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_NO_LABEL = ("nan", "NaN", "NAN", "n/a", "N/A", "null", "NULL", "<NA>")
_PARTED_BY = {" ": "spaces", ",": "commas", "\n": "line breaks"}
_VERDICT = re.compile(r"confidence|present|presence|value")  # As Open Images lists absent tags.


class Meanings(NamedTuple):
    task: Task
    labels: list[str]  # One for each row; empty where it gives none.
    separator: str = ""
    how: str = ""  # The tags are written, in words.


def read_meanings(sheet: Sheet, labels: Labels, setting: str) -> Meanings:
    """`setting` is `data.tags`."""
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
    cells -= {"", *blank}
    if len(labels.columns) > 1:
        marks = None
    elif sheet.table.no_label is None:
        header = sheet.header[labels.columns[0]]
        marks = find_separator(cells, setting, sheet.name, header, labels.is_typed)
    else:
        marks = own_separator(cells, setting)
    marks = "" if labels.are_tags else marks
    classes = {
        cell: "".join(tags_in(cell, "")) if listed_in(cell) is not None else cell for cell in cells
    }
    by_row = [classes.get(cell, "") for cell in labels.cells]
    spilt = _spilt_columns(sheet, labels, set(classes.values()))
    twice = _listed_twice(sheet, by_row)
    is_long = len(twice) > (
        max(3, 0.1 * len(set(sheet.photos))) if setting in ("auto", "false") else 0
    )
    if setting == "false" and (spilt or is_long):
        raise several_labels(sheet.name, twice[0] if is_long else "in further columns")
    if marks is None and not (spilt or is_long):
        if broken := next((name for name in classes.values() if "\n" in name), None):
            raise UserError(
                f"A label in {sheet.name} runs over several lines ({broken[:40]!r}). Look for a"
                " quotation mark that is not closed."
            )
        return Meanings(CLASSES, by_row)
    how = f"parted by {_PARTED_BY.get(marks, repr(marks))}" if marks else ""
    how = "one to a row" if is_long else "one to a column" if spilt else how
    rows = _tags_by_row(sheet, [labels.cells, *map(sheet.column, spilt)], marks or "", blank)
    if is_long:
        rows = _joined_by_photo(sheet, rows)
    return Meanings(TAGS, ["" if r is None else TAGS.label_of(r) for r in rows], marks or "", how)


def _tags_by_row(
    sheet: Sheet, columns: list[list[str]], marks: str, blank: set[str]
) -> list[list[str] | None]:
    """An empty cell is a photo with no tag, unless nobody has looked at that photo."""
    parsed = {cell: tags_in(cell, marks) for column in columns for cell in set(column)}
    raters = _raters(sheet) or ["someone"] * len(sheet.cells)
    has_any = any(parsed[cell] for cell in columns[0] if cell not in blank)
    return [
        None
        if cells[0] in blank or not (cells[0] or (rater and has_any and not sheet.table.is_guess))
        else [name for cell in cells for name in parsed[cell] if name not in blank]
        for rater, *cells in zip(raters, *columns, strict=True)
    ]


def _joined_by_photo(sheet: Sheet, rows: list[list[str] | None]) -> list[list[str] | None]:
    verdicts = [
        sheet.column(n) for n in sheet.others if _VERDICT.fullmatch(column_key(sheet.header[n]))
    ]
    tags: dict[str | None, list[str]] = {}
    for place, (photo, own) in enumerate(zip(sheet.photos, rows, strict=True)):
        is_absent = any(column[place].lower() in ("0", "false", "no") for column in verdicts)
        if own is not None:
            tags.setdefault(photo, []).extend([] if is_absent else own)
    return [tags.get(photo) for photo in sheet.photos]


def _raters(sheet: Sheet) -> list[str]:
    named = (n for n, name in enumerate(sheet.header) if column_key(name) in ("annotator", "rater"))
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
