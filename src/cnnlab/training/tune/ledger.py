"""`search.json`, which says what a search is for and how far it has come, and `trials.csv`."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

from filelock import FileLock, Timeout

from cnnlab.atomic import write_atomically
from cnnlab.config.overrides import key_of
from cnnlab.config.plain import flat_settings, from_plain, to_plain
from cnnlab.config.schema import TuneConfig
from cnnlab.config.setting import Affects, Node
from cnnlab.devices.locks import holder_of
from cnnlab.errors import UserError
from cnnlab.runs.folder import Busy, RunFolder
from cnnlab.spreadsheet import write_csv
from cnnlab.training.inputs import forget_inputs, inputs_of
from cnnlab.training.tune.plan import Plan
from cnnlab.training.tune.trial import Trial

_FILE = "search.json"
_MAY_CHANGE = ("trainer", "trainer.accelerator", "trainer.devices")  # A search may move house.
_MEASURES = ("accuracy", "f1", "loss")


@dataclass
class Ledger:
    plan: Plan
    inputs: str  # The stamp of the user's files.
    trials: list[Trial] = field(default_factory=list)
    scored: Node = field(
        default_factory=dict
    )  # The `trial` in the winner's folder, and its `seal`.

    @property
    def ranking(self) -> list[Trial]:
        """The trials that were trained to the end, best first."""
        trained = (trial for trial in self.trials if trial.state == "trained")
        return sorted(trained, key=lambda trial: -self.plan.objective.merit(trial.val))

    def folder_of(self, trial: Trial) -> RunFolder:
        return RunFolder(self.plan.home / trial.name)

    def save(self) -> None:
        content = {
            "config": to_plain(self.plan.config),
            "space": _space(self.plan),
            "inputs": self.inputs,
            "scored": self.scored,
            "trials": [asdict(trial) for trial in self.trials],
        }
        write_atomically(self.plan.home / _FILE, json.dumps(content))
        header = ["trial", "state", *map(key_of, self.plan.space)]
        header += [*(f"val_{name}" for name in _MEASURES), "seconds", "reason"]
        rows = (
            [
                *(trial.number, trial.state, *(trial.point[key] for key in self.plan.space)),
                *(*map(trial.val.get, _MEASURES), round(trial.seconds, 1), trial.reason),
            ]
            for trial in self.trials
        )
        write_csv(self.plan.home / "trials.csv", header, rows)


@contextmanager
def open_ledger(plan: Plan) -> Iterator[Ledger]:
    """Hold the search's folder, and read how far it has come."""
    (plan.home / ".cnnlab").mkdir(parents=True, exist_ok=True)
    lock = plan.home / ".cnnlab" / "lock"
    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise Busy(
            f"Another process is searching in {plan.home}. To run trials side by side, give jobs=."
            + holder_of(lock)
        ) from None
    with held:
        yield _read(plan)


def _read(plan: Plan) -> Ledger:
    forget_inputs()
    ledger = Ledger(plan, inputs_of(plan.config).stamp)
    stored = RunFolder(plan.home).read_json(_FILE)
    if not stored:
        for pattern in ("trial_*", "trials.csv", "winner"):
            if taken := next(plan.home.glob(pattern), None):
                raise UserError(
                    f"{plan.home} already holds a {taken.name}. Choose another run_dir."
                )
        return ledger
    try:
        trials = [Trial(**each) for each in stored["trials"]]
        if not any(_has_trained(trial, ledger.folder_of(trial)) for trial in trials):
            # Nothing has trained, so the fault that stopped the search may have been mended.
            for trial in trials:
                shutil.rmtree(ledger.folder_of(trial).path, ignore_errors=True)
            return ledger
        _refuse_changes(ledger, stored)
        ledger.trials, ledger.scored = trials, stored["scored"]
    except (KeyError, TypeError) as error:
        raise UserError(f"{plan.home / _FILE} was changed. Choose another run_dir.") from error
    return ledger


def _has_trained(trial: Trial, folder: RunFolder) -> bool:
    return bool(trial.curve) or trial.state == "diverged" or folder.last.exists()


def _refuse_changes(ledger: Ledger, stored: Node) -> None:
    plan, advice = ledger.plan, "Choose another run_dir for a new search."
    before = _settings(from_plain(TuneConfig, stored["config"])) | stored["space"]
    now = json.loads(json.dumps(_settings(plan.config))) | _space(plan)
    for key in [*stored["space"], *plan.space, *before, *now]:
        if before.get(key) != now.get(key):
            raise UserError(
                f"{plan.home} holds a search in which {key} is {before.get(key)}, and not"
                f" {now.get(key)}. {advice}"
            )
    if stored["inputs"] != ledger.inputs:
        raise UserError(
            f"The data or the source checkpoint has changed since the search in {plan.home} began."
            f" {advice}"
        )


def _settings(config: TuneConfig) -> Node:
    flat = flat_settings(config, Affects.RESULT, Affects.INPUTS)
    return {key: value for key, value in flat.items() if key not in _MAY_CHANGE}


def _space(plan: Plan) -> Node:
    return {key: dimension.syntax for key, dimension in plan.space.items()}
