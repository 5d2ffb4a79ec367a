"""The settings of each command. Help, checks, resuming, sweeps and `compare` derive from these."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from cnnlab.config.duration import seconds_in
from cnnlab.config.recipe import Recipe
from cnnlab.config.setting import (
    Affects,
    Node,
    Setting,
    Settings,
    as_list,
    group,
    number,
    one_of,
    output_setting,
    setting,
)
from cnnlab.config.shipped import default_choices, default_node
from cnnlab.config.trainer import TrainerSettings
from cnnlab.errors import UserError, check_flag, check_number

_TTA_HELP = "test-time augmentation: false, true or full"
_TTA_CHECK = one_of(None, False, True, "full")
_PORT_HELP, _PORT_CHECK = "where to listen; 0 takes a free one", number(most=65535, whole=True)
_SHARE = number(0.01, 1)
_OF_THRESHOLD: dict[str, Any] = {"affects": Affects.INPUTS, "resumable": True}


def _check_lr(key: str, lr: Any) -> None:
    if lr != "auto":
        check_number(key, lr, least=1e-12)


def _check_budget(key: str, budget: Any) -> None:
    seconds_in(budget)


def _check_folds(key: str, folds: Any) -> None:
    if folds != "auto" and folds is not False:
        check_number(key, folds, least=2, most=20, whole=True)


@dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """What every command's config has."""

    command: ClassVar[str]

    choices: dict[str, Any] = field(default_factory=default_choices)  # The file of each group.
    extra: Node = field(default_factory=dict)  # The user's own keys and groups.


@dataclass(frozen=True, kw_only=True)
class DataConfig(Config):
    """For a command that reads a data set and writes a run folder."""

    data: Node = group(dict, "the data set. Photos take data.path=FOLDER")
    data_dir: str | None = output_setting(
        None, "where data sets are kept; by default $CNNLAB_DATA or your cache folder", kind="path"
    )
    run_dir: str | None = output_setting(
        None, "where the results go; by default a new folder under logs", kind="path"
    )


@dataclass(frozen=True, kw_only=True)
class TrustConfig(Config):
    """For a command that may open a checkpoint or a stored config."""

    trust: list[str] = output_setting(list, "[names] of your own code that a stored run may run")


@dataclass(frozen=True, kw_only=True)
class DeviceConfig(Config):
    trainer: TrainerSettings = group(
        TrainerSettings,
        "as in trainer=ddp trainer.devices=4. trainer.X= reaches Lightning's Trainer",
        resumable=True,
    )


@dataclass(frozen=True, kw_only=True)
class ScoringConfig(TrustConfig, DeviceConfig, DataConfig):
    """For a command that scores a model."""

    logger: Node = output_setting(
        lambda: default_node("logger"), "where curves, settings and figures go", kind="group"
    )
    report: bool = output_setting(
        True,
        "false skips the page and figures; `cnnlab report` draws a training run's later",
        check_flag,
    )
    robustness: bool = setting(
        False,
        "true also scores noisy, blurred, dark, rotated and compressed images",
        check_flag,
        affects=Affects.INPUTS,
        resumable=True,
    )


@dataclass(frozen=True, kw_only=True)
class InspectConfig(DataConfig):
    command = "inspect"

    model: Node = group(dict, "the network")
    augment: Node = group(dict, "training augmentation. augment._target_= adds your own")
    experiment: None = group(None, "a ready set of settings", affects=Affects.INPUTS, stored=False)


@dataclass(frozen=True, kw_only=True)
class TrainConfig(ScoringConfig, InspectConfig):
    command = "train"

    recipe: Recipe = group(Recipe, "optimiser and schedule, and which epoch to keep")
    loss: Node = group(lambda: default_node("loss"), "the training loss, or yours by _target_")
    optimizer: Node = group(dict, "optimizer._target_= replaces the recipe's")
    scheduler: Node = group(dict, "scheduler._target_= replaces the recipe's schedule")
    callbacks: Node = group(dict, "Lightning callbacks, each by _target_", resumable=True)
    epochs: int = setting(
        15, "passes over the training set", number(1, 100_000, whole=True), resumable=True
    )
    batch_size: int = setting(
        128, "images a step, over all devices together", number(least=1, whole=True)
    )
    lr: float | Literal["auto"] = setting(
        1e-3, "peak learning rate, or auto for a range test", _check_lr
    )
    seed: int = setting(
        0,
        "for weights, order and augmentation; the split has data.split_seed",
        number(most=2**32 - 1, whole=True),
    )
    finetune: str | None = setting(None, "a run or .ckpt file to start from", kind="path")
    freeze: int | str | list[str] | None = setting(
        None, "how many of the first layers with weights to freeze, or [names]"
    )
    thaw_epoch: int | None = setting(
        None, "the frozen layers train after this many epochs", number(whole=True)
    )
    keep_classes: bool | Literal["auto"] = setting(
        "auto",
        "whether a fine-tuned model keeps the classes that its new data lacks",
        one_of("auto", False, True),
    )
    resume: str | None = output_setting(
        None, "a run to continue in place", kind="path", stored=False
    )
    config: str | None = output_setting(
        None, "a run's config.yaml, to run it again", kind="path", stored=False
    )
    ema: float = setting(
        0, "decay of a moving average of the weights, such as 0.999", number(most=0.999999)
    )
    tta: bool | str = setting(False, _TTA_HELP, _TTA_CHECK)
    compile: bool | Literal["auto"] = setting(
        "auto", "auto, true or false", one_of("auto", False, True), resumable=True
    )
    kernels: str = setting(
        "auto",
        "off trains on a CPU with PyTorch's operators alone",
        one_of("auto", "off"),
        resumable=True,
    )
    budget: str | float | None = setting(
        None, "the best model that fits this time, as in 30s, 5m or 2h", _check_budget
    )
    folds: int | bool | Literal["auto"] = setting(
        "auto", "cross-validates in so many folds; auto does so for few photos", _check_folds
    )
    final: bool = setting(
        False, "true trains on every photo, and takes its score from the folds", check_flag
    )
    stop_step: int | None = setting(
        None,
        "ends training after this step, as a budget that ran out did",
        number(least=1, whole=True),
        resumable=True,
    )
    partner: Node = setting(
        dict, "how the first of several backbones is fine-tuned; a budget fills it in"
    )
    positive: str | list[str] | None = setting(
        None, "the class or [classes] that a threshold looks for", kind="text", **_OF_THRESHOLD
    )
    min_recall: float | None = setting(
        None, "stores the threshold that finds this share of the positive", _SHARE, **_OF_THRESHOLD
    )
    min_precision: float | None = setting(
        None,
        "stores the threshold at which this share of the answers, or of the positive, is right",
        _SHARE,
        **_OF_THRESHOLD,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_recall and self.min_precision:
            raise UserError("One threshold meets one goal. Give min_recall= or min_precision=.")
        if self.min_recall and not self.positive:
            raise UserError("min_recall= needs the classes to find, as in positive=[crack,dent].")
        if self.positive and not (self.min_recall or self.min_precision):
            raise UserError("positive= needs a goal: min_recall=0.95, or min_precision=0.95.")
        if self.final and self.folds is False:
            raise UserError("final=true takes its score from the folds. Leave out folds=false.")

    @property
    def is_probe(self) -> bool:
        """Whether only a backbone's head learns."""
        return as_list(self.freeze) == ["backbone"] and self.thaw_epoch is None

    @property
    def head(self) -> str | None:
        """A pretrained backbone's. A kernel needs features that stay as they are."""
        head = self.model["head"] if self.model["network"] == "pretrained" else None
        return ("kernel" if self.is_probe else "linear") if head == "auto" else head

    @property
    def is_closed_form(self) -> bool:
        """Whether the model is its kernel head's fit, which epochs hardly move."""
        return self.is_probe and self.head == "kernel"

    @property
    def is_search(self) -> bool:
        """More epochs are of no use to a kernel head, so its budget goes into backbones."""
        return bool(self.budget) and self.is_closed_form and not self.finetune


@dataclass(frozen=True, kw_only=True)
class TuneConfig(TrainConfig):
    """Training's settings, and those of a search over them."""

    command = "tune"

    trials: int = output_setting(
        20, "how many settings to try; a higher number continues a search", number(1, whole=True)
    )
    sampler: str = setting(
        "tpe", "tpe learns from the earlier trials, and random does not", one_of("tpe", "random")
    )
    prune: bool = setting(True, "stops a trial that lags behind the others", check_flag)
    jobs: int | None = output_setting(
        None, "how many trials run at once; by default one on each GPU", number(1, 64, whole=True)
    )

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        """A search is continued by its own command, and its trials are plain runs."""
        others = ("resume", "budget", "folds", "final", "stop_step", "partner")
        return {name: each for name, each in super().declared().items() if name not in others}


@dataclass(frozen=True, kw_only=True)
class CheckpointConfig(TrustConfig):
    """For a command that takes its model from checkpoints."""

    checkpoint: str | list[str] | None = setting(
        None, "a run or .ckpt file; [A,B,C] makes an ensemble", kind="path"
    )
    tta: bool | str | None = setting(None, f"{_TTA_HELP}; by default as trained", _TTA_CHECK)


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(ScoringConfig, CheckpointConfig):
    command = "evaluate"

    own_test_set: bool = False  # Whether the data is the checkpoint's own, as none was named.


@dataclass(frozen=True, kw_only=True)
class WritingConfig(CheckpointConfig):
    output: str | None = setting(None, "what to write", kind="path")
    overwrite: bool = setting(
        False, "true replaces an output that was edited, or that cnnlab did not write", check_flag
    )


@dataclass(frozen=True, kw_only=True)
class ExportConfig(WritingConfig):
    command = "export"

    int8: bool = setting(False, "true quantises, which needs the training images", check_flag)
    data: Node = group(dict, "for int8: data.path= says where the run's photos now are")
    data_dir: str | None = output_setting(None, "for int8: where data sets are kept", kind="path")


@dataclass(frozen=True, kw_only=True)
class AnswerConfig(DeviceConfig, CheckpointConfig):
    """For a command that answers for new photos."""

    checkpoint: str | list[str] | None = setting(
        None, "a run, .ckpt file or .onnx file; [A,B,C] makes an ensemble of runs", kind="path"
    )
    min_confidence: float | None = setting(
        None, "under this, the answer is 'unsure'; it replaces a stored one", number(most=1)
    )
    unknown: bool = setting(
        False, "true answers 'unknown' for a photo unlike the training photos", check_flag
    )


@dataclass(frozen=True, kw_only=True)
class PredictConfig(AnswerConfig, WritingConfig):
    command = "predict"

    output: str | None = setting(
        None, "a .csv or .json file, or a folder/ to sort copies of the photos into", kind="path"
    )
    input: str | None = setting(None, "a photo, a folder or a zip", kind="path")


@dataclass(frozen=True, kw_only=True)
class ServeConfig(AnswerConfig):
    command = "serve"

    host: str = setting("127.0.0.1", "0.0.0.0 lets in other machines, with no login", kind="text")
    port: int = setting(8000, _PORT_HELP, _PORT_CHECK)
    max_mb: float = setting(30, "the largest upload, in megabytes", number(0.01, 1000))


@dataclass(frozen=True, kw_only=True)
class InspectCommandConfig(InspectConfig):
    """The command takes a model in place of data."""

    checkpoint: str | list[str] | None = setting(
        None, "a run, .ckpt file or .onnx file to describe", kind="path", stored=False
    )


@dataclass(frozen=True, kw_only=True)
class ReviewConfig(TrustConfig):
    command = "review"

    input: str | None = setting(None, "a folder of photos that have no label yet", kind="path")
    port: int = setting(0, _PORT_HELP, _PORT_CHECK)


CONFIGS: dict[str, type[Config]] = {
    each.command: each
    for each in (
        TrainConfig,
        TuneConfig,
        EvaluateConfig,
        PredictConfig,
        ExportConfig,
        ReviewConfig,
        ServeConfig,
        InspectCommandConfig,
    )
}
