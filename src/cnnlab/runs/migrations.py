"""Bringing a stored checkpoint's record up to the present format, in memory."""

from pathlib import Path
from typing import Any

from cnnlab.runs.folder import RunFolder
from cnnlab.spreadsheet import read_csv


def migrate(record: dict[str, Any], checkpoint: Path) -> dict[str, Any]:
    if record["format"] == 1:
        record = _gather_provenance(record, RunFolder(checkpoint.absolute().parent.parent))
        record["blueprint"] = _with_first_decoder(record["blueprint"])
    return record


def _with_first_decoder(blueprint: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no intensity range, and a backbone of a given size squashed to a square."""
    options, (height, width, _) = blueprint["options"], blueprint["image_shape"]
    if blueprint["network"] == "pretrained" and options.get("size") and height != width:
        options = options | {"size": [options["size"]] * 2}
    return blueprint | {"options": options, "decoder": 1}


def _gather_provenance(record: dict[str, Any], folder: RunFolder) -> dict[str, Any]:
    """Format 1 kept loose marks, and only its run folder says how many were for validation."""
    migrated = {k: v for k, v in record.items() if k not in ("learnt", "tested", "inherited")}
    if "learnt" in record:
        path, has_photos = record["config"]["data"].get("path"), len(record["tested"]) > 0
        migrated["provenance"] = {
            "learnt": record["learnt"],
            "validated": _validation_count(folder, record["fingerprint"]) if has_photos else 0,
            "tested": record["tested"],
            "folders": [path] if path and has_photos else [],
        }
    return migrated | {"format": 2}


def _validation_count(folder: RunFolder, fingerprint: str) -> int:
    """0 for a checkpoint that has left its folder: all its photos then count as training photos."""
    if not (folder.path / "status.json").exists():
        return 0
    if metrics := folder.read_json("metrics.json"):
        return metrics["counts"]["val"] if metrics.get("split_fingerprint") == fingerprint else 0
    split = folder.path / "split.csv"
    return sum(row.get("split") == "val" for row in read_csv(split)) if split.exists() else 0
