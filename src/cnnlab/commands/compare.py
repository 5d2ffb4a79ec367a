"""`cnnlab compare`: a leaderboard of the runs in some folders."""

from pathlib import Path

from cnnlab.config.request import Request
from cnnlab.config.schema import EvaluateConfig
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder


def run(request: Request) -> None:
    roots = [Path(path).expanduser() for path in request.paths or ["logs"]]
    for root in roots:
        if not root.is_dir():
            raise UserError(
                f"{root} is not a folder. Give run folders, or a folder that holds them."
            )
    marks = (mark for root in roots for mark in sorted(root.rglob("status.json")))
    found = dict.fromkeys(mark.parent.resolve() for mark in marks)
    folders = [RunFolder(path) for path in found if (path / "config.yaml").exists()]
    folders = [each for each in folders if each.read_config()["command"] != EvaluateConfig.command]
    if not folders:
        raise UserError(f"There are no training runs in {', '.join(map(str, roots))}.")
    home = roots[0] if len(roots) == 1 and roots[0].resolve() not in found else Path()
    compare(folders, Path(request.value("output") or home).expanduser())


def compare(folders: list[RunFolder], output: Path) -> None:
    from cnnlab.report.comparison import write_comparison  # Matplotlib is slow to import.
    from cnnlab.runs.leaderboard import rank_folders

    write_comparison(*rank_folders(folders), output.absolute())
