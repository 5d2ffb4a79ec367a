"""`cnnlab predict`: a class for each new photo, as a table, a file or sorted folders.

It prints without rich, whose import would be a good part of an ONNX file's time.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from cnnlab.atomic import write_atomically
from cnnlab.commands.opening import predictor_for
from cnnlab.commands.outputs import refuse_to_replace, writing
from cnnlab.config.schema import PredictConfig
from cnnlab.data.folders import as_folder
from cnnlab.data.photos.listing import Listing, list_folder
from cnnlab.errors import UserError, listing, plural
from cnnlab.inference.answers import apart_from, describe_threshold
from cnnlab.inference.predictor import Predictor
from cnnlab.inference.rows import Row, columns_for, row_of, table_lines
from cnnlab.inference.sorting import SortedFolder
from cnnlab.spreadsheet import write_csv
from cnnlab.tasks.naming import task_of


def run(config: PredictConfig) -> None:
    if not config.input:
        raise UserError("Give input=FILE_OR_FOLDER.")
    if not (source := Path(config.input)).exists():
        raise UserError(f"input: {source} does not exist.")
    file, folder = _outputs(config, source)
    predictor = predictor_for(config)
    root, found = _list_files(source, folder)
    sorter = folder and SortedFolder(folder, root, predictor.card)
    names = sorter.not_yet_sorted(found.photos) if sorter else found.photos
    tally = _Tally(predictor)
    rows = tally.rows(root, names)
    if sorter:
        sorter.add(rows)
        print(f"Copied {plural(len(sorter.copied), 'photo')} into {folder}. Sheet: {sorter.sheet}")
        if earlier := len(found.photos) - len(names):
            print(f"Already there, and not judged again: {plural(earlier, 'photo')}")
    elif file:
        _write(list(rows), columns_for(predictor.card), file, config.overwrite)
        print(f"Wrote {plural(len(names), 'row')} to {file}")
    else:
        for line in table_lines(rows, names, [*predictor.classes, "(unknown)", _widest(predictor)]):
            print(line)
    if names and (config.output or len(names) > 1):
        tally.print(with_notes=bool(config.output))
    _print_left_out(found)
    if threshold := predictor.rule().threshold:
        print(f"By the stored threshold, {describe_threshold(threshold)}.")
    for warning in predictor.card.warnings:
        print(warning)


class _Tally:
    """Counts the answers as they pass."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._answers: Counter[str] = Counter()
        self._notes: Counter[str | None] = Counter()

    def rows(self, root: Path, names: list[str]) -> Iterator[Row]:
        unreadable = apart_from(self._predictor.classes, "unreadable")
        predictions = self._predictor.stream(root / name for name in names)
        for name, prediction in zip(_with_progress(names), predictions, strict=True):
            is_given = prediction.predicted == prediction.best_guess and prediction.classes
            self._answers.update(
                prediction.classes if is_given else [prediction.predicted or unreadable]
            )
            self._notes[prediction.note] += 1
            yield row_of(name, prediction, self._predictor.card)

    def print(self, with_notes: bool) -> None:
        classes = set(self._predictor.classes)
        ranked = sorted(self._answers.most_common(), key=lambda pair: pair[0] in classes)
        print(f"Answers: {', '.join(f'{count:,} {answer}' for answer, count in ranked)}")
        for note, count in self._notes.items():
            if note and with_notes:
                print(f"Note on {plural(count, 'row')}: {note}.")


def _widest(predictor: Predictor) -> str:
    """A usual answer at its longest: of tags, two."""
    task, longest = task_of(predictor.card), sorted(predictor.classes, key=len)[-2:]
    return task.label_of(longest) if task.columns(longest) else longest[-1]


def _with_progress(names: list[str]) -> Iterable[str]:
    if len(names) < 10 or not os.isatty(1):
        yield from names
        return
    from cnnlab.console import progress_bar

    with progress_bar() as bar:
        yield from bar.track(names, description="Predicting")


def _outputs(config: PredictConfig, source: Path) -> tuple[Path | None, Path | None]:
    """The file to write, or the folder to sort into."""
    if not config.output:
        return None, None
    output = Path(config.output)
    if config.output.endswith(os.sep) or output.is_dir() or not output.suffix:
        if source.resolve().is_relative_to(output.resolve()):
            raise UserError(f"input is in {output} already. Sort into another folder.")
        return None, output
    if output.suffix.lower() not in (".csv", ".json"):
        raise UserError(f"output must end in .csv or .json, or in / for a folder, but is {output}.")
    refuse_to_replace(output, config.overwrite)
    return output, None


def _list_files(source: Path, sorted_into: Path | None) -> tuple[Path, Listing]:
    if source.is_file() and source.suffix.lower() != ".zip":
        return source.parent, Listing([source.name])
    root = as_folder(source)
    if not (found := list_folder(root, without=sorted_into)).photos:
        raise UserError(f"There are no photos in {source}.")
    return root, found


def _write(rows: list[Row], columns: list[str], output: Path, overwrite: bool) -> None:
    with writing(output, overwrite):
        if output.suffix.lower() == ".csv":
            write_csv(output, columns, (list(row.values()) for row in rows))
        else:
            write_atomically(output, "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


def _print_left_out(found: Listing) -> None:
    if found.others:
        what = plural(len(found.others), "file that is no picture", "files that are no pictures")
        print(f"Skipped {what}: {listing(found.others, 25)}")
    if found.skipped:
        reasons = (f"{name} ({reason})" for name, reason in found.skipped.items())
        print(f"Not opened: {listing(reasons, 25)}")
