"""The one splitter: it deals whole groups into parts, class by class, in a seeded order."""

from collections.abc import Sequence

import numpy as np

from cnnlab.data.images import digest

FREE = -1


def deal(
    labels: np.ndarray,
    shares: Sequence[float],
    seed: int,
    groups: np.ndarray | None = None,
    placed: np.ndarray | None = None,
    steady: bool = False,
) -> np.ndarray:
    """Each image's part: a position in `shares`, or `len(shares)` for the rest.

    A group's place in the order is a hash of its number, which other groups do not move. Each class
    keeps a group for the rest, and gives one to each other part while it can. An image that is
    `placed` stays in its part, and the free images of its group join the latest such part.

    With `steady`, a part may miss a class's share by a group or two if the hashes fall that way. An
    exact count would move a group whenever another is added.
    """
    rest = len(shares)
    names, group_of = np.unique(
        np.arange(len(labels)) if groups is None else groups, return_inverse=True
    )
    hashes = np.array([digest(b"%d %d" % (seed, name)) for name in names.tolist()], np.int64)
    parts = np.full(len(names), FREE)
    if placed is not None:
        np.maximum.at(parts, group_of, placed)
    counts = np.bincount(labels)
    by_class = np.split(group_of[np.argsort(labels, kind="stable")], np.cumsum(counts)[:-1])
    # The rarest class chooses first among the groups that hold several classes.
    for label in np.argsort(counts, kind="stable")[np.sort(counts) > 0]:
        members, sizes = np.unique(by_class[label], return_counts=True)
        order = np.argsort(hashes[members], kind="stable")
        members, sizes = members[order], sizes[order]
        draws = hashes[members] / 2.0**64 + 0.5
        parts[members] = _deal_class(parts[members], sizes, draws, shares, steady)
    dealt = np.where(parts == FREE, rest, parts)[group_of]
    return dealt if placed is None else np.where(placed == FREE, dealt, placed)


def deal_folds(labels: np.ndarray, count: int, seed: int, groups: np.ndarray | None) -> np.ndarray:
    """Each image's fold, for cross-validation."""
    return deal(labels, [1 / count] * (count - 1), seed, groups)


def _deal_class(
    parts: np.ndarray, sizes: np.ndarray, draws: np.ndarray, shares: Sequence[float], steady: bool
) -> np.ndarray:
    """One class's groups, sorted by their `draws`, which are uniform from 0 to 1."""
    rest, total, end = len(shares), int(sizes.sum()), 0.0
    for part, share in enumerate(shares):
        start, end = end, end + share
        if not share:
            continue
        quota = max(1, round(end * total) - round(start * total))
        free, chosen = np.flatnonzero(parts == FREE), []
        is_drawn, slack = draws < end, 0.0
        if steady:
            slack = _slack(quota, float(sizes.mean()))
            if part == 1:  # From the far end, so that a move in the first part does not push on.
                free, is_drawn = free[::-1], draws >= 1 - share
        count = int(sizes[parts == part].sum())
        for group, size in zip(free.tolist(), sizes[free].tolist(), strict=True):
            if count >= quota - slack and not is_drawn[group]:
                break
            if count + size <= quota + slack:
                chosen.append(group)
                count += size
        if len(free) and not count:
            chosen = [free[sizes[free].argmin()]]
        spare = len(free) if rest in parts else len(free) - 1
        parts[chosen[: max(0, spare)]] = part
    return np.where(parts == FREE, rest, parts)


def _slack(quota: int, group_size: float) -> float:
    """One group, and more where groups are large, as each that moves takes many images along."""
    return min(quota / 2, group_size + (group_size - 1) * (quota / group_size) ** 0.5 / 2)
