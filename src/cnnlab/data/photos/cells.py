"""A sheet's cells as text: once for each worksheet, or for each separator it might have."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from cnnlab.data.text import decode_text
from cnnlab.errors import UserError
from cnnlab.spreadsheet import unguard

MAX_BYTES = 500 * 2**20
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\ufeff\u200b]")
Table = list[list[str]]


def _tidy(cell: object) -> str:
    text = unguard(_INVISIBLE.sub("", "" if cell is None else str(cell))).strip()
    return re.sub(r"^(\d+)\.0$", r"\1", text)  # pandas writes 3 as 3.0 in a column with gaps.


def readings(sheet: Path) -> Iterator[Table]:
    if not sheet.is_file():
        raise UserError(f"The label sheet {sheet} does not exist. Check data.labels.")
    if sheet.stat().st_size > MAX_BYTES:
        raise UserError(
            f"{sheet} is larger than {MAX_BYTES >> 20} MB, the limit for a label sheet."
        )
    if sheet.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise UserError(f"Save {sheet.name} as .xlsx or .csv: {sheet.suffix} files cannot be read.")
    try:
        if sheet.suffix.lower() in (".xlsx", ".xlsm"):
            import openpyxl  # Slow to import, and seldom needed.

            for page in openpyxl.load_workbook(sheet, read_only=True, data_only=True):
                yield [list(map(_tidy, row)) for row in page.values]
        else:
            text = decode_text(sheet.read_bytes())
            for delimiter in (mark for mark in ",;\t| " if mark in text):
                lines = io.StringIO(text, newline=None)
                reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                yield [list(map(_tidy, row)) for row in reader]
    except (csv.Error, zipfile.BadZipFile, KeyError) as error:
        raise UserError(f"{sheet} is damaged or is not a label sheet ({error}).") from error
