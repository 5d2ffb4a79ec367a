"""CSV files whose names stay text in a spreadsheet, and the way back to the names."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from cnnlab.atomic import write_atomically

_FORMULA = re.compile(r"'*(?!-\d+$)[=+\-@\t\r]")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_atomically(path, csv_text(header, rows))


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_guard, header))
    writer.writerows(map(_guard, row) for row in rows)
    text = buffer.getvalue()
    # Excel reads UTF-8 only after a byte-order mark.
    return text if text.isascii() else "\ufeff" + text


def read_csv(path: Path) -> list[dict[str, str]]:
    """Read back a file from `write_csv`."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            {key: unguard(cell) for key, cell in row.items()}
            for row in csv.DictReader(file, restval="")
        ]


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
