"""The settings under `trainer`."""

from dataclasses import dataclass, field
from typing import Any

from cnnlab.config.setting import Node, Settings, one_of, setting
from cnnlab.errors import check_choice, check_number

_PRECISIONS = ["auto", "32", "bf16", "16", "32-true", "bf16-mixed", "16-mixed"]


def _check_precision(key: str, precision: object) -> None:
    check_choice(key, str(precision), _PRECISIONS)


def _check_devices(key: str, devices: Any) -> None:
    if isinstance(devices, list):
        for index in devices:
            check_number(key, index, whole=True)
    elif devices not in ("auto", -1):
        check_number(key, devices, least=1, most=64, whole=True)


@dataclass(frozen=True, kw_only=True)
class TrainerSettings(Settings):
    prefix = "trainer."

    accelerator: str = setting(
        "auto",
        "auto, cpu, gpu, cuda or mps",
        one_of("auto", "cpu", "gpu", "cuda", "mps"),
        resumable=True,
    )
    devices: int | str | list[int] = setting(
        1, "a count, [indices], or auto for every GPU", _check_devices, resumable=True
    )
    precision: str | int = setting("auto", "auto, 32, bf16 or 16", _check_precision, resumable=True)
    extra: Node = field(default_factory=dict)  # Any other argument of Lightning's Trainer.
