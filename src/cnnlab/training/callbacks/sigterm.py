"""Keeping the handler of SIGTERM, where Lightning puts in its own, which exits with 0."""

from lightning.pytorch import Callback

from cnnlab.devices.signals import sigterm_restorer


class KeepSigterm(Callback):
    def __init__(self) -> None:
        self._restore = sigterm_restorer()

    def on_train_start(self, *_: object) -> None:
        self._restore()

    def on_validation_start(self, *_: object) -> None:
        self._restore()

    def on_test_start(self, *_: object) -> None:
        self._restore()
