"""The images that a report shows, already chosen."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from PIL import Image

ON_VIEW = 12  # Of a list, before the reader asks for more.
_PRESSING = 120  # So many mistakes and disputed labels come before any other photo.


class Answer(NamedTuple):
    label: str
    classes: list[str]
    confidence: float
    shares: list[tuple[str, float]]  # The likeliest classes, with their probabilities.


class Dispute(NamedTuple):
    suggested: str
    rival: str  # The class that speaks most against the label.
    rank: int  # In suspect_labels.csv, from 1.


class Picture(NamedTuple):
    """A photo as the page holds it."""

    url: str
    size: tuple[int, int]
    is_reduced: bool  # Whether it was made from the network's input, and not from its file.


@dataclass(eq=False)
class Tile:
    pixels: np.ndarray  # (height, width, channels) uint8, as the network gets them.
    label: str
    name: str = ""
    side: str = ""  # "train", "val", "test" or "fold"; empty in a training batch.
    file: str | None = None
    has: list[str] = field(default_factory=list)  # The classes in its label.
    answer: Answer | None = None
    dispute: Dispute | None = None
    fold: int | None = None
    heat: np.ndarray | None = None  # Square, uint8, over the whole of `pixels`.
    picture: Picture | None = None

    @property
    def about(self) -> str:
        """The class that its heat map is about: what is wrong with it, or else what it has."""
        said = self.answer.classes if self.answer else self.has
        wrong = [name for name in said if name not in self.has]
        wrong += [self.dispute.rival] if self.dispute else []
        wrong += [name for name in self.has if name not in said]
        likeliest = [name for name, _ in self.answer.shares] if self.answer else []
        return next(iter(wrong + self.has + likeliest), "")

    def overlay(self) -> np.ndarray:
        assert self.heat is not None
        size = self.pixels.shape[1], self.pixels.shape[0]
        heat = np.asarray(Image.fromarray(self.heat).resize(size, Image.Resampling.BILINEAR))
        colours = colormaps["inferno"](heat, bytes=True)[..., :3]
        return (0.4 * self.pixels.mean(2, keepdims=True) + 0.6 * colours).astype(np.uint8)


@dataclass
class Gallery:
    """A photo is one `Tile`, however many of the lists hold it."""

    classes: dict[str, list[Tile]] = field(default_factory=dict)  # Up to ten images of each.
    corruptions: dict[str, list[Tile]] = field(default_factory=dict)
    batch: list[Tile] = field(default_factory=list)
    conflicts: list[tuple[Tile, Tile, bool]] = field(default_factory=list)  # And if they are one.
    predictions: list[Tile] = field(default_factory=list)
    mistakes: list[Tile] = field(default_factory=list)  # The most confident first.
    right: list[Tile] = field(default_factory=list)  # The least confident first.
    suspects: list[Tile] = field(default_factory=list)
    disputed: int = 0  # How many there are, of which `suspects` are the first.
    is_unhurried: bool = False  # Whether `cnnlab report` chose it, which has more time.
    has_fold_maps: bool = False  # Whether each fold's own model drew its heat maps.

    def in_turn(self) -> list[Tile]:
        """Every photo, in the order in which they get what is limited: room and time."""
        copies = [tile for pair in self.conflicts for tile in pair[:2]]
        wrong = take_turns([_by_cell(self.mistakes), self.suspects, copies])
        samples = take_turns([*self.classes.values(), *self.corruptions.values()])
        first = take_turns([self.mistakes[:ON_VIEW], self.suspects[:ON_VIEW]])
        rest = take_turns([wrong, _by_cell(self.right), samples, self.batch])
        return list(dict.fromkeys([*first, *wrong[:_PRESSING], *self.predictions, *rest]))


def take_turns[Item](queues: Iterable[Sequence[Item]]) -> list[Item]:
    """The first of each, then the second of each, and so on."""
    places = ((place, item) for queue in queues for place, item in enumerate(queue))
    return [item for _, item in sorted(places, key=lambda pair: pair[0])]


def _by_cell(tiles: list[Tile]) -> list[Tile]:
    cells = defaultdict(list)
    for tile in tiles:
        cells[tile.label, tile.answer and tile.answer.label].append(tile)
    return take_turns(cells.values())


def thumbnail(pixels: np.ndarray, side: int) -> Image.Image:
    """Small images are enlarged with hard edges, to show the pixels that the network has."""
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
    scale = side / max(picture.size)
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    return picture.resize(
        size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BILINEAR
    )


def encode(picture: Image.Image, kind: str = "PNG", **options: int) -> bytes:
    buffer = io.BytesIO()
    usual = {"quality": 76, "optimize": True} if kind == "JPEG" else {"compress_level": 3}
    picture.save(buffer, kind, **usual | options)
    return buffer.getvalue()


def data_url(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def image_url(pixels: np.ndarray, side: int = 192) -> str:
    longer = max(pixels.shape[:2])
    # The page enlarges tiny images, and their faults with them. As PNG they take twice the room.
    options = {"quality": 96, "subsampling": 0} if longer <= 48 else {}
    return data_url(encode(thumbnail(pixels, min(side, longer)), "JPEG", **options), "jpeg")
