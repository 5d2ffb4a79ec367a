"""Ending a run at a given step, or when its budget is spent."""

import time
from dataclasses import replace
from typing import Any

from lightning.pytorch import Callback, Trainer

from cnnlab.config.plain import to_plain
from cnnlab.console import console
from cnnlab.devices.ranks import all_gather
from cnnlab.training.state import Run

_STEPS_BETWEEN_MEETINGS = 20  # Several ranks must stop together, and asking costs time.


class Stop(Callback):
    """Where the clock ends a run, its config gets that step, and so repeats it without a clock."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        run, step = self._run, trainer.global_step
        may_ask = trainer.world_size == 1 or not step % _STEPS_BETWEEN_MEETINGS
        if run.deadline and may_ask and step and all_gather(time.perf_counter() > run.deadline)[0]:
            console.print("The machine has slowed down, so the schedule ends early.")
            run.deadline = None
            run.reconfigure(replace(run.config, stop_step=step))
            if run.hardware.is_leader:
                run.folder.write_config(to_plain(run.config))
        trainer.should_stop |= bool(run.config.stop_step and step >= run.config.stop_step)
