"""Whether and how a run's network is compiled."""

import os
import shutil
import sysconfig
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import GradientAccumulationScheduler

from cnnlab.console import console
from cnnlab.errors import UserError
from cnnlab.models.classifier import Classifier
from cnnlab.training.state import Run

IMAGES_THAT_REPAY_COMPILING = 5_000_000


def compile_if_wanted(run: Run, classifier: Classifier, callbacks: Sequence[Callback]) -> None:
    epochs_left = run.epochs - len(run.record.history)
    to_see = 0 if run.data.has_features else len(run.data.members(0, run.epochs)) * epochs_left
    if not should_compile(run.config.compile, run.hardware.device, to_see):
        return
    config, count = run.config, len(run.data.splits.train)
    work = classifier.blueprint, config.batch_size, count, config.freeze, run.hardware.precision
    _begin_anew(repr([*work, run.data.augment.start_scale]))
    # Replaying a CUDA graph overwrites the gradients of the batch before.
    accumulates = run.config.trainer.extra.get("accumulate_grad_batches", 1) != 1 or any(
        isinstance(each, GradientAccumulationScheduler) for each in callbacks
    )
    # Compiling the method, not the module, leaves the weights' names alone.
    classifier.compiled = torch.compile(
        classifier.forward, mode="default" if accumulates else "reduce-overhead", dynamic=False
    )


@lru_cache(1)
def _begin_anew(work: str) -> None:
    """Unless the last run did the same work, as a sweep's trials of seeds or rates do.

    Dynamo compiles one function 8 times at most, and every run has the same `forward`.
    """
    torch.compiler.reset()


def should_compile(setting: bool | str, device: torch.device, images_to_see: int) -> bool:
    """On a CPU it is slower, and on a GPU it needs a long run."""
    repays = device.type == "cuda" and images_to_see >= IMAGES_THAT_REPAY_COMPILING
    if not (repays if setting == "auto" else setting):
        return False
    if not (lacking := _lacking(device)):
        return True
    if setting != "auto":
        raise UserError(f"compile=true needs {lacking}. Without that, give compile=false.")
    console.print(f"Note: the network is not compiled, as that needs {lacking}.")
    return False


def _lacking(device: torch.device) -> str | None:
    """Inductor would find these out only in the first step, and end the run."""
    if device.type == "cuda":
        if torch.cuda.get_device_capability(device) < (7, 0):
            return "a GPU of compute capability 7.0 or more"
        if not find_spec("triton"):
            return "the package triton"
    variable, *names = ("CC", "gcc") if device.type == "cuda" else ("CXX", "g++")
    names += ["clang" if device.type == "cuda" else "clang++", "cl"]
    if not (os.environ.get(variable) or any(map(shutil.which, names))):
        return f"a compiler, such as {names[0]}"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python's headers (on Debian and Ubuntu, the package python3-dev)"
    return None
