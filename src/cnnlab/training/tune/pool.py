"""The processes that trials run in, so that one which dies takes nothing else with it."""

import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import TracebackType
from typing import Final, Self

from cnnlab.config.schema import TrainConfig
from cnnlab.devices.process import quiet_decoders, starting_up
from cnnlab.devices.signals import Interrupted, raise_on_signals
from cnnlab.errors import UserError
from cnnlab.training.tune.messages import Ended, Job, Progress, Ready
from cnnlab.training.tune.plan import Plan

START_METHOD: Final = "spawn"  # CUDA does not survive a fork.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_TO_CLOSE = 60  # A logger may still be uploading.


class Worker:
    """The search's end of one process."""

    def __init__(self, plan: Plan) -> None:
        context = multiprocessing.get_context(START_METHOD)
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(theirs, plan.config, plan.home))
        self.job: Job | None = None
        self.is_ready = False
        # It inherits this, and so prints no traceback at a Ctrl-C during its imports.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self.process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        theirs.close()

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # Its death shows when it is next listened to.
            self.connection.send(message)

    def kill(self) -> None:
        """Safe at any time, as a run writes its checkpoints and its state atomically."""
        self.process.kill()
        self.process.join()


class Pool:
    """Workers start as they are needed, and stay for the next job with their imports and data."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._workers = plan, list[Worker]()
        self._size = plan.config.jobs  # By default, known once a worker has counted the GPUs.

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if error is None:
                for worker in self._workers:
                    worker.send(None)
                for worker in self._workers:
                    worker.process.join(_SECONDS_TO_CLOSE)
        finally:
            for worker in self._workers:
                worker.kill()

    @property
    def busy(self) -> int:
        return sum(worker.job is not None for worker in self._workers)

    @property
    def has_room(self) -> bool:
        return self.busy < (self._size or 1)

    def start(self, job: Job) -> None:
        worker = next((each for each in self._workers if each.job is None), None)
        if worker is None:
            self._workers.append(worker := Worker(self._plan))
        worker.job = job
        if worker.is_ready:
            worker.send(job)

    def listen(self) -> tuple[Worker, Job, Ready | Progress | Ended]:
        """The next message about a job. A worker's death is recorded as its job's failure."""
        busy = {worker.connection: worker for worker in self._workers if worker.job}
        worker = busy[wait(list(busy))[0]]  # type: ignore[index]
        job = worker.job
        assert job is not None
        try:
            message = worker.connection.recv()
        except EOFError, ConnectionError:
            job.folder.set_state("failed", self._cause_of_death(worker))
            message = Ended()
        if isinstance(message, Ready):
            is_pinned = self._plan.config.trainer.devices != 1
            self._size = self._size or (1 if is_pinned else max(1, message.gpus))
            worker.is_ready = True
            worker.send(self._size)
            worker.send(job)
        elif isinstance(message, Ended):
            worker.job = None
            if message.is_spent:
                worker.kill()
                self._workers.remove(worker)
        return worker, job, message

    def _cause_of_death(self, worker: Worker) -> str:
        worker.process.join()
        self._workers.remove(worker)
        code = worker.process.exitcode or 0
        for number in _STOP_SIGNALS:  # Ctrl-C and a cluster's time limit reach every process.
            if code in (-number, 128 + number):
                raise Interrupted(number)
        how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
        if not worker.is_ready:
            raise UserError(f"The process for the trials ended with {how} before it could train.")
        return f"Its process ended with {how}."


def _work(search: Connection, config: TrainConfig, home: Path) -> None:
    threading.Thread(target=_end_with_the_search, daemon=True).start()
    with starting_up():
        from cnnlab.training.tune.worker import serve  # The search itself needs no PyTorch.
    try:
        raise_on_signals()
        with quiet_decoders():
            serve(search, config, home)
    except Interrupted as stop:
        os._exit(stop.exit_status)
    except EOFError, ConnectionError:
        os._exit(1)


def _end_with_the_search() -> None:
    """After a kill -9, nobody else would end this process."""
    search = multiprocessing.parent_process()
    assert search is not None
    search.join()
    os._exit(1)
