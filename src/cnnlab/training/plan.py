"""From a request to the config of a run. Only opening a source checkpoint imports PyTorch."""

from dataclasses import replace
from pathlib import Path

from cnnlab.config.compose import compose
from cnnlab.config.files import check_input_files
from cnnlab.config.inherit import SourceSettings, inherit, with_stored_data_keys
from cnnlab.config.overrides import from_values
from cnnlab.config.plain import from_plain, to_plain
from cnnlab.config.request import Request
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import Node, as_list
from cnnlab.config.stored import amend, check_resumable
from cnnlab.config.trust import foreign_code, refuse_foreign_code
from cnnlab.errors import UserError
from cnnlab.runs.folder import RunFolder, read_config
from cnnlab.runs.opening import open_checkpoints


def training_config(request: Request) -> TrainConfig:
    """Of a resumed run, a repeated one, or a new one."""
    if run := request.value("resume"):
        config = resumed_config(RunFolder.holding(run), request)
    elif file := request.value("config"):
        config = _amended(Path(file).expanduser(), request, run_dir=None)
    else:
        request = for_fine_tuning(request)
        config = new_config(compose(request), request)
    if not request.cfg:
        check_input_files(config)
        if config.run_dir and not config.resume:
            folder = RunFolder(Path(config.run_dir))
            if folder.was_left_by_this_job:
                trust = [*config.trust, *foreign_code(to_plain(config))]  # It was typed again.
                return resumed_config(folder, request.with_only(from_values({"trust": trust})))
            folder.refuse_if_used()
    return config


def new_config(composed: Node, request: Request) -> TrainConfig:
    config = from_plain(TrainConfig, composed)
    if config.finetune is not None:
        config = _fine_tuning(config, composed, request)
    elif config.is_search and "model.name" in request.keys:
        # A list is never taken for the default, which leaves the search a free hand.
        config = replace(config, model=config.model | {"name": as_list(config.model["name"])})
    has_own_epochs = request.keys & {"epochs", "experiment"} or request.config_dir
    return replace(config, epochs=1) if config.is_closed_form and not has_own_epochs else config


def _fine_tuning(config: TrainConfig, composed: Node, request: Request) -> TrainConfig:
    if not config.finetune:
        raise UserError("Give finetune=RUN: this experiment starts from a trained model.")
    (source,) = open_checkpoints(config.finetune)
    blueprint = source.blueprint
    model = {
        "network": blueprint.network,
        "symmetric": blueprint.symmetric,
        "keras": blueprint.keras,
    }
    preprocessing = {"crop": blueprint.crop, "standardize": blueprint.standardize}
    inherited = SourceSettings(
        source.path, model | blueprint.options, preprocessing, source.record.config
    )
    return inherit(composed, inherited, request)


def resumed_config(folder: RunFolder, request: Request) -> TrainConfig:
    here = str(folder.path)
    config = _amended(folder.path, request, run_dir=here)
    if config.run_dir != here:
        raise UserError(f"run_dir cannot change on resume: the run goes on in {here}.")
    check_resumable(from_plain(TrainConfig, folder.read_config()), config)
    return replace(config, resume=here)


def for_fine_tuning(request: Request) -> Request:
    """The request with the recipe that suits its source, and with data keys that Hydra accepts."""
    if "finetune" not in request.keys or "experiment" in request.keys:
        return request
    request = with_stored_data_keys(request)
    if "recipe" in request.keys:
        return request
    if not request.multirun:  # A typing error should show before PyTorch is imported.
        check_input_files(from_plain(TrainConfig, compose(request.adding("recipe=finetune"))))
    paths = request.values("finetune")
    blueprints = [each.blueprint for each in open_checkpoints(paths)] if all(paths) else []
    if {each.network for each in blueprints} != {"pretrained"}:
        is_mnist_c = request.values("data") == ["mnist_c"] and not request.value("data.sequential")
        return request.adding("recipe=adapt" if is_mnist_c else "recipe=finetune")
    # On a pretrained backbone, the rate of `finetune` ends below training the head alone. No one
    # rate suits several, and training them all would take many times as long as making them did.
    has_several = any(len(as_list(each.options["name"])) > 1 for each in blueprints)
    return request.adding("recipe=probe" if has_several else "recipe=unfreeze")


def _amended(file: Path, request: Request, run_dir: str | None) -> TrainConfig:
    stored = read_config(file / "config.yaml" if file.is_dir() else file)
    if stored["command"] != TrainConfig.command:
        raise UserError(f"{file} does not come from a training run.")
    anew: Node = {"run_dir": run_dir, "trust": []}
    # A budget stores these two, and they must not undo what the user now asks for.
    if request.value("final") and stored.get("folds") is False:
        anew["folds"] = "auto"
    if request.keys & {"epochs", "budget"} and request.value("epochs") != stored.get("epochs"):
        anew["stop_step"] = None
    if request.keys & {"min_recall", "min_precision"}:  # A new goal replaces the old one whole.
        anew |= {"positive": None, "min_recall": None, "min_precision": None}
    config = from_plain(TrainConfig, amend(stored | anew, request))
    # A group that was typed anew is the user's own, and the stored one does not run.
    replaced = request.keys & {"logger", "callbacks", "augment"}
    refuse_foreign_code({k: v for k, v in stored.items() if k not in replaced}, config.trust, file)
    return config
