"""One job on several processes: started here, or from outside by torchrun or SLURM."""

import gc
import importlib
import logging
import os
import signal
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import distributed, multiprocessing

from cnnlab.config.trainer import TrainerSettings
from cnnlab.console import console
from cnnlab.devices import slurm
from cnnlab.devices.hardware import Hardware, choose_hardware, device_type
from cnnlab.devices.process import keep_freed_memory, quiet_decoders
from cnnlab.devices.signals import Interrupted, launcher_has_sigterm, raise_on_signals
from cnnlab.errors import UserError


class RankDied(UserError):
    """The other ranks are stopped with it. The run can be resumed."""


def adopt_outside_launcher() -> bool:
    """Whether this process is one of several, whose SLURM variables then become torchrun's."""
    if "LOCAL_RANK" not in os.environ and (task := slurm.own_task()):
        from lightning.fabric.plugins.environments import SLURMEnvironment

        _describe_rank(task.rank, task.ranks, task.local_rank, task.on_this_node)
        os.environ.setdefault("MASTER_ADDR", SLURMEnvironment.resolve_root_node_address(task.hosts))
        os.environ.setdefault("MASTER_PORT", str(task.port))
    return _is_one_of_many()


def _is_one_of_many() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_WORLD_SIZE" in os.environ


def local_devices(trainer: TrainerSettings) -> list[int]:
    """The index of the device that each process on this machine takes."""
    kind = device_type(trainer)
    present = torch.cuda.device_count() if kind == "cuda" else 1
    if isinstance(trainer.devices, list):
        devices = trainer.devices
    elif _is_one_of_many():
        devices = list(range(int(os.environ["LOCAL_WORLD_SIZE"])))
        if kind == "cuda":  # SLURM may show each task only its own GPU, as number 0.
            devices = [index % present for index in devices]
    else:
        devices = list(range(present if trainer.devices in ("auto", -1) else int(trainer.devices)))
    if kind != "cpu" and not set(devices) <= set(range(present)):
        raise UserError(f"trainer.devices={trainer.devices}, but this machine has {present}.")
    return devices


def own_hardware(trainer: TrainerSettings) -> Hardware:
    local_rank = int(os.environ["LOCAL_RANK"]) if _is_one_of_many() else 0
    return choose_hardware(trainer, local_devices(trainer)[local_rank])


def join(trainer: TrainerSettings, meeting_file: str | None = None) -> bool:
    """Join the other ranks. Returns whether this one leads, and so prints and writes."""
    # Imported later, this would keep the group as a default argument, out of the reach of `leave`.
    importlib.import_module("torch.distributed.nn")
    device = own_hardware(trainer).device
    if device.type == "cuda":
        torch.cuda.set_device(device)
    rank, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = distributed.FileStore(meeting_file, count) if meeting_file else None
    has_nccl = device.type == "cuda" and distributed.is_nccl_available()  # Only Linux has it.
    backend = "cpu:gloo,cuda:nccl" if has_nccl else "gloo"
    try:
        distributed.init_process_group(backend, rank=rank, world_size=count, store=store)
    except distributed.DistNetworkError as error:
        raise UserError(
            f"The ranks cannot meet. Check MASTER_ADDR, or set another MASTER_PORT. {error}"
        ) from error
    except distributed.DistStoreError as error:
        raise UserError(f"Not all of the {count} ranks came to the meeting. {error}") from error
    except RuntimeError as error:  # Gloo's. It listens on the address of this host's name.
        raise UserError(
            "The ranks cannot connect. On each machine, set GLOO_SOCKET_IFNAME to the network"
            f" interface that reaches the others, such as eth0. {error}"
        ) from error
    console.quiet |= rank > 0
    _refuse_unfit_devices(device)
    return rank == 0


def _refuse_unfit_devices(device: torch.device) -> None:
    own = str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else None
    gpus = all_gather(own)
    if not any(gpus) or len(set(gpus) - {None}) == len(gpus):
        return
    leave()
    if None in gpus:
        raise UserError(f"Rank {gpus.index(None)} has no GPU that it can use, and others have one.")
    raise UserError(
        f"Each of the {len(gpus)} processes needs a GPU of its own, but together they have"
        f" {len(set(gpus))}. Start fewer, or ask for more GPUs."
    )


def leave() -> None:
    """End the group's threads. One that is left when Python shuts down can hang the process."""
    gc.collect()  # A Trainer's cycles may still hold the group.
    distributed.destroy_process_group()


def all_gather[Value](value: Value) -> list[Value]:
    """Every rank's value, in order of rank."""
    if not distributed.is_initialized():
        return [value]
    values = [value] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def barrier() -> None:
    """Wait for all ranks. PyTorch's own picks a backend, and with NCCL must guess a device."""
    all_gather(None)


@dataclass(frozen=True)
class _Job:
    """What a spawned rank is told."""

    count: int
    meeting_file: str
    threads: int
    quiet: bool
    outlasts_sigterm: bool
    trainer: TrainerSettings
    errors: Any  # A queue to the parent.


def spawn(work: Callable[..., None], trainer: TrainerSettings, *arguments: Any) -> None:
    """Run `work` once for each device.

    Lightning's `ddp` would rerun the whole command line, and its `ddp_spawn` has a process group
    only inside `fit`, while features and scores are shared out before and after it.
    """
    count, errors = len(local_devices(trainer)), multiprocessing.get_context("spawn").SimpleQueue()
    # The ranks meet in a file: a port that is free now may be taken by the time they have started.
    scratch = tempfile.TemporaryDirectory(prefix="cnnlab-")
    threads = max(1, torch.get_num_threads() // count)
    meeting_file = str(Path(scratch.name, "ranks"))
    job = _Job(count, meeting_file, threads, console.quiet, launcher_has_sigterm(), trainer, errors)
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)  # We say why they end.
    group = multiprocessing.start_processes(_rank, (job, work, arguments), count, join=False)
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


def _rank(rank: int, job: _Job, work: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    _describe_rank(rank, job.count, rank, job.count)
    console.quiet = job.quiet
    torch.set_num_threads(job.threads)
    keep_freed_memory()
    raise_on_signals()
    if job.outlasts_sigterm:  # A scheduler sends it to every process. The parent will end this one.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        join(job.trainer, job.meeting_file)
        with quiet_decoders():
            work(*arguments)
        leave()
    except (UserError, OSError) as error:
        job.errors.put(error)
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
