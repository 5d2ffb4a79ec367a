"""Optuna's part: which values to try next, and which trial to stop.

Each question goes to a fresh study that is told all trials so far. So the ledger is the only state,
and a search that was stopped goes on exactly as if it had not been.
"""

import itertools
import math
import zlib
from collections.abc import Iterator, Sequence

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from cnnlab.config.space import Choice, Dimension, Interval, Point
from cnnlab.training.tune.plan import Plan
from cnnlab.training.tune.trial import Trial

_RANDOM_TRIALS = 5  # Before TPE takes over. Optuna's 10 would be half of a usual search.
_STEPS = 10  # Trials are compared at each tenth of their epochs, as their lengths may differ.
# A high rate lags until its schedule lowers it, so the first half of a trial proves nothing.
_PRUNER = optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=_STEPS // 2)
_DRAWS = 20  # From each sampler, for a point that has not been tried.


def next_point(plan: Plan, trials: Sequence[Trial]) -> Point | None:
    """Values that no trial has had, or None if none are left. The defaults come first."""
    tried = [trial.point for trial in trials]
    points = (point | (plan.defaults if not trials else {}) for point in _proposals(plan, trials))
    return next((point for point in points if point not in tried), None)


def should_prune(plan: Plan, trials: Sequence[Trial], trial: Trial) -> bool:
    trained = [each for each in trials if each.state == "trained"]
    return _PRUNER.prune(_study(plan, trained, RandomSampler()), _frozen(plan, trial))


def _proposals(plan: Plan, trials: Sequence[Trial]) -> Iterator[Point]:
    seed = zlib.crc32(f"{plan.config.seed} {len(trials)}".encode())
    samplers: list[BaseSampler] = [RandomSampler(seed)]
    if plan.config.sampler == "tpe":
        samplers.insert(0, TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS))
    for sampler in samplers:
        study = _study(plan, trials, sampler)
        for _ in range(_DRAWS):
            params = study.ask(_distributions(plan)).params
            yield {key: _text(each, params[key]) for key, each in plan.space.items()}
    members = [each.members or () for each in plan.space.values()]
    for values in itertools.product(*members):  # Draws may miss the last few points of a grid.
        yield dict(zip(plan.space, map(str, values), strict=True))


def _study(plan: Plan, trials: Sequence[Trial], sampler: BaseSampler) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(_frozen(plan, trial) for trial in trials)
    return study


def _frozen(plan: Plan, trial: Trial) -> FrozenTrial:
    # TPE passes over a failed trial, and would try its like again. A pruned one with no scores
    # counts as the worst.
    states = {"trained": TrialState.COMPLETE, "unfinished": TrialState.RUNNING}
    is_broken = trial.state in ("diverged", "failed")
    return optuna.trial.create_trial(
        state=states.get(trial.state, TrialState.PRUNED),
        value=plan.objective.merit(trial.val) if trial.state == "trained" else None,
        params={key: _param(each, trial.point[key]) for key, each in plan.space.items()},
        distributions=_distributions(plan),
        intermediate_values={} if is_broken else _merits_by_step(plan, trial),
    )


def _merits_by_step(plan: Plan, trial: Trial) -> dict[int, float]:
    epochs = {step: math.ceil(step * trial.epochs / _STEPS) for step in range(1, _STEPS)}
    return {
        step: plan.objective.merit(trial.curve[epoch - 1])
        for step, epoch in epochs.items()
        if 0 < epoch <= len(trial.curve) and trial.curve[epoch - 1]
    }


def _distributions(plan: Plan) -> dict[str, BaseDistribution]:
    return {key: _distribution(each) for key, each in plan.space.items()}


def _distribution(dimension: Dimension) -> BaseDistribution:
    """A choice is given to Optuna as a position in its list."""
    if isinstance(dimension, Choice):
        count = len(dimension.members)
        is_ordered = dimension.is_ordered
        return (
            IntDistribution(0, count - 1) if is_ordered else CategoricalDistribution(range(count))
        )
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def _text(dimension: Dimension, param: float) -> str:
    if isinstance(dimension, Interval):
        return str(dimension.rounded(param))
    return dimension.members[int(param)]


def _param(dimension: Dimension, text: str) -> float:
    if isinstance(dimension, Interval):
        return int(text) if dimension.whole else float(text)
    return dimension.members.index(text)
