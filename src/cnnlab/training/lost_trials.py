"""The trials of a sweep whose process was killed before it could record an outcome."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus

from cnnlab.atomic import write_atomically
from cnnlab.runs.folder import RunFolder

KILLED = "Its process was killed, as happens when time or memory runs out."
NEVER_BEGAN = "Its job ended before the trial began. The launcher's logs are in .submitit."


@dataclass(frozen=True)
class Roll:
    """The folder that each job took, noted on disk, where it outlives the job."""

    home: Path

    @property
    def _notes(self) -> Path:
        return self.home / ".cnnlab" / "jobs"

    def clear(self) -> None:
        shutil.rmtree(self._notes, ignore_errors=True)
        for folder in self.home.glob("job-*_lost"):
            shutil.rmtree(folder)

    def enter(self, job: int, folder: RunFolder) -> None:
        write_atomically(self._notes / str(job), folder.path.name)

    def jobs(self) -> list[int]:
        return sorted(int(note.name) for note in self._notes.glob("[0-9]*"))

    def close(self, job: int) -> RunFolder:
        """The folder of a job that gave no answer, marked as failed unless its trial had ended."""
        if not (note := self._notes / str(job)).exists():
            folder = RunFolder(self.home / f"job-{job}_lost")
            folder.set_state("failed", NEVER_BEGAN)
            return folder
        folder = RunFolder(self.home / note.read_text(encoding="utf-8"))
        if folder.state == "unfinished":
            folder.set_state("failed", KILLED)
        return folder


@contextmanager
def outlasting_dead_jobs() -> Iterator[None]:
    """Let a dead job of submitit's answer None.

    Hydra's launcher raises at the first one, and so drops the handles of the jobs that still run.
    """
    if not find_spec("submitit"):
        yield
        return
    from submitit.core.core import Job
    from submitit.core.utils import UncompletedJobError

    results = Job.results

    def results_or_none(job: Job[Any]) -> list[Any]:
        try:
            return results(job)
        except UncompletedJobError:
            print(f"Job {job.job_id} died. Its log is {job.paths.stderr}", file=sys.stderr)
            return [JobReturn(status=JobStatus.COMPLETED)]

    Job.results = results_or_none  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        Job.results = results  # type: ignore[method-assign]
