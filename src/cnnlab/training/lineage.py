"""The photos of the runs that a fine-tuned model descends from, where they are still at hand."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import as_list
from cnnlab.config.stored import with_defaults
from cnnlab.config.trust import foreign_code
from cnnlab.data.build import build_data
from cnnlab.data.images import Splits
from cnnlab.data.photos.provenance import Provenance
from cnnlab.errors import UserError
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.record import Ancestor, RunRecord


def ancestors_of(source: RunRecord) -> list[Ancestor]:
    """What a run that starts from `source` records of it, and of its own sources."""
    if not (source.config and source.provenance):
        return source.ancestors
    is_final_on_photos = source.config.get("final") and "corrections" in source.config["data"]
    if not (len(source.provenance["tested"]) or is_final_on_photos):
        return source.ancestors
    data = with_defaults(source.config)["data"]
    data["path"] = data["path"] or source.provenance["folders"][-1:]
    return [{"data": data, "provenance": source.provenance}, *source.ancestors]


def read_lineage(
    config: TrainConfig, ancestors: list[Ancestor], source: Checkpoint, learnt: Provenance
) -> list[Splits]:
    """Each run's own photos. `learnt` is what the new model knows, which no test photo overlaps."""
    found: list[Splits] = []
    tested: set[int] = set()
    for ancestor in ancestors:
        node, own = ancestor["data"], Provenance.from_stored(ancestor["provenance"])
        paths = as_list(node["path"])
        is_ours = not foreign_code({"data": node})
        if not (is_ours and paths and all(Path(path).exists() for path in paths)):
            continue
        with suppress(UserError, OSError):  # The run's notes say which classes have no photos.
            splits = build_data(replace(config, data=node), [source], seen=[own, learnt]).splits
            sides = {
                side: images[own.sides_of(images.content_digests()) == side]
                for side, images in splits.sides.items()
            }
            test = splits.test
            is_fair = (own.sides_of(test.content_digests()) == "test") & ~splits.overlapping
            is_fair &= ~np.isin(test.content_digests(), list(tested))
            tested |= set(test.content_digests()[is_fair].tolist())
            found.append(
                replace(splits, train=sides["train"], val=sides["val"], test=test[is_fair])
            )
    return found
