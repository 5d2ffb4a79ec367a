"""`cnnlab predict`: a class for each new photo, as a table, CSV or JSON."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from cnnlab.atomic import write_atomically
from cnnlab.commands.outputs import refuse_to_replace, writing
from cnnlab.config.compose import compose
from cnnlab.config.plain import from_plain
from cnnlab.config.request import Request
from cnnlab.config.schema import PredictConfig
from cnnlab.console import console, progress_bar
from cnnlab.devices.process import starting_up
from cnnlab.errors import UserError, check_choice, listing, plural
from cnnlab.inference.rows import COLUMNS, Row, row_of, table_lines
from cnnlab.runs.opening import open_checkpoints
from cnnlab.spreadsheet import write_csv

if TYPE_CHECKING:
    from cnnlab.data.photos.listing import Listing
    from cnnlab.inference.answers import Prediction


def run(request: Request) -> None:
    config = from_plain(PredictConfig, compose(request))
    if not config.input:
        raise UserError("Give input=FILE_OR_FOLDER.")
    if not Path(config.input).exists():
        raise UserError(f"input: {config.input} does not exist.")
    output = Path(config.output) if config.output else None
    if output:
        check_choice("kind of output", output.suffix.lower(), [".csv", ".json"])
        refuse_to_replace(output, config.overwrite)
    with starting_up():
        checkpoints = open_checkpoints(config.checkpoint)
        from cnnlab.devices.ranks import own_hardware
        from cnnlab.inference.answers import Rule, describe_threshold
        from cnnlab.inference.predictor import (
            NOT_CALIBRATED,
            Predictor,
            open_ensemble,
            stored_threshold,
        )

        ensemble = open_ensemble(checkpoints, config.trust, config.tta)
    threshold, set_aside = stored_threshold(checkpoints, config.tta)
    predictor = Predictor(ensemble, own_hardware(config.trainer), threshold)
    root, found = _list_files(Path(config.input))
    names = found.photos
    predictions = predictor.stream((root / name for name in names), config.min_confidence)
    answers: Counter[str] = Counter()
    doubts: Counter[str | None] = Counter()

    def counted(name: str, prediction: "Prediction") -> Row:
        answers[prediction.predicted or "unreadable"] += 1
        doubts[prediction.note] += 1
        return row_of(name, prediction)

    with progress_bar() as bar:
        rows = map(counted, names, bar.track(predictions, len(names), description="Predicting"))
        if output:
            _write(list(rows), output, config.overwrite)
        else:
            for line in table_lines(rows, names, predictor.classes):
                console.print(line)
    if output:
        console.print(f"Wrote {plural(len(names), 'row')} to {output}")
    if output or len(names) > 1:
        ranked = sorted(answers.most_common(), key=lambda pair: pair[0] in predictor.classes)
        console.print(f"Answers: {listing(f'{count:,} {answer}' for answer, count in ranked)}")
    for note, count in doubts.items():
        if note and output:
            console.print(f"Note on {plural(count, 'row')}: {note}.")
    _print_left_out(found)
    if applied := Rule(predictor.classes, threshold, config.min_confidence).threshold:
        console.print(f"By the stored threshold, {describe_threshold(applied)}.")
    if set_aside:
        console.print(set_aside)
    if not predictor.calibrated:
        console.print(NOT_CALIBRATED)


def _list_files(source: Path) -> tuple[Path, "Listing"]:
    from cnnlab.data.folders import as_folder
    from cnnlab.data.photos.listing import Listing, list_folder

    if source.is_file() and source.suffix.lower() != ".zip":
        return source.parent, Listing([source.name])
    root = as_folder(source)
    if not (found := list_folder(root)).photos:
        raise UserError(f"There are no photos in {source}.")
    return root, found


def _write(rows: list[Row], output: Path, overwrite: bool) -> None:
    with writing(output, overwrite):
        if output.suffix.lower() == ".csv":
            write_csv(output, COLUMNS, (list(row.values()) for row in rows))
        else:
            write_atomically(output, "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


def _print_left_out(found: "Listing") -> None:
    if found.others:
        what = plural(len(found.others), "file that is no picture", "files that are no pictures")
        console.print(f"Skipped {what}: {listing(found.others, 25)}")
    if found.skipped:
        reasons = (f"{name} ({reason})" for name, reason in found.skipped.items())
        console.print(f"Not opened: {listing(reasons, 25)}")
