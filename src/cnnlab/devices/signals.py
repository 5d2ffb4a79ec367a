"""Ctrl-C and SIGTERM as one exception, which ends in the exit status that shells expect."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(BaseException):
    """Not a KeyboardInterrupt, which Lightning would turn into exit status 1."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number
        self.exit_status = 128 + number


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise Interrupted(number)


def raise_on_signals() -> None:
    for number in _SIGNALS:
        _handle(number, _interrupt)


def launcher_has_sigterm() -> bool:
    """As in a job of submitit's, which sits SIGTERM out to requeue the job at a later signal."""
    handler = signal.getsignal(signal.SIGTERM)
    return callable(handler) and handler is not _interrupt


def sigterm_restorer() -> Callable[[], None]:
    """A function that puts back the handler that SIGTERM has now."""
    handler = signal.getsignal(signal.SIGTERM)
    return lambda: _handle(signal.SIGTERM, handler)


def _handle(number: int, handler: Any) -> None:
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(number, handler)


@contextmanager
def raising_on_signals() -> Iterator[None]:
    """`raise_on_signals`, with the caller's handlers put back afterwards."""
    before = {number: signal.getsignal(number) for number in _SIGNALS}
    raise_on_signals()
    try:
        yield
    finally:
        for number, handler in before.items():
            if handler is not None and signal.getsignal(number) is not handler:
                signal.signal(number, handler)
