"""Runs within a run: the model of a fold, and the backbone that is fine-tuned for a committee."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import torch

from cnnlab.config.plain import to_plain
from cnnlab.config.schema import TrainConfig
from cnnlab.config.variants import partner_config
from cnnlab.console import console, quietly
from cnnlab.data.images import Splits
from cnnlab.devices.hardware import Hardware
from cnnlab.devices.ranks import barrier
from cnnlab.models.classifier import Classifier
from cnnlab.models.plain import PlainClassifier
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.training.budget.schedule import MOST_EPOCHS, fit_schedule
from cnnlab.training.build import build_callbacks, build_classifier
from cnnlab.training.features import Features
from cnnlab.training.fitting import fit
from cnnlab.training.heads import kernel_head_of, prepare_features
from cnnlab.training.preparing import prepare_run
from cnnlab.training.range_test import choose_lr
from cnnlab.training.state import Run


def inner_folder(config: TrainConfig, name: str) -> RunFolder:
    return RunFolder(Path(str(config.run_dir), ".cnnlab", name))


def discard(folder: RunFolder, hardware: Hardware) -> None:
    barrier()
    if hardware.is_leader:
        shutil.rmtree(folder.path, ignore_errors=True)
    barrier()


def train_inner(
    config: TrainConfig,
    folder: RunFolder,
    splits: Splits,
    hardware: Hardware,
    most_epochs: int = MOST_EPOCHS,
) -> tuple[Run, PlainClassifier]:
    """A new run on these splits, with no loggers or scores, and its best model, uncalibrated."""
    discard(folder, hardware)
    config = replace(config, run_dir=str(folder.path), resume=None, folds="auto")
    config = replace(config, positive=None, min_recall=None, min_precision=None)
    config = replace(config, final=config.final and not len(splits.test))
    run = prepare_run(config, folder, hardware, time.perf_counter(), splits=splits)
    callbacks = build_callbacks(config, folder)
    classifier = build_classifier(run, callbacks)
    if hardware.is_leader:
        folder.write_config(to_plain(config))
    features = start_model(run, classifier)
    fit_schedule(run, classifier, features, most_epochs=most_epochs)
    choose_lr(run, classifier, features)
    fit(run, classifier, callbacks, [])
    barrier()
    return run, run.model_in(Checkpoint.open(folder.best), temperature=1.0, per_tag=None)


def start_model(run: Run, classifier: Classifier) -> Features:
    """Give a backbone's head its first weights, with those of a fine-tuned partner blended in."""
    head = kernel_head_of(classifier)
    if not (run.config.partner and head) or run.resumed:
        return prepare_features(run, classifier)
    partner = _partner(run)
    first = classifier.network.get_submodule("backbone.0.backbone")
    first.load_state_dict(partner.network.get_submodule("backbone").state_dict())
    features = prepare_features(run, classifier)
    theirs, weights = partner.network.get_submodule("head"), run.config.partner["weights"]
    with torch.no_grad():
        head.weight.mul_(weights[1])[:, : head.direct] = weights[0] * theirs.get_parameter("weight")
        head.bias.mul_(weights[1]).add_(weights[0] * theirs.get_parameter("bias").to(head.bias))
    return features


def _partner(run: Run) -> PlainClassifier:
    """A budget's search leaves it trained."""
    folder = inner_folder(run.config, "partner")
    if folder.state == "trained":
        return run.model_in(Checkpoint.open(folder.best))
    config = partner_config(run.config, run.config.partner["settings"])
    console.print(f"Fine-tuning {config.model['name']}")
    with quietly():
        partner = train_inner(config, folder, run.as_read, run.hardware)[1]
    discard(folder, run.hardware)
    return partner
