"""The values that some keys take. They are kept apart from PyTorch, so a typo shows at once."""

import math
from typing import Any

from cnnlab.errors import UserError, check_choice, check_number

NAMES = {
    "trainer.accelerator": ["auto", "cpu", "gpu", "cuda", "mps"],
    "trainer.precision": ["auto", "32", "bf16", "16", "32-true", "bf16-mixed", "16-mixed"],
    "data.val_from": ["random", "end"],
    "data.fit": ["squash", "pad"],
    "data.twins": ["similar", "identical"],
}


def check_name(key: str, value: object) -> None:
    if (key, value) != ("data.fit", None):  # Which means the checkpoint's, or else squash.
        check_choice(key, str(value), NAMES[key])


def sides_of(key: str, size: Any, least: int) -> tuple[int, int]:
    """The height and width that a size stands for: one number, or a list of two."""
    sides = list(size) if isinstance(size, list | tuple) else [size, size]
    if len(sides) != 2:
        raise UserError(f"{key} must be a number or [height,width], not {size}.")
    for side in sides:
        check_number(key, side, least, most=1024, whole=True)
    return sides[0], sides[1]


def check_intensity_range(span: Any) -> None:
    is_pair = isinstance(span, list | tuple) and len(span) == 2
    if not (
        is_pair
        and all(isinstance(end, int | float) and math.isfinite(end) for end in span)
        and span[0] < span[1]
    ):
        raise UserError(f"data.intensity_range must be [low,high], the lower first, not {span}.")
