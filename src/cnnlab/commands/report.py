"""`cnnlab report`: the page and figures of a finished run. It changes no weights and no scores."""

from dataclasses import replace

from cnnlab.commands import wiring
from cnnlab.commands.config import Config
from cnnlab.commands.overrides import key_of
from cnnlab.commands.train import resumed_config
from cnnlab.commands.typos import refuse_typos
from cnnlab.commands.usage import COMMANDS, Request
from cnnlab.console import console
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder


def run(request: Request) -> None:
    allowed = COMMANDS["report"].keys
    keys = [w for w in request.words if "=" in w and key_of(w).partition(".")[0] in allowed]
    if not (runs := [word for word in request.words if word not in keys]):
        raise UserError("Name the run: cnnlab report RUN")
    for folder in map(RunFolder.holding, runs):
        if folder.state != "finished":
            raise UserError(
                f"{folder.path} has not finished training. Continue it with cnnlab train"
                " resume=RUN."
            )
        words = ["trainer.devices=1", *keys]
        config = resumed_config(folder, replace(request, command="train", words=words))
        refuse_typos(config, resume=True)
        with folder.claim(config, resume=True):
            _draw(config, folder)
        console.print(f"Report: {folder.path / 'report.html'}")


def _draw(config: Config, folder: RunFolder) -> None:
    wiring.start_torch()
    from cnnlab.runs.checkpoint import Checkpoint
    from cnnlab.runs.redraw import redraw_report

    best = Checkpoint.open(folder.best)
    data = wiring.build_data(config, **wiring.data_settings([best]))
    redraw_report(folder, best, data, config["trust"], wiring.hardware_for(config))
