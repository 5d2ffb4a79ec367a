"""The epochs of a run, on Lightning's Trainer."""

from collections.abc import Sequence

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.model_helpers import is_overridden

from cnnlab.config.plain import to_plain
from cnnlab.errors import UserError, unknown
from cnnlab.evaluation.assessment import Evaluation
from cnnlab.models.classifier import Classifier
from cnnlab.report.csv_files import write_split
from cnnlab.report.loggers import start_logging
from cnnlab.runs.history import has_stalled
from cnnlab.training.build import NEEDS_VALIDATION, averages_at_the_end
from cnnlab.training.callbacks.averaging import MovingAverage
from cnnlab.training.callbacks.checkpoints import Checkpoints
from cnnlab.training.callbacks.confusion import ConfusionLog
from cnnlab.training.callbacks.history import History
from cnnlab.training.callbacks.progress import Progress
from cnnlab.training.callbacks.sigterm import KeepSigterm
from cnnlab.training.callbacks.statistics import QuickStatistics
from cnnlab.training.callbacks.stop import Stop
from cnnlab.training.compiling import compile_if_wanted
from cnnlab.training.state import Run
from cnnlab.training.trainer import build_trainer

_VALIDATION_SCORES = ["val_loss", "val_accuracy", "val_f1"]
_TEST_HOOKS = [name for name in vars(Callback) if name.startswith("on_test_")]


def fit(
    run: Run, classifier: Classifier, theirs: Sequence[Callback], loggers: Sequence[Logger]
) -> Trainer:
    """Train the epochs that are left, if any. `theirs` are the user's callbacks."""
    config, folder, history, recipe = run.config, run.folder, run.record.history, classifier.recipe
    _check_monitors(theirs, classifier, has_validation=len(run.data.splits.val) > 0)
    is_averaged = averages_at_the_end(theirs)
    ours = [History(run), Progress(history), ConfusionLog(), Checkpoints(run, is_averaged)]
    ours += [MovingAverage(config.ema, run.hardware.device)] if config.ema else []
    ours += [Stop(run)] if run.deadline or config.stop_step else []
    compile_if_wanted(run, classifier, theirs)
    follows_keras = classifier.blueprint.keras and not config.finetune
    if not (follows_keras or classifier.compiled):  # Each momentum would be compiled anew.
        ours.append(QuickStatistics())
    trainer = build_trainer(run, [*ours, *theirs], loggers)

    has_ended = run.is_done or has_stalled(history, recipe.keep, recipe.patience)
    # Averaging may add an epoch, for BatchNorm's statistics.
    will_train = not has_ended and (len(history) < run.epochs or is_averaged)
    if run.hardware.is_leader:
        folder.write_config(to_plain(config))
        if will_train:
            if not (folder.path / "split.csv").exists():  # It may hold the user's corrections.
                write_split(folder, run.data.splits)
            folder.set_state("unfinished")
        start_logging(trainer.loggers, folder, config, history)
    if will_train:
        last = folder.last if history else None
        trainer.fit(classifier, datamodule=run.data, ckpt_path=last, weights_only=True)
    return trainer


def run_test_hooks(
    run: Run, trainer: Trainer, classifier: Classifier, evaluation: Evaluation
) -> None:
    """Run Lightning's test loop on the chosen model, if a callback or subclass waits for it."""
    others = [each for each in trainer.callbacks if not isinstance(each, KeepSigterm)]  # type: ignore[attr-defined]
    in_callbacks = (is_overridden(hook, each) for each in others for hook in _TEST_HOOKS)
    is_awaited = any(in_callbacks) or is_overridden("test_step", classifier, Classifier)
    if is_awaited and len(run.data.splits.test):
        (best,) = evaluation.ensemble.members
        classifier.network.load_state_dict(best.network.state_dict())
        classifier.blueprint.temperature = best.blueprint.temperature
        trainer.test(classifier, datamodule=run.data, verbose=False)


def _check_monitors(
    callbacks: Sequence[Callback], classifier: Classifier, has_validation: bool
) -> None:
    for callback in callbacks:
        if not (isinstance(callback, EarlyStopping) and callback.monitor.startswith("val")):
            continue
        if not has_validation:
            raise UserError(f"Early stopping {NEEDS_VALIDATION}")
        if callback.monitor.endswith(("accuracy", "f1")) and callback.mode == "min":
            raise UserError(f"Early stopping on {callback.monitor} needs mode=max.")
        # With other code of the user's about, it may be what logs the figure.
        is_known = callback.monitor.replace("/", "_") in _VALIDATION_SCORES
        if not is_known and len(callbacks) == 1 and type(classifier) is Classifier:
            raise unknown("figure to monitor", callback.monitor, _VALIDATION_SCORES)
