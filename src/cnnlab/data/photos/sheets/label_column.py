"""Which of a sheet's columns holds the classes."""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress

from cnnlab.data.photos.manifest import column_key
from cnnlab.data.photos.sheets.sheet import LABEL_HEADER, YES, Sheet
from cnnlab.data.photos.subjects.guesses import holds_subjects
from cnnlab.errors import UserError, listing, unknown
from cnnlab.spreadsheet import unguard

_LIKE_LABEL = re.compile(
    r"(label|class|category)_?(id|idx|index|no)|diagnosis|dx|choice|(ground_?)?truth|true_label"
    r"|klasse|classe|clase|etiqueta|étiquette|标签|类别|ラベル"
)
_NEVER_LABEL = re.compile(
    r"(\w+_)?(width|height|bytes|date|time|timestamp|url|licen[cs]e|author|photographer|annotator"
    r"|camera|notes?|comments?|caption|fold|folder|dir|directory|md5|sha\d*|hash|confidence"
    r"|[xy]_?(min|max))|unnamed.*|"  # pandas' index has no header, or is called "Unnamed: 0".
)
_FLAGS = {*YES, "0", "false", "no", ""}


@dataclass(frozen=True)
class Labels:
    where: str  # In words.
    cells: list[str]  # One for each row.
    columns: tuple[int, ...]
    is_typed: bool = False  # The user has said that these are the classes.
    are_tags: bool = False  # Then each cell is a list of them.


def named_columns(sheet: Sheet, wanted: str | None) -> list[int]:
    """The columns that the user, the format or the header says are labels."""
    keys = {n: column_key(sheet.header[n]) for n in sheet.others}
    if wanted is not None:
        exact = [n for n in keys if sheet.header[n] == str(wanted)]
        names = (column_key(str(wanted)), f"column_{wanted}")
        return exact or [n for n in keys if keys[n] in names]
    if sheet.table.labels:
        return [n for n in keys if sheet.header[n] in sheet.table.labels]
    if not sheet.has_header and len(keys) == 1 and possible_columns(sheet):
        return list(keys)
    plain = [n for n in keys if LABEL_HEADER.fullmatch(keys[n])]
    return plain or [n for n in keys if _LIKE_LABEL.fullmatch(keys[n])]


def possible_columns(sheet: Sheet) -> list[int]:
    """The columns whose cells repeat as classes do, and whose header does not rule them out."""
    possible = []
    for n in sheet.others:
        name, cells = sheet.header[n], list(filter(None, sheet.column(n)))
        if n == sheet.folder_column or _NEVER_LABEL.fullmatch(column_key(name)):
            continue
        count = len(set(cells))
        is_flag = set(cells) <= set(YES) and 0 < len(cells) < len(sheet.column(n))
        repeats = is_flag or 1 < count <= max(3, 0.6 * len(cells))
        if repeats and not holds_subjects(name, set(cells)):
            possible.append(n)
    return possible


def column_of_classes(sheet: Sheet, classes: set[str], never: set[str]) -> int | None:
    """The column that mostly holds classes that are known from elsewhere."""
    known = {name.casefold() for name in classes}
    fitting = []
    for n in sheet.others:
        cells = Counter(cell.casefold() for cell in sheet.column(n) if cell)
        if sheet.header[n] not in never and 2 * sum(cells[k] for k in known) > cells.total():
            fitting.append(n)
    return fitting[0] if len(fitting) == 1 else None


def find_labels(sheet: Sheet, wanted: str | None) -> Labels:
    named = named_columns(sheet, wanted)
    if wanted is not None and not named:
        raise unknown("data.label_column", wanted, [sheet.header[n] for n in sheet.others])
    chosen = named or possible_columns(sheet)
    if wanted is None and len(chosen) > 1 and (marked := _one_hot(sheet, chosen)):
        return marked
    if not chosen and len(sheet.others) == 1:
        chosen = sheet.others
    if not sheet.others:
        raise UserError(f"{sheet.name} names photos, but has no column of labels beside them.")
    if len(chosen) > 1 and _say_the_same(sheet, chosen):  # Such as a number and its name.
        chosen = [max(chosen, key=lambda n: not all(map(str.isdigit, sheet.column(n))))]
    if len(chosen) != 1:
        raise which_column(sheet, chosen or sheet.others)
    return replace(labels_in(sheet, chosen[0]), is_typed=wanted is not None)


def labels_in(sheet: Sheet, n: int) -> Labels:
    is_verbatim = sheet.table.no_label == ()  # In our own split.csv, the class 1.0 is not 1.
    cells = [unguard(cell).strip() for cell in sheet.raw[n]] if is_verbatim else sheet.column(n)
    return Labels(sheet.title(n), cells, (n,))


def which_column(sheet: Sheet, columns: list[int]) -> UserError:
    examples = (
        f"{sheet.header[n]} has {listing(filter(None, dict.fromkeys(sheet.column(n))), 3)}"
        for n in columns[:4]
    )
    flags = [sheet.header[n] for n in _flags(sheet, columns)]
    as_tags = f" Or data.tags=true takes {listing(flags, 8)} as tags." if len(flags) > 1 else ""
    if flags and (stray := _stray_flag(sheet, columns)):
        as_tags = f" If these are tags: {stray}"
    return UserError(
        f"Cannot tell which column of {sheet.name} holds the class ({'; '.join(examples)}). Set"
        f" data.label_column to one of: {listing(sheet.header[n] for n in columns)}. For example:"
        f" data.label_column='{sheet.header[columns[0]]}'.{as_tags}"
    )


def is_one_hot(sheet: Sheet) -> bool:
    flags = _flags(sheet, possible_columns(sheet))
    counts = Counter(map(sum, zip(*flags.values(), strict=True)))
    return sheet.has_header and len(flags) > 1 and counts[1] >= 0.9 * counts.total()


def _say_the_same(sheet: Sheet, columns: list[int]) -> bool:
    rows = set(zip(*map(sheet.column, columns), strict=True))
    words = [n for n in columns if not all(map(str.isdigit, sheet.column(n)))]
    return len(words) == 1 and all(len(set(sheet.column(n))) == len(rows) for n in columns)


def _flags(sheet: Sheet, columns: list[int]) -> dict[int, list[bool]]:
    flags = {}
    for n in columns:
        cells = {cell.lower() for cell in set(_of_photos(sheet, n))}
        if cells <= _FLAGS or cells <= {"1", "-1"}:
            flags[n] = [cell.lower() in YES for cell in sheet.column(n)]
    return flags


def _of_photos(sheet: Sheet, n: int) -> list[str]:
    """A column's cells, without those of a total, a unit or a repeated header."""
    return list(compress(sheet.column(n), sheet.photos))


def _stray_flag(sheet: Sheet, columns: list[int]) -> str:
    """What keeps a column of nearly all yes and no from being a tag, if anything does."""
    for n in sorted(set(columns) - _flags(sheet, columns).keys()):
        cells = _of_photos(sheet, n)
        strays = [cell for cell in cells if cell.lower() not in _FLAGS]
        if set(strays) == {"-1"} or 0 < len(strays) <= 0.1 * len(cells):
            return (
                f"In {sheet.name}, {sheet.header[n]} has {strays[0]} beside 0 and 1, which is"
                " neither yes nor no. Replace it with one of those."
            )
    return ""


def _one_hot(sheet: Sheet, columns: list[int]) -> Labels | None:
    """Each row's tags, or its class, from several columns of yes and no."""
    is_asked = sheet.folder.tags not in ("auto", "false")
    if is_asked and (stray := _stray_flag(sheet, columns)):
        raise UserError(stray)
    if len(flags := _flags(sheet, columns)) < 2:
        return None
    names = [sheet.header[n] for n in flags]
    marked = [list(compress(names, row)) for row in zip(*flags.values(), strict=True)]
    are_all, has_several = len(flags) == len(columns), any(len(each) > 1 for each in marked)
    if is_asked or (has_several and are_all):
        unlabelled = set(sheet.table.no_label or ())
        cells = ["".join(e) if e and set(e) <= unlabelled else json.dumps(e) for e in marked]
        written = list(zip(*map(sheet.column, flags), strict=True))
        if any(cell.lower() not in ("", *YES) for row in written[:1000] for cell in row):
            # Where "no" is written out, an empty row has not been filled in.
            cells = [cell * any(row) for cell, row in zip(cells, written, strict=True)]
        return Labels(f"the 0/1 columns {listing(names, 4)}", cells, tuple(flags), are_tags=True)
    is_full = sum(map(len, marked)) >= 0.9 * len(marked) or (are_all and sheet.table.labels)
    if has_several or not is_full:
        return None
    where = f"the one-hot columns {listing(names, 4)}"
    return Labels(where, ["".join(each) for each in marked], tuple(flags))
