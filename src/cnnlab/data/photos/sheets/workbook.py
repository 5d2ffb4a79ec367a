"""The cells of an Excel workbook, as Excel shows them."""

import datetime
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from cnnlab.data.photos.sheets.cells import INVISIBLE, NO_RESULT, Rows
from cnnlab.errors import UserError


def read_workbook(file: Path) -> dict[str, Rows]:
    """The rows of each worksheet that is not hidden."""
    import openpyxl  # Slow to import, and seldom needed.

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of styles and extensions, which do not matter here.
            # The read-only mode would ignore merged cells, and trust the size that a file states.
            book = openpyxl.load_workbook(file, data_only=True)
            if _has_formulas(file):
                _mark_missing_results(book, openpyxl.load_workbook(file))
    except Exception as error:  # openpyxl lets through whatever its parsers raise.
        raise UserError(
            f"{file.name} is damaged or is not a workbook ({error}). Open it and save it again,"
            " as .xlsx or as CSV UTF-8."
        ) from error
    return {page.title: _rows(page) for page in book.worksheets if page.sheet_state == "visible"}


def _has_formulas(file: Path) -> bool:
    with zipfile.ZipFile(file) as archive:
        pages = [name for name in archive.namelist() if "worksheets/" in name]
        return any(re.search(rb"<(\w+:)?f[ >]", archive.read(page)) for page in pages)


def _mark_missing_results(book: Any, formulas: Any) -> None:
    for page, written in zip(book.worksheets, formulas.worksheets, strict=True):
        for cell in (cell for row in written.iter_rows() for cell in row if cell.data_type == "f"):
            result = page[cell.coordinate]
            if result.value is None and result.data_type == "n":  # A result of "" is typed as text.
                result.value = NO_RESULT


def _rows(page: Any) -> Rows:
    rows = [list(map(_shown, row)) for row in page.iter_rows(values_only=True)]
    for merged in page.merged_cells.ranges:
        column = merged.min_col - 1
        for row in rows[merged.min_row : merged.max_row]:
            row[column] = rows[merged.min_row - 1][column]
    return [row for row in rows if any(row)]


def _shown(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else INVISIBLE.sub("", str(value))
