"""Building the classifier and the user's callbacks from a config."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import StochasticWeightAveraging

from cnnlab.config.recipe import Recipe
from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import as_list
from cnnlab.config.targets import bind, build, build_nested, call, resolve
from cnnlab.data.images import to_unit_range
from cnnlab.errors import UserError
from cnnlab.models.classifier import Classifier, Loss
from cnnlab.models.freezing import carry_over
from cnnlab.models.optimizers import MakeOptimizer
from cnnlab.models.plain import PlainClassifier
from cnnlab.models.schedules import OwnSchedule
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.training.source_scores import scores_of_source
from cnnlab.training.state import Run


def build_callbacks(config: TrainConfig, folder: RunFolder) -> list[Callback]:
    beside_ours = str(folder.best.parent / "more")  # For a ModelCheckpoint.
    callbacks = [
        build(f"callbacks.{name}", node, dirpath=beside_ours)
        for name, node in config.callbacks.items()
    ]
    callbacks += build_nested("trainer.callbacks", as_list(config.trainer.extra.get("callbacks")))
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise UserError(f"A callback must be a Lightning Callback, and {callback!r} is not.")
    return callbacks


def averages_at_the_end(callbacks: Sequence[Callback]) -> bool:
    return any(isinstance(callback, StochasticWeightAveraging) for callback in callbacks)


def build_classifier(run: Run, callbacks: Sequence[Callback], score: bool = True) -> Classifier:
    """With the weights that it starts from, and its layers frozen."""
    config, data = run.config, run.data
    arguments = dict(config.model) | data.model_arguments()
    if not len(data.splits.test):
        why = "each class has a single photo"
        if run.source:
            why += ", or only photos, copies and subjects that the source checkpoint learnt from"
        raise UserError(f"No images are left for a test set: {why}. Add photos.")
    kind = resolve("model._target_", target := arguments.pop("_target_"))
    if not (isinstance(kind, type) and issubclass(kind, Classifier)):
        raise UserError(
            f"Beside model.network, model._target_ must be a subclass of Classifier, but is"
            f" {target}. For a network of your own, give model=own."
        )
    earlier = run.resumed or run.source
    if "size" in arguments:  # A backbone works at the size chosen for the photos.
        chosen = arguments["size"] or config.data.get("size")
        arguments["size"] = earlier.blueprint.options["size"] if earlier else chosen
    recipe = _recipe_for(run, callbacks)
    torch.manual_seed(config.seed)
    classifier: Classifier = call(
        "model",
        kind,
        **arguments,
        tta=config.tta or False,
        lr=1e-3 if config.lr == "auto" else config.lr,  # The range test comes later.
        recipe=recipe,
        loss=_build_loss(config),
        optimizer=_bind_optimizer(config),
        scheduler=_bind_scheduler(config),
        fresh=not earlier,
    )
    _set_first_weights(run, classifier, score)
    _check_start_scale(classifier, data.augment.start_scale)
    classifier.spare_classes(run.spared_classes)
    classifier.freeze_layers(config.freeze, config.thaw_epoch)
    return classifier


def _recipe_for(run: Run, callbacks: Sequence[Callback]) -> Recipe:
    recipe, splits = run.config.recipe, run.data.splits
    if recipe.patience and not len(splits.val):
        raise UserError("recipe.patience needs a validation set. Raise data.val_fraction.")
    # An epoch at a high rate forgets more than a few rehearsed validation photos show.
    rehearses = splits.rehearsed.get("train") and not recipe.patience
    # Each stage is meant to replace the one before it.
    if rehearses or run.data.stages or averages_at_the_end(callbacks):
        return replace(recipe, keep="last")
    return recipe


def _build_loss(config: TrainConfig) -> Loss:
    if "_target_" not in config.loss:
        raise UserError("loss has no _target_.")
    smoothing = config.recipe.label_smoothing
    return build("loss", config.loss, reduction="none", label_smoothing=smoothing)


def _bind_optimizer(config: TrainConfig) -> MakeOptimizer | None:
    if not config.optimizer:
        return None
    if config.optimizer.get("lr", config.lr) != config.lr:
        raise UserError(f"The rate is lr={config.lr}, so optimizer.lr cannot be another. Give lr=.")
    node = {key: value for key, value in config.optimizer.items() if key != "lr"}
    # Each group of weights has its own rate, but some optimisers insist on a default.
    return bind("optimizer", node, lr=1e-3)


def _bind_scheduler(config: TrainConfig) -> OwnSchedule | None:
    if not config.scheduler:
        return None
    node = dict(config.scheduler)
    for_lightning: dict[str, Any] = {
        key: node.pop(key) for key in ("interval", "monitor", "frequency") if key in node
    }
    return OwnSchedule(bind("scheduler", node), **for_lightning)


def _set_first_weights(run: Run, classifier: Classifier, score: bool) -> None:
    """With `score`, the source of a fine-tuning is scored on the test set, once."""
    splits, finetune = run.data.splits, run.config.finetune
    # The config has been through the check for foreign code.
    trust = [*run.config.trust, classifier.blueprint.network]
    if run.resumed:
        classifier.load_state_dict(run.resumed.content["state_dict"])
        if score and finetune and not run.record.before and Path(finetune).exists():
            source = PlainClassifier.from_checkpoint(Checkpoint.open(finetune), trust)
            run.record.before = scores_of_source(source, run)
    elif run.source:
        trained = PlainClassifier.from_checkpoint(run.source, trust)
        carry_over(trained.network, trained.blueprint.classes, classifier.network, splits.classes)
        run.record.before = scores_of_source(trained, run) if score else None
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
