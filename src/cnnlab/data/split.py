"""A seeded, stratified split that keeps families of near-identical images together."""

import numpy as np

from cnnlab.data.images import digest


def stratified_sides(
    labels: np.ndarray,
    fractions: dict[str, float],
    seed: int,
    families: np.ndarray | None = None,
    barred: dict[str, np.ndarray] | None = None,
) -> np.ndarray:
    """Name each image's side: one of `fractions`, filled in their order, or else "train".

    Every class keeps a family for training, and gives one to each other side while it can.
    A family is not put on a side from which one of its images is `barred`.
    """
    if families is None:
        families = np.arange(len(labels))
    names, first, family_of, sizes = np.unique(
        families, return_index=True, return_inverse=True, return_counts=True
    )
    # Hashing, where a shuffle would not, keeps most images in place when a few are added.
    order = np.argsort([digest(b"%d %d" % (seed, name)) for name in names.tolist()], kind="stable")
    closed = {side: set(family_of[mask].tolist()) for side, mask in (barred or {}).items()}
    sides = np.full(len(names), "train", dtype=object)
    ordered_labels = labels[first][order]
    for label in np.unique(ordered_labels):
        members = order[ordered_labels == label]
        total, left = sizes[members].sum(), len(members)
        for side, fraction in fractions.items():
            room = max(1, round(fraction * total)) if fraction else 0
            free = [f for f in members[sides[members] == "train"] if f not in closed.get(side, ())]
            chosen = []
            for family in free:
                if sizes[family] <= room:
                    chosen.append(family)
                    room -= sizes[family]
            if fraction and free and not chosen:
                chosen = [min(free, key=sizes.__getitem__)]
            sides[chosen[: left - 1]] = side
            left -= len(chosen[: left - 1])
    return sides[family_of]
