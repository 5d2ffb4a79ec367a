"""Average precision, each tag's 2x2 matrix and what follows from them."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional import classification as metrics

from cnnlab.runs.metrics import ClassScores, Means, Scores, Together
from cnnlab.tasks.calibration import describe_calibration
from cnnlab.tasks.scores import against_the_rest, count_draws, means, tier, wilson_interval

if TYPE_CHECKING:
    from cnnlab.tasks.tags import Tags

_FEWEST_TO_SCORE = 5  # Images with a tag.
_MOST_PAIRS = 30
_MEASURES = (metrics.binary_precision, metrics.binary_recall, metrics.binary_f1_score)


def score_tags(
    task: Tags,
    log_probs: Tensor,
    targets: np.ndarray,
    classes: list[str],
    groups: np.ndarray | None,
) -> Scores:
    """A tag with too few images has only its counts, and stays out of the means."""
    answers, support = task.answers(log_probs), targets.sum(0)
    said, has = torch.from_numpy(answers).long(), torch.from_numpy(targets).long()
    is_scored = support >= np.clip(support.max(), 1, _FEWEST_TO_SCORE)
    group_count, draws = count_draws(len(targets), groups)
    worth, per_tag = draws / len(targets), dict[str, ClassScores]()
    for n, threshold in enumerate(np.broadcast_to(task.thresholds, len(classes)).tolist()):
        own = _score_tag(log_probs[:, n], said[:, n], has[:, n], worth if is_scored[n] else 0)
        per_tag[classes[n]] = {**own, "threshold": threshold}
    scored = [each for each in per_tag.values() if each["f1"] is not None]
    measures = np.array([[each["precision"], each["recall"], each["f1"]] for each in scored]).T
    areas = [each["auroc"] for each in scored if each["auroc"] is not None]
    precision, recall, f1 = (f(said.flatten(), has.flatten()).item() for f in _MEASURES)
    hits = task.hits(answers, targets)
    confidence = task.confidence(log_probs.exp().numpy(), answers)
    # Calibration is of each yes or no, and coverage of whole answers, as min_confidence= cuts them.
    calibration = describe_calibration(log_probs.exp().flatten(), has.flatten())
    whole = describe_calibration(torch.from_numpy(confidence), torch.from_numpy(hits))
    micro = Means(precision=precision, recall=recall, f1=f1)
    scores = Scores(
        accuracy=float(hits.mean()),
        accuracy_interval=wilson_interval(float(hits.mean()), draws),
        images=len(targets),
        groups=group_count,
        loss=task.losses(task.logits(log_probs), has).mean().item(),
        confusion_matrix=[],
        confused_pairs=[],
        per_class=per_tag,
        macro=means(measures, np.ones(len(scored))) if scored else micro,
        weighted=means(measures, support[is_scored]) if scored else micro,
        micro=micro,
        auroc=float(np.mean(areas)) if areas else None,
        together=_together(targets, answers, classes),
        **calibration | {"coverage": whole["coverage"]},
    )
    if scored:
        mean = float(np.mean([each["average_precision"] for each in scored]))
        as_many_as = worth * len(scored) ** 2 / (1 / support[is_scored]).sum()
        scores.mean_average_precision = mean
        scores.mean_average_precision_interval = wilson_interval(mean, as_many_as)
    return scores


def _score_tag(log_probs: Tensor, said: Tensor, has: Tensor, worth: float) -> ClassScores:
    """An image is `worth` so many independent draws. With 0, the tag is only counted."""
    matrix = metrics.binary_confusion_matrix(said, has, validate_args=False).tolist()
    (_, alarms), (misses, found) = matrix
    support = misses + found
    own = ClassScores(
        precision=None, recall=None, f1=None, support=support, tier=None, auroc=None, roc=None
    )
    own["matrix"] = matrix
    if not worth:
        return own
    precision, recall, f1 = (f(said, has, validate_args=False).item() for f in _MEASURES)
    average = metrics.binary_average_precision(log_probs.double().exp(), has).item()
    own |= {"precision": precision, "recall": recall, "f1": f1, "average_precision": average}
    own["tier"] = tier(found, support)
    if support < len(has):
        own["auroc"], own["roc"] = against_the_rest(log_probs, has)
    # An area varies no more than a share of the smaller side does.
    shares = {
        "precision": (precision, found + alarms),
        "recall": (recall, support),
        "average_precision": (average, support),
        "auroc": (own["auroc"] or 0, min(support, len(has) - support)),
    }
    own["intervals"] = {k: wilson_interval(v, worth * n) for k, (v, n) in shares.items() if n}
    return own


def _together(targets: np.ndarray, answers: np.ndarray, classes: list[str]) -> list[Together]:
    """The commonest pairs of tags on one image."""
    labelled, predicted = (each.T @ each for each in (targets + 0.0, answers + 0.0))
    first, second = np.triu(labelled, 1).nonzero()
    order = np.argsort(-labelled[first, second], kind="stable")[:_MOST_PAIRS]
    return [
        Together(
            tags=[classes[a], classes[b]],
            labelled=int(labelled[a, b]),
            predicted=int(predicted[a, b]),
            by_chance=float(labelled[a, a] * labelled[b, b] / len(targets)),
        )
        for a, b in zip(first[order], second[order], strict=True)
    ]
