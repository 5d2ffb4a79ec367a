"""What SLURM's variables say about this process."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """One of the several processes that an `srun` started."""

    rank: int
    ranks: int
    local_rank: int
    on_this_node: int
    hosts: str  # Such as gpu[03-05].
    port: int


def own_task() -> Task | None:
    """Lightning's `SLURMEnvironment` refuses a job that does not give --ntasks-per-node."""
    ranks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    if ranks == 1 or _is_in_interactive_shell():
        return None
    return Task(
        rank=int(os.environ["SLURM_PROCID"]),
        ranks=ranks,
        local_rank=int(os.environ["SLURM_LOCALID"]),
        on_this_node=_tasks_by_node()[int(os.environ["SLURM_NODEID"])],
        hosts=os.environ["SLURM_STEP_NODELIST"],
        port=15000 + int(os.environ["SLURM_JOB_ID"]) % 10000,
    )


def job_id() -> str | None:
    """It stays the same when the job is requeued."""
    return os.environ.get("SLURM_JOB_ID")


def was_requeued() -> bool:
    return int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0


def _tasks_by_node() -> list[int]:
    """SLURM writes [2, 2, 2, 1] as 2(x3),1."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_STEP_TASKS_PER_NODE"])
    return [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]


def _is_in_interactive_shell() -> bool:
    """`srun --pty` gives task 0 a terminal. Tasks started from there inherit only its variables."""
    if "SLURM_PTY_PORT" in os.environ:
        with suppress(OSError):
            os.close(os.open("/dev/tty", os.O_RDONLY))
            return True
    return False
