"""The run folder: its files, and the lock that lets one process write them."""

import hashlib
import itertools
import json
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml
from filelock import FileLock, Timeout

from cnnlab.atomic import write_atomically
from cnnlab.config.setting import as_list
from cnnlab.console import console
from cnnlab.devices import slurm
from cnnlab.devices.locks import holder_of
from cnnlab.errors import UserError
from cnnlab.runs.metrics import Metrics
from cnnlab.runs.migrations import migrate_config, migrate_metrics
from cnnlab.spreadsheet import csv_text

EVENT_FILES = "events.out.tfevents.*.cnnlab"
BUDGET_NOT_SPENT = "This is the best model so far, and the budget was not yet spent."
_OUTPUTS = (
    *("config.yaml", "metrics.json", "status.json", "predictions.csv", "val_predictions.csv"),
    *("split.csv", "suspect_labels.csv", "report.html", "figures", "checkpoints", "hparams.yaml"),
    "cv_predictions.csv",
)


class Busy(UserError):
    """Another process holds the run."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def new(cls, run_dir: str | None, logs: Path, *words: str) -> Self:
        """The folder that the user named, or a fresh one under `logs`."""
        if run_dir is not None:
            return cls(Path(run_dir))
        stem = "_".join([time.strftime("%Y-%m-%d_%H-%M-%S"), *words]).replace("/", "-")
        for attempt in itertools.count(1):
            path = logs / (stem if attempt == 1 else f"{stem}_{attempt}")
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                continue
            break
        return cls(path)

    @classmethod
    def holding(cls, run_or_checkpoint: str | Path) -> Self:
        path = Path(run_or_checkpoint).expanduser().absolute()
        folder = cls(path.parents[1] if path.is_file() and len(path.parents) > 1 else path)
        if not (folder.path / "config.yaml").is_file():
            raise UserError(
                f"{path} is not a run folder or a checkpoint inside one: config.yaml is missing."
            )
        return folder

    @property
    def best(self) -> Path:
        return self.path / "checkpoints" / "best.ckpt"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def last(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    @contextmanager
    def claim(self, config: dict[str, Any], resume: bool = False) -> Iterator[None]:
        """Hold the folder and write the config. A new run that fails to start leaves nothing."""
        if not resume:
            self.refuse_if_used()
        private = self.path / ".cnnlab"
        private.mkdir(parents=True, exist_ok=True)
        lock, is_abandoned = FileLock(private / "lock"), False
        try:
            lock.acquire(timeout=0)
        except Timeout:
            holder = holder_of(private / "lock")
            raise Busy(f"Another process is writing to {self.path}.{holder}") from None
        try:
            if not resume:
                self.refuse_if_used()
                self.write_config(config)
            if job := slurm.job_id():
                write_atomically(self._job_note, job)
            try:
                yield
            except UserError, OSError:
                written = [name for name in _OUTPUTS if (self.path / name).exists()]
                is_abandoned = not resume and written == ["config.yaml"]
                raise
        finally:
            lock.release()  # First, as Windows deletes no file that is open.
            if is_abandoned:
                shutil.rmtree(private, ignore_errors=True)
                (self.path / "config.yaml").unlink()  # Until now it kept new runs out.
                if not any(self.path.iterdir()):
                    self.path.rmdir()

    @property
    def _job_note(self) -> Path:
        return self.path / ".cnnlab" / "slurm_job"

    @property
    def was_left_by_this_job(self) -> bool:
        """Whether SLURM has requeued the job that last ran here, and this is its next start."""
        return (
            slurm.was_requeued()
            and self._job_note.exists()
            and self._job_note.read_text() == slurm.job_id()
        )

    def refuse_if_used(self) -> None:
        if (self.path / "config.yaml").exists():
            raise UserError(
                f"{self.path} already holds a run. Choose another run_dir, or continue that run"
                f" with resume={self.path}"
            )
        for name in _OUTPUTS:
            if (self.path / name).exists():
                raise UserError(f"{self.path} already holds a {name}. Choose another run_dir.")
        if any(self.path.glob(EVENT_FILES)):
            raise UserError(
                f"{self.path} already holds another run's curves. Choose another run_dir."
            )

    def write_sheet(
        self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]
    ) -> None:
        """Write a CSV file. An earlier one that is not as we left it is kept under another name."""
        file, seal = self.path / name, self.path / ".cnnlab" / f"{name}.sha256"
        content = csv_text(header, rows).encode(errors="replace")
        if (
            file.exists()
            and (old := file.read_bytes()) != content
            and not (seal.exists() and seal.read_text() == hashlib.sha256(old).hexdigest())
        ):
            names = (file.with_name(f"{file.stem}.kept{n}.csv") for n in itertools.count(1))
            kept = file.rename(next(each for each in names if not each.exists()))
            console.print(f"The earlier {name} may hold your edits, and is kept as {kept.name}.")
        write_atomically(file, content)
        write_atomically(seal, hashlib.sha256(content).hexdigest())

    def write_config(self, config: dict[str, Any]) -> None:
        write_atomically(
            self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        )

    def read_config(self) -> dict[str, Any]:
        return read_config(self.path / "config.yaml")

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        # A key to a line: full indenting would give a 1,000-class confusion matrix a million lines.
        lines = (
            f" {json.dumps(k)}: {json.dumps(v, ensure_ascii=False)}" for k, v in content.items()
        )
        write_atomically(self.path / name, "{\n" + ",\n".join(lines) + "\n}\n")

    def read_json(self, name: str) -> dict[str, Any]:
        """The file's content, or nothing where it has not been written yet."""
        try:
            return json.loads((self.path / name).read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError as error:
            raise UserError(f"{self.path / name} is damaged ({error}).") from error

    def read_metrics(self) -> Metrics:
        try:
            return Metrics.from_plain(migrate_metrics(self.read_json("metrics.json")))
        except (KeyError, TypeError) as error:
            raise UserError(f"{self.path / 'metrics.json'} is missing or was changed.") from error

    def set_state(self, state: str, reason: str = "") -> None:
        self.write_json("status.json", {"state": state, "reason": reason})

    @property
    def state(self) -> str:
        return self.read_json("status.json").get("state", "unfinished")


def checkpoint_file(run_or_file: str | Path) -> Path:
    path = Path(run_or_file).expanduser()
    path = RunFolder(path).best if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}. Give a run folder or a .ckpt file.")
    if path.suffix.lower() == ".onnx":
        raise UserError(
            f"{path} is an ONNX file, which only predict, serve and inspect take. Give the run"
            " folder or .ckpt file that it came from."
        )
    return path


def logs_folder(data_path: str | list[str] | None) -> Path:
    """`logs` here, or beside the user's data if we are inside it, which is never written to."""
    folders = (Path(path).expanduser().resolve() for path in as_list(data_path))
    return next((f.parent for f in folders if Path.cwd().is_relative_to(f)), Path.cwd()) / "logs"


def read_config(file: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {error}") from error
    if not isinstance(config, dict) or "choices" not in config:
        raise UserError(f"{file} is not the config.yaml of a cnnlab run.")
    return migrate_config(config)
