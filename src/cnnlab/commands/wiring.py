"""Building the objects that a config names, and running a job on its devices."""

import gc
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra

from cnnlab.commands.config import Config, require
from cnnlab.commands.typos import refuse_typos
from cnnlab.errors import UserError, untrusted
from cnnlab.runs import ranks
from cnnlab.runs.folder import RunFolder, checkpoint_file, logs_folder

if TYPE_CHECKING:
    from cnnlab.data.module import ImageData
    from cnnlab.runs.checkpoint import Checkpoint
    from cnnlab.runs.hardware import Hardware


def start_torch(library: str = "lightning.pytorch") -> None:
    """Import a slow library, out of sight of the collector, which would keep scanning it."""
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if library not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(library)
        finally:
            gc.freeze()
            gc.enable()
    from cnnlab.runs.hardware import keep_freed_memory

    keep_freed_memory()


def build(group: str, node: Config, base: type, **more: Any) -> Any:
    """Call a group's `_target_` with its keys. `instantiate` would resolve a `${` in a name."""
    arguments = {key: value for key, value in node.items() if key != "_target_"} | more
    try:
        target = hydra.utils.get_class(node["_target_"])
    except (ImportError, ValueError) as error:
        raise UserError(
            f"Cannot import {group}._target_, {node['_target_']}. Is it on PYTHONPATH?"
        ) from error
    if not issubclass(target, base):
        raise UserError(
            f"{group}._target_ must be a subclass of {base.__name__}, but is {node['_target_']}."
        )
    try:
        inspect.signature(target.__init__).bind(None, **arguments)
    except TypeError as error:
        raise UserError(
            f"The settings under {group} do not fit {target.__name__}: {error}."
        ) from error
    return target(**arguments)


def build_data(config: Config, **more: Any) -> "ImageData":
    from cnnlab.data.augment import Augment
    from cnnlab.data.module import ImageData

    augment = build(
        "augment", config["augment"] | {"_target_": "cnnlab.data.augment.Augment"}, Augment
    )
    node = dict(config["data"])
    if "size" in node and node["size"] is None and config["model"]["network"] == "pretrained":
        from cnnlab.models.pretrained import backbone_settings

        node["size"] = (
            config["model"].get("size") or backbone_settings(config["model"]["name"]).input_size[1]
        )
    if config["data_dir"] is not None:
        more["data_dir"] = config["data_dir"]
    return build(
        "data",
        node,
        ImageData,
        batch_size=config["batch_size"],
        seed=config["seed"],
        augment=augment,
        **more,
    )


def data_settings(checkpoints: list["Checkpoint"]) -> dict[str, Any]:
    """What a data set must know of the checkpoints that will see its images."""
    from cnnlab.data.photos.provenance import Provenance
    from cnnlab.data.rendering import Rendering

    shapes = (checkpoint.blueprint["image_shape"] for checkpoint in checkpoints)
    return {
        "shape": tuple(map(max, zip(*shapes, strict=True))),
        "rendering": Rendering.shared_by([checkpoint.blueprint for checkpoint in checkpoints]),
        "seen": [Provenance.from_record(checkpoint.record) for checkpoint in checkpoints],
    }


def hardware_for(config: Config) -> "Hardware":
    from cnnlab.runs.hardware import choose_hardware

    trainer = config["trainer"]
    return choose_hardware(trainer["accelerator"], trainer["precision"], ranks.own_device(trainer))


def open_checkpoints(config: Config) -> list["Checkpoint"]:
    paths = require(config, "checkpoint", "RUN, a run folder or a .ckpt file")
    files = list(map(checkpoint_file, paths if isinstance(paths, list) else [paths]))
    start_torch("torch")
    from cnnlab.runs.checkpoint import Checkpoint

    checkpoints = list(map(Checkpoint.open, files))
    if any(checkpoint.blueprint["network"] == "pretrained" for checkpoint in checkpoints):
        start_torch("timm")
    return checkpoints


def refuse_foreign_code(stored: Config, trust: list[str], source: Path) -> None:
    """A stored config may come from a stranger, so it runs only our classes and trusted ones."""

    def targets(node: object) -> Iterator[str]:
        if isinstance(node, dict):
            yield from [str(node["_target_"])] if "_target_" in node else []
        for child in (
            node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
        ):
            yield from targets(child)

    # `build` checks that our own names are data sets or classifiers, but not the trainer's.
    named = [
        name
        for group in ("data", "model")
        for name in targets(stored.get(group))
        if not name.startswith("cnnlab.")
    ]
    network = str(stored.get("model", {}).get("network", ""))
    for name in [*named, *targets(stored.get("trainer")), *[network] * ("." in network)]:
        if name not in trust:
            raise untrusted(source, name)


def launch(
    work: Callable[[Config, float], None],
    config: Config,
    words: list[str],
    started: float,
    resume: bool = False,
) -> None:
    """Claim the run folder, and do the work on every device. Sets `run_dir` in the config."""
    refuse_typos(config, resume)
    if "_target_" in config["augment"] and not resume:
        raise UserError("augment takes no _target_. Its keys choose among the built-in effects.")
    logs = logs_folder(config["data"].get("path"))
    if ranks.started_outside():
        start_torch()
        is_leader = ranks.join(config["trainer"])
        folder = RunFolder.new(config["run_dir"], logs, *words) if is_leader else None
        config["run_dir"] = ranks.from_all(folder and str(folder.path))[0]
        with folder.claim(config, resume) if folder else nullcontext():
            ranks.from_all(None)  # No rank goes on unless the claim succeeds.
            work(config, started)
        ranks.leave()
        return
    folder = RunFolder.new(config["run_dir"], logs, *words)
    config["run_dir"] = str(folder.path)
    with folder.claim(config, resume):
        start_torch()
        if len(ranks.local_devices(config["trainer"])) > 1:
            ranks.spawn(work, config["trainer"], config, started)
        else:
            work(config, started)
