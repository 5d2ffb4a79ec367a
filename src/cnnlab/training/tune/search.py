"""`search(plan)`: the trials that are left, and then the winner's test score."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder
from cnnlab.training.tune.ledger import Ledger, open_ledger
from cnnlab.training.tune.messages import Ended, Job, Progress, Ready
from cnnlab.training.tune.plan import Plan
from cnnlab.training.tune.pool import Pool
from cnnlab.training.tune.study import next_point, should_prune
from cnnlab.training.tune.trial import Trial
from cnnlab.training.tune.winner import finish_winner


@dataclass(frozen=True)
class SearchResult:
    trials: list[Trial]
    ranking: list[Trial]  # Those that were trained to the end, best first.
    winner: RunFolder  # A finished copy of the best.


def search(plan: Plan, announce: Callable[[Trial], None]) -> SearchResult:
    """Start it or continue it. `announce` gets each trial as it ends."""
    with open_ledger(plan) as ledger, Pool(plan) as pool:
        for trial in _run_trials(ledger, pool):
            ledger.save()
            announce(trial)
        if not ledger.ranking:
            raise _no_winner(ledger)
        return SearchResult(ledger.trials, ledger.ranking, finish_winner(ledger, pool))


def _run_trials(ledger: Ledger, pool: Pool) -> Iterator[Trial]:
    """Yields each as it ends."""
    plan, waiting = ledger.plan, _trials_to_run(ledger)
    running: dict[RunFolder, tuple[Trial, float]] = {}  # With the time that it was handed out.
    while True:
        while pool.has_room and (trial := next(waiting, None)):
            folder = ledger.folder_of(trial)
            if folder.state == "unfinished":  # Else it ended just as the search was stopped.
                try:
                    pool.start(Job(plan.config_at(trial.point), folder))
                    running[folder] = trial, time.perf_counter()
                    continue
                except UserError as error:  # Values that are right alone may be wrong together.
                    folder.set_state("failed", str(error))
            yield _with_outcome(trial, folder)
        if not running:
            return
        worker, job, message = pool.listen()
        trial, started = running[job.folder]
        match message:
            case Ready():  # Its imports are no part of the trial's time.
                running[job.folder] = trial, time.perf_counter()
            case Progress():
                trial.epochs, trial.curve = message.epochs, message.curve
                worker.send(plan.config.prune and should_prune(plan, ledger.trials, trial))
            case Ended(fault=Exception() as fault):
                raise fault
            case Ended():
                del running[job.folder]
                trial.curve = message.curve or trial.curve
                trial.seconds = message.earlier_seconds + time.perf_counter() - started
                yield _with_outcome(trial, job.folder)


def _trials_to_run(ledger: Ledger) -> Iterator[Trial]:
    """Those that were interrupted, and then new ones, each chosen as late as possible."""
    plan, trials = ledger.plan, ledger.trials
    yield from [trial for trial in trials if trial.state == "unfinished"]
    while len(trials) < plan.config.trials and (point := next_point(plan, trials)):
        trials.append(trial := Trial(len(trials) + 1, point))
        ledger.save()
        yield trial


def _with_outcome(trial: Trial, folder: RunFolder) -> Trial:
    status = folder.read_json("status.json")
    trial.state, trial.val = status["state"], status.get("val", {})
    trial.reason = "" if trial.state == "trained" else status["reason"]
    return trial


def _no_winner(ledger: Ledger) -> UserError:
    reasons = {trial.reason for trial in ledger.trials}
    where = f"{ledger.plan.home / 'trials.csv'} has the reasons."
    return UserError(
        f"No trial was trained to its end. {reasons.pop() if len(reasons) == 1 else where}"
    )
