"""`cnnlab tune`: a search for the settings that do best on the validation images."""

from collections import Counter
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from cnnlab.config.overrides import key_of
from cnnlab.config.request import Request
from cnnlab.config.space import overrides_at
from cnnlab.console import console, print_table
from cnnlab.devices.signals import Interrupted
from cnnlab.errors import UserError, plural
from cnnlab.report.terminal import print_results
from cnnlab.training.tune.plan import Plan, plan_search
from cnnlab.training.tune.trial import Trial

if TYPE_CHECKING:
    from cnnlab.training.tune.search import SearchResult

_MOST_ROWS = 10


def run(request: Request) -> None:
    plan = plan_search(request)
    if not find_spec("optuna"):
        raise UserError("cnnlab tune needs Optuna: pip install optuna")
    from cnnlab.training.tune.search import search

    console.print(f"Searching in {plan.home} for the best {plan.objective}:")
    for key, dimension in plan.space.items():
        console.print(f"  {key_of(key)}: {dimension}")
    try:
        result = search(plan, partial(_print_trial, plan))
    except Interrupted as stop:
        stop.add_note("Run the same command again to continue the search.")
        raise
    _print_ranking(plan, result)
    print_results(result.winner)
    console.print(f"\nTo train the winner again:\n{plan.command_at(result.ranking[0].point)}")


def _print_trial(plan: Plan, trial: Trial) -> None:
    outcome = f"{trial.state}. {trial.reason}"
    if trial.state == "trained":
        outcome = f"{plan.objective.describe(trial.val)}, {trial.seconds:.1f} s"
    console.print(f"Trial {trial.number}: {' '.join(overrides_at(trial.point))}: {outcome}")


def _print_ranking(plan: Plan, result: SearchResult) -> None:
    trials, best = result.trials, result.ranking[0]
    states = ", ".join(f"{n} {state}" for state, n in Counter(t.state for t in trials).items())
    console.print(f"\n{plural(len(trials), 'trial')}: {states}. See {plan.home / 'trials.csv'}")
    if len(trials) < plan.config.trials:
        console.print("The search ended early, as it found no values that it had not tried.")
    rows = [
        [
            *(trial.number, *(trial.point[key] for key in plan.space)),
            *(f"{trial.val['accuracy']:.2%}", f"{trial.val['f1']:.4f}", f"{trial.val['loss']:.4f}"),
        ]
        for trial in result.ranking[:_MOST_ROWS]
    ]
    print_table(["trial", *map(key_of, plan.space), "val accuracy", "val F1", "val loss"], rows)
    console.print(f"Trial {best.number} wins: {plan.objective.describe(best.val)}.", style="bold")
    if trials[0].point == plan.defaults and trials[0].state == "trained":
        console.print(f"Trial 1 had the default values: {plan.objective.describe(trials[0].val)}.")
    if len(result.ranking) > 1:
        console.print(
            "The best of several validation scores tends to flatter. Quote the test score."
        )
