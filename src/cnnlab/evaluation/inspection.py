"""`inspect(config)`: a data set's classes, split and augmentation, without training."""

from cnnlab.config.schema import InspectConfig
from cnnlab.data.build import build_augment, build_data
from cnnlab.evaluation.assessment import describe_data
from cnnlab.evaluation.examples import data_gallery
from cnnlab.models.input_size import with_input_size
from cnnlab.report.csv_files import write_split
from cnnlab.report.page import write_report
from cnnlab.report.terminal import print_data
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.launch import launch


def inspect(config: InspectConfig) -> RunFolder:
    return launch(_inspect, config, ["inspect", config.choices["data"]])


def _inspect(config: InspectConfig, folder: RunFolder) -> None:
    augment = build_augment(config.augment)
    splits = build_data(with_input_size(config)).splits
    summary = describe_data(splits)
    print_data(summary)
    augment.crop_pixels(splits.train.shape)
    gallery = data_gallery(splits, augment)
    write_split(folder, splits)
    write_report(folder, config, summary, gallery)
    folder.write_json("metrics.json", summary.to_plain())
