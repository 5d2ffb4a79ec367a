"""A curve of loss against learning rate: which rate to try next, and where its lowest point is."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

_FACTOR = 3  # From one rung of the ladder of rates to the next.
_MOST_RATES = 9
_MOST_RATES_WITH_NOTHING_LEARNT = 7
_LEAST_GAIN = 0.01
_TIE_IN_LOSS = 0.03
_TIE_IN_GAIN = 0.2


@dataclass
class LrCurve:
    """Losses on a ladder of rates, whose rung 0 is the rate `first`."""

    first: float
    chance: float  # The loss of a model that knows only how common each class is.
    losses: dict[int, float] = field(default_factory=dict)  # By rung; infinite if it diverged.

    @classmethod
    def trace(cls, loss_at: Callable[[float], float], first: float, chance: float) -> Self:
        """Climb or descend from `first` until the loss has stopped falling on both sides."""
        curve = cls(first, chance)
        while (rung := curve._next_rung()) is not None:
            curve.losses[rung] = loss_at(curve.rate_at(rung))
        return curve

    def rate_at(self, rung: float) -> float:
        return float(self.first * _FACTOR**rung)

    @property
    def gain(self) -> float:
        """The share of the loss of chance that the best rate removed."""
        return 1 - min(self.losses.values()) / self.chance

    @property
    def has_learnt(self) -> bool:
        return self.gain > _LEAST_GAIN

    def best_rate(self) -> float:
        """The vertex of a parabola through the best rung and its neighbours.

        Of rungs that tie, the lowest counts: on a trained model, all small rates score alike.
        """
        rung = min(rung for rung in self.losses if self._ties_with_best(rung))
        if rung - 1 not in self.losses or rung + 1 not in self.losses:
            return self.rate_at(rung)
        below, at, above = (min(self.losses[rung + n], self.chance) for n in (-1, 0, 1))
        if above < at:  # A tie, so the floor is flat between the two.
            return self.rate_at(rung + 0.5)
        return self.rate_at(rung + (below - above) / (below - 2 * at + above) / 2)

    def _ties_with_best(self, rung: int) -> bool:
        least = min(self.losses.values())
        # Near chance, a small difference is a large part of all that was learnt.
        margin = min(_TIE_IN_LOSS * least, _TIE_IN_GAIN * (self.chance - least))
        return self.losses[rung] <= least + margin

    def _next_rung(self) -> int | None:
        tried = len(self.losses)
        if tried == 2 and self.has_learnt and not self._ties_with_best(0):
            return 2  # The loss falls as the rate rises, so a lower rate need not be tried.
        if tried < 3 or (not self.has_learnt and tried < _MOST_RATES_WITH_NOTHING_LEARNT):
            # Rates too small to learn and rates that kill the network look the same.
            return math.ceil(tried / 2) * (1 if tried % 2 else -1)
        if tried >= _MOST_RATES or not self.has_learnt:
            return None
        bottom, top = min(self.losses), max(self.losses)
        if self._ties_with_best(top):
            return top + 1
        if self._ties_with_best(bottom) and not self._ties_with_best(bottom + 1):
            return bottom - 1
        return None
