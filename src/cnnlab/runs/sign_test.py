"""Whether one model's lead over another, on the same images, is more than noise."""

from typing import NamedTuple

import numpy as np


class SignTest(NamedTuple):
    wins: int
    losses: int
    p: float
    is_grouped: bool  # Whether the wins and losses count groups, and not single images.


def sign_test(lead: np.ndarray, groups: np.ndarray | None) -> SignTest:
    """`lead` is by image. A group counts once; on single images this is McNemar's test."""
    from scipy.special import bdtr  # scipy.stats would take a second to import.

    is_grouped = groups is not None and len(set(groups)) < len(groups)
    if groups is not None and is_grouped:
        lead = np.bincount(np.unique(groups, return_inverse=True)[1], lead).round(9)
    wins, losses = int((lead > 0).sum()), int((lead < 0).sum())
    p = 2 * bdtr(min(wins, losses), wins + losses, 0.5) if wins != losses else 1
    return SignTest(wins, losses, min(1.0, float(p)), is_grouped)
