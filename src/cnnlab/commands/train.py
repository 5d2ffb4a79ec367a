"""`cnnlab train`: a new run, a fine-tuned one, a resumed one or a sweep."""

import shlex
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from cnnlab.commands import wiring
from cnnlab.commands.config import Config, amend, compose, flatten, with_new_keys
from cnnlab.commands.finetune import for_fine_tuning, inherit_from_source
from cnnlab.commands.overrides import key_of, to_overrides, value_of
from cnnlab.commands.usage import Request
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder, read_config
from cnnlab.runs.ranks import RankDied
from cnnlab.runs.signals import Interrupted

_MAY_CHANGE_ON_RESUME = (
    *("epochs", "report", "robustness", "compile", "trust", "trainer.", "choices.trainer"),
    *("data_dir", "data.path", "data.labels", "data.corrections", "data.encoding", "data.mirrors"),
)


def run(request: Request) -> None:
    typed = {key_of(override): override for override in to_overrides(request)}
    stored_in = next(
        (key for key in ("resume", "config") if key in typed and value_of(typed[key])), None
    )
    if request.multirun:
        if stored_in:
            raise UserError(
                f"{stored_in}= does not go with -m. To continue a sweep, run its command again."
            )
        from cnnlab.commands import sweep

        return sweep.run(request)
    if stored_in == "resume":
        config = resumed_config(RunFolder.holding(value_of(typed["resume"])), request)
    elif stored_in == "config":
        config = _stored(Path(value_of(typed["config"])).expanduser(), request, run_dir=None)
    else:
        request = for_fine_tuning(request)
        config = inherit_from_source(compose(request), request)
    if request.cfg:
        return print(yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    execute(config, request.started, resume=stored_in == "resume", shared={})


def execute(config: Config, started: float, resume: bool, shared: dict[str, Any]) -> None:
    words = [str(config["choices"]["data"]), str(config["choices"]["model"])]
    try:
        wiring.launch(partial(_work, shared), config, words, started, resume)
    except (Interrupted, OSError, RankDied) as stop:
        if config["run_dir"] and Path(config["run_dir"], "config.yaml").exists():
            again = ["cnnlab", "train", f"resume={config['run_dir']}"]
            again += [f"trust=[{','.join(config['trust'])}]"] if config["trust"] else []
            stop.add_note(f"To continue: {shlex.join(again)}")
        raise


def _work(shared: dict[str, Any], config: Config, started: float) -> None:
    wiring.start_torch()
    from cnnlab.commands.training_job import train

    train(config, started, shared)


def _stored(file: Path, request: Request, run_dir: str | None) -> Config:
    stored = read_config(file / "config.yaml" if file.is_dir() else file)
    if "checkpoint" in stored or stored.get("inspected"):
        raise UserError(f"{file} does not come from a training run.")
    config = amend(stored | {"run_dir": run_dir, "trust": []}, request)
    wiring.refuse_foreign_code(stored, config["trust"], file)
    return config


def resumed_config(folder: RunFolder, request: Request) -> Config:
    config = _stored(folder.path, request, str(folder.path))
    before = flatten(with_new_keys(folder.read_config()) | {"run_dir": str(folder.path)})
    for key, value in flatten(config).items():
        if value != before.get(key) and not key.startswith(_MAY_CHANGE_ON_RESUME):
            raise UserError(
                f"{key} cannot change on resume: the run has {key}={before.get(key)}. To go on from"
                f" its weights with other settings, use finetune={folder.path}"
            )
    if config["epochs"] < before["epochs"] or (
        config["epochs"] != before["epochs"] and before.get("data.sequential")
    ):
        raise UserError(
            f"epochs cannot become {config['epochs']} on resume: the run has {before['epochs']}."
        )
    return config
