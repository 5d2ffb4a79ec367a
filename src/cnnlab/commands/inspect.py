"""`cnnlab inspect`: a data set's classes, split and augmentation, without training."""

from cnnlab.config.compose import compose
from cnnlab.config.files import check_input_files
from cnnlab.config.plain import from_plain
from cnnlab.config.request import Request
from cnnlab.config.schema import InspectConfig
from cnnlab.console import console
from cnnlab.devices.process import starting_up


def run(request: Request) -> None:
    config = from_plain(InspectConfig, compose(request))
    check_input_files(config)
    with starting_up():
        from cnnlab.evaluation.inspection import inspect
    console.print(f"Report: {inspect(config).report}")
