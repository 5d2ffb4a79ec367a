"""A run's TensorBoard events. Written at once, so that a full disk is an error and not a hang."""

import re
import struct
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard.summary import scalar, text

from cnnlab.report.tables import Table, class_table, layer_table

_PATTERN = "events.out.tfevents.*.cnnlab"
_EVERYDAY = ("batch_size", "data", "epochs", "lr", "model", "recipe", "seed")
_CURVES = ("train_loss", "train_accuracy", "val_loss", "val_accuracy", "lr")


class EventFile:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def restart(self, history: list[dict[str, Any]]) -> None:
        """Replace the events with this history, so that a resumed run has one unbroken curve."""
        for file in self.folder.glob(_PATTERN):
            file.unlink()
        with (self.folder / _PATTERN.replace("*", str(time.time_ns()))).open("wb") as stream:
            RecordWriter(stream).write(
                Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString()
            )
        for entry in history:
            self.add_epoch(entry)

    def add_epoch(self, entry: dict[str, Any]) -> None:
        curves = [scalar(name.replace("_", "/"), entry[name]) for name in _CURVES if name in entry]
        self._append(curves, entry["epoch"], entry["time"])

    def finish(
        self, settings: dict[str, Any], metrics: dict[str, Any], figures: dict[str, bytes]
    ) -> None:
        history, test = metrics.get("history", []), metrics["test"]
        self.restart(history)
        # The HPARAMS tab opens with the first few names of the alphabet, so the rest get a prefix.
        simple = {
            key if key in _EVERYDAY else f"set/{key}": v if isinstance(v, int | float) else str(v)
            for key, v in settings.items()
        }
        summaries = [
            hparams_pb(simple),
            scalar("test/accuracy", test["accuracy"]),
            scalar("test/loss", test["loss"]),
        ]
        if metrics["val"]:
            summaries.append(scalar("best/val_accuracy", metrics["val"]["accuracy"]))
        summaries.append(text("classes", _markdown(class_table(test, most=100))))
        summaries.append(text("model", _markdown(layer_table(metrics["layers"]))))
        for name, png in figures.items():
            width, height = struct.unpack(">II", png[16:24])
            image = Summary.Image(
                height=height, width=width, colorspace=3, encoded_image_string=png
            )
            summaries.append(Summary(value=[Summary.Value(tag=f"figures/{name}", image=image)]))
        self._append(summaries, len(history), time.time())

    def _append(self, summaries: list[Any], step: int, when: float) -> None:
        with max(self.folder.glob(_PATTERN)).open("ab") as stream:
            for summary in summaries:
                RecordWriter(stream).write(
                    Event(wall_time=when, step=step, summary=summary).SerializeToString()
                )


def _markdown(table: Table) -> str:
    header, rows = table

    def line(cells: list[str]) -> str:  # Character references keep a name from acting as Markdown.
        return (
            "|"
            + "|".join(re.sub(r"[^\w ,.%]|_", lambda m: f"&#{ord(m[0])};", cell) for cell in cells)
            + "|"
        )

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
