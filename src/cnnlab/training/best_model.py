"""After the last epoch: calibrating the chosen checkpoint, and its predictions."""

from collections.abc import Mapping

import numpy as np
import torch

from cnnlab.config.trust import targets_in
from cnnlab.data.augment import Augment
from cnnlab.data.features import FeatureSet
from cnnlab.data.images import ImageSet
from cnnlab.devices.ranks import barrier
from cnnlab.evaluation.assessment import Evaluation
from cnnlab.evaluation.calibration import fit_temperature
from cnnlab.evaluation.predicting import predict_set
from cnnlab.evaluation.scores import accuracy_and_loss, score
from cnnlab.inference.ensemble import Ensemble
from cnnlab.models.classifier import Classifier
from cnnlab.models.plain import PlainClassifier
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.history import best_epoch
from cnnlab.runs.metrics import TrainingSummary
from cnnlab.training.features import is_frozen_throughout, judge_labels
from cnnlab.training.source_scores import score_on_earlier_tests
from cnnlab.training.state import Run

_ABSURD_LOSS = 1000


def evaluate_best(run: Run, trained: Classifier, features: dict[str, FeatureSet]) -> Evaluation:
    config, record, splits = run.config, run.record, run.data.splits
    best, ensemble, sides, val = _calibrate_best(run, trained, features)
    (model,), on_features = ensemble.members, is_frozen_throughout(trained)
    test = predict_set(ensemble, sides["test"], run.hardware)
    # The last step can ruin the weights after its own loss was checked.
    loss = -test.final[np.arange(len(splits.test)), splits.test.labels].mean()
    if not (all(each.isfinite().all() for each in test) and loss < _ABSURD_LOSS):
        raise run.diverged(len(record.history), trained.lr)
    if run.hardware.is_leader:
        _store_temperature(best, model.blueprint.temperature, run)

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


def leave_untested(run: Run, trained: Classifier, features: dict[str, FeatureSet]) -> None:
    """End a run with the validation scores that it would finish with, and no others."""
    *_, val = _calibrate_best(run, trained, features)
    labels, scores = torch.from_numpy(run.data.splits.val.labels), {}
    reason = "It was not scored on the test set."
    if len(labels):
        if not (val.isfinite().all() and accuracy_and_loss(val, labels)["loss"] < _ABSURD_LOSS):
            raise run.diverged(len(run.record.history), trained.lr)
        found = score(val, labels, run.data.splits.classes)
        scores = {"accuracy": found.accuracy, "f1": found.macro["f1"], "loss": found.loss}
        reason = f"Its validation accuracy is {found.accuracy:.2%}. {reason}"
    if run.hardware.is_leader:
        run.folder.write_json("status.json", {"state": "trained", "reason": reason, "val": scores})


def _calibrate_best(
    run: Run, trained: Classifier, features: dict[str, FeatureSet]
) -> tuple[Checkpoint, Ensemble, Mapping[str, ImageSet | FeatureSet], torch.Tensor]:
    """The checkpoint, its model, what that reads on each side, and its validation answers."""
    barrier()  # The leader has written the checkpoint by the time that all ranks are here.
    config, splits = run.config, run.data.splits
    best = Checkpoint.open(run.folder.best)
    trust = [*config.trust, *targets_in(config.model), trained.blueprint.network]  # It has run.
    model = PlainClassifier.from_checkpoint(best, trust, temperature=1.0)
    ensemble, on_features = Ensemble([model]), is_frozen_throughout(trained)
    sides = features if on_features and not ensemble.uses_tta else splits.sides

    val = predict_set(ensemble, sides["val"], run.hardware).final
    if len(splits.val) and val.isfinite().all():
        model.blueprint.temperature = fit_temperature(val, torch.from_numpy(splits.val.labels))
    val = (val / model.blueprint.temperature).log_softmax(1)
    return best, ensemble, sides, val


def _store_temperature(best: Checkpoint, temperature: float, run: Run) -> None:
    """With it goes the present config, as the data may have moved."""
    if (best.blueprint.temperature, best.record.config) != (temperature, run.record.config):
        best.blueprint.temperature, best.record.config = temperature, run.record.config
        best.save()
