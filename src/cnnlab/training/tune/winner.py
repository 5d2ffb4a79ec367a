"""Scoring the best trial on the test set, in a copy, so that no trial's folder has a test score."""

import itertools
import shutil
from pathlib import Path

from cnnlab.console import console
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder
from cnnlab.training.naming import short_hash
from cnnlab.training.tune.ledger import Ledger
from cnnlab.training.tune.messages import Ended, Job
from cnnlab.training.tune.pool import Pool
from cnnlab.training.tune.trial import Trial


def finish_winner(ledger: Ledger, pool: Pool) -> RunFolder:
    best, winner = ledger.ranking[0], RunFolder(ledger.plan.home / "winner")
    if ledger.scored.get("trial") == best.number and _is_as_trained(winner, best):
        return winner
    source = ledger.folder_of(best)
    if not source.last.exists():
        raise UserError(f"Trial {best.number} is the best, but {source.last} is missing.")
    _clear_away(winner.path, ledger.scored.get("seal"))
    ledger.scored = {}
    ledger.save()
    shutil.copytree(source.path, winner.path)
    pool.start(Job(ledger.plan.config_at(best.point), winner, score=True))
    while not isinstance(message := pool.listen()[2], Ended):
        pass
    if message.fault:
        raise message.fault
    if winner.state != "finished":
        reason = winner.read_json("status.json")["reason"]
        raise UserError(f"Trial {best.number} is the best, but could not be scored: {reason}")
    ledger.scored = {"trial": best.number, "seal": _seal(winner.path)}
    ledger.save()
    return winner


def _is_as_trained(winner: RunFolder, trial: Trial) -> bool:
    """The user may have removed it, or resumed it for more epochs."""
    return winner.state == "finished" and len(winner.read_metrics().history) == len(trial.curve)


def _clear_away(folder: Path, seal: str | None) -> None:
    """Remove an earlier winner, or with no `seal` a half-scored one. The user's work is kept."""
    if not folder.exists():
        return
    if seal in (None, _seal(folder)):
        shutil.rmtree(folder)
        return
    names = (folder.with_name(f"{folder.name}.kept{n}") for n in itertools.count(1))
    kept = folder.rename(next(each for each in names if not each.exists()))
    console.print(f"The earlier winner's folder may hold your work, and is kept as {kept}.")


def _seal(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return short_hash([(str(file.relative_to(folder)), file.stat().st_mtime_ns) for file in files])
