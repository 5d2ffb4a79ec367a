"""Assembling a training run from its config. Imported only once the config has been checked."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra
import torch

from cnnlab.commands import wiring
from cnnlab.commands.adapting import leave_out_harmful_augmentations, meet_source
from cnnlab.commands.config import Config, recipe_of
from cnnlab.commands.lineage import ancestors_of
from cnnlab.data.images import Splits, to_unit_range
from cnnlab.data.module import ImageData
from cnnlab.data.photos.provenance import Provenance
from cnnlab.errors import UserError
from cnnlab.models.classifier import Classifier
from cnnlab.models.freezing import carry_over
from cnnlab.report.terminal import print_data, print_model
from cnnlab.runs.assessment import describe_data
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.hardware import Hardware
from cnnlab.runs.summary import count_parameters, summarize
from cnnlab.runs.training import Training, score_by_name, score_on_earlier_tests
from cnnlab.runs.unseen import unknown_overlap


def train(config: Config, started: float, shared: dict[str, Splits]) -> None:
    """`shared` holds the data that was read last, for the next trial of a sweep."""
    folder, hardware = RunFolder(Path(config["run_dir"])), wiring.hardware_for(config)
    resumed = _last_checkpoint(folder)
    source = Checkpoint.open(config["finetune"]) if config["finetune"] and not resumed else None
    data = _read_data(config, resumed, source, shared)
    record = resumed.record if resumed else _new_record(data, source)
    lineage: list[Splits] = []
    spared: list[int] = []
    if config["finetune"] and (earlier := resumed or source):
        lineage, spared = meet_source(config, data, record, earlier, is_new=not resumed)
    if resumed and record["fingerprint"] != data.splits.fingerprint():
        raise UserError(
            "The data has changed since this run began. Start a new run with"
            f" finetune={folder.path}"
        )
    leave_out_harmful_augmentations(data, record, is_new=not resumed)
    print_data(describe_data(data.splits))
    classifier = _classifier(config, data, resumed, source)
    if not len(data.splits.test):
        why = "each class has a single photo"
        if source:
            why += ", or only photos, copies and subjects that the source checkpoint learnt from"
        raise UserError(f"No images are left for a test set: {why}. Add photos.")
    _check_start_scale(classifier, data.augment.start_scale)
    classifier.spare_classes(spared)
    classifier.freeze_layers(config["freeze"], config["thaw_epoch"])
    print_model(
        summarize(classifier), count_parameters(classifier), hardware.describe()["hardware"]
    )

    # A run that a callback or a limit ended early goes on only if it is given more to do.
    is_done = folder.state == "finished" and all(
        record.get("config", {}).get(key) == config[key] for key in ("epochs", "trainer")
    )
    record |= {"config": config, "fingerprint": data.splits.fingerprint()}
    if source:
        record["before"] = _scores_of_source(source, data, lineage, hardware)
    settings = config["trainer"]
    if "_target_" in json.dumps(settings):
        settings = hydra.utils.instantiate(settings, _convert_="all")
    training = Training(
        config, folder, hardware, data, classifier, record, started - record["seconds"], lineage
    )
    try:
        training.run(settings, source.blueprint["classes"] if source else [], is_done)
    except torch.OutOfMemoryError as error:
        raise UserError("The GPU ran out of memory. Lower batch_size or data.size.") from error


def _last_checkpoint(folder: RunFolder) -> Checkpoint | None:
    if folder.last.exists():
        return Checkpoint.open(folder.last)
    # Only a kill between the first epoch's two saves leaves a best.ckpt that may be replaced.
    if folder.best.exists() and (
        folder.state == "finished" or len(Checkpoint.open(folder.best).record["history"]) > 1
    ):
        raise UserError(
            f"{folder.last} is missing, so the run cannot go on. To start from its best weights,"
            f" use finetune={folder.path}"
        )
    return None


def _read_data(
    config: Config, resumed: Checkpoint | None, source: Checkpoint | None, shared: dict[str, Splits]
) -> ImageData:
    earlier = resumed or source
    data = wiring.build_data(config, **(wiring.data_settings([earlier]) if earlier else {}))
    size = data.shape or getattr(data, "size", None)
    key = repr((config["data"], data.location, size, config["finetune"], resumed and resumed.path))
    if key not in shared:
        shared.clear()
        shared[key] = replace(data.splits, caveats=data.splits.caveats + unknown_overlap(data.seen))
    data.splits = shared[key]
    return data


def _classifier(
    config: Config, data: ImageData, resumed: Checkpoint | None, source: Checkpoint | None
) -> Classifier:
    node, recipe = dict(config["model"]), recipe_of(config)
    weights = node.pop("weights", None)
    if "size" in node:  # A backbone works at the size chosen for the photos.
        earlier = resumed or source
        chosen = node["size"] or config["data"].get("size")
        node["size"] = earlier.blueprint["options"]["size"] if earlier else chosen
    if recipe.patience and not len(data.splits.val):
        raise UserError("recipe.patience needs a validation set. Raise data.val_fraction.")
    # Each stage is meant to replace the one before it. And an epoch at a high rate forgets more
    # than a few rehearsed validation photos show, while the last has settled.
    if data.stages or (data.splits.rehearsed.get("train") and not recipe.patience):
        recipe = replace(recipe, keep="last")
    torch.manual_seed(config["seed"])
    classifier = wiring.build(
        "model",
        node,
        Classifier,
        **data.model_arguments(),
        tta=config["tta"] or False,
        recipe=recipe,
    )
    network = classifier.network
    if resumed:
        classifier.load_state_dict(resumed.content["state_dict"])
    elif source:
        trained = source.classifier([classifier.blueprint.network])
        carry_over(trained.network, trained.blueprint.classes, network, data.splits.classes)
    elif hasattr(network, "load_weights"):
        network.load_weights(weights)
        network.to(memory_format=torch.channels_last)
    elif hasattr(network, "adapt"):
        sample = data.splits.train.spread(max(16, 2**19 // classifier.pixels_per_image))
        network.adapt(classifier.preprocess(to_unit_range(torch.from_numpy(sample.load()))))
    return classifier


def _check_start_scale(classifier: Classifier, scale: float) -> None:
    if scale < 1:
        height, width, channels = classifier.blueprint.image_shape
        sides = [round((classifier.blueprint.crop or side) * scale) for side in (height, width)]
        try:
            classifier.eval()(torch.zeros(1, channels, *sides))
        except RuntimeError as error:
            raise UserError(
                "augment.start_scale needs a network that takes any size, such as speednet."
            ) from error


def _new_record(data: ImageData, source: Checkpoint | None) -> dict[str, Any]:
    inherited = source.record if source else {}
    provenance = data.seen[0] if data.seen else Provenance()
    return {
        "history": [],
        "seconds": 0.0,
        "before": None,
        "corrupted": bool(inherited.get("corrupted")) or data.splits.train.corruptions is not None,
        "provenance": provenance.after_training_on(data.splits, data.sources).to_record(),
        "ancestors": ancestors_of(source) if source else [],
        "left_out": dict(inherited.get("left_out", {})),
    }


def _scores_of_source(
    source: Checkpoint, data: ImageData, lineage: list[Splits], hardware: Hardware
) -> dict[str, Any]:
    splits, trained = data.splits, source.classifier([source.blueprint["network"]])
    before = score_by_name(trained, splits.without_overlap().test, splits.classes, hardware)
    if data.stages and len(splits.val):
        on_validation = score_by_name(trained, splits.val, splits.classes, hardware)
        before["val_corruptions"] = on_validation["corruptions"]
    if earlier := score_on_earlier_tests(trained, lineage, hardware):
        before["source_test"] = earlier
    return before
