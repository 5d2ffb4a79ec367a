"""`cnnlab report`: the page and figures of a finished run. It changes no weights and no scores."""

from cnnlab.config.files import check_input_files
from cnnlab.config.request import Request
from cnnlab.console import console
from cnnlab.devices.process import starting_up
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder
from cnnlab.training.plan import resumed_config


def run(request: Request) -> None:
    if not request.paths:
        raise UserError("Name the run: cnnlab report RUN")
    for folder in map(RunFolder.holding, request.paths):
        if folder.state != "finished":
            raise UserError(
                f"{folder.path} has not finished training. Continue it with cnnlab train"
                " resume=RUN."
            )
        # Neither runs here, so neither needs trust.
        config = resumed_config(folder, request.adding("trainer.devices=1", "callbacks=none"))
        check_input_files(config)
        with starting_up():
            from cnnlab.evaluation.redraw import redraw_report
        redraw_report(folder, config)
        console.print(f"Report: {folder.report}")
