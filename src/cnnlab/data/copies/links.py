"""Which pairs of photos show the same thing, judged by their pixels alone."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import functional

from cnnlab.console import progress_bar
from cnnlab.data.copies.align import agreement, refine, refine_finely
from cnnlab.data.copies.search import Candidates, Index

Thumbnails = Callable[[np.ndarray], np.ndarray]  # Photos' numbers to their thumbnails.
# `score` is the correlation of the aligned detail, and `area` the share of the picture that has it.
# A link that is not `sure` is a resemblance, which needs other evidence. Its area may be NaN.
LINK = np.dtype(
    [("photo", "i8"), ("partner", "i8"), ("score", "f4"), ("area", "f4"), ("sure", "?")]
)

# Different hands and letters reach 0.86, and different landscapes 0.55. So the score that makes a
# copy lies between these, at a margin over what next-best candidates reach.
_LEAST, _ENOUGH, _MARGIN = 0.68, 0.88, 0.15
_ROUGH_SLACK, _FINE_SLACK = 0.15, 0.04  # How far under that a pair may be, and still go on.
_BLUR_COST = 0.07  # Noise spares the coarser detail, but look-alikes agree better in it too.
_CANDIDATES_BY_ROUND = (2, 6, 4, 2, 2, 2)
_SAME_SHADE = 5  # Grey levels. The most alike of 2,624 different solar cells differ by 7.6.
_RICH = 1 / 3  # Where this share of the photos have copies, the others get a second look too.


def find_links(thumbnails: Thumbnails, count: int) -> np.ndarray:
    """Search in rounds: a photo's closest copies hide the others until they are known as kin."""
    links = np.empty(0, LINK)
    if count < 2:
        return links
    index, crowd = Index(thumbnails, count), torch.ones(count)
    searching = families = np.arange(count)
    for round_, most in enumerate(_CANDIDATES_BY_ROUND):
        with progress_bar() as bar:
            chunks = np.array_split(searching, len(searching) // 512 + 1)
            pairs = [
                _roughly_aligned(index, index.candidates(chunk, families, most), crowd)
                for chunk in bar.track(chunks, description="Looking for copies")
            ]
            usual = crowd.median()
            found = np.concatenate(
                [
                    _confirmed(thumbnails, each, crowd, usual)
                    for each in bar.track(pairs, description="Aligning")
                ]
            )
        links = np.concatenate([links, found])
        if not found["sure"].any():
            break
        families = connect(count, links["photo"][links["sure"]], links["partner"][links["sure"]])
        searching = np.flatnonzero(np.isin(families, families[found["photo"][found["sure"]]]))
        if round_ == 0 and len(searching) > _RICH * count:
            searching = np.arange(count)
    return links


def connect(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of `count` items, the number of the component that the pairs put it in."""
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _roughly_aligned(index: Index, ranks: Iterable[Candidates], crowd: Tensor) -> Candidates:
    """Align on the index's small maps, and note in `crowd` how well each photo's worst one fits."""
    aligned = []
    for each in ranks:
        warps, scores = refine(index.maps[each.photos], index.maps[each.partners], each.warps, 4)
        scores = scores.nan_to_num() * (each.scores > 0)
        aligned.append(Candidates(each.photos, each.partners, warps, scores))
    crowd[aligned[0].photos] = torch.stack([each.scores for each in aligned[:2]]).amin(0)
    return Candidates(*map(torch.cat, zip(*aligned, strict=True)))


def _confirmed(
    thumbnails: Thumbnails, pairs: Candidates, crowd: Tensor, usual: Tensor
) -> np.ndarray:
    photos, partners, warps, rough = pairs
    level = ((crowd[photos] + crowd[partners]) / 2).maximum(usual)
    needed = (level + _MARGIN).clamp(_LEAST, _ENOUGH)
    hopeful = (rough >= needed - _ROUGH_SLACK).nonzero()[:, 0]
    found = [np.empty(0, LINK)]
    for batch in hopeful.split(128) if len(hopeful) else []:
        greys, others = (
            torch.from_numpy(thumbnails(each[batch].numpy())).float() for each in (photos, partners)
        )
        better, coarse = refine_finely(greys, others, warps[batch])
        score, area = coarse - _BLUR_COST, torch.full_like(coarse, torch.nan)
        if (close := coarse >= needed[batch] - _FINE_SLACK).any():
            fine, area[close] = agreement(greys[close], others[close], better[close])
            score[close] = fine.maximum(score[close]) * (area[close] > 0)
        is_sure = (score >= needed[batch]) | _have_the_same_shades(greys, others)
        columns = (photos[batch], partners[batch], score, area, is_sure)
        links = np.rec.fromarrays([column.numpy() for column in columns], LINK)
        found.append(links[links["score"] >= _LEAST])
    return np.concatenate(found)


def _have_the_same_shades(greys: Tensor, others: Tensor) -> Tensor:
    """Whether each pair agrees all over at 16x16, as a copy does that has lost its fine detail."""
    return functional.adaptive_avg_pool2d(greys - others, 16).abs().amax((1, 2)) <= _SAME_SHADE
