"""The commands and their help. It imports nothing slow, so --help is instant."""

import textwrap
from dataclasses import dataclass
from pathlib import Path

from cnnlab.config.keys import all_settings, keys_under
from cnnlab.config.schema import CONFIGS
from cnnlab.config.shipped import choices_in


@dataclass(frozen=True)
class Command:
    summary: str
    examples: list[str]
    own_keys: tuple[str, ...] = ()  # Of a command that takes folders, and has no config.
    is_composed: bool = False  # Whether it is handed its config, and not the request.


COMMANDS = {
    "train": Command(
        "Train a model, score it and write a report.",
        [
            "data=cifar10 model=cnn3block",
            "data=photos data.path=birds",
            "data=photos data.path=birds budget=5m",
            "data=photos data.path=birds folds=5 final=true",
            "loss=focal logger=csv callbacks=early_stopping lr=auto",
            "resume=logs/base",
            "-m lr=0.01,0.03 seed=0,1,2",
        ],
    ),
    "tune": Command(
        "Search for the settings that do best on the validation images.",
        [
            "data=photos data.path=birds",
            "data=digits trials=20 'lr=interval(0.001,0.1)'",
            "'model=choice(cnn3block,resnet20)' 'epochs=int(interval(5,20))'",
        ],
    ),
    "inspect": Command(
        "Show a data set, its split and its augmentation; or what a model is.",
        ["data=photos data.path=birds", "checkpoint=model.onnx"],
        is_composed=True,
    ),
    "evaluate": Command(
        "Score a checkpoint on its own test set or on other data.",
        ["checkpoint=logs/base", "checkpoint=logs/base data=mnist_c"],
    ),
    "predict": Command(
        "Classify new photos. Prints a table, or writes a sheet or sorted folders.",
        [
            "checkpoint=logs/base input=new_photos output=predictions.csv",
            "checkpoint=model.onnx input=inbox output=sorted/ unknown=true",
        ],
        is_composed=True,
    ),
    "export": Command(
        "Write a checkpoint as one ONNX file, which answers without PyTorch.",
        [
            "checkpoint=logs/base output=model.onnx",
            "checkpoint=logs/base output=small.onnx int8=true",
        ],
    ),
    "serve": Command(
        "Answer over HTTP, with a page to drop photos on.",
        ["checkpoint=logs/base", "checkpoint=model.onnx port=8080 unknown=true"],
        is_composed=True,
    ),
    "compare": Command(
        "Rank the runs in the folders given. Of two runs on photos, it also shows what changed.",
        ["logs", "logs/old logs/new output=comparison"],
        ("output", "trust"),
    ),
    "report": Command(
        "Draw the report of a run that was trained with report=false.",
        ["logs/base"],
        ("data", "data_dir", "logger", "trust"),
    ),
    "review": Command(
        "Check a run's doubtful labels, and label new photos, on a local page.",
        ["logs/birds", "logs/birds input=inbox"],
        ("input", "port", "data", "trust"),
    ),
}


def keys_of(name: str) -> list[str]:
    return list(COMMANDS[name].own_keys or CONFIGS[name].declared())


def help_for(name: str, conf: Path) -> str:
    settings, keys = all_settings(), keys_of(name)
    groups = [key for key in keys if settings[key].kind == "group"]
    lines = ["keys:"]
    for key in groups + [key for key in keys if key not in groups]:
        text = (settings | (CONFIGS[name].declared() if name in CONFIGS else {}))[key].help
        if choices := choices_in(conf, key):
            text += f". Choices: {', '.join(choices)}"
        if inner := [each.partition(".")[2] for each in keys_under(key)]:
            text += f". Keys: {', '.join(inner)}"
        indent = {"initial_indent": f"  {key:16}", "subsequent_indent": " " * 18}
        lines.append(textwrap.fill(text, 96, **indent))  # type: ignore[arg-type]
    if groups:
        lines += ["", f"--help {groups[0]} explains the keys of a group."]
    lines += ["", "examples:", *(f"  cnnlab {name} {words}" for words in COMMANDS[name].examples)]
    return "\n".join(lines)


def help_for_group(group: str) -> str:
    settings = all_settings()
    lines = [f"{group}: {settings[group].help}"]
    return "\n".join(lines + [f"  {key:26}{settings[key].help}" for key in keys_under(group)])
