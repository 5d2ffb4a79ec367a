"""Roboflow's `_classes.csv`: in each side's folder, `filename` and a 0/1 column for each class."""

from dataclasses import replace

from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.sheets.cells import Table


def recognise(table: Table, folder: Folder) -> Table | None:
    if not table.file.endswith("_classes.csv") or table.header[:1] != ["filename"]:
        return None
    if any(cell.strip() not in ("0", "1") for row in table.rows[1:] for cell in row[1:]):
        return None
    return replace(
        table,
        kind="a Roboflow export",
        image="filename",
        labels=tuple(table.header[1:]),
        no_label=("Unlabeled",),
    )
