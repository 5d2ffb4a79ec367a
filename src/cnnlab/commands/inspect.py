"""`cnnlab inspect`: a data set's classes, split and augmentation, without training."""

from pathlib import Path

from cnnlab.commands import wiring
from cnnlab.commands.config import Config, compose
from cnnlab.commands.usage import Request
from cnnlab.console import console
from cnnlab.runs.folder import RunFolder


def run(request: Request) -> None:
    config = compose(request)
    config |= {"inspected": True, "finetune": None}
    wiring.launch(_work, config, ["inspect", config["choices"]["data"]], request.started)


def _work(config: Config, started: float) -> None:
    from cnnlab.report.page import write_report
    from cnnlab.report.terminal import print_data
    from cnnlab.runs.assessment import describe_data, write_split
    from cnnlab.runs.examples import data_gallery

    folder, data = RunFolder(Path(config["run_dir"])), wiring.build_data(config)
    description = describe_data(data.splits)
    print_data(description)
    gallery = data_gallery(data.splits, data.augment)
    write_split(data.splits, folder)
    write_report(folder.path, config, description, gallery)
    folder.write_json("metrics.json", description)
    console.print(f"Report: {folder.path / 'report.html'}")
