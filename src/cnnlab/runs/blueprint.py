"""Plain data that rebuilds a classifier and its preprocessing. Checkpoints store it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Blueprint:
    network: str
    classes: list[str]
    image_shape: list[int]  # height, width, channels
    options: dict[str, Any] = field(default_factory=dict)  # The network's own arguments.
    crop: int = 0
    standardize: bool = False
    symmetric: bool = False  # Pixels in [-1, 1] rather than [0, 1].
    keras: bool = False
    mirror: bool = False  # Whether a mirrored image is still of its class.
    tta: bool | str = False
    temperature: float = 1.0
    threshold: dict[str, Any] | None = None  # `positive` and `value`; see `tasks.classes`.
    task: str = "classes"  # Or "tags", which `classes` then names.
    per_tag: dict[str, list[float]] | None = None  # Each one's calibration and threshold.
    # How a file becomes pixels; see `data.rendering.Rendering`.
    fit: str = "squash"
    intensity_range: list[float] | None = None
    decoder: int = 2

    @property
    def title(self) -> str:
        name = self.options.get("name") or self.network
        names = name if isinstance(name, list) else [name]
        return str(names[0]) if len(names) == 1 else f"{len(names)} backbones"
