"""`inspect(config)`: a data set's classes, split and augmentation, without training."""

from cnnlab.config.schema import InspectConfig
from cnnlab.data.build import build_augment, build_data
from cnnlab.data.rendering import Rendering
from cnnlab.evaluation.assessment import describe_data
from cnnlab.evaluation.examples import data_gallery
from cnnlab.models.input_size import with_input_size
from cnnlab.report.csv_files import write_split
from cnnlab.report.page import write_figures, write_report
from cnnlab.report.pictures import add_pictures
from cnnlab.report.terminal import print_data
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.launch import launch

_READING_SECONDS = 0.5


def inspect(config: InspectConfig) -> RunFolder:
    return launch(_inspect, config, ["inspect", config.choices["data"]])


def _inspect(config: InspectConfig, folder: RunFolder) -> None:
    augment = build_augment(config.augment)
    splits = build_data(with_input_size(config)).splits
    summary = describe_data(splits)
    print_data(summary)
    augment.crop_pixels(splits.train.shape)
    gallery = data_gallery(splits, augment)
    add_pictures(gallery, splits.rendering or Rendering(), _READING_SECONDS)
    write_split(folder, splits)
    write_report(folder, config, summary, gallery, write_figures(folder, summary, gallery))
    folder.write_json("metrics.json", summary.to_plain())
