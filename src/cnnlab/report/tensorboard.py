"""What TensorBoard needs beyond the calls that all loggers have."""

import io
import re
from pathlib import Path

from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from cnnlab.atomic import write_atomically
from cnnlab.config.setting import Node
from cnnlab.report.tables import Table
from cnnlab.runs.folder import EVENT_FILES
from cnnlab.runs.history import curve_names

_EVERYDAY = ("batch_size", "data", "data.path", "epochs", "lr", "model", "recipe", "seed")
_RESULTS = re.compile(
    r"test/(accuracy|loss|f1|mean_average_precision)|best/val_accuracy|cv/accuracy|(figures|_hparams_)/.*|(classes|model)/text_summary"
)


def forget_replaced_events(folder: Path) -> None:
    """Drop the curves and results that a run is about to log again. What callbacks logged stays."""
    curves = curve_names()
    (folder / TensorBoardLogger.NAME_HPARAMS_FILE).unlink(missing_ok=True)
    for file in folder.glob(EVENT_FILES):
        kept, has_values = io.BytesIO(), False
        for event in LegacyEventFileLoader(str(file)).Load():
            tags = [value.tag for value in event.summary.value]
            if not any(tag in curves or _RESULTS.fullmatch(tag) for tag in tags):
                RecordWriter(kept).write(event.SerializeToString())
                has_values |= bool(tags)
        if has_values:
            write_atomically(file, kept.getbuffer())
        else:
            file.unlink()


def add_hparams(logger: TensorBoardLogger, settings: Node) -> None:
    """Lightning's call would fix the tab's columns to those of whichever run is read first."""
    # The tab opens with the first few names of the alphabet, so the rest get a prefix.
    simple = {
        key if key in _EVERYDAY else f"set/{key}": v if isinstance(v, int | float) else str(v)
        for key, v in settings.items()
    }
    # With an empty id a row is named after its run. By default, equal settings would share one.
    _add(logger, hparams_pb(simple, trial_id=""), step=0)


def add_png(
    logger: TensorBoardLogger, tag: str, png: bytes, size: tuple[int, int], step: int
) -> None:
    """`add_image` would encode it again, which takes as long as drawing the report."""
    image = Summary.Image(width=size[0], height=size[1], colorspace=3, encoded_image_string=png)
    _add(logger, Summary(value=[Summary.Value(tag=tag, image=image)]), step)


def markdown(table: Table) -> str:
    header, rows = table

    def line(cells: list[str]) -> str:
        # Character references keep a name from acting as Markdown.
        safe = (re.sub(r"[^\w ,.%]|_", lambda m: f"&#{ord(m[0])};", cell) for cell in cells)
        return f"|{'|'.join(safe)}|"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def _add(logger: TensorBoardLogger, summary: Summary, step: int) -> None:
    logger.experiment._get_file_writer().add_summary(summary, step)  # As Lightning itself does.
