"""`cnnlab inspect`: what a model is; or a data set's classes, split and augmentation."""

from cnnlab.config.files import check_input_files
from cnnlab.config.schema import InspectCommandConfig
from cnnlab.devices.process import starting_up


def run(config: InspectCommandConfig) -> None:
    if config.checkpoint:
        return _inspect_model(config.checkpoint)
    check_input_files(config)
    with starting_up():
        from cnnlab.evaluation.inspection import inspect
    print(f"Report: {inspect(config).report}")


def _inspect_model(checkpoint: str | list[str]) -> None:
    with starting_up():
        from cnnlab.inference.describing import describe
        from cnnlab.inference.opening import open_card

        card = open_card(checkpoint)
    for heading, text in describe(card):
        print(f"{heading:15}{text}")
