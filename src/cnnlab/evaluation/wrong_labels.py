"""Estimating how many labels are wrong, from a judge that did not learn them.

The judge's own mistakes die out as its lead over the runner-up grows. Wrong labels do not, so the
share of disputes that remains is theirs. This needs no calibration, which wrong labels would spoil,
and no guess at which class is taken for which.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

_FEWEST = 4  # A sound judge is sure and wrong now and then.
_FOUND_BY_REVIEW = 0.95
_MOST_FITTED = 100_000


class WrongLabels(NamedTuple):
    share: float
    to_review: int  # So many of the most disputed hold nearly all that can be found,
    review_score: float  # and this is the last one's score.


def estimate_wrong_labels(
    scores: np.ndarray, leads: np.ndarray, groups: np.ndarray
) -> WrongLabels | None:
    """`scores` and `leads` are from `Task.doubts`. None where the judge's mistakes explain all."""
    is_disputed = scores > 0.5
    if not is_disputed.any() or not leads.mean() > 0:
        return None
    leads = leads / leads.mean()
    # Copies are right or wrong together, and must not pass for separate evidence.
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = 1 / sizes[group_of]
    few = np.random.default_rng(0).permutation(len(scores))[: _MOST_FITTED // scores.shape[1]]

    def misfit(point: np.ndarray) -> float:
        chance = _chance_of_dispute(leads[few], *point).clip(1e-9, 1 - 1e-9)
        return -float(weights[few] @ np.log(np.where(is_disputed[few], chance, 1 - chance)).sum(1))

    # In a tie, the judge is wrong at least half the time. With many tags the share is tiny, and a
    # search by gradients stops short of it.
    first, bounds = [is_disputed.mean() / 2, 0.3, 3], [(0, 0.7), (0, 1.5), (0.1, 50)]
    fitted = minimize(misfit, first, bounds=bounds, method="Nelder-Mead").x
    worst = scores.max(1)
    order = np.argsort(-worst, kind="stable")[: (worst > 0.5).sum()]
    chances = is_disputed[order] * fitted[0] / _chance_of_dispute(leads[order], *fitted).clip(1e-12)
    is_wrong = 1 - (1 - chances).prod(1)  # As probabilities.
    if is_wrong @ weights[order] < _FEWEST:
        return None
    found = np.cumsum(is_wrong)
    last = int(np.searchsorted(found, _FOUND_BY_REVIEW * found[-1]))
    return WrongLabels(float(found[-1]) / len(scores), last + 1, float(worst[order[last]]))


def _chance_of_dispute(leads: np.ndarray, wrong: float, start: float, decay: float) -> np.ndarray:
    return wrong + (1 - wrong) * expit(start - decay * leads)
