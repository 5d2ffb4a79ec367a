"""The device and precision to run with, and what to record about them."""

import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import torch
from torch import distributed

from cnnlab.config.trainer import TrainerSettings
from cnnlab.devices.cuda import why_unusable
from cnnlab.errors import UserError

_DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
_SPELLINGS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}


@dataclass(frozen=True)
class Placement:
    """This process's place in the job."""

    device: torch.device
    rank: int = 0
    ranks: int = 1


@dataclass(frozen=True)
class Hardware:
    placement: Placement
    precision: str

    @property
    def device(self) -> torch.device:
        return self.placement.device

    @property
    def is_leader(self) -> bool:
        return self.placement.rank == 0

    def autocast(self) -> torch.autocast:
        dtype = _DTYPES[self.precision]
        return torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32)

    def describe(self) -> dict[str, Any]:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            host = f"{platform.machine()}, {torch.get_num_threads()} threads"
            name = f"{self.device.type.upper()} ({host})"
        return {"device": name, "devices": self.placement.ranks, "precision": self.precision}


def versions() -> dict[str, str]:
    packages = ("cnnlab", "torch", "torchvision", "lightning", "timm")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def device_type(trainer: TrainerSettings) -> str:
    accelerator, fault = trainer.accelerator, None
    if accelerator in ("auto", "gpu", "cuda"):
        fault = why_unusable(_cards_asked_for(trainer))
        if not fault and torch.cuda.device_count():
            return "cuda"
    # Apple's GPUs lack some operators, so they are used only on request.
    if accelerator in ("gpu", "mps") and torch.backends.mps.is_available():
        return "mps"
    if accelerator in ("auto", "cpu"):
        if fault:
            _say_once(f"Note: running on the CPU, though this machine has a GPU. {fault}")
        return "cpu"
    raise UserError(
        f"trainer.accelerator={accelerator}, but PyTorch finds no such device that it can use."
        f" {fault or 'Use cpu or auto.'}"
    )


def usable_gpus(trainer: TrainerSettings) -> int:
    """How many CUDA devices the trials of a search can share."""
    return torch.cuda.device_count() if device_type(trainer) == "cuda" else 0


def _cards_asked_for(trainer: TrainerSettings) -> Sequence[int]:
    if isinstance(trainer.devices, list):
        return trainer.devices
    is_all = trainer.devices in ("auto", -1)
    return range(torch.cuda.device_count() if is_all else int(trainer.devices))


@cache
def _say_once(note: str) -> None:
    print(note, file=sys.stderr)  # Standard output may be a table of predictions.


def choose_hardware(trainer: TrainerSettings, index: int = 0) -> Hardware:
    kind = device_type(trainer)
    placement = Placement(torch.device(kind) if kind == "cpu" else torch.device(kind, index))
    if distributed.is_initialized():
        placement = Placement(
            placement.device, distributed.get_rank(), distributed.get_world_size()
        )
    precision = _SPELLINGS.get(str(trainer.precision), str(trainer.precision))
    if precision == "auto":
        precision = _native_precision(placement.device)
    return Hardware(placement, precision)


def _native_precision(device: torch.device) -> str:
    """Half precision only where it is in silicon: emulated, it is many times slower than fp32."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return "bf16-mixed" if major >= 8 else "16-mixed" if major == 7 else "32-true"
    in_silicon = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    # oneDNN's own answer follows ONEDNN_MAX_CPU_ISA, but is also yes where it would emulate.
    return (
        "bf16-mixed" if in_silicon and torch.ops.mkldnn._is_mkldnn_bf16_supported() else "32-true"
    )
