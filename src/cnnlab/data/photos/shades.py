"""What the user should know of how their pictures decoded: deep ones, and blank ones."""

from collections.abc import Sequence

import numpy as np

from cnnlab.data.images import NO_MARKS, ImageSet
from cnnlab.data.photos.provenance import Provenance
from cnnlab.data.photos.store import Store
from cnnlab.data.rendering import Rendering
from cnnlab.errors import UserError, listing, plural


def describe_shades(
    photos: ImageSet, store: Store, rendering: Rendering, seen: Sequence[Provenance]
) -> list[str]:
    """Notes on the set. One that is mostly blank is refused."""
    notes, span = [], rendering.intensity_range
    deep, blank = photos[store.is_deep(photos.rows)], photos[store.facts["is_blank"][photos.rows]]
    have = f"{plural(len(deep), 'picture has', 'pictures have')} more than 8 bits."
    scale = f"{span[0]:.6g} is black and {span[1]:.6g} is white" if span else ""
    if len(deep) and span:
        notes.append(f"{have} In the intensity range, {scale}.")
    elif len(deep):
        rule = "by its file's type" if rendering.decoder == 1 else "by itself"
        notes.append(f"{have} The model has no intensity range, so each is scaled {rule}.")
    if not len(blank):
        return notes
    found = f"{len(blank):,} of {len(photos):,} pictures decode to a blank of one colour"
    found += f" ({listing(blank.ids, 3)})."
    if 2 * len(_say_nothing(blank, seen)) > len(photos):
        if span and store.is_deep(blank.rows).any():
            found += f" Their values may lie outside the intensity range, in which {scale}."
        elif rendering.decoder == 1:
            found += (
                " The checkpoint scales deep pictures by their type and lays clear ones on white,"
                " which a newly trained model does not."
            )
        raise UserError(f"{found} No class can be told from them.")
    return [*notes, found]


def _say_nothing(blank: ImageSet, seen: Sequence[Provenance]) -> ImageSet:
    """Those whose colour does not give their class away, and that no checkpoint was made with."""
    known = [marks[:, 0] for each in seen for marks in (each.learnt, each.tested)]
    blank = blank[~np.isin(blank.content_digests(), np.concatenate([NO_MARKS[:, 0], *known]))]
    height, width, _ = blank.shape
    centres = blank.pixels[blank.rows, height // 2, width // 2].astype(np.int64)
    colours = (centres // 4) @ 64 ** np.arange(centres.shape[1])
    used, classes = np.unique(
        np.unique(np.stack([colours, blank.labels]), axis=1)[0], return_counts=True
    )
    return blank[np.isin(colours, used[classes > 1])]
