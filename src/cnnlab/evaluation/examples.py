"""Picking the images that a report shows."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from cnnlab.data.augment import Augment
from cnnlab.data.images import ImageSet, Splits, to_bytes
from cnnlab.evaluation.assessment import Evaluation
from cnnlab.evaluation.suspects import Suspect
from cnnlab.report.gallery import ON_VIEW, Answer, Dispute, Gallery, Tile, take_turns
from cnnlab.runs.metrics import Suspects
from cnnlab.tasks.task import Task

_MOST_CLASSES_SAMPLED = 30
_MOST_LISTED = 10_000  # Of each: mistakes, disputed labels and conflicting copies.
_MOST_RIGHT = 120  # Or one of each class.
_RUNNERS_UP, _MOST_SHARES = 2, 12


class _Shelf:
    """Hands out one tile for each image, with the answers that a model gave it unseen."""

    def __init__(self, splits: Splits) -> None:
        self.classes, self._task = splits.classes, splits.task
        self._tiles: dict[str, Tile] = {}
        self._places = {
            name: (side, images, position)
            for side, images in splits.sides.items()
            for position, name in enumerate(images.ids)
        }
        self._answers: dict[str, tuple[str, float, list[float], list[int]]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> Tile:
        if name not in self._tiles:
            side, images, position = self._places[name]
            label = self._task.spell(images.targets[[position]], self.classes)[0]
            self._tiles[name] = Tile(
                images.pixels[images.rows[position]],
                label,
                name,
                side,
                None if images.files is None else images.files[position],
                self._task.names_in(label),
                self._answer(*self._answers[name]) if name in self._answers else None,
            )
        return self._tiles[name]

    def take(self, images: ImageSet) -> list[Tile]:
        return [self[name] for name in images.ids]

    def add_answers(self, images: ImageSet, log_probs: Tensor, task: Task) -> None:
        answers, top = task.answers(log_probs), log_probs.topk(min(_MOST_SHARES, len(self.classes)))
        columns = (
            task.spell(answers, self.classes),
            task.confidence(log_probs.exp().numpy(), answers).tolist(),
            top.values.exp().tolist(),
            top.indices.tolist(),
        )
        self._answers.update(zip(images.ids, zip(*columns, strict=True), strict=True))

    def _answer(self, label: str, confidence: float, shares: list[float], of: list[int]) -> Answer:
        said = self._task.names_in(label)
        ranked = [(self.classes[n], share) for share, n in zip(shares, of, strict=True) if share]
        return Answer(label, said, confidence, ranked[: len(said) + _RUNNERS_UP])


def data_gallery(splits: Splits, augment: Augment | None, shelf: _Shelf | None = None) -> Gallery:
    """Samples of each class and corruption, conflicting copies, and a training batch."""
    images, shelf = splits.train if len(splits.train) else splits.test, shelf or _Shelf(splits)
    gallery = Gallery()
    for number in np.flatnonzero(images.counts(0))[:_MOST_CLASSES_SAMPLED]:
        gallery.classes[splits.classes[number]] = shelf.take(images.of_class(number).spread(10))
    if images.corruptions is not None:
        for name in dict.fromkeys(images.corruptions):
            gallery.corruptions[name] = shelf.take(images[images.corruptions == name][:10])
    gallery.conflicts = [
        (shelf[first], shelf[second], is_same)
        for first, second, is_same in splits.conflicts[:_MOST_LISTED]
        if first in shelf and second in shelf
    ]
    if augment is not None:
        gallery.batch = _batch(images.spread(24), augment, splits.classes)
    return gallery


def scored_gallery(evaluation: Evaluation, ranked: list[Suspect], found: Suspects) -> Gallery:
    """With the model's mistakes, some of its right answers, and the labels that are disputed."""
    splits, cv, explained = evaluation.splits, evaluation.cv, evaluation.explained()
    shelf = _Shelf(splits)
    if evaluation.val is not None:
        shelf.add_answers(splits.val, evaluation.val, evaluation.ensemble.task)
    shelf.add_answers(splits.test, evaluation.test.final, evaluation.ensemble.task)
    if cv:
        shelf.add_answers(cv.images, cv.log_probs, cv.task)
    gallery = data_gallery(splits, evaluation.augment, shelf)

    images, task = explained.splits.test, evaluation.explained_task
    answers, probabilities = task.answers(explained.test.final), explained.test.final.exp().numpy()
    surest = np.argsort(-task.confidence(probabilities, answers), kind="stable")
    is_right = task.hits(answers, images.targets)
    cells = images.spelled(shelf.classes) + "\n" + task.spell(answers, shelf.classes)
    wrong, right = surest[~is_right[surest]], surest[is_right[surest]][::-1]
    most_right = max(_MOST_RIGHT, len(shelf.classes))
    gallery.mistakes = shelf.take(images[_fair_share(wrong, cells, _MOST_LISTED)])
    gallery.right = shelf.take(images[_fair_share(right, cells, most_right)])
    drawn = np.random.default_rng(0).permutation(len(images))[:ON_VIEW]
    gallery.predictions = shelf.take(images[drawn])

    least = found.get("review_score", 1)  # Over 0.5, another class beats the label.
    disputed = [each for each in ranked if each.score > 0.5 or each.score >= least]
    gallery.disputed = len(disputed)
    for rank, suspect in enumerate(disputed[:_MOST_LISTED], 1):
        tile = shelf[suspect.images.ids[suspect.position]]
        tile.dispute = Dispute(suspect.suggested, shelf.classes[suspect.rival], rank)
        gallery.suspects.append(tile)
    if cv:
        folds = dict(zip(cv.images.ids, cv.folds.tolist(), strict=True))
        for tile in gallery.in_turn():
            tile.fold = folds.get(tile.name)
    return gallery


def _fair_share(positions: np.ndarray, cells: np.ndarray, most: int) -> np.ndarray:
    """At most so many, in their order, with each cell of the matrix giving its first in turn."""
    by_cell = defaultdict(list)
    for position, cell in zip(positions.tolist(), cells[positions].tolist(), strict=True):
        by_cell[cell].append(position)
    return positions[np.isin(positions, take_turns(by_cell.values())[:most])]


def _batch(sample: ImageSet, augment: Augment, classes: list[str]) -> list[Tile]:
    sample = sample[np.random.default_rng(0).permutation(len(sample))]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        pixels = torch.from_numpy(sample.load())
        batch, _ = augment.mix(augment(pixels, torch.rand(len(sample)) < 0.5))
    if augment.standardize:  # Shown with two deviations to either side of grey.
        centred = batch - batch.mean((1, 2, 3), keepdim=True)
        batch = 0.5 + centred / (4 * centred.std((1, 2, 3), keepdim=True) + 1e-6)
    rows = zip(to_bytes(batch).numpy(), sample.spelled(classes), sample.ids, strict=True)
    return [Tile(pixels, label, name) for pixels, label, name in rows]
