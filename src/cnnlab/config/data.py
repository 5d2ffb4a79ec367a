"""The settings under `data`. The DataModules inherit them as their fields."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cnnlab.config.setting import Check, Settings, location, number, one_of, setting
from cnnlab.errors import UserError, check_flag, check_number


def sides_of(key: str, size: Any, least: int) -> tuple[int, int]:
    """The height and width that a size stands for: one number, or a list of two."""
    sides = list(size) if isinstance(size, list | tuple) else [size, size]
    if len(sides) != 2:
        raise UserError(f"{key} must be a number or [height,width], not {size}.")
    for side in sides:
        check_number(key, side, least, most=1024, whole=True)
    return sides[0], sides[1]


def size_of_at_least(least: int) -> Check:
    def check(key: str, size: Any) -> None:
        sides_of(key, size, least)

    return check


def _check_range(key: str, span: Any) -> None:
    is_pair = isinstance(span, list | tuple) and len(span) == 2
    if not (
        is_pair
        and all(isinstance(end, int | float) and math.isfinite(end) for end in span)
        and span[0] < span[1]
    ):
        raise UserError(f"{key} must be [low,high], the lower first, not {span}.")


def _check_tags(key: str, tags: Any) -> None:
    is_sign = len(word := str(tags).lower()) == 1 and not word.isalnum()
    if not (is_sign or word in ("auto", "true", "false", "space", "comma")):
        raise UserError(f"{key} must be auto, true, false, space, comma or one sign, not {tags!r}.")


@dataclass(eq=False, kw_only=True)
class DataSettings(Settings):
    prefix = "data."

    path: str | Path | list[str] | None = location(None, "your own copy: a folder or an archive")
    mirrors: list[str] = location(list, "[URLs] to download from", kind="value")
    val_fraction: float = setting(
        0.1, "share for validation; with 0, the last weights are kept", number(most=0.9)
    )
    val_from: str = setting(
        "random", "random (stratified), or end for the last images", one_of("random", "end")
    )
    split_seed: int = setting(0, "for the split", number(whole=True))


@dataclass(eq=False, kw_only=True)
class PhotoSettings(DataSettings):
    labels: str | Path | None = location(None, "photos: the label sheet")
    label_column: str | None = setting(None, "photos: its column of classes", kind="text")
    tags: str | bool = setting(
        "auto",
        "photos: whether one may have several labels: auto, true, false, or what parts them in a"
        " cell: space, comma or any sign",
        _check_tags,
        kind="text",
    )
    pattern: str | None = setting(
        None, "photos: a regular expression whose group is the class", kind="text"
    )
    encoding: str = location("utf-8", "photos: of sheets and of names in zips", kind="text")
    corrections: str | Path | None = location(None, "photos: a sheet of changed labels")
    group: str | None = setting(
        "auto", "photos: the subject, as a column, a regular expression, auto or none", kind="text"
    )
    size: int | list[int] | None = setting(
        None, "photos: a side or [height,width]; the backbone's own, or 64", size_of_at_least(8)
    )
    fit: str | None = setting(
        None, "photos: squash or pad; the checkpoint's, or squash", one_of("squash", "pad")
    )
    intensity_range: list[float] | None = setting(
        None, "photos of more than 8 bits: [low,high]; fitted unless given", _check_range
    )
    test_fraction: float = setting(0.2, "photos: share for testing", number(0.01, 0.95))
    twins: str = setting(
        "similar",
        "photos: keep similar ones on one side, or only identical ones",
        one_of("similar", "identical"),
    )


@dataclass(eq=False, kw_only=True)
class MnistCSettings(DataSettings):
    corruptions: list[str] | str | None = setting(None, "mnist_c: [folders], or all of them")
    sequential: bool = setting(
        False, "mnist_c: folder after folder, with epochs for each", check_flag
    )


SETTINGS_BY_TARGET: dict[str, type[DataSettings]] = {
    "cnnlab.data.photos.module.Photos": PhotoSettings,
    "cnnlab.data.photos.module.Weather": PhotoSettings,
    "cnnlab.data.mnist_c.MnistC": MnistCSettings,
}
