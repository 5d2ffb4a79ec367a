"""Building the classifier and the user's callbacks from a config."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import StochasticWeightAveraging
from torch.optim.lr_scheduler import ReduceLROnPlateau

from cnnlab.config.recipe import Recipe
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import as_list
from cnnlab.config.targets import (
    bind,
    build,
    build_nested,
    call,
    check_call,
    in_run_dir,
    parameters_of,
    resolve,
)
from cnnlab.data.images import to_unit_range
from cnnlab.errors import UserError
from cnnlab.models.classifier import Classifier, Loss
from cnnlab.models.freezing import carry_over
from cnnlab.models.optimizers import MakeOptimizer
from cnnlab.models.schedules import OwnSchedule
from cnnlab.runs.folder import RunFolder
from cnnlab.tasks.task import Task
from cnnlab.training.state import Run

NEEDS_VALIDATION = "needs a validation set. Raise data.val_fraction, and leave out final=true."


def build_callbacks(config: TrainConfig, folder: RunFolder) -> list[Callback]:
    beside_ours = str(folder.best.parent / "more")  # For a ModelCheckpoint.
    named = in_run_dir(config.callbacks, folder.path).items()
    callbacks = [build(f"callbacks.{name}", node, dirpath=beside_ours) for name, node in named]
    listed = in_run_dir(as_list(config.trainer.extra.get("callbacks")), folder.path)
    callbacks += build_nested("trainer.callbacks", listed)
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise UserError(f"A callback must be a Lightning Callback, and {callback!r} is not.")
    return callbacks


def averages_at_the_end(callbacks: Sequence[Callback]) -> bool:
    return any(isinstance(callback, StochasticWeightAveraging) for callback in callbacks)


def build_classifier(run: Run, callbacks: Sequence[Callback]) -> Classifier:
    """With the weights that it starts from, and its layers frozen."""
    config, data = run.config, run.data
    arguments = dict(config.model) | data.model_arguments()
    if not (len(data.splits.test) or config.final):
        why = "each class has a single photo"
        if run.source:
            why += ", or only photos, copies and subjects that the source checkpoint learnt from"
        raise UserError(f"No images are left for a test set: {why}. Add photos.")
    kind = _classifier_class(arguments.pop("_target_"))
    earlier = run.resumed or run.source
    if "size" in arguments:  # A backbone works at the size chosen for the photos.
        chosen = arguments["size"] or config.data.get("size")
        if isinstance(arguments.get("name"), list) and isinstance(chosen, list):
            chosen = arguments["size"]  # The photos' [height,width] is not a size for each.
        arguments["size"] = earlier.blueprint.options["size"] if earlier else chosen
    if arguments["network"] == "pretrained":
        arguments["head"] = earlier.blueprint.options["head"] if earlier else config.head
        arguments |= {"tuned": True} if config.partner else {}
    torch.manual_seed(config.seed)
    training = {
        "tta": config.tta or False,
        "lr": 1e-3 if config.lr == "auto" else config.lr,  # The range test comes later.
        "recipe": _recipe_for(run, callbacks),
        "loss": _build_loss(config, data.splits.task),
        "optimizer": _bind_optimizer(config),
        "scheduler": _bind_scheduler(run),
    }
    for key in training.keys() & arguments.keys():
        raise UserError(
            f"model.{key} is not the network's to set. Give it as {key}, without model."
        )
    classifier: Classifier = call("model", kind, **arguments, **training, fresh=not earlier)
    _set_first_weights(run, classifier)
    _check_start_scale(classifier, data.augment.start_scale)
    if data.augment.transform:  # It may refuse the images, which should not leave a run behind.
        sample = torch.from_numpy(data.splits.train[:2].load())
        data.augment(sample, mirrored=torch.zeros(2, dtype=torch.bool))
    classifier.spare_classes(run.spared_classes)
    classifier.freeze_layers(config.freeze, config.thaw_epoch)
    return classifier


def _classifier_class(target: str) -> type[Classifier]:
    kind = resolve("model._target_", target)
    if not (isinstance(kind, type) and issubclass(kind, Classifier)):
        raise UserError(
            "Beside model.network, model._target_ must be a subclass of Classifier, but is"
            f" {target}. For a network of your own, give model=own."
        )
    for method in ("forward", "preprocess", "embed", "logits_of", "predict", "predict_batch"):
        if getattr(kind, method) is not getattr(Classifier, method):
            raise UserError(
                f"{target} overrides {method}, which would be lost: a checkpoint rebuilds only the"
                " network. Make that change in a network of your own."
            )
    return kind


def _recipe_for(run: Run, callbacks: Sequence[Callback]) -> Recipe:
    recipe, splits = run.config.recipe, run.data.splits
    if recipe.patience and not len(splits.val):
        raise UserError(f"recipe.patience {NEEDS_VALIDATION}")
    # An epoch at a high rate forgets more than a few rehearsed validation photos show.
    rehearses = splits.rehearsed.get("train") and not recipe.patience
    # Each stage is meant to replace the one before it.
    if rehearses or run.data.stages or averages_at_the_end(callbacks):
        return replace(recipe, keep="last")
    return recipe


def _build_loss(config: TrainConfig, task: Task) -> Loss:
    if "_target_" not in config.loss:
        raise UserError("loss has no _target_.")
    node, smoothing = dict(config.loss), config.recipe.label_smoothing
    node["_target_"] = task.own_losses.get(node["_target_"], node["_target_"])
    for key in ("weight", "pos_weight"):  # PyTorch's losses want the classes' as a tensor.
        if isinstance(node.get(key), list):
            node[key] = torch.tensor(node[key], dtype=torch.float32)
    return build("loss", node, reduction="none", label_smoothing=smoothing)


def _bind_optimizer(config: TrainConfig) -> MakeOptimizer | None:
    if not config.optimizer:
        return None
    # Each group of weights has its own rate, but some optimisers insist on a default.
    optimizer = bind("optimizer", config.optimizer, lr=1e-3)
    check_call("optimizer", optimizer, "the weights")
    return optimizer


def _bind_scheduler(run: Run) -> OwnSchedule | None:
    config = run.config
    if not config.scheduler:
        return None
    node = dict(config.scheduler)
    for_lightning: dict[str, Any] = {
        key: node.pop(key) for key in ("interval", "monitor", "frequency") if key in node
    }
    scheduler = bind("scheduler", node)
    check_call("scheduler", bind("scheduler", node, total_steps=1), "the optimiser")
    schedule = OwnSchedule(scheduler, **for_lightning)
    watches = scheduler.func is ReduceLROnPlateau and schedule.monitor.startswith("val")
    if watches and not len(run.data.splits.val):
        raise UserError(f"This scheduler {NEEDS_VALIDATION}")
    is_extended = run.resumed and config.epochs != run.folder.read_config()["epochs"]
    if is_extended and "total_steps" in parameters_of(scheduler):
        raise UserError(
            "epochs cannot change on resume, as this scheduler was made for the run's length. To go"
            f" on from its weights, use finetune={run.folder.path}"
        )
    return schedule


def _set_first_weights(run: Run, classifier: Classifier) -> None:
    splits = run.data.splits
    if run.resumed:
        classifier.load_state_dict(run.resumed.content["state_dict"])
    elif run.source:
        source = run.model_in(run.source)
        carry_over(source.network, source.blueprint.classes, classifier.network, splits.classes)
    elif classifier.awaits_sample:
        sample = splits.train.spread(max(16, 2**19 // classifier.pixels_per_image))
        classifier.adapt_to(to_unit_range(torch.from_numpy(sample.load())))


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
