"""The commands and the keys that each takes. It imports nothing slow, so --help is instant."""

import textwrap
import time
from dataclasses import dataclass, field
from pathlib import Path

GROUPS = ("data", "model", "recipe", "augment", "trainer", "experiment")

KEYS = {
    "data": "the data set. Photos take data.path=FOLDER, data.labels=FILE, data.pattern=REGEX,"
    " data.group=COLUMN",
    "model": "the network. pretrained takes model.name=<timm name>",
    "recipe": "optimiser, schedule and loss",
    "augment": "training augmentation",
    "trainer": "as in trainer=ddp trainer.devices=4. ++trainer.X= reaches Lightning's Trainer",
    "experiment": "a ready set of all the above",
    "epochs": "passes over the training set",
    "batch_size": "images a step, over all devices together",
    "lr": "peak learning rate",
    "seed": "for weights, order and augmentation; the split has data.split_seed",
    "run_dir": "where the results go; by default a new folder under logs",
    "data_dir": "where data sets are kept; by default $CNNLAB_DATA or your cache folder",
    "finetune": "a run or .ckpt file to start from",
    "freeze": "how many of the first layers with weights to freeze, or [names]",
    "thaw_epoch": "the frozen layers train after this many epochs",
    "keep_classes": "whether a fine-tuned model keeps the classes that its new data lacks",
    "resume": "a run to continue in place",
    "config": "a run's config.yaml, to run it again",
    "ema": "decay of a moving average of the weights, such as 0.999",
    "tta": "test-time augmentation: false, true or full",
    "compile": "auto, true or false",
    "report": "false skips the page and figures; `cnnlab report` draws a training run's later",
    "robustness": "true also scores noisy, blurred, dark, rotated and compressed images",
    "trust": "[names] of your own classes that a checkpoint may run",
    "hydra": "Hydra's own settings, such as hydra/launcher=joblib",
    "checkpoint": "a run or .ckpt file; [A,B,C] makes an ensemble",
    "input": "a photo, a folder or a zip",
    "output": "what to write",
    "overwrite": "true replaces an output that was edited, or that cnnlab did not write",
    "min_confidence": "under this, the answer is 'unsure'",
}


@dataclass(frozen=True)
class Command:
    summary: str
    keys: list[str]
    examples: list[str]


_LOADING = ["checkpoint", "tta", "trust"]
COMMANDS = {
    "train": Command(
        "Train a model, score it and write a report.",
        list(KEYS)[: list(KEYS).index("checkpoint")],
        [
            "data=cifar10 model=cnn3block",
            "data=photos data.path=birds",
            "resume=logs/base",
            "-m lr=0.01,0.03 seed=0,1,2",
        ],
    ),
    "inspect": Command(
        "Show a data set, its split and its augmentation, without training.",
        ["data", "model", "augment", "experiment", "run_dir", "data_dir"],
        ["data=photos data.path=birds"],
    ),
    "evaluate": Command(
        "Score a checkpoint on its own test set or on other data.",
        [*_LOADING, "data", "data_dir", "run_dir", "robustness", "report", "trainer"],
        ["checkpoint=logs/base", "checkpoint=logs/base data=mnist_c"],
    ),
    "predict": Command(
        "Classify new photos. Prints a table, or writes output= as .csv or .json.",
        [*_LOADING, "input", "output", "overwrite", "min_confidence", "trainer"],
        ["checkpoint=logs/base input=new_photos output=predictions.csv"],
    ),
    "export": Command(
        "Write a checkpoint as one ONNX file.",
        [*_LOADING, "output", "overwrite"],
        ["checkpoint=logs/base output=model.onnx"],
    ),
    "compare": Command(
        "Rank the runs in the folders given. output= names a folder for the leaderboard.",
        ["output"],
        ["logs", "logs/a logs/b output=comparison"],
    ),
    "report": Command(
        "Draw the report of a run that was trained with report=false.",
        ["data", "data_dir", "trust"],
        ["logs/base"],
    ),
}


@dataclass(frozen=True)
class Request:
    """What the user typed."""

    command: str
    conf: Path
    words: list[str]
    config_dir: str | None = None
    multirun: bool = False
    cfg: str | None = None
    started: float = field(default_factory=time.perf_counter)

    def choices(self, group: str) -> list[str]:
        folders = [self.conf, *([Path(self.config_dir)] if self.config_dir else [])]
        return sorted({file.stem for folder in folders for file in (folder / group).glob("*.yaml")})


def shipped_conf() -> Path:
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"


def help_for(name: str, conf: Path) -> str:
    lines = ["keys:"]
    for key in COMMANDS[name].keys:
        choices = Request(name, conf, []).choices(key) if key in GROUPS else []
        text = KEYS[key] + (f". Choices: {', '.join(choices)}" if choices else "")
        lines.append(
            textwrap.fill(text, 96, initial_indent=f"  {key:16}", subsequent_indent=" " * 18)
        )
    return "\n".join(
        [
            *lines,
            "",
            "examples:",
            *(f"  cnnlab {name} {words}" for words in COMMANDS[name].examples),
        ]
    )
