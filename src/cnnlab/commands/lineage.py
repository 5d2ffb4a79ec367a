"""The photos of the runs that a fine-tuned model descends from, where they are still at hand."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cnnlab.commands import wiring
from cnnlab.commands.config import Config, paths_in, with_new_keys
from cnnlab.data.images import Splits
from cnnlab.data.photos.module import Photos
from cnnlab.data.photos.provenance import Provenance
from cnnlab.errors import UserError
from cnnlab.runs.checkpoint import Checkpoint


def ancestors_of(source: Checkpoint) -> list[dict[str, Any]]:
    """What a run that starts from `source` records of it, and of its own sources."""
    record = source.record
    if "config" not in record or not len(Provenance.from_record(record).tested):
        return record.get("ancestors", [])
    data = with_new_keys(record["config"])["data"]
    data["path"] = data["path"] or record["provenance"]["folders"][-1:]
    return [{"data": data, "provenance": record["provenance"]}, *record.get("ancestors", [])]


def read_lineage(
    config: Config, ancestors: list[dict[str, Any]], source: Checkpoint, learnt: Provenance
) -> list[Splits]:
    """Each run's own photos. `learnt` is what the new model knows, which no test photo overlaps."""
    found: list[Splits] = []
    tested: set[int] = set()
    for ancestor in ancestors:
        node, own = ancestor["data"], Provenance.from_record(ancestor)
        paths = paths_in(node["path"])
        is_ours = str(node["_target_"]).startswith(f"{Photos.__module__}.")
        if not (is_ours and paths and all(Path(path).exists() for path in paths)):
            continue
        with suppress(UserError, OSError):  # The run's notes say which classes have no photos.
            settings = wiring.data_settings([source]) | {"seen": [own, learnt]}
            splits = wiring.build_data(config | {"data": node}, **settings).splits
            sides = {
                side: images[own.sides_of(images.content_digests()) == side]
                for side, images in splits.sides.items()
            }
            test = splits.test
            is_fair = (own.sides_of(test.content_digests()) == "test") & ~splits.overlapping
            is_fair &= [digest not in tested for digest in test.content_digests().tolist()]
            tested |= set(test.content_digests()[is_fair].tolist())
            found.append(
                replace(splits, train=sides["train"], val=sides["val"], test=test[is_fair])
            )
    return found
