"""Setting up Lightning's Trainer for a run."""

import inspect
import logging
import os
import shutil
import warnings
from importlib.util import find_spec
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from cnnlab.errors import UserError, unknown
from cnnlab.runs.hardware import Hardware
from cnnlab.runs.ranks import local_devices
from cnnlab.runs.recorder import AtomicCheckpointIO

_IMAGES_THAT_REPAY_COMPILING = 5_000_000


def build_trainer(
    settings: dict[str, Any],
    hardware: Hardware,
    epochs: int,
    callbacks: list[Callback],
    thaws: bool,
) -> Trainer:
    """`settings` is the `trainer` group; what the user added to it wins over the choices here."""
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    logging.getLogger("lightning.fabric").setLevel(logging.ERROR)
    warnings.filterwarnings(
        "ignore", module=r"lightning\."
    )  # Tips about what is chosen on purpose here.
    # Lightning sets this for the sake of forking, which cnnlab does not do. With it, every step of
    # an optimiser looks for NVIDIA's library again.
    os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
    devices, ranks = local_devices(settings), hardware.placement.ranks
    arguments: dict[str, Any] = {
        "max_epochs": epochs,
        "num_nodes": ranks // len(devices),
        "strategy": DDPStrategy(find_unused_parameters=thaws) if ranks > 1 else "auto",
        "benchmark": True,
        "logger": False,
        "num_sanity_val_steps": 0,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "use_distributed_sampler": False,
    }
    arguments |= settings
    # Naming the environment stops Lightning from guessing one inside a SLURM job or beside MPI.
    environment = TorchElasticEnvironment() if ranks > 1 else LightningEnvironment()
    arguments |= {
        "accelerator": hardware.device.type,
        "devices": devices if hardware.device.type == "cuda" else len(devices),
        "precision": hardware.precision,
        "plugins": [environment, AtomicCheckpointIO(), *settings.get("plugins", [])],
        "callbacks": [*callbacks, *settings.get("callbacks", [])],
    }
    known = list(inspect.signature(Trainer).parameters)
    for key in arguments.keys() - known:
        raise unknown("trainer setting", key, known)
    try:
        return Trainer(**arguments)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"Lightning refuses the trainer settings: {error}") from error


def should_compile(setting: bool | str, hardware: Hardware, images_to_see: int) -> bool:
    """On a CPU it is slower; on a GPU it needs Triton, a C compiler and a long run."""
    if setting != "auto":
        return bool(setting)
    is_possible = hardware.device.type == "cuda" and find_spec("triton") and shutil.which("cc")
    return bool(is_possible) and images_to_see >= _IMAGES_THAT_REPAY_COMPILING
