"""The LightningModule around every network."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torchmetrics import Metric

from cnnlab.batch import as_batch
from cnnlab.config.recipe import Recipe
from cnnlab.config.targets import parameters_of
from cnnlab.models.metrics import HeldOutMetrics, TrainingMetrics
from cnnlab.models.optimizers import MakeOptimizer, build_optimizer
from cnnlab.models.plain import PlainClassifier
from cnnlab.models.protocols import Adaptive, as_backbone
from cnnlab.models.schedules import OwnSchedule, RecipeSchedule, recipe_schedule
from cnnlab.runs.checkpoint import Checkpoint, add_blueprint
from cnnlab.runs.history import curve_name

Loss = Callable[[Tensor, Tensor], Tensor]  # Logits and labels to each image's loss, or their mean.


class Classifier(PlainClassifier, LightningModule):
    """A `PlainClassifier` that trains, from our DataModules or from any `(images, labels)` loader.

    `loss`, `optimizer` and `scheduler` replace those of the `recipe`. Without `fresh`, the caller
    will load the weights, so none are fetched. Callbacks can monitor `train_loss`,
    `train_accuracy`, `val_loss`, `val_accuracy` and `val_f1`.
    """

    _classes_in_loss: Tensor | None

    def __init__(
        self,
        network: str,
        classes: Sequence[str],
        image_shape: Sequence[int],
        *,
        lr: float = 1e-3,
        recipe: Recipe | None = None,
        loss: Loss | None = None,
        optimizer: MakeOptimizer | None = None,
        scheduler: OwnSchedule | Callable[..., Any] | None = None,
        fresh: bool = True,
        **settings: Any,
    ) -> None:
        weights = settings.pop("weights", None) if network == "pretrained" else None
        super().__init__(network, classes, image_shape, **settings)
        self.lr, self.recipe = lr, recipe or Recipe()
        self.save_hyperparameters({"network": network, "lr": lr, "recipe": asdict(self.recipe)})
        self.loss = loss or partial(self.task.losses, smoothing=self.recipe.label_smoothing)
        self.make_optimizer = optimizer
        self.schedule = OwnSchedule(scheduler) if callable(scheduler) else scheduler
        self.compiled: Callable[[Tensor], Tensor] | None = None
        self.register_buffer("_classes_in_loss", None, persistent=False)

        self.train_metrics = TrainingMetrics(self.task)
        self.val_metrics = HeldOutMetrics(self.task, len(classes))  # Testing uses them too.
        self.val_scores: dict[str, float] = {}  # Of this epoch, over all ranks.
        self.confusion_matrix: Tensor | None = None  # Of the last validation; rows are true.
        self.last_lr = self._configured_lr = lr

        if fresh and network == "pretrained":
            self.network.load_weights(weights)  # type: ignore[operator]
        self.awaits_sample = fresh and isinstance(self.network, Adaptive)

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path,
        map_location: torch.device | str | None = None,
        *,
        strict: bool | None = None,
        weights_only: bool | None = None,
        trust: Collection[str] = (),
        **changes: Any,
    ) -> Self:
        """Open a `.ckpt` file or a run folder. Lightning's own would import what the file names.

        Whatever `strict` and `weights_only` say, the network must fit and the file be plain data.
        """
        checkpoint = Checkpoint.open(checkpoint_path)
        stored = checkpoint.content.get("hyper_parameters") or checkpoint.record.config or {}
        # The arguments that a subclass adds come back too, if it has saved them.
        added = parameters_of(cls.__init__).keys() - parameters_of(Classifier.__init__).keys()
        arguments = {key: stored[key] for key in stored.keys() & {"lr", *added}}
        if "recipe" in stored:
            arguments["recipe"] = Recipe(**stored["recipe"])
        classifier = cls.from_checkpoint(checkpoint, trust, fresh=False, **arguments | changes)
        return classifier.to(map_location)

    def adapt_to(self, images: Tensor) -> None:
        """Show a new network that asks for it a sample of the training images."""
        if self.awaits_sample and isinstance(self.network, Adaptive):
            with torch.no_grad(), torch.autocast(images.device.type, enabled=False):
                self.network.adapt(self.preprocess(images))
        self.awaits_sample = False

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self.awaits_sample = False
        return super().load_state_dict(*args, **kwargs)

    def spare_classes(self, spared: Sequence[int]) -> None:
        """Leave these classes out of the training loss, which would otherwise unlearn them."""
        in_loss = [n for n in range(len(self.blueprint.classes)) if n not in spared]
        self._classes_in_loss = torch.tensor(in_loss) if spared else None

    def configure_optimizers(self) -> Any:
        dtype = torch.bfloat16 if self.trainer.precision.startswith("bf16") else torch.float32
        others = [v for name, v in self.named_parameters() if not name.startswith("network.")]
        optimizer = build_optimizer(
            self.network, self.lr, self.recipe, dtype, self.make_optimizer, others
        )
        self._configured_lr = self.lr
        if self.schedule:
            schedule = self.schedule.configure(optimizer, self.trainer)
        else:
            schedule = recipe_schedule(self.recipe, optimizer, self.trainer)
        return {"optimizer": optimizer, "lr_scheduler": schedule}

    def on_train_start(self) -> None:
        for each in self.trainer.lr_scheduler_configs:
            if isinstance(each.scheduler, RecipeSchedule):
                each.scheduler.scale(
                    self.lr / self._configured_lr
                )  # As LearningRateFinder sets it.
                each.scheduler.move_to(self.global_step)

    def on_train_epoch_start(self) -> None:
        self.train_metrics.reset()
        self.val_scores = {}
        self.train()  # `fit` keeps the mode that a module came in.
        self._hold_frozen(self.thaw_epoch is None or self.current_epoch < self.thaw_epoch)
        held: tuple[type, ...] = ()
        if self.recipe.fixed_statistics and as_backbone(self.network):
            held = (nn.BatchNorm2d,)  # The head was fitted to the features that these give.
        elif self._classes_in_loss is not None:
            held = (nn.BatchNorm1d, nn.BatchNorm2d)
        for layer in self.network.modules():
            if isinstance(layer, held):
                layer.training = False

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        if self.awaits_sample:
            self.adapt_to(as_batch(batch).inputs)
        self.last_lr = max(float(group["lr"]) for group in self.trainer.optimizers[0].param_groups)

    def training_step(self, batch: Any, batch_idx: int = 0) -> Tensor:
        batch = as_batch(batch)
        use_compiled = self.compiled and not batch.is_features
        logits = self.compiled(batch.inputs) if use_compiled else self.logits_of(batch)  # type: ignore[misc]
        self.train_metrics.update(logits.detach(), batch)
        labels = self.task.for_loss(batch.labels, self._classes_in_loss)
        if self._classes_in_loss is not None:
            logits = logits[:, self._classes_in_loss]
        losses = self._losses(logits, labels)
        if batch.kept is not None:
            losses = self._losses(logits, labels.roll(1, 0)).lerp(losses, batch.kept)
        return (losses * batch.weights).sum()

    def _losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        losses = self.loss(logits, labels)
        return losses.mean(1) if losses.ndim > 1 else losses  # One for each tag.

    def on_train_epoch_end(self) -> None:
        self._log_epoch(self.train_metrics.scalars("train"), lr=self.last_lr)

    def epoch_scores(self) -> dict[str, float]:
        """The figures of the epoch that is ending. Every rank must ask for them."""
        train = _computed(self.train_metrics.scalars("train"))
        return {"lr": self.last_lr} | train | self.val_scores

    def on_validation_epoch_start(self) -> None:
        self.val_metrics.reset()

    def validation_step(self, batch: Any, batch_idx: int = 0) -> None:
        batch = as_batch(batch)
        self.val_metrics.update(self.logits_of(batch), batch)

    def on_validation_epoch_end(self) -> None:
        if (matrix := self.val_metrics.confusion_matrix) is not None and matrix.update_called:
            self.confusion_matrix = matrix.compute()
        self.val_scores = _computed(self.val_metrics.scalars("val"))
        self._log_epoch(self.val_metrics.scalars("val"))

    def on_test_epoch_start(self) -> None:
        self.val_metrics.reset()

    def test_step(self, batch: Any, batch_idx: int = 0) -> None:
        batch = as_batch(batch)
        self.val_metrics.update(self.task.logits(self.predict_batch(batch).final), batch)

    def on_test_epoch_end(self) -> None:
        self.log_dict(self.val_metrics.scalars("test"))

    def predict_step(self, batch: Any, batch_idx: int = 0) -> Tensor:
        """(N, classes) probabilities, with the checkpoint's temperature and TTA."""
        batch = as_batch(batch)
        return self.predict_batch(batch).final.exp()[batch.weights > 0]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        add_blueprint(checkpoint, self.blueprint)
        # A subclass's `save_hyperparameters` also takes objects, which no safe loader would open.
        plain = {name: value for name, value in self.hparams.items() if _is_plain(value)}
        checkpoint["hyper_parameters"] = plain | {"lr": self.lr, "recipe": asdict(self.recipe)}

    def _log_epoch(self, metrics: dict[str, Metric], **more: float) -> None:
        """Log for callbacks, and as curves for loggers, whose step is the epoch."""
        self.log_dict(metrics, logger=False)
        # Not through `self.log`, where these would take a tenth of a small set's epoch.
        curves = {curve_name(name): value for name, value in (_computed(metrics) | more).items()}
        self.trainer.callback_metrics.update({k: torch.tensor(v) for k, v in curves.items()})
        if self.trainer.is_global_zero and not self.trainer.sanity_checking:
            for logger in self.loggers:
                logger.log_metrics(curves, self.current_epoch + 1)
                logger.save()


def _computed(metrics: dict[str, Metric]) -> dict[str, float]:
    return {name: metric.compute().item() for name, metric in metrics.items()}


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
