"""Claiming a run folder, and doing a job in it on every device."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from cnnlab.config.plain import to_plain
from cnnlab.config.schema import DataConfig, DeviceConfig
from cnnlab.config.trainer import TrainerSettings
from cnnlab.devices import ranks
from cnnlab.devices.signals import Interrupted
from cnnlab.runs.folder import RunFolder, logs_folder
from cnnlab.runs.metrics import Scores


@dataclass(frozen=True, repr=False)
class RunResult:
    """A finished run."""

    folder: Path
    metrics: dict[str, Any]  # The content of its metrics.json.

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        return cls(folder.path, folder.read_json("metrics.json"))

    def __repr__(self) -> str:
        if not self.metrics:
            return f"RunResult({str(self.folder)!r})"
        kind = "test" if self.metrics["counts"]["test"] else "cross-validated"
        name, value, _ = Scores(**self.metrics["test"]).headline
        return f"RunResult({str(self.folder)!r}, {kind} {name} {value:.2%})"


def launch[AnyConfig: DataConfig](
    work: Callable[[AnyConfig, RunFolder], None],
    config: AnyConfig,
    name: list[str],
    resume: bool = False,
    advice: Callable[[RunFolder], str] | None = None,
) -> RunFolder:
    """`work` gets the config with its `run_dir`, which by default is made from `name`.

    If something from outside stops a run that has begun, `advice` is added to the exception.
    """
    trainer = config.trainer if isinstance(config, DeviceConfig) else TrainerSettings()
    is_one_of_many = ranks.adopt_outside_launcher()
    is_leader = ranks.join(trainer) if is_one_of_many else True
    logs = logs_folder(config.data.get("path"))
    path = RunFolder.new(config.run_dir, logs, *name).path if is_leader else Path()
    folder = RunFolder(ranks.all_gather(path)[0])
    config = replace(config, run_dir=str(folder.path))
    try:
        with folder.claim(to_plain(config), resume) if is_leader else nullcontext():
            ranks.barrier()  # No rank goes on unless the claim succeeds.
            if not is_one_of_many and len(ranks.local_devices(trainer)) > 1:
                ranks.spawn(work, trainer, config, folder)
            else:
                work(config, folder)
    except (Interrupted, OSError, ranks.RankDied) as stop:
        if advice and (folder.path / "config.yaml").exists():
            stop.add_note(advice(folder))
        raise
    if is_one_of_many:
        ranks.barrier()  # The leader has written the results.
        ranks.leave()
    return folder
