"""The sheet that `cnnlab review` writes. It is read word for word, with none of the guessing."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cnnlab.errors import UserError
from cnnlab.spreadsheet import csv_text, unguard

KEPT, CHANGED, OWN_SHEET, EARLIER = "kept", "changed", "own sheet", " earlier"
REPLACED = "replaced sheet"  # Such a row names earlier corrections that lie among the photos.
# A spreadsheet may save it with quotes, or with another separator.
_START = re.compile(r'\W*image"?([,;\t])"?label\W+was\W+decision\b')
_ESCAPE = re.compile(r"\\u(dc[89a-f][0-9a-f])")


class Row(NamedTuple):
    image: str
    label: str  # Empty for a photo that is left out.
    was: str = ""  # The source's label. Where the two are equal, the row gives only a side.
    decision: str = ""  # KEPT or CHANGED, with EARLIER if of another review; or OWN_SHEET.
    split: str = ""
    supplied: str = ""  # "yes" where the user chose the side.
    folder: str = ""  # Of a photo from outside the source. `image` is then NAME/PATH_IN_FOLDER.

    @property
    def is_helped(self) -> bool:
        """Whether a label changed after a model had pointed at it."""
        is_edited = self.label != self.was and self.decision != OWN_SHEET
        return is_edited or self.decision.startswith(CHANGED)


def is_review_sheet(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return bool(_START.match(stream.read(200).decode("ascii", "ignore").replace("\0", "")))


def read_review_sheet(file: Path) -> list[Row]:
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeError as error:
        raise UserError(f"{file} is no longer UTF-8 text. Save it as CSV UTF-8.") from error
    if not (start := _START.match(text)):
        raise UserError(f"{file} no longer begins with the columns {','.join(Row._fields)}.")
    rows: dict[str, Row] = {}
    try:
        header, *records = csv.reader(io.StringIO(text, newline=""), delimiter=start[1])
    except csv.Error as error:
        raise UserError(f"{file} is damaged ({error}).") from error
    places = [header.index(name) if name in header else len(header) for name in Row._fields]
    for record in filter(any, records):
        cells = [*record[: len(header)], *[""] * (len(header) + 1)]
        row = Row(*(unescape(unguard(cells[place])) for place in places))
        if row.split not in ("train", "val", "test", ""):
            raise UserError(f"In {file}, '{row.split}' is no split. Write train, val or test.")
        if "\n" in row.label and row.label != row.was:
            raise UserError(f"In {file}, a quotation mark after {row.image} is not closed.")
        if rows.setdefault(row.image, row) != row:
            raise UserError(f"{file} has two rows for {row.image}. Keep one.")
    return list(rows.values())


def line_of(cells: Sequence[str]) -> str:
    return escape(csv_text(cells, []).removeprefix("\ufeff"))


def escape(name: str) -> str:
    """A file's name need not be UTF-8. Its stray bytes are spelled out, as in `caf\\udce9`."""
    return name.encode(errors="backslashreplace").decode()


def unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "\\" in text else text
