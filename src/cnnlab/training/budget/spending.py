"""A run with a budget and no schedule to fit: search, and make the winner an ordinary run."""

import shutil
from collections.abc import Callable
from dataclasses import replace

from cnnlab.config.duration import seconds_in
from cnnlab.config.plain import to_plain
from cnnlab.config.schema import TrainConfig
from cnnlab.config.variants import with_shipped
from cnnlab.console import console, quietly
from cnnlab.data.build import build_data
from cnnlab.data.photos.module import Photos
from cnnlab.devices.hardware import Hardware
from cnnlab.devices.ranks import own_hardware
from cnnlab.errors import UserError
from cnnlab.evaluation.assessment import describe_data
from cnnlab.models.input_size import with_input_size
from cnnlab.report.terminal import print_data
from cnnlab.runs.folder import BUDGET_NOT_SPENT, EVENT_FILES, RunFolder
from cnnlab.runs.metrics import Budget
from cnnlab.training.budget.search import Search, names_backbones
from cnnlab.training.extras import Extras
from cnnlab.training.inner_runs import discard, inner_folder
from cnnlab.training.preparing import read_data
from cnnlab.training.trainer import quiet_lightning

Train = Callable[[TrainConfig, RunFolder, Extras], None]
_SIZE_BY_SECONDS_A_PHOTO = {0.25: 336, 0.1: 256, 0: 192}
_FASTER_ON_A_GPU = 30


def spend(config: TrainConfig, home: RunFolder, extras: Extras, train: Train) -> None:
    hardware = own_hardware(config.trainer)
    if hardware.placement.ranks > 1:
        raise UserError(
            "budget= searches on one device. Leave out trainer.devices, or name a recipe, such as"
            " recipe=unfreeze, whose schedule it then fits."
        )
    sized = with_input_size(_with_photo_size(config, hardware))
    data = read_data(sized, None, extras.cache)
    print_data(describe_data(data.splits))
    data.model_arguments()  # Refuses a set that cannot be trained on, before any work.

    def hold(winner: TrainConfig, summary: Budget, is_last: bool = False) -> None:
        own = extras if is_last else replace(extras, callbacks=(), loggers=())
        # It has the run's own name, which the report shows.
        draft = inner_folder(config, f"draft/{home.path.name}")
        discard(draft, hardware)
        draft.path.mkdir(parents=True)
        with quietly():
            quick = winner if is_last else replace(winner, report=False, robustness=False)
            train(quick, draft, replace(own, budget=summary))
        if not is_last:
            draft.write_config(to_plain(winner))
            draft.set_state("finished", BUDGET_NOT_SPENT)
        _move(draft, home)

    try:
        with quiet_lightning():
            found = Search(sized, data, hardware, extras.started, hold).run()
        if found:
            console.print("Making the winner's model and report")
            return hold(*found, is_last=True)
    finally:
        for name in ("draft", "partner"):
            discard(inner_folder(config, name), hardware)
    console.print("There are no pretrained weights to be had, so it trains from scratch.")
    train(with_shipped(config, "model=speednet"), home, extras)


def _with_photo_size(config: TrainConfig, hardware: Hardware) -> TrainConfig:
    """Photos are decoded once, as large as the time for each could make use of."""
    if config.data.get("size", 0) is not None:
        return config
    data = build_data(config)
    if not isinstance(data, Photos) or config.model["size"]:
        return config
    seconds = seconds_in(config.budget) / max(1, len(data.manifest.labels))
    seconds *= 1 if hardware.device.type == "cpu" else _FASTER_ON_A_GPU
    size = next(size for least, size in _SIZE_BY_SECONDS_A_PHOTO.items() if seconds >= least)
    if names_backbones(config) and size < 336:
        return config
    return replace(config, data=config.data | {"size": size})


def _move(draft: RunFolder, home: RunFolder) -> None:
    """Each file replaces its earlier one in a single step, and the status comes last."""
    for events in home.path.glob(EVENT_FILES):
        events.unlink()
    files = [file for file in draft.path.rglob("*") if file.is_file()]
    for file in sorted(files, key=lambda file: file.name == "status.json"):
        target = home.path / file.relative_to(draft.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    shutil.rmtree(draft.path)
