"""After the last epoch: calibrating the chosen checkpoint, and its predictions."""

import numpy as np
import torch

from cnnlab.config.trust import foreign_code
from cnnlab.data.augment import Augment
from cnnlab.data.features import FeatureSet
from cnnlab.data.images import ImageSet
from cnnlab.devices.ranks import barrier
from cnnlab.evaluation.assessment import Evaluation
from cnnlab.evaluation.calibration import fit_temperature
from cnnlab.evaluation.predicting import predict_set
from cnnlab.inference.ensemble import Ensemble
from cnnlab.models.classifier import Classifier
from cnnlab.models.plain import PlainClassifier, Predictions
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.history import best_epoch
from cnnlab.runs.metrics import TrainingSummary
from cnnlab.training.features import is_frozen_throughout, judge_labels
from cnnlab.training.source_scores import score_on_earlier_tests
from cnnlab.training.state import Run

_ABSURD_LOSS = 1000


def evaluate_best(run: Run, trained: Classifier, features: dict[str, FeatureSet]) -> Evaluation:
    barrier()  # The leader has written the checkpoint by the time that all ranks are here.
    config, record, splits = run.config, run.record, run.data.splits
    best = Checkpoint.open(run.folder.best)
    trust = foreign_code({"model": config.model})  # It has just run.
    model = PlainClassifier.from_checkpoint(best, trust, temperature=1.0)
    ensemble, on_features = Ensemble([model]), is_frozen_throughout(trained)
    sides = features if on_features and not ensemble.uses_tta else splits.sides
    val = _calibrate(model, sides["val"], run)
    test = predict_set(ensemble, sides["test"], run.hardware)
    if _has_diverged(test, splits.test.labels):
        raise run.diverged(len(record.history), trained.lr)
    if run.hardware.is_leader:
        _update_checkpoint(best, model.blueprint.temperature, run)

    kept_epoch = best_epoch(record.history, trained.recipe.keep)
    has_thawed = config.thaw_epoch is not None and config.thaw_epoch < kept_epoch
    model.freeze_layers(config.freeze, config.thaw_epoch if has_thawed else None)
    judge_labels(run, features)
    summary = TrainingSummary(
        history=record.history,
        best_epoch=kept_epoch,
        lr_search=record.lr_search,
        before=record.before,
        source_test=score_on_earlier_tests(model, run),
        trained_on_corruptions=record.corrupted,
        trained_on_features=on_features,
        split_fingerprint=record.fingerprint,
    )
    augment = Augment() if on_features else run.data.augment
    return Evaluation(ensemble, splits, test, val, record.disputes, summary, augment)


def _calibrate(model: PlainClassifier, val: ImageSet | FeatureSet, run: Run) -> torch.Tensor:
    """Fit the model's temperature, and return its calibrated predictions for validation."""
    log_probs = predict_set(Ensemble([model]), val, run.hardware).final
    if len(val) and log_probs.isfinite().all():
        model.blueprint.temperature = fit_temperature(log_probs, torch.from_numpy(val.labels))
    return (log_probs / model.blueprint.temperature).log_softmax(1)


def _has_diverged(predictions: Predictions, labels: np.ndarray) -> bool:
    """The last step can ruin the weights after its own loss was checked."""
    loss = -predictions.final[np.arange(len(labels)), labels].mean()
    return not (all(each.isfinite().all() for each in predictions) and loss < _ABSURD_LOSS)


def _update_checkpoint(best: Checkpoint, temperature: float, run: Run) -> None:
    """Store the temperature, and the present config, which says where the data now is."""
    if (best.blueprint.temperature, best.record.config) != (temperature, run.record.config):
        best.blueprint.temperature, best.record.config = temperature, run.record.config
        best.save()
