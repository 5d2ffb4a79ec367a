"""From a file to the sheets in it."""

import csv
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.formats import hugging_face, label_studio, own, path_lists, roboflow
from cnnlab.data.photos.sheets.cells import INVISIBLE, MAX_BYTES, Table, json_rows, separated
from cnnlab.data.photos.sheets.sheet import Sheet, best_sheet
from cnnlab.data.photos.sheets.workbook import read_workbook
from cnnlab.data.text import read_text
from cnnlab.errors import UserError

_FOREIGN = (".xls", ".ods", ".numbers")
SPREADSHEETS = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".parquet", *_FOREIGN)
MAYBE_SHEETS = (".txt", ".json", ".lst", ".list")
_FORMATS = (own.recognise, label_studio.recognise, roboflow.recognise, hugging_face.recognise)


def open_sheets(folder: Folder, name: str) -> list[Sheet]:
    """The file's tables that name photos. A workbook may have several."""
    sheets = []
    for readings in read_tables(folder, name):
        readings = [_recognised(table, folder) for table in readings]
        known = [table for table in readings if table.image]
        if sheet := best_sheet(known or readings, folder):
            sheets.append(sheet)
    return sheets


def read_tables(folder: Folder, name: str) -> list[list[Table]]:
    """For each table in the file, the ways in which it might be read."""
    file = folder.file(name)
    suffix = file.suffix.lower()
    if suffix in _FOREIGN:
        raise UserError(f"Save {file.name} as .xlsx or .csv: {suffix} files cannot be read.")
    if file.stat().st_size > MAX_BYTES:
        raise UserError(f"{file} is larger than {MAX_BYTES >> 20} MB, the limit for a label sheet.")
    if suffix in (".xlsx", ".xlsm"):
        return [[Table(name, rows, title)] for title, rows in read_workbook(file).items()]
    if suffix == ".parquet":
        return [[hugging_face.read_table(file, name)]]
    text = INVISIBLE.sub("", read_text(file, folder.encoding))
    try:
        if suffix in (".json", ".jsonl"):
            content = _json(file, text)
            return [[label_studio.read_tasks(name, content) or Table(name, json_rows(content))]]
        tables = [Table(name, rows) for rows in separated(text)]
        return [tables + path_lists.readings(name, text)]
    except (csv.Error, json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{file.name} is damaged or is not a label sheet ({error}).") from error


def _json(file: Path, text: str) -> Any:
    if file.suffix.lower() == ".json":
        return json.loads(text)
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise UserError(f"Line {number} of {file.name} is not JSON ({error.msg}).") from error
    return records


def _recognised(table: Table, folder: Folder) -> Table:
    if table.rows[:1] and table.rows[0][0:1] == ["sep="]:  # Excel's hint at the separator.
        table = replace(table, rows=table.rows[1:])
    return next(filter(None, (recognise(table, folder) for recognise in _FORMATS)), table)
