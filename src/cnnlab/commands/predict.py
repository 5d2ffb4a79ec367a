"""`cnnlab predict`: a class for each new photo, as a table, CSV or JSON."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cnnlab.atomic import write_atomically
from cnnlab.commands import wiring
from cnnlab.commands.config import Config, compose, require
from cnnlab.commands.outputs import refuse_to_replace, writing
from cnnlab.commands.typos import refuse_typos
from cnnlab.commands.usage import Request
from cnnlab.console import console, progress_bar
from cnnlab.errors import UserError, check_choice, check_number, listing, plural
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
_KINDS = (".csv", ".json")


def run(request: Request) -> None:
    config = compose(request)
    refuse_typos(config)
    source = Path(require(config, "input", "FILE_OR_FOLDER"))
    if not source.exists():
        raise UserError(f"input: {source} does not exist.")
    check_number("min_confidence", config["min_confidence"], most=1)
    suffix = config["output"] and Path(config["output"]).suffix.lower()
    if suffix is not None:
        check_choice("kind of output", suffix, _KINDS)
        refuse_to_replace(config)
    checkpoints = wiring.open_checkpoints(config)
    from cnnlab.runs.predictor import NOT_CALIBRATED, Predictor, open_ensemble

    root, names, others = _files(source)
    predictor = Predictor(
        open_ensemble(checkpoints, config["trust"], config["tta"]), wiring.hardware_for(config)
    )
    predictions = predictor.stream((root / name for name in names), config["min_confidence"])
    answers: Counter[str] = Counter()
    doubts: Counter[str | None] = Counter()

    def counted(name: str, prediction: "Prediction") -> Row:
        answers[prediction.predicted or "unreadable"] += 1
        doubts[prediction.note] += 1
        return _row(name, prediction)

    with progress_bar() as bar:
        rows = map(counted, names, bar.track(predictions, len(names), description="Predicting"))
        if suffix:
            _write(list(rows), config)
        else:
            for line in _lines(rows, max(map(len, names)), max(map(len, predictor.classes))):
                console.print(line)
    if suffix:
        console.print(f"Wrote {plural(len(names), 'row')} to {config['output']}")
    if suffix or len(names) > 1:
        ranked = sorted(answers.most_common(), key=lambda pair: pair[0] in predictor.classes)
        console.print(f"Answers: {listing(f'{count:,} {answer}' for answer, count in ranked)}")
    for note, count in doubts.items():
        if note and suffix:
            console.print(f"Note on {plural(count, 'row')}: {note}.")
    if others:
        what = plural(len(others), "file that is no picture", "files that are no pictures")
        console.print(f"Skipped {what}: {listing(others, 25)}")
    if not predictor.calibrated:
        console.print(NOT_CALIBRATED)


def _write(rows: list[Row], config: Config) -> None:
    with writing(config) as output:
        if output.suffix.lower() == ".csv":
            write_csv(output, _COLUMNS, (list(row.values()) for row in rows))
        else:
            write_atomically(output, "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


def _files(source: Path) -> tuple[Path, list[str], list[str]]:
    """The folder, the photos in it, and its other files."""
    from cnnlab.data.folders import as_folder
    from cnnlab.data.photos.listing import list_folder

    if source.is_file() and source.suffix.lower() != ".zip":
        return source.parent, [source.name], []
    root = as_folder(source)
    if not (found := list_folder(root)).photos:
        raise UserError(f"There are no photos in {source}.")
    return root, found.photos, found.others


def _row(name: str, prediction: "Prediction") -> Row:
    ranked = list(prediction.probabilities.items())[:3]
    cells = [cell for label, share in ranked for cell in (label, round(share, 6))]
    row = (
        dict.fromkeys(_COLUMNS)
        | dict(zip(_COLUMNS, [name, *cells], strict=False))
        | {"note": prediction.error or prediction.note}
    )
    if prediction.predicted != row["predicted"]:
        notes = filter(None, [f"best guess: {row['predicted']}", prediction.note])
        row |= {"predicted": prediction.predicted, "note": "; ".join(notes)}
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
