"""The sheets that cnnlab itself writes: a run's split, and predictions."""

from dataclasses import replace

from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.sheets.cells import Table


def recognise(table: Table, folder: Folder) -> Table | None:
    if table.header in (["image", "label", "split"], ["image", "label", "split", "group"]):
        # With the group, it is surely ours, and every word in it was a class.
        no_label = () if "group" in table.header else None
        return replace(table, image="image", labels=("label",), no_label=no_label)
    if table.header[:3] == ["image", "predicted", "confidence"]:
        return replace(
            table,
            kind="a sheet of predictions",
            image="image",
            # Whoever checks predictions may add a column of the right labels.
            labels=("label",) if "label" in table.header else ("predicted",),
            no_label=("unsure",),
            is_guess="label" not in table.header,
        )
    return None
