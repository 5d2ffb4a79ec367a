"""`cnnlab evaluate`: a checkpoint's score and report, on its own test set or on other data."""

from cnnlab.config.request import Request
from cnnlab.devices.process import starting_up
from cnnlab.evaluation.plan import evaluation_config
from cnnlab.report.terminal import print_results
from cnnlab.runs.folder import RunFolder


def run(request: Request) -> None:
    with starting_up():
        config = evaluation_config(request)
        from cnnlab.evaluation.run import evaluate
    print_results(RunFolder(evaluate(config, request.started).folder))
