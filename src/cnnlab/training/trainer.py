"""Setting up Lightning's Trainer for a run."""

import inspect
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from cnnlab.config.setting import as_list
from cnnlab.config.targets import build_nested, in_run_dir
from cnnlab.config.trainer import TrainerSettings
from cnnlab.devices.hardware import Placement
from cnnlab.devices.ranks import local_devices
from cnnlab.errors import UserError, unknown
from cnnlab.training.callbacks.checkpoints import AtomicCheckpointIO
from cnnlab.training.callbacks.sigterm import KeepSigterm
from cnnlab.training.state import Run
from cnnlab.training.sync_batchnorm import SyncInPlace

_CUDA_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
# How Lightning's warnings begin about what is chosen on purpose here. All others are shown.
_ON_PURPOSE = [
    r"The number of training batches \(\d+\) is smaller than the logging interval",
    r"Found \d+ module\(s\) in eval mode",  # Each epoch sets the modes itself.
    r"GPU available but not used",
    r"Total length of `list` across ranks is zero",  # No validation images.
    r"The `srun` command is available",
    r"SWA is currently only supported every epoch",  # It replaces our schedule with its own.
    r".*LeafSpec",  # Lightning's own use of PyTorch.
]


class _AloneOnItsNode(TorchElasticEnvironment):
    """For a rank that sees only its own GPU, or whose machines have unequal numbers of ranks."""

    def local_rank(self) -> int:
        return 0


def place_for_lightning(
    settings: TrainerSettings, placement: Placement
) -> tuple[ClusterEnvironment, list[int]]:
    """The environment, and this machine's devices. Named, it is not guessed from SLURM or MPI."""
    devices = local_devices(settings)
    if placement.ranks % len(devices) or len(set(devices)) < len(devices):  # It refuses either.
        return _AloneOnItsNode(), [placement.device.index or 0]
    return TorchElasticEnvironment() if placement.ranks > 1 else LightningEnvironment(), devices


def build_trainer(
    run: Run, callbacks: Sequence[Callback], loggers: Sequence[Logger], **limits: Any
) -> Trainer:
    """What the user added to the `trainer` group wins over the choices here, but for `limits`."""
    settings, hardware = run.config.trainer, run.hardware
    extra = {key: value for key, value in settings.extra.items() if key != "callbacks"}
    theirs = build_nested("trainer", in_run_dir(extra, run.folder.path))
    environment, devices = place_for_lightning(settings, hardware.placement)
    ranks = hardware.placement.ranks
    thaws = run.config.thaw_epoch is not None
    plugins: list[Any] = [AtomicCheckpointIO()]
    if hardware.precision != "32-true":  # By its name alone, fp16 on a CPU would become bf16.
        plugins.append(MixedPrecision(hardware.precision, hardware.device.type))  # type: ignore[arg-type]
    if theirs.pop("sync_batchnorm", False):
        plugins.append(SyncInPlace())
    arguments: dict[str, Any] = {
        "max_epochs": run.epochs,
        "num_nodes": ranks // len(devices),
        "strategy": DDPStrategy(find_unused_parameters=thaws) if ranks > 1 else "auto",
        "benchmark": not theirs.get("deterministic"),
        "logger": list(loggers) or False,
        "default_root_dir": run.folder.path,
        "log_every_n_steps": min(50, len(run.data.splits.train) // run.config.batch_size or 1),
        "num_sanity_val_steps": 0,
        "enable_progress_bar": any(isinstance(each, ProgressBar) for each in callbacks),
        "enable_model_summary": False,
        "enable_autolog_hparams": False,  # The whole config is logged instead.
        "use_distributed_sampler": False,
        **theirs,
        "accelerator": hardware.device.type,
        "devices": devices if hardware.device.type == "cuda" else len(devices),
        "plugins": [environment, *plugins, *as_list(theirs.get("plugins"))],
        "callbacks": [KeepSigterm(), *callbacks],
        **limits,
    }
    known = list(inspect.signature(Trainer).parameters)
    for key in arguments.keys() - known:
        raise unknown("trainer setting", key, known)
    try:
        return Trainer(**arguments)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"Lightning refuses the trainer settings: {error}") from error


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's greetings and tips for a while, and the warnings of `_ON_PURPOSE`."""
    logs = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [log.level for log in logs]
    with warnings.catch_warnings():
        for message in _ON_PURPOSE:
            warnings.filterwarnings("ignore", message)
        # Lightning sets this for the sake of forking, which cnnlab does not do. With it, every step
        # of an optimiser looks for NVIDIA's library again.
        cuda_check = os.environ.pop(_CUDA_CHECK, None)
        for log in logs:
            log.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)
            if cuda_check is not None:
                os.environ[_CUDA_CHECK] = cuda_check
