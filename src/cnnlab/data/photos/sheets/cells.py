"""Tables of text, from files of separated values and of JSON records."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cnnlab.spreadsheet import unguard

MAX_BYTES = 500 * 2**20
INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\ufeff\u200b]")
NO_RESULT = "#NO RESULT!"  # Stands for a formula whose result the workbook does not hold.
_WHOLE = re.compile(r"(-?\d+)\.0+")
Rows = list[list[str]]


@dataclass(frozen=True)
class Table:
    """Rows of cells. The reader of a known format fills in what the format says about them."""

    file: str
    rows: Rows
    worksheet: str = ""
    kind: str = ""  # The format, in words.
    image: str = ""  # The image column's header. The first row is then the header.
    labels: tuple[str, ...] = ()  # The headers of the columns that may hold the class.
    no_label: tuple[str, ...] | None = None  # The cells, beside empty ones, that mean no label.
    is_guess: bool = False  # A model gave the labels.

    @property
    def header(self) -> list[str]:
        return [cell.strip() for cell in self.rows[0]] if self.rows else []


def tidy(cell: str) -> str:
    cell = unguard(cell).strip()
    whole = _WHOLE.fullmatch(cell)  # pandas writes 3 as 3.0 in a column with gaps.
    return whole[1] if whole else cell


def separated(text: str) -> Iterator[Rows]:
    """The rows, once for each separator that the text might have."""
    csv.field_size_limit(MAX_BYTES)
    for mark in [mark for mark in ",;\t|" if mark in text] or ",":
        yield split_rows(text, mark)


def split_rows(text: str, mark: str) -> Rows:
    lines = io.StringIO(text, newline=None)
    return [row for row in csv.reader(lines, delimiter=mark, skipinitialspace=True) if any(row)]


def records_as_rows(records: Iterable[dict[str, Any]]) -> Rows:
    """A header of all the keys, and a row for each record."""
    records = list(records)
    header = list(dict.fromkeys(key for record in records for key in record))
    return [header, *([_text(record.get(key)) for key in header] for record in records)]


def json_rows(content: Any) -> Rows:
    """Rows from a list of records or of pairs, or from an object of `photo: label`."""
    if isinstance(content, dict):
        if all(isinstance(value, str | int) for value in content.values()):
            return [["image", "label"], *([key, str(value)] for key, value in content.items())]
        lists = {key: value for key, value in content.items() if isinstance(value, list)}
        # COCO's longest list is of boxes, whose image_id is no file name.
        content = lists.get("images") or max(lists.values(), key=len, default=[])
    if not isinstance(content, list):
        return []
    if all(isinstance(row, list) for row in content):
        return [list(map(_text, row)) for row in content]
    return records_as_rows(record for record in content if isinstance(record, dict))


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)
