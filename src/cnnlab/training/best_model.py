"""After the last epoch: calibrating the chosen checkpoint, and its predictions."""

import copy
import datetime
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from cnnlab.data.augment import Augment
from cnnlab.data.features import FeatureSet
from cnnlab.data.images import ImageSet
from cnnlab.devices.ranks import barrier
from cnnlab.evaluation.assessment import CrossValidation, Evaluation
from cnnlab.evaluation.held_out import HeldOut
from cnnlab.evaluation.learning_curve import trace_curve
from cnnlab.evaluation.predicting import predict_set
from cnnlab.evaluation.thresholds import choose_thresholds, to_store
from cnnlab.inference.ensemble import Ensemble
from cnnlab.models.classifier import Classifier
from cnnlab.models.plain import PlainClassifier, Predictions
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.history import best_epoch
from cnnlab.runs.metrics import LearningCurve, Metrics, TrainingSummary
from cnnlab.runs.summary import summary_of
from cnnlab.tasks.task import Task
from cnnlab.training.cross_validation import needs_only_heads
from cnnlab.training.familiarity import fit_familiar
from cnnlab.training.features import Features, is_frozen_throughout
from cnnlab.training.heads import answers_out_of_fold, judge_labels, kernel_head_of
from cnnlab.training.source_scores import score_on_earlier_tests
from cnnlab.training.state import Run

_ABSURD_LOSS = 1000


def evaluate_best(
    run: Run, trained: Classifier, features: dict[str, FeatureSet], cv: CrossValidation | None
) -> Evaluation:
    config, record, splits = run.config, run.record, run.data.splits
    model, sides = _open_best(run, trained, features)
    on_features = is_frozen_throughout(trained)
    val = _calibrate(model, sides["val"], run)
    if cv and not len(splits.val):
        model.blueprint.temperature = cv.temperature
    held_out, curve = _held_out(run, model, features, val, cv)
    thresholds = choose_thresholds(config, held_out, splits.classes)
    task, model.blueprint.threshold = held_out.task.holding(to_store(thresholds), splits.classes)
    model.blueprint.per_tag, val = task.per_tag, _as_fitted(val, task)
    cv = cv and replace(cv, task=cv.task.holding(to_store(thresholds), splits.classes)[0])
    ensemble = Ensemble([model])
    test = predict_set(ensemble, sides["test"], run.hardware)
    if len(splits.test) and _has_diverged(test, splits.test):
        raise run.diverged(len(record.history), trained.lr)

    kept_epoch = best_epoch(record.history, trained.recipe.keep)
    has_thawed = config.thaw_epoch is not None and config.thaw_epoch < kept_epoch
    model.freeze_layers(config.freeze, config.thaw_epoch if has_thawed else None)
    if not cv:
        judge_labels(run, features)
    summary = TrainingSummary(
        history=record.history,
        best_epoch=kept_epoch,
        lr_search=record.lr_search,
        before=record.before,
        source_test=score_on_earlier_tests(model, run),
        trained_on_corruptions=record.corrupted,
        trained_on_features=on_features,
        has_kernel_head=kernel_head_of(model) is not None,
        final=config.final,
        budget=record.budget,
        split_fingerprint=record.fingerprint,
        learning_curve=curve,
    )
    augment = Augment() if on_features else run.data.augment
    return Evaluation(
        ensemble, splits, test, val, record.disputes, summary, augment, cv, held_out, thresholds
    )


def complete_checkpoint(
    run: Run, evaluation: Evaluation, metrics: Metrics, features: Features
) -> None:
    """Give best.ckpt all that scoring found, and the config, which says where the data now is."""
    best, model = Checkpoint.open(run.folder.best), evaluation.ensemble.members[0]
    own, fitted, record = best.blueprint, model.blueprint, best.record
    today = datetime.date.today().isoformat()
    date = record.summary["date"] if record.summary and run.finished_metrics() else today
    now = (fitted.temperature, fitted.threshold, fitted.per_tag, run.record.config)
    summary = summary_of(metrics, date)
    if (own.temperature, own.threshold, own.per_tag, record.config, record.summary) != (
        *now,
        summary,
    ):
        own.temperature, own.threshold, own.per_tag, record.config = now
        record.summary = summary
        record.familiar = fit_familiar(run, model, features if metrics.trained_on_features else {})
        best.save()


def leave_untested(run: Run, trained: Classifier, features: dict[str, FeatureSet]) -> None:
    """End a run with the validation scores that it would finish with, and no others."""
    model, sides = _open_best(run, trained, features)
    val, images = _calibrate(model, sides["val"], run), run.data.splits.val
    reason, scores = "It was not scored on the test set.", {}
    if len(images):
        if _has_diverged(Predictions(val, val), images):
            raise run.diverged(len(run.record.history), trained.lr)
        found = model.task.score(val, images.targets, run.data.splits.classes)
        scores = {"accuracy": found.accuracy, "f1": found.macro["f1"], "loss": found.loss}
        reason = f"Its validation accuracy is {found.accuracy:.2%}. {reason}"
    if run.hardware.is_leader:
        run.folder.write_json("status.json", {"state": "trained", "reason": reason, "val": scores})


def _open_best(
    run: Run, trained: Classifier, features: dict[str, FeatureSet]
) -> tuple[PlainClassifier, Mapping[str, ImageSet | FeatureSet]]:
    """The chosen checkpoint's model, uncalibrated, and what it reads on each side."""
    barrier()  # The leader has written the checkpoint by the time that all ranks are here.
    best = Checkpoint.open(run.folder.best)
    on_features = is_frozen_throughout(trained) and not best.blueprint.tta
    sides = features if on_features else run.data.splits.sides
    return run.model_in(best, temperature=1.0, per_tag=None), sides


def _calibrate(model: PlainClassifier, val: ImageSet | FeatureSet, run: Run) -> torch.Tensor:
    """Fit the model's temperature, and return its calibrated predictions for validation."""
    task = model.task
    logits = task.logits(predict_set(Ensemble([model]), val, run.hardware).final)
    if len(val) and logits.isfinite().all():
        temperature = task.fit_temperature(logits, torch.from_numpy(val.targets))
        if run.config.is_closed_form and not run.config.partner:
            # The head's fit was calibrated on the many training images, out of fold.
            temperature **= len(val) / (len(val) + len(run.data.splits.train))
        model.blueprint.temperature = temperature
    return task.log_probs(logits / model.blueprint.temperature)


def _as_fitted(log_probs: torch.Tensor, task: Task) -> torch.Tensor:
    return task.log_probs(task.logits(log_probs)) if task.per_tag else log_probs


def _held_out(
    run: Run,
    model: PlainClassifier,
    features: dict[str, FeatureSet],
    val: torch.Tensor,
    cv: CrossValidation | None,
) -> tuple[HeldOut, LearningCurve | None]:
    """As many fair answers as there are outside the test set. Validation alone is often small."""
    splits = run.data.splits
    if features and needs_only_heads(run.config) and (head := kernel_head_of(model)):
        logits = answers_out_of_fold(run, head, features["train"])
        log_probs = model.task.log_probs(logits / model.blueprint.temperature)
        return (
            HeldOut.of(validation=(splits.val, val), out_of_fold=(splits.train, log_probs)),
            trace_curve(copy.deepcopy(head).cpu(), features["train"], logits),
        )
    if cv and (splits.test_was_given or not len(splits.val)):  # Or they learnt the test photos.
        assert cv.unfitted is not None
        tested = set(splits.test.ids)
        fair = np.array([each not in tested for each in cv.images.ids], bool)
        return HeldOut.of(out_of_fold=(cv.images[fair], cv.unfitted[fair])), None
    return HeldOut.of(validation=(splits.val, val)), None


def _has_diverged(predictions: Predictions, images: ImageSet) -> bool:
    """The last step can ruin the weights after its own loss was checked."""
    task = images.task
    loss = task.losses(task.logits(predictions.final), torch.from_numpy(images.targets)).mean()
    return not (all(each.isfinite().all() for each in predictions) and loss < _ABSURD_LOSS)
