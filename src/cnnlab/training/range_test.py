"""`lr=auto`: choosing the learning rate from short runs at fixed rates.

Lightning's Tuner is not used, because it gives every parameter group the same rate. That would
undo Muon's `adam_ratio` and `layer_decay`, which here are multiples of the one `classifier.lr`.
"""

import math
from typing import Any

from torch import nn, optim

from cnnlab.config.targets import parameters_of
from cnnlab.console import console, progress_bar
from cnnlab.data.features import FeatureSet
from cnnlab.errors import UserError
from cnnlab.models.classifier import Classifier
from cnnlab.models.protocols import as_backbone
from cnnlab.runs.metrics import LrSearch
from cnnlab.training.lr_curve import LrCurve
from cnnlab.training.short_runs import ShortRuns, count_steps
from cnnlab.training.state import Run

_USUAL_RATES = {"adam": 0.002, "adamw": 0.002, "sgd": 0.05, "muon": 0.05}
_TORCH_KINDS: dict[Any, str] = {optim.Adam: "adam", optim.AdamW: "adamw", optim.SGD: "sgd"}
_MOST_STEPS = 400
_TELLING_GAIN = 0.05  # With less, a short run has hardly left its starting plateau.


def choose_lr(run: Run, classifier: Classifier, features: dict[str, FeatureSet]) -> None:
    """With `lr=auto`, give the classifier the rate that its run has recorded, or find one."""
    if run.config.lr != "auto":
        return
    if search := run.record.lr_search:
        console.print(f"lr=auto keeps lr={search['lr']:g}, which it chose when the run began.")
    else:
        search = run.record.lr_search = _search(run, classifier, features)
        console.print(_describe(search))
    classifier.lr = classifier.hparams["lr"] = search["lr"]


def _search(run: Run, classifier: Classifier, features: dict[str, FeatureSet]) -> LrSearch:
    if classifier.schedule and "max_lr" in parameters_of(classifier.schedule.make):
        raise UserError("This scheduler's max_lr replaces lr, so lr=auto has nothing to choose.")
    run_steps, usual = count_steps(run), _usual_rate(classifier)
    short_runs = ShortRuns.of(run, classifier, features, _steps_of_a_short_run(run_steps))
    curve = _trace(short_runs, usual)
    longer = min(3 * short_runs.steps, run_steps // 3)
    if curve.gain < _TELLING_GAIN and longer >= 2 * short_runs.steps:
        short_runs = ShortRuns.of(run, classifier, features, longer)
        curve = _trace(short_runs, usual)
    if math.isinf(curve.gain):
        lowest = curve.rate_at(min(curve.losses))
        raise UserError(
            f"The loss diverged at every rate that lr=auto tried, down to {lowest:.2g}."
        )

    best = curve.best_rate() if curve.has_learnt else None
    lr = best * (short_runs.steps / run_steps) ** _decline(classifier) if best else usual
    points = sorted(curve.losses.items())
    return LrSearch(
        lr=float(f"{lr:.2g}"),
        best_short=best,
        rates=[curve.rate_at(rung) for rung, _ in points],
        losses=[loss if math.isfinite(loss) else None for _, loss in points],
        steps=short_runs.steps,
        run_steps=run_steps,
        scored_on=short_runs.scored_on,
    )


def _trace(short_runs: ShortRuns, first: float) -> LrCurve:
    with progress_bar() as bar:
        task = bar.add_task("lr=auto", total=None)

        def loss_at(lr: float) -> float:
            bar.update(task, description=f"Trying lr={lr:.2g}")
            return short_runs.loss_at(lr)

        return LrCurve.trace(loss_at, first, short_runs.loss_of_chance())


def _steps_of_a_short_run(run_steps: int) -> int:
    """A tenth of the run, or more of a brief one: a new network shows little in under 40 steps."""
    fewest = min(40, max(20, run_steps // 4), run_steps)
    return min(_MOST_STEPS, max(fewest, run_steps // 10))


def _optimizer_kind(classifier: Classifier) -> str | None:
    """None for one of the user's that no recipe has."""
    if classifier.make_optimizer is None:
        return classifier.recipe.optimizer
    return _TORCH_KINDS.get(getattr(classifier.make_optimizer, "func", None))


def _usual_rate(classifier: Classifier) -> float:
    """Where the search starts."""
    if kind := _optimizer_kind(classifier):
        return _USUAL_RATES[kind]
    own: Any = getattr(classifier.make_optimizer, "func", classifier.make_optimizer)
    default = getattr(parameters_of(own).get("lr"), "default", None)
    return float(default) if isinstance(default, int | float) and default > 0 else 1e-3


def _decline(classifier: Classifier) -> float:
    """The power of a run's length by which its best rate falls; see docs/learning-rate.md.

    Muon, and SGD behind BatchNorm, stay stable at rates whose noise only a long run suffers from.
    Adam is held back by instability, in a short run as in a long one, if a schedule ends its noise.
    """
    kind, recipe = _optimizer_kind(classifier), classifier.recipe
    has_batch_norm = any(isinstance(layer, nn.BatchNorm2d) for layer in classifier.modules())
    is_held = recipe.fixed_statistics and as_backbone(classifier.network)
    if kind == "muon" or (kind == "sgd" and has_batch_norm and not is_held):
        return 0.35
    anneals = classifier.schedule or recipe.schedule != "constant"
    return 0 if kind in ("adam", "adamw") and anneals else 0.15


def _describe(search: LrSearch) -> str:
    tried = f"{len(search['rates'])} short runs of {search['steps']} steps"
    if search["best_short"] is None:
        return f"lr=auto takes the usual lr={search['lr']:g}: none of {tried} clearly beat chance."
    return f"lr=auto chose lr={search['lr']:g} from {tried}."
