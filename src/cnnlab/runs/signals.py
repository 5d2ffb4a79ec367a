"""Ctrl-C and SIGTERM as one exception, which ends in the exit status that shells expect."""

import signal
import threading
from types import FrameType


class Interrupted(BaseException):
    """Not a KeyboardInterrupt, which Lightning would turn into exit status 1."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.exit_status = 128 + number


def raise_on_signals() -> None:
    def interrupt(number: int, frame: FrameType | None) -> None:
        raise Interrupted(number)

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, interrupt)
