"""GELU and its slope as ratios of polynomials. LLVM vectorises these, and not `erf`.

They were fitted for the least largest error, which is 2e-7 before rounding.
"""

from typing import Any

import numpy as np
from numba import float32

from cnnlab.models.kernels.bridge import step

_FLAT = np.float32(5.5)  # From here outwards, both curves are 0 or 1.


def _curve(above: list[float], below: list[float]) -> Any:
    """1/2 + x * above(x**2) / below(x**2), with the highest powers first."""
    upper, lower = tuple(np.array(above, np.float32)), tuple(np.array(below, np.float32))

    @step
    def curve(value: Any) -> Any:
        value = min(max(value, -_FLAT), _FLAT)
        square = value * value
        return float32(0.5) + value * _polynomial(upper, square) / _polynomial(lower, square)

    return curve


@step
def _polynomial(factors: Any, value: float) -> float:
    total = factors[0]
    for factor in factors[1:]:
        total = total * value + factor
    return total


normal_share = _curve(  # GELU is its argument times this.
    [-1.686331e-08, 5.9279511e-06, 0.00046976825, 0.0065186326, 0.066034883, 0.39894299],
    [0.00015619176, 0.0036248806, 0.04671083, 0.33219364, 1],
)
gelu_slope = _curve(
    [1.9087243e-07, 3.5803214e-05, 2.0592718e-05, 0.014219041, -0.030943939, 0.79788532],
    [8.8871275e-06, 0.00019206024, 0.0035218194, 0.040988511, 0.29455871, 1],
)
