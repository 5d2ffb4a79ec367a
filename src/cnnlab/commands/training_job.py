"""Assembling a training run from its config. Imported only once the config has been checked."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra
import torch

from cnnlab.commands import wiring
from cnnlab.commands.config import Config, recipe_of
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
from cnnlab.runs.training import Training, score_by_name
from cnnlab.runs.unseen import unknown_overlap


def train(config: Config, started: float, shared: dict[str, Splits]) -> None:
    """`shared` holds the data that was read last, for the next trial of a sweep."""
    folder, hardware = RunFolder(Path(config["run_dir"])), wiring.hardware_for(config)
    resumed = Checkpoint.open(folder.last) if folder.last.exists() else None
    source = Checkpoint.open(config["finetune"]) if config["finetune"] and not resumed else None
    data = _read_data(config, resumed, source, shared)
    print_data(describe_data(data.splits))
    classifier = _classifier(config, data, resumed, source)
    if not len(data.splits.test):
        why = "each class has a single photo"
        if source:
            why += ", or only photos, copies and subjects that the source checkpoint learnt from"
        raise UserError(f"No images are left for a test set: {why}. Add photos.")
    _check_start_scale(classifier, data.augment.start_scale)
    classifier.freeze_layers(config["freeze"], config["thaw_epoch"])
    print_model(
        summarize(classifier), count_parameters(classifier), hardware.describe()["hardware"]
    )

    record = resumed.record if resumed else _new_record(config, data, source, hardware)
    if record["fingerprint"] != data.splits.fingerprint():
        raise UserError(
            "The data has changed since this run began. Start a new run with"
            f" finetune={folder.path}"
        )
    record["config"] = config
    settings = config["trainer"]
    if "_target_" in json.dumps(settings):
        settings = hydra.utils.instantiate(settings, _convert_="all")
    training = Training(
        config, folder, hardware, data, classifier, record, started - record["seconds"]
    )
    try:
        training.run(settings, source.blueprint["classes"] if source else [])
    except torch.OutOfMemoryError as error:
        raise UserError("The GPU ran out of memory. Lower batch_size or data.size.") from error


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
    if data.stages:  # Each stage is meant to replace the one before it.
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


def _new_record(
    config: Config, data: ImageData, source: Checkpoint | None, hardware: Hardware
) -> dict[str, Any]:
    splits, before = data.splits, None
    if source:
        trained = source.classifier([source.blueprint["network"]])
        before = score_by_name(trained, splits.without_overlap().test, splits.classes, hardware)
        if data.stages and len(splits.val):
            before["val_corruptions"] = score_by_name(
                trained, splits.val, splits.classes, hardware
            )["corruptions"]
    inherited = data.seen[0] if data.seen else Provenance()
    was_corrupted = bool(source and source.record.get("corrupted"))
    return {
        "history": [],
        "seconds": 0.0,
        "fingerprint": splits.fingerprint(),
        "before": before,
        "corrupted": was_corrupted or splits.train.corruptions is not None,
        "provenance": inherited.after_training_on(splits, data.sources).to_record(),
    }
