"""The look that all charts share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from PIL import Image

from cnnlab.report.fonts import drawable, font_for
from cnnlab.report.gallery import encode

COLOURS = ["#2563c9", "#e0791a", "#17753f", "#c0322b", "#7b4bb7", "#0f8f9c", "#8a6d3b", "#d1589b"]
STYLE: Any = {
    "text.parse_math": False,  # A class may be called $5_$10.
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8b93a1",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
}


def new_axes(
    title: str,
    xlabel: str = "",
    size: tuple[float, float] = (5, 3.4),
    left: float = 0.7,
    bottom: float = 0.55,
) -> Axes:
    """Margins are in inches: an automatic layout would double the time to draw."""
    width, height = size
    axes = Figure(size, dpi=130).add_axes(
        (left / width, bottom / height, 1 - (left + 0.2) / width, 1 - (bottom + 0.4) / height)
    )
    axes.set(title=title, xlabel=xlabel)
    return axes


def to_png(axes: Axes) -> bytes:
    canvas = FigureCanvasAgg(axes.figure)  # type: ignore[arg-type]
    canvas.draw()
    return encode(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))


def name_ticks(axis: Any, names: Iterable[str], classes: list[str], **style: Any) -> None:
    font = font_for("".join(classes))
    labels = [drawable(name, font, classes, 18) for name in names]
    axis.set_ticks(
        range(len(labels)), labels, fontproperties=FontProperties(fname=font, size=9), **style
    )
