"""Choosing backbones, sizes, views and fine-tuning by the clock and by held-out answers."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cnnlab.config.duration import seconds_in
from cnnlab.config.model import DEFAULT_BACKBONE
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import as_list
from cnnlab.console import console
from cnnlab.data.module import ImageData
from cnnlab.devices.hardware import Hardware
from cnnlab.errors import UserError, plural
from cnnlab.models.weights import backbone_settings, fetch_within, licence_of
from cnnlab.runs.metrics import Budget
from cnnlab.training.budget import ladder, partner
from cnnlab.training.budget.bench import Bench, OutOfTime, Score
from cnnlab.training.budget.journal import Journal
from cnnlab.training.budget.ladder import Member
from cnnlab.training.budget.schedule import images_to_score
from cnnlab.training.cross_validation import count_folds

Hold = Callable[[TrainConfig, Budget], None]  # Makes a config's model the run's.
_TOLERATED_LOSS = 1.01  # One more backbone nearly always helps, so noise must not turn it down.
_STEPS_OF_THE_HEAD = 4
_FOR_A_DOWNLOAD = 0.3  # Of the time that is left.
_WORK_BETWEEN_HOLDS = 8  # Times the time that holding a model takes.


def names_backbones(config: TrainConfig) -> bool:
    model = config.model
    return bool(model["name"] != DEFAULT_BACKBONE or model["weights"] or model["size"])


@dataclass
class Search:
    config: TrainConfig  # With its `data.size`.
    data: ImageData
    hardware: Hardware
    started: float
    hold: Hold
    members: list[Member] = field(default_factory=list)  # The best committee so far.

    def __post_init__(self) -> None:
        model, self._seconds = self.config.model, seconds_in(self.config.budget)
        names = as_list(model["name"])
        files = (
            model["weights"]
            if isinstance(model["weights"], list)
            else [model["weights"]] * len(names)
        )
        self._files = dict(zip(names, files, strict=False))
        self._bench = Bench(self.data, self.hardware, self._files)
        self._journal = Journal(self._seconds, self._left, self._bench.photo_seconds)
        self._first, self._later = self._ladder()
        # Choosing on the photos that the folds then score would flatter their score.
        self._folds = count_folds(replace(self.config, budget=None), self.data.splits)
        self._given_up: set[Member | str] = set()
        self._score: Score | None = None
        self._partner: partner.Partner | None = None
        self._held_at, self._slowness = self.started, 1.0

    def run(self) -> tuple[TrainConfig, Budget] | None:
        """The winner, or None if there are no weights to be had."""
        if not self._begin():
            return None
        self._widen(self._first, self._later)
        self._drop_the_useless()
        self._try_partner()
        if not (self._partner or names_backbones(self.config)):
            self._widen([*self._first, *self._later, *ladder.FILLERS], [])
        if self._left() - self._finishing(self.members) > 0.15 * self._seconds:
            self._journal.notes.append(
                "Nothing else was worth trying in the time left, so it ended early."
            )
        return self._winner(), self._summary()

    def _ladder(self) -> tuple[list[Member], list[Member]]:
        model, side = self.config.model, max(self.data.splits.train.shape[:2])
        if names_backbones(self.config):
            names = as_list(model["name"])
            own = [model["size"] or backbone_settings(name).input_size[1] for name in names]
            sizes = model["size"] if isinstance(model["size"], list) else own
            if len(sizes) != len(names):
                raise UserError("With budget=, model.size is one side for each backbone.")
            first, later = ladder.ladder_of(
                list(map(Member, names, sizes, strict=True)), not model["size"]
            )
        else:
            first, later = ladder.open_ladder()
        return first, [member for member in later if member.size <= side]

    def _begin(self) -> bool:
        """Finish a first model, at a smaller size if its own does not fit."""
        named = names_backbones(self.config)
        first = next((each for each in self._first if named or self._has_weights(each)), None)
        if first is None:
            return False
        self._bench.measure(first)
        is_fixed = self.config.model["size"] or backbone_settings(first.name).fixed_input_size
        sizes = [first] if is_fixed else ladder.smaller_sizes(first)
        first = next((each for each in sizes if self._fits([each])), sizes[-1])
        if not self._fits([first]):
            self._journal.notes.append(
                f"Even the quickest model needs more than {self.config.budget}."
            )
        self._try(first, until=math.inf)
        self._hold_if_due(at_once=True)
        return True

    def _widen(self, first: list[Member], later: list[Member]) -> None:
        """The `later` steps leave time for fine-tuning."""
        while member := self._next_member(first, later):
            if self._bench.knows(member.name):
                self._try(member)
                self._hold_if_due()
            elif self._has_weights(member):
                self._bench.measure(member)

    def _next_member(self, first: list[Member], later: list[Member]) -> Member | None:
        def is_open(member: Member) -> bool:
            # What was no use at one size is not tried again at a smaller one.
            done = (each for each in self._bench.features if each.name == member.name)
            is_done = any(each.pixels >= member.pixels for each in done)
            return not (is_done or {member, member.name} & self._given_up)

        plan = ladder.climb(self.members, filter(is_open, first), self._fits)
        kept = self._epoch_seconds(self.members[0]) * partner.ENOUGH_EPOCHS * self._may_tune()
        plan = ladder.climb(plan, filter(is_open, later), lambda m: self._fits(m, kept))
        new = [member for member in plan if member not in self.members]
        seated = {member.name for member in self.members}
        # A larger size can wait, as another backbone gains more.
        return min(new, key=lambda member: member.name in seated, default=None)

    def _has_weights(self, member: Member) -> bool:
        wait = _FOR_A_DOWNLOAD * self._left() if self.members else 0.5 * self._left()
        if member.name in self._given_up:
            return False
        if self._files.get(member.name) or fetch_within(member.name, max(1, wait)):
            return True
        self._given_up.add(member.name)
        self._journal.say(
            f"The weights of {member.name} are not here, and could not be fetched in time."
        )
        return False

    def _try(self, member: Member, until: float | None = None) -> None:
        started, wider = time.perf_counter(), ladder.with_member(self.members, member)
        try:
            self._bench.extract(member, until or started + self._left() - self._finishing(wider))
        except OutOfTime:
            self._given_up.add(member.name)
            return self._journal.say(f"{member} was given up, as the machine had slowed down.")
        except UserError as error:  # Such as a size that the backbone does not take.
            if not self.members:
                raise
            self._given_up.add(member)
            return self._journal.say(f"{member} was given up: {error}")
        score = self._bench.score(wider)
        is_kept = not self._score or self._folds or score.loss < _TOLERATED_LOSS * self._score.loss
        self._note(
            f"with {member}" if self.members else str(member), wider, score, is_kept, started
        )

    def _drop_the_useless(self) -> None:
        by_cost = sorted(self.members, key=lambda member: -self._bench.photo_seconds([member]))
        for member in [] if self._folds else by_cost:
            started, rest = time.perf_counter(), [each for each in self.members if each != member]
            if rest and self._score and self._fits(self.members):
                score = self._bench.score(rest)
                self._note(
                    f"without {member}", rest, score, score.loss <= self._score.loss, started
                )

    def _may_tune(self) -> bool:
        return not self._folds and len(self.data.splits.val) >= partner.FEWEST_TO_VALIDATE

    def _try_partner(self) -> None:
        self._hold_if_due()
        wishes = {
            Member(ladder.CONVNEXT, 192): 2 * partner.ENOUGH_EPOCHS,
            self._first[0]: partner.FEWEST_EPOCHS,
        }
        fitting = (m for m, epochs in wishes.items() if self._epochs_to_tune(m) > epochs)
        if not self._may_tune() or not (member := next(fitting, None)):
            return
        started, everyone = time.perf_counter(), [member, *self.members]
        epochs = self._epochs_to_tune(member)
        # The early layers are the dearest to train, and gain least from a few epochs.
        freeze = (
            self._bench.count_layers(member.name) // 3 if epochs < partner.ENOUGH_EPOCHS else None
        )
        console.print(f"Fine-tuning {member}")
        logits = self._bench.validation_logits(self.members)
        seconds = epochs * self._epoch_seconds(member)
        found = partner.train_partner(
            self._with(everyone), member, seconds, freeze, logits, self.data.splits, self.hardware
        )
        self._partner = found if found.helps else None
        trained = plural(found.node["settings"]["epochs"], "epoch")
        what = f"with {'the last stages of ' * bool(freeze)}{member} fine-tuned for {trained}"
        scored = (
            f"{len(logits):,} validation photos, where it alone has {found.accuracy:.1%} and the"
            f" others {found.committee_accuracy:.1%}"
        )
        self._journal.add(what, everyone, found.blended_accuracy, scored, found.helps, started)

    def _epochs_to_tune(self, member: Member) -> float:
        """How many fit, with time left to weigh it, compute its features anew and finish."""
        if not self._bench.knows(member.name):
            return 0
        images = self._bench.photos + 2 * len(self.data.splits.val)
        after = 1 + images * self._bench.photo_seconds([member])
        after += self._bench.head_seconds(self.members) + self._finishing([member, *self.members])
        return (self._left() - after) / self._epoch_seconds(member)

    def _note(
        self, what: str, members: list[Member], score: Score, is_kept: object, started: float
    ) -> None:
        if is_kept:
            self.members, self._score = members, score
        scored = f"{score.images:,} photos out of fold"
        self._journal.add(what, members, score.accuracy, scored, bool(is_kept), started)

    def _hold_if_due(self, at_once: bool = False) -> None:
        started, needed = time.perf_counter(), self._finishing(self.members)
        is_due = at_once or (
            min(started - self._held_at, self._left()) > _WORK_BETWEEN_HOLDS * needed
        )
        if is_due and self._left() > 2 * needed:
            self.hold(self._winner(), self._summary())
            self._held_at = time.perf_counter()
            self._slowness = max(1, self._slowness * (self._held_at - started) / needed)

    def _left(self) -> float:
        return self.started + self._seconds - time.perf_counter()

    def _finishing(self, members: list[Member]) -> float:
        scoring = images_to_score(self.config, self.data.splits, on_features=True)
        seconds = self._bench.finishing_seconds(members, self._folds)
        return self._slowness * seconds + scoring * self._bench.photo_seconds(members)

    def _fits(self, members: list[Member], kept: float = 0) -> bool:
        return (
            self._bench.extraction_seconds(members) + self._finishing(members) + kept < self._left()
        )

    def _epoch_seconds(self, member: Member) -> float:
        one_view = self._bench.photo_seconds([member._replace(views=1, size=min(192, member.size))])
        return partner.PASSES_AN_EPOCH * len(self.data.splits.train) * one_view

    def _everyone(self) -> list[Member]:
        return [self._partner.member, *self.members] if self._partner else self.members

    def _winner(self) -> TrainConfig:
        node = self._partner.node if self._partner else {}
        # Whether there are folds was settled before choosing.
        return replace(self._with(self._everyone()), partner=node, folds=self._folds or False)

    def _with(self, members: list[Member]) -> TrainConfig:
        columns = {key: [getattr(each, key) for each in members] for key in Member._fields}
        columns["weights"] = [self._files.get(each.name) for each in members]
        model = {key: values if len(members) > 1 else values[0] for key, values in columns.items()}
        # A whole epoch would change nothing, and take as long as the head's fit.
        brief = replace(self.config, budget=None, epochs=1, stop_step=_STEPS_OF_THE_HEAD)
        return replace(brief, model=self.config.model | model)

    def _summary(self) -> Budget:
        everyone = self._everyone()
        winner = [f"{each} ({licence_of(each.name)})" for each in everyone]
        if self._partner:
            winner[0] = f"fine-tuned {winner[0]}"
        return self._journal.summary(winner, everyone)
