"""`cnnlab compare`: a leaderboard of some runs, and what changed between two."""

from pathlib import Path

from cnnlab.config.overrides import from_values, key_of
from cnnlab.config.request import Request
from cnnlab.console import console
from cnnlab.devices.process import starting_up
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.leaderboard import is_training_run, rank_folders


def run(request: Request) -> None:
    roots = [Path(path).expanduser() for path in request.paths or ["logs"]]
    for root in roots:
        if not root.is_dir():
            raise UserError(
                f"{root} is not a folder. Give run folders, or a folder that holds them."
            )
    marks = (mark for root in roots for mark in sorted(root.rglob("status.json")))
    found = dict.fromkeys(mark.parent.resolve() for mark in marks)
    folders = [folder for folder in map(RunFolder, found) if is_training_run(folder)]
    if not folders:
        raise UserError(f"There are no training runs in {', '.join(map(str, roots))}.")
    home = roots[0] if len(roots) == 1 and roots[0].resolve() not in found else Path()
    output = Path(request.value("output") or home).expanduser()
    compare(folders, output)
    is_pair = len(roots) == 2 and [root.resolve() for root in roots] == [f.path for f in folders]
    if is_pair and all(map(_is_finished_on_photos, folders)):
        _old_against_new(folders[0], folders[1], request, output.absolute())


def compare(folders: list[RunFolder], output: Path) -> None:
    from cnnlab.report.comparison import write_comparison  # Matplotlib is slow to import.

    write_comparison(*rank_folders(folders), output.absolute())


def _is_finished_on_photos(folder: RunFolder) -> bool:
    return folder.state == "finished" and (folder.path / "split.csv").exists()


def _old_against_new(old: RunFolder, new: RunFolder, request: Request, output: Path) -> None:
    with starting_up():
        from cnnlab.evaluation.old_vs_new import compare_runs
        from cnnlab.evaluation.plan import evaluation_config
        from cnnlab.report.changes import remove_changes, write_changes

    trust = [each for each in request.overrides if key_of(each) == "trust"]
    scoring = Request("evaluate", [*from_values({"checkpoint": new.path}), *trust])
    try:
        changes = compare_runs(old, new, evaluation_config(scoring))
    except (UserError, OSError) as error:  # The two may have nothing to do with each other.
        console.print(f"Old against new is not possible: {error}")
        remove_changes(output)
    else:
        write_changes(changes, output)
