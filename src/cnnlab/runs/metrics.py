"""The numbers of a run, as `metrics.json` holds them. docs/run-folder.md describes the keys."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

from cnnlab.runs.history import Epoch

FALSE_ALARMS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)  # Shares of the others.


class Means(TypedDict):
    precision: float
    recall: float
    f1: float


class ClassScores(TypedDict):
    precision: float | None  # None for a class with no test images.
    recall: float | None
    f1: float | None
    support: int
    tier: str | None
    auroc: NotRequired[float | None]  # The class against all others; None without both.
    roc: NotRequired[list[float] | None]  # Its recall at each of `FALSE_ALARMS`.
    average_precision: NotRequired[float]  # These four are of a tag.
    matrix: NotRequired[list[list[int]]]  # Rows are without it and with it; columns no and yes.
    threshold: NotRequired[float]
    intervals: NotRequired[dict[str, list[float]]]


class Together(TypedDict):
    """How many images have both of two tags."""

    tags: list[str]
    labelled: int
    predicted: int
    by_chance: float


class ConfusedPair(TypedDict):
    label: str
    predicted: str
    count: int


class WithOverlap(TypedDict):
    accuracy: float
    images: int
    overlapping: int


class SourceTest(TypedDict):
    """Accuracy on the test photos of the runs that a model was fine-tuned from."""

    accuracy: float
    images: int


class SourceScores(TypedDict):
    """How the source of a fine-tuning did before it."""

    accuracy: float
    corruptions: NotRequired[dict[str, float]]
    corruption_mean: NotRequired[float | None]
    val_corruptions: NotRequired[dict[str, float]]
    source_test: NotRequired[SourceTest]


class LrSearch(TypedDict):
    """The range test behind `lr=auto`."""

    lr: float  # The rate that it chose.
    best_short: float | None  # The best rate for a short run; None if none clearly beat chance.
    rates: list[float]
    losses: list[float | None]  # None where the rate diverged.
    steps: int  # Of each short run,
    run_steps: int  # and of the run itself, as planned when it began.
    scored_on: str  # "val", or "train" for training images that the short runs left out.


class Tried(TypedDict):
    """One change to the best model so far."""

    what: str
    accuracy: float
    scored_on: str
    kept: bool
    seconds: float
    photo_seconds: float  # What the changed model would take to answer for a photo.


class Budget(TypedDict):
    seconds: float
    tried: list[Tried]  # Empty where it only fitted a schedule.
    notes: list[str]
    winner: NotRequired[list[str]]  # Its backbones, each with its licence.
    photo_seconds: NotRequired[float]


class Layer(TypedDict):
    name: str
    kind: str
    output: str
    parameters: int
    state: str


class Suspects(TypedDict):
    judged: int
    whole_set: bool
    disputed: int
    estimated: NotRequired[int]  # How many labels are wrong,
    estimated_among: NotRequired[int]  # of so many for training and validation.
    review_rows: NotRequired[int]  # How many of those to review, from the top,
    review_score: NotRequired[float]  # and down to what score.


class Advice(TypedDict):
    finding: str
    command: str | None  # A whole line for a shell.


class Outcome(TypedDict):
    """What a threshold does on some images."""

    images: int
    passed: int  # Those that it flags as positive, or without such classes, that are answered.
    precision: float | None  # The share of those that are right; None if there are none.
    recall: float | None  # These two are None without positive classes,
    false_alarms: float | None  # or without images on their side.


class Threshold(TypedDict):
    """The least probability of the `positive` classes together, or without any, of an answer."""

    positive: list[str]
    goal: str  # "precision" or "recall".
    target: float
    is_stored: bool  # Whether it was asked for, so that predict and export apply it.
    chosen_on: str  # "validation", "out-of-fold" or "validation and out-of-fold".
    value: float | None  # None if none reaches the target; so are the next two then.
    held_out: Outcome | None
    test: Outcome | None  # Also None without a test set.


class LearningCurve(TypedDict):
    """Held-out accuracy of heads fitted on parts of the training images."""

    images: list[int]
    accuracy: list[float]


class Seconds(TypedDict):
    total: float
    epochs: list[float]


class Effect(TypedDict):
    unit: str
    strengths: list[float]
    accuracy: list[float]


class Robustness(TypedDict):
    images: int
    clean: float
    effects: dict[str, Effect]


class Headline(NamedTuple):
    """The one figure that a model is told by."""

    name: str
    value: float
    interval: list[float]

    @property
    def key(self) -> str:
        return self.name.replace(" ", "_")


@dataclass(kw_only=True)
class Scores:
    """A model's scores on one set of images."""

    accuracy: float
    accuracy_interval: list[float]
    images: int
    groups: int
    loss: float
    confusion_matrix: list[list[int]]
    per_class: dict[str, ClassScores]
    macro: Means
    weighted: Means
    confused_pairs: list[ConfusedPair]
    calibration_error: float
    reliability: list[dict[str, float]]
    coverage: list[dict[str, float]]
    auroc: float | None = None  # The mean over the classes that have one.
    mean_average_precision: float | None = None  # These four are of tags.
    mean_average_precision_interval: list[float] | None = None
    micro: Means | None = None
    together: list[Together] | None = None
    accuracy_without_tta: float | None = None
    corruptions: dict[str, float] | None = None
    corruption_mean: float | None = None
    with_overlap: WithOverlap | None = None
    folds: int | None = None  # These three are of a cross-validation.
    fold_accuracies: list[float] | None = None
    left_out: int | None = None  # The images that a source had learnt from.

    @property
    def headline(self) -> Headline:
        if self.mean_average_precision is None or not self.mean_average_precision_interval:
            return Headline("accuracy", self.accuracy, self.accuracy_interval)
        interval = self.mean_average_precision_interval
        return Headline("mean average precision", self.mean_average_precision, interval)

    def to_plain(self) -> dict[str, Any]:
        """Without the keys that do not apply."""
        plain = {key: value for key, value in vars(self).items() if value is not None}
        return plain | ({"corruption_mean": self.corruption_mean} if self.corruptions else {})


@dataclass(kw_only=True)
class DataSummary:
    classes: list[str]
    counts: dict[str, int]  # By side.
    class_counts: dict[str, list[int]]
    image_shape: list[int]
    layout: str
    notes: list[str]
    caveats: list[str]
    skipped: list[dict[str, str]]
    task: str = "classes"

    def to_plain(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(kw_only=True)
class TrainingSummary:
    """How a model came about. Of a checkpoint that is only evaluated, little is known."""

    history: list[Epoch] = field(default_factory=list)
    best_epoch: int | None = None
    lr_search: LrSearch | None = None
    before: SourceScores | None = None
    source_test: SourceTest | None = None
    trained_on_corruptions: bool = False
    trained_on_features: bool = False
    has_kernel_head: bool = False
    final: bool = False
    budget: Budget | None = None
    split_fingerprint: str | None = None
    learning_curve: LearningCurve | None = None


@dataclass(kw_only=True)
class Metrics(TrainingSummary, DataSummary):
    hardware: dict[str, Any]
    versions: dict[str, str]
    parameters: dict[str, int]
    layers: list[Layer]
    temperatures: list[float]
    val: dict[str, float] | None  # Accuracy and loss, and the headline.
    test: Scores  # With `final` and no test set, the cross-validation's.
    cv: Scores | None = None
    robustness: Robustness | None
    suspects: Suspects
    seconds: Seconds
    verdicts: list[str] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)  # The most useful first.
    thresholds: list[Threshold] = field(default_factory=list)

    @property
    def explained(self) -> Scores:
        """What the report's tables and pictures rest on."""
        return self.cv or self.test

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        history = [Epoch(**entry) for entry in plain.get("history", [])]
        typed: dict[str, Any] = {"history": history, "test": Scores(**plain["test"])}
        typed["cv"] = Scores(**plain["cv"]) if plain.get("cv") else None
        return cls(**plain | typed)

    def to_plain(self) -> dict[str, Any]:
        history = [entry.to_plain() for entry in self.history]
        scores = {"test": self.test.to_plain(), "cv": self.cv and self.cv.to_plain()}
        return vars(self) | {"history": history} | scores
