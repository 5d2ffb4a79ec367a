"""One job on several processes: started here, or from outside by torchrun or SLURM."""

import gc
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from cnnlab.console import console
from cnnlab.errors import UserError, check_number
from cnnlab.runs.signals import Interrupted, raise_on_signals

Value = TypeVar("Value")


def started_outside() -> bool:
    """Whether a launcher already runs this command once for each device."""
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and "LOCAL_RANK" not in os.environ:
        from lightning.fabric.plugins.environments import SLURMEnvironment

        slurm = SLURMEnvironment()
        per_node = slurm.world_size() // int(os.environ["SLURM_NNODES"])
        _describe_rank(slurm.global_rank(), slurm.world_size(), slurm.local_rank(), per_node)
        os.environ.update(MASTER_ADDR=slurm.main_address, MASTER_PORT=str(slurm.main_port))
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_WORLD_SIZE" in os.environ


def local_devices(trainer: dict[str, Any]) -> list[int]:
    """The index of the device that each process on this machine takes."""
    import torch

    from cnnlab.runs.hardware import device_type

    kind, devices = device_type(trainer["accelerator"]), trainer["devices"]
    present = torch.cuda.device_count() if kind == "cuda" else 1
    if not isinstance(devices, list):
        if started_outside():
            devices = int(os.environ["LOCAL_WORLD_SIZE"])
        count: Any = present if devices in ("auto", -1) else devices
        check_number("trainer.devices", count, least=1, most=64, whole=True)
        devices = list(range(count))
    if kind != "cpu" and not set(devices) <= set(range(present)):
        raise UserError(f"trainer.devices={trainer['devices']}, but this machine has {present}.")
    return devices


def own_device(trainer: dict[str, Any]) -> int:
    return local_devices(trainer)[int(os.environ["LOCAL_RANK"]) if started_outside() else 0]


def join(trainer: dict[str, Any], meeting_file: str | None = None) -> bool:
    """Join the other ranks. Returns whether this one leads, and so prints and writes."""
    # Imported later, this would keep the group as a default argument, out of the reach of `leave`.
    import torch.distributed.nn

    from cnnlab.runs.hardware import device_type

    on_gpus = device_type(trainer["accelerator"]) == "cuda"
    if on_gpus:
        torch.cuda.set_device(own_device(trainer))
    rank, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = torch.distributed.FileStore(meeting_file, count) if meeting_file else None
    try:
        torch.distributed.init_process_group(
            "cpu:gloo,cuda:nccl" if on_gpus else "gloo", rank=rank, world_size=count, store=store
        )
    except torch.distributed.DistNetworkError as error:
        raise UserError(
            f"The ranks cannot meet. Check MASTER_ADDR, or set another MASTER_PORT. {error}"
        ) from error
    console.quiet |= rank > 0
    return rank == 0


def leave() -> None:
    """End the group's threads. One that is left when Python shuts down can hang the process."""
    from torch import distributed

    gc.collect()  # A Trainer's cycles may still hold the group.
    distributed.destroy_process_group()


def from_all(value: Value) -> list[Value]:
    """Every rank's value, in order of rank."""
    from torch import distributed

    if not distributed.is_initialized():
        return [value]
    values = [value] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def spawn(work: Callable[..., None], trainer: dict[str, Any], *arguments: Any) -> None:
    """Run `work` once for each device. Lightning's launcher would rerun the whole command line."""
    import torch
    from torch import multiprocessing

    count, errors = len(local_devices(trainer)), multiprocessing.get_context("spawn").SimpleQueue()
    # The ranks meet in a file: a port that is free now may be taken by the time they have started.
    scratch = tempfile.TemporaryDirectory(prefix="cnnlab-")
    setting = (
        count,
        str(Path(scratch.name, "ranks")),
        max(1, torch.get_num_threads() // count),
        console.quiet,
        trainer,
        errors,
    )
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)  # We say why they end.
    group = multiprocessing.start_processes(_rank, (setting, work, arguments), count, join=False)
    try:
        while not group.join(grace_period=0):
            pass
    except (
        multiprocessing.ProcessExitedException,
        multiprocessing.ProcessRaisedException,
    ) as error:
        if not errors.empty():
            raise errors.get() from None
        last_line = str(error).strip().splitlines()[-1]
        raise RankDied(f"Rank {error.error_index} died: {last_line}") from error
    finally:
        for process in group.processes:
            process.kill()
            process.join()
        scratch.cleanup()


class RankDied(UserError):
    """The other ranks are stopped with it. The run can be resumed."""


def _rank(
    rank: int, setting: tuple[Any, ...], work: Callable[..., None], arguments: tuple[Any, ...]
) -> None:
    import torch

    count, meeting_file, threads, console.quiet, trainer, errors = setting
    _describe_rank(rank, count, rank, count)
    torch.set_num_threads(threads)
    raise_on_signals()
    try:
        join(trainer, meeting_file)
        work(*arguments)
        leave()
    except (UserError, OSError) as error:
        errors.put(error)
        os._exit(1)  # The group's threads are still there, and could hang a normal exit.
    except Interrupted as stop:
        raise SystemExit(stop.exit_status) from None


def _describe_rank(rank: int, ranks: int, local_rank: int, per_node: int) -> None:
    """Set the variables that torchrun sets."""
    values = {
        "RANK": rank,
        "WORLD_SIZE": ranks,
        "LOCAL_RANK": local_rank,
        "LOCAL_WORLD_SIZE": per_node,
    }
    os.environ.update(
        {name: str(value) for name, value in values.items()}, GROUP_RANK=str(rank // per_node)
    )
