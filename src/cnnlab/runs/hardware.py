"""The device and precision to run with, and what to record about them."""

import ctypes
import platform
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import torch
from torch import distributed

from cnnlab.data.batches import Placement
from cnnlab.errors import UserError
from cnnlab.names import check_name

_DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
_SPELLINGS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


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
        packages = ("cnnlab", "torch", "torchvision", "lightning", "timm")
        return {
            "hardware": {
                "device": name,
                "devices": self.placement.ranks,
                "precision": self.precision,
            },
            "versions": {"python": platform.python_version()} | {p: version(p) for p in packages},
        }


def device_type(accelerator: str) -> str:
    check_name("trainer.accelerator", accelerator)
    usable = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    # Apple's GPUs lack some operators, so they are used only on request.
    wanted = {"auto": ["cuda", "cpu"], "gpu": ["cuda", "mps"]}.get(accelerator, [accelerator])
    for kind in wanted:
        if usable[kind]:
            return kind
    raise UserError(
        f"trainer.accelerator={accelerator}, but PyTorch finds no such device here. Use cpu or"
        " auto."
    )


def choose_hardware(
    accelerator: str = "auto", precision: str | int = "auto", index: int = 0
) -> Hardware:
    kind = device_type(accelerator)
    device = torch.device(kind) if kind == "cpu" else torch.device(kind, index)
    check_name("trainer.precision", precision)
    precision = _SPELLINGS.get(str(precision), str(precision))
    ranks = (
        (distributed.get_rank(), distributed.get_world_size())
        if distributed.is_initialized()
        else ()
    )
    return Hardware(
        Placement(device, *ranks), _native_precision(device) if precision == "auto" else precision
    )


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


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the kernel, to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
