"""Answers for new pictures: from Python, for `cnnlab predict` and for the endpoint."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cnnlab.devices.process import quiet_decoders
from cnnlab.devices.threads import in_parallel
from cnnlab.errors import UserError, check_flag
from cnnlab.inference.answers import Prediction, Rule
from cnnlab.inference.engine import Engine, Output
from cnnlab.inference.pictures import Picture, Prepared, listed, prepare

_CHUNK = 256


class Predictor:
    """A model that is ready to answer. `cnnlab.load` makes one."""

    def __init__(
        self, engine: Engine, min_confidence: float | None = None, unknown: bool = False
    ) -> None:
        self._engine, self.card = engine, engine.card
        self._min_confidence, self._unknown = min_confidence, unknown
        self.classes, self.threshold = self.card.classes, self.card.threshold
        self.calibrated = self.card.calibrated
        self.rule()  # What cannot be had is refused before any picture is read.

    def predict(
        self,
        pictures: Picture | Iterable[Picture],
        min_confidence: float | None = None,
        unknown: bool | None = None,
    ) -> list[Prediction]:
        """One answer for each path, file's bytes, PIL image or array; or each photo in a folder."""
        return list(self.stream(listed(pictures), min_confidence, unknown))

    def stream(
        self,
        pictures: Iterable[Picture],
        min_confidence: float | None = None,
        unknown: bool | None = None,
    ) -> Iterator[Prediction]:
        """Like `predict`, with only a few pictures in memory at a time."""
        rule = self.rule(min_confidence, unknown)
        for chunk in self._prepared(pictures):
            readable = [each for each in chunk if each.pixels is not None]
            answers = iter(self.answer(readable, [rule] * len(readable)) if readable else [])
            for name, pixels, remark in chunk:
                yield (
                    Prediction(name, None, None, error=remark) if pixels is None else next(answers)
                )

    def embed(self, pictures: Picture | Iterable[Picture]) -> np.ndarray:
        """(N, width) float32 features of the pictures that `predict` takes: the head's input."""
        rows = []
        for chunk in self._prepared(listed(pictures)):
            for name, pixels, remark in chunk:
                if pixels is None:  # Leaving it out would shift every later row.
                    raise UserError(f"{name or 'A picture'} cannot be read: {remark}")
            rows += self._run(chunk, ["features"])
        if not rows:
            raise UserError("There are no pictures to embed.")
        return np.concatenate(rows)

    def rule(self, min_confidence: float | None = None, unknown: bool | None = None) -> Rule:
        """What is not given here is as the model was opened."""
        check_flag("unknown", unknown := self._unknown if unknown is None else unknown)
        if unknown and self.card.unknown_above is None:
            raise UserError(
                "unknown=true compares a photo with the training photos, and this model holds"
                f" nothing of them. {self._engine.how_to_gain_unknown()}"
            )
        least = self._min_confidence if min_confidence is None else min_confidence
        return Rule(self.card, least, unknown)

    def answer(self, pictures: Sequence[Prepared], rules: Sequence[Rule]) -> list[Prediction]:
        """One pass over pictures that could be read, each answered by its own rule."""
        more: list[Output] = ["strangeness"] if any(rule.unknown for rule in rules) else []
        rows = zip(*self._run(pictures, ["probabilities", *more]), strict=True)
        return [
            replace(rule.answer(*row), image=picture.name, note=picture.remark)
            for picture, rule, row in zip(pictures, rules, rows, strict=True)
        ]

    def _run(self, pictures: Sequence[Prepared], outputs: list[Output]) -> list[np.ndarray]:
        return self._engine.run(np.array([each.pixels for each in pictures]), outputs)

    def _prepared(self, pictures: Iterable[Picture]) -> Iterator[list[Prepared]]:
        """Decoding and the network take turns: at once, they would fight over the cores."""
        pictures = iter(pictures)
        while True:
            with quiet_decoders():
                some = itertools.islice(pictures, _CHUNK)
                chunk = list(in_parallel(partial(prepare, card=self.card), some))
            if not chunk:
                return
            yield chunk
