"""`cnnlab predict`: a class for each new photo, as a table, CSV or JSON."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cnnlab.atomic import write_atomically
from cnnlab.commands import wiring
from cnnlab.commands.config import compose, require
from cnnlab.commands.typos import refuse_typos
from cnnlab.commands.usage import Request
from cnnlab.console import console, progress_bar
from cnnlab.errors import UserError, check_choice, check_number
from cnnlab.spreadsheet import write_csv

if TYPE_CHECKING:
    from cnnlab.runs.predictor import Prediction

Row = dict[str, Any]
_COLUMNS = [
    "image",
    "predicted",
    "confidence",
    "second",
    "second_confidence",
    "third",
    "third_confidence",
    "note",
]
_MARKS = {".csv": b"image,predicted,confidence,second", ".json": b'[\n{"image": '}


def run(request: Request) -> None:
    config = compose(request)
    refuse_typos(config)
    source = Path(require(config, "input", "FILE_OR_FOLDER"))
    if not source.exists():
        raise UserError(f"input: {source} does not exist.")
    check_number("min_confidence", config["min_confidence"], most=1)
    suffix = config["output"] and Path(config["output"]).suffix.lower()
    if suffix is not None:
        check_choice("kind of output", suffix, _MARKS)
        wiring.refuse_to_replace(config, _MARKS[suffix])
    checkpoints = wiring.open_checkpoints(config)
    from cnnlab.runs.predictor import Predictor, open_ensemble

    root, names = _photos(source)
    predictor = Predictor(
        open_ensemble(checkpoints, config["trust"], config["tta"]), wiring.hardware_for(config)
    )
    predictions = predictor.stream((root / name for name in names), config["min_confidence"])
    with progress_bar() as bar:
        rows = map(_row, names, bar.track(predictions, len(names), description="Predicting"))
        if suffix == ".csv":
            write_csv(Path(config["output"]), _COLUMNS, (list(row.values()) for row in rows))
        elif suffix == ".json":
            write_atomically(
                Path(config["output"]), "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n"
            )
        else:
            for line in _lines(rows, max(map(len, names)), max(map(len, predictor.classes))):
                console.print(line)
    if suffix:
        console.print(f"Wrote {len(names):,} rows to {config['output']}")


def _photos(source: Path) -> tuple[Path, list[str]]:
    from cnnlab.data.folders import as_folder
    from cnnlab.data.photos.listing import list_folder

    if source.is_file() and source.suffix.lower() != ".zip":
        return source.parent, [source.name]
    root = as_folder(source)
    if not (photos := list_folder(root).photos):
        raise UserError(f"There are no photos in {source}.")
    return root, photos


def _row(name: str, prediction: "Prediction") -> Row:
    ranked = list(prediction.probabilities.items())[:3]
    cells = [cell for label, share in ranked for cell in (label, round(share, 6))]
    row = (
        dict.fromkeys(_COLUMNS)
        | dict(zip(_COLUMNS, [name, *cells], strict=False))
        | {"note": prediction.error}
    )
    if prediction.predicted != row["predicted"]:
        row |= {"predicted": prediction.predicted, "note": f"best guess: {row['predicted']}"}
    return row


def _lines(rows: Iterable[Row], name_width: int, class_width: int) -> Iterator[str]:
    """Laid out by hand, because a table that measures its rows cannot print them as they come."""
    name_width, class_width = min(max(name_width, 5), 60), max(class_width, 9)
    yield f"{'image':{name_width}}  {'predicted':{class_width}}  confidence  runners-up"
    for row in rows:
        if row["predicted"] is None:
            yield f"{row['image']:{name_width}}  unreadable: {row['note']}"
            continue
        rest = [
            f"{row[n]} {row[f'{n}_confidence']:.1%}"
            for n in ("second", "third")
            if row[n] is not None
        ]
        rest = [row["note"], *rest] if row["note"] else rest
        answer = f"{row['predicted']:{class_width}}  {row['confidence']:10.1%}"
        yield f"{row['image']:{name_width}}  {answer}  {', '.join(rest)}"
