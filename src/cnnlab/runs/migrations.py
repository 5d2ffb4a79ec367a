"""Bringing what a run stored in an earlier format up to the present one, in memory."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from cnnlab.config.spellings import in_our_spelling
from cnnlab.spreadsheet import read_csv

FORMAT_VERSION = 2
Plain = dict[str, Any]


def migrate_config(config: Plain) -> Plain:
    """Format 1 did not name its command, and stored an `augment._target_` that it never used."""
    if config.get("model", {}).get("network") == "pretrained":
        config = config | {"model": _with_head(config["model"])}
    if "command" in config:
        return config
    command = "inspect" if config.get("inspected") else "train"
    augment = {k: v for k, v in config.get("augment", {}).items() if k != "_target_"}
    return in_our_spelling(config) | {
        "command": "evaluate" if "checkpoint" in config else command,
        "augment": augment,
    }


def migrate_metrics(metrics: Plain) -> Plain:
    """Format 1 scored every test image, and counted each as a group of its own."""
    count = metrics["counts"]["test"]
    return (
        {"caveats": []} | metrics | {"test": {"images": count, "groups": count} | metrics["test"]}
    )


def migrate_record(record: Plain, checkpoint: Path) -> Plain:
    if record["format"] == 1:
        record = _gather_provenance(record, checkpoint.absolute().parent.parent)
        record["blueprint"] = _with_first_decoder(record["blueprint"])
    if record.get("config"):
        record["config"] = migrate_config(record["config"])
    if record["blueprint"]["network"] == "pretrained":
        record["blueprint"]["options"] = _with_head(record["blueprint"]["options"])
    return record


def migrate_callback_states(content: Plain) -> Plain:
    """Format 1 kept the state of `ema=` under the name of Lightning's class."""
    if content["cnnlab"]["format"] == 1 and content["cnnlab"]["config"]["ema"]:
        content["callbacks"]["MovingAverage"] = content["callbacks"].pop("WeightAveraging")
    return content


def _with_head(model: Plain) -> Plain:
    """A backbone that names no head has a linear one."""
    return {"head": "linear"} | model


def _with_first_decoder(blueprint: Plain) -> Plain:
    """Format 1 had no intensity range, and a backbone of a given size squashed to a square."""
    options, (height, width, _) = blueprint["options"], blueprint["image_shape"]
    if blueprint["network"] == "pretrained" and options.get("size") and height != width:
        options = options | {"size": [options["size"]] * 2}
    return blueprint | {"options": options, "decoder": 1}


def _gather_provenance(record: Plain, folder: Path) -> Plain:
    """Format 1 kept loose marks, and only its run folder says how many were for validation."""
    migrated = {k: v for k, v in record.items() if k not in ("learnt", "tested", "inherited")}
    if "learnt" in record:
        path, has_photos = record["config"]["data"].get("path"), len(record["tested"]) > 0
        migrated["provenance"] = {
            "learnt": record["learnt"],
            "validated": _validation_count(folder, record["fingerprint"]) if has_photos else 0,
            "tested": record["tested"],
            "folders": [path] if path and has_photos else [],
            "lists_subjects": not len(record["learnt"]),
        }
    return migrated | {"format": 2}


def _validation_count(folder: Path, fingerprint: str) -> int:
    """0 for a checkpoint that has left its folder: all its photos then count as training photos."""
    if not (folder / "status.json").exists():
        return 0
    if (folder / "metrics.json").exists():
        with suppress(ValueError):  # A damaged one leaves the sheet to count.
            metrics = json.loads((folder / "metrics.json").read_bytes())
            is_own = metrics.get("split_fingerprint") == fingerprint
            return metrics["counts"]["val"] if is_own else 0
    split = folder / "split.csv"
    return sum(row.get("split") == "val" for row in read_csv(split)) if split.exists() else 0
