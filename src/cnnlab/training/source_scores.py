"""The scores that tell what fine-tuning gained and what it forgot."""

from pathlib import Path

import numpy as np

from cnnlab.evaluation.corruptions import by_corruption, corruption_mean
from cnnlab.evaluation.predicting import hits_by_name
from cnnlab.models.plain import PlainClassifier
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.metrics import SourceScores, SourceTest
from cnnlab.training.state import Run


def score_source(run: Run) -> None:
    """Record how the source of a fine-tuning does on the run's test set, unless that is known."""
    path = run.config.finetune
    if path and not run.record.before and len(run.data.splits.test) and Path(path).exists():
        source = run.source or Checkpoint.open(path)
        if source.blueprint.task == run.data.splits.task.name:
            run.record.before = _scores_of(run.model_in(source), run)


def _scores_of(source: PlainClassifier, run: Run) -> SourceScores:
    splits = run.data.splits
    test = splits.without_overlap().test
    hits = hits_by_name(source, test, splits.classes, run.hardware)
    scores: SourceScores = {"accuracy": float(hits.mean())}
    if test.corruptions is not None:
        scores["corruptions"] = by_corruption(hits, test.corruptions)
        scores["corruption_mean"] = corruption_mean(scores["corruptions"])
    if run.data.stages and len(splits.val):
        scores["val_corruptions"] = validate_each_corruption(source, run)
    if earlier := score_on_earlier_tests(source, run):
        scores["source_test"] = earlier
    return scores


def score_on_earlier_tests(classifier: PlainClassifier, run: Run) -> SourceTest | None:
    tests = [each for each in run.lineage if len(each.test)]
    if not tests:
        return None
    hits = np.concatenate(
        [hits_by_name(classifier, e.test, e.classes, run.hardware) for e in tests]
    )
    return {"accuracy": float(hits.mean()), "images": len(hits)}


def validate_each_corruption(classifier: PlainClassifier, run: Run) -> dict[str, float]:
    val, classes = run.data.splits.val, run.data.splits.classes
    assert val.corruptions is not None
    return by_corruption(hits_by_name(classifier, val, classes, run.hardware), val.corruptions)
