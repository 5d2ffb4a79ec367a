"""One training run, from a prepared classifier and data to its best checkpoint, calibrated."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from cnnlab.analysis.calibration import fit_temperature
from cnnlab.analysis.scores import by_corruption
from cnnlab.classes import match_classes
from cnnlab.console import console
from cnnlab.data.augment import Augment
from cnnlab.data.images import ImageSet, Splits
from cnnlab.data.module import ImageData
from cnnlab.models.classifier import Classifier
from cnnlab.models.ensemble import Ensemble
from cnnlab.models.plain import PlainClassifier
from cnnlab.report.tensorboard import EventFile
from cnnlab.runs import features
from cnnlab.runs.assessment import Exam, assess, write_split
from cnnlab.runs.averaging import MovingAverage
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.hardware import Hardware
from cnnlab.runs.progress import Progress
from cnnlab.runs.ranks import from_all
from cnnlab.runs.recorder import Recorder, best_epoch, diverged, has_stalled
from cnnlab.runs.scoring import answer
from cnnlab.runs.statistics import QuickStatistics
from cnnlab.runs.trainer import build_trainer, should_compile

_ABSURD_LOSS = 1000


@dataclass
class Training:
    config: dict[str, Any]
    folder: RunFolder
    hardware: Hardware
    data: ImageData
    classifier: Classifier
    record: dict[str, Any]  # What every checkpoint carries; after resuming, the last one's.
    started: float
    lineage: list[Splits]  # The photos of the runs that it was fine-tuned from.

    def run(self, trainer_settings: dict[str, Any], kept_classes: list[str], is_done: bool) -> None:
        """`kept_classes` already have trained rows in the head."""
        epochs = self.config["epochs"] * max(1, len(self.data.stages))
        history, recipe = self.record["history"], self.classifier.recipe
        self._prepare_features(len(history), kept_classes)
        if self.hardware.is_leader:
            self.folder.write_config(self.config)
        is_done = is_done or has_stalled(history, recipe.keep, recipe.patience)
        if len(history) < epochs and not is_done:
            self._fit(epochs, trainer_settings)
        # A finished run that is only scored again keeps its own time and hardware.
        self._finish(
            self.folder.read_json("metrics.json") if self.folder.state == "finished" else {}
        )

    def _prepare_features(self, epochs_done: int, kept_classes: list[str]) -> None:
        classifier, data = self.classifier, self.data
        thaw = math.inf if classifier.thaw_epoch is None else classifier.thaw_epoch
        data.features_until = thaw if features.backbone_is_frozen(classifier) else 0
        old_rows = match_classes(data.splits.classes, kept_classes)
        new_rows = [row for row, old_row in enumerate(old_rows) if old_row < 0]
        starts_head = features.has_backbone(classifier) and not epochs_done and new_rows
        if data.features_until:
            console.print(
                "While the backbone is frozen, its features are computed once and not augmented."
            )
        if starts_head or epochs_done < data.features_until:
            data.features = features.compute_features(classifier, data, self.hardware)
        if starts_head:
            features.start_head(classifier, data.features["train"], new_rows)
        if not epochs_done and data.features_until < math.inf:  # The backbone is about to learn.
            self._judge_labels()

    def _judge_labels(self) -> None:
        """Only a backbone that has never trained on these images may judge them all."""
        if self.data.features and not self.config["finetune"] and "disputes" not in self.record:
            classes = self.data.splits.classes
            self.record["disputes"] = features.judge_every_image(self.data.features, len(classes))

    def _fit(self, epochs: int, trainer_settings: dict[str, Any]) -> None:
        config, classifier, history = self.config, self.classifier, self.record["history"]
        progress = Progress(epochs)
        recorder = Recorder(
            self.folder, self.record, self.started, self._stage_scores, progress.print_epoch
        )
        callbacks = [progress, recorder] + (
            [MovingAverage(config["ema"], self.hardware.device)] if config["ema"] else []
        )
        to_see = len(self.data.members(0, epochs)) * (epochs - len(history))
        if should_compile(
            config["compile"], self.hardware, 0 if self.data.features_until else to_see
        ):
            # Compiling the method, not the module, leaves the weights' names alone.
            classifier.compiled = torch.compile(
                classifier.forward, mode="reduce-overhead", dynamic=False
            )
        follows_keras = classifier.blueprint.keras and not config["finetune"]
        if not (follows_keras or classifier.compiled):  # Each momentum would be compiled anew.
            callbacks.append(QuickStatistics(classifier.network))
        thaws = classifier.thaw_epoch is not None
        trainer = build_trainer(trainer_settings, self.hardware, epochs, callbacks, thaws)
        if self.hardware.is_leader:
            if not (self.folder.path / "split.csv").exists():  # It may hold the user's corrections.
                write_split(self.data.splits, self.folder)
            self.folder.set_state("unfinished")
            EventFile(self.folder.path).restart(history)
        resumed = self.folder.last if history else None
        trainer.fit(classifier, datamodule=self.data, ckpt_path=resumed, weights_only=True)

    def _stage_scores(self, epoch: int) -> dict[str, Any]:
        """After each stage, validation accuracy on every folder: what was gained and forgotten."""
        stage, within = divmod(epoch, self.config["epochs"])
        if within or not self.data.stages or not len(self.data.splits.val):
            return {}
        scores = score_by_name(
            self.classifier, self.data.splits.val, self.data.splits.classes, self.hardware
        )
        return {"stage": self.data.stages[stage - 1], "corruptions": scores["corruptions"]}

    def _finish(self, earlier: dict[str, Any]) -> None:
        from_all(None)  # The leader has written the checkpoint by the time that all ranks are here.
        best, splits = Checkpoint.open(self.folder.best), self.data.splits
        model = best.classifier([self.classifier.blueprint.network], temperature=1.0)
        ensemble = Ensemble([model])
        on_features = self.data.features_until == math.inf
        sides = self.data.features if on_features and not ensemble.uses_tta else splits.sides
        val_answers = answer(ensemble, sides["val"], self.hardware)[:, 1]
        if len(splits.val) and val_answers.isfinite().all():
            model.blueprint.temperature = fit_temperature(
                val_answers, torch.from_numpy(splits.val.labels)
            )
        val_answers = (val_answers / model.blueprint.temperature).log_softmax(1)
        test_answers = answer(ensemble, sides["test"], self.hardware)

        self._refuse_divergence(test_answers, splits.test)

        history = self.record["history"]
        about_training = {
            "history": history,
            "best_epoch": best_epoch(history, self.classifier.recipe.keep),
            "before": self.record["before"],
            "source_test": score_on_earlier_tests(model, self.lineage, self.hardware),
            "trained_on_corruptions": self.record["corrupted"],
            "trained_on_features": on_features,
            "split_fingerprint": self.record["fingerprint"],
        } | {key: earlier[key] for key in ("hardware", "versions") if earlier}
        stored = (best.blueprint["temperature"], best.record["config"])
        if self.hardware.is_leader and stored != (model.blueprint.temperature, self.config):
            best.blueprint["temperature"] = model.blueprint.temperature
            best.record["config"] = self.config  # The data may have moved.
            best.save()
        self._judge_labels()
        thaw_epoch = self.config["thaw_epoch"]
        has_thawed = thaw_epoch is not None and thaw_epoch < about_training["best_epoch"]
        model.freeze_layers(self.config["freeze"], thaw_epoch if has_thawed else None)
        exam = Exam(
            ensemble,
            splits,
            test_answers,
            val_answers,
            self.record.get("disputes"),
            about_training,
            Augment() if on_features else self.data.augment,
        )
        assess(
            exam,
            self.config,
            self.folder,
            self.hardware,
            lambda: earlier["seconds"]["total"] if earlier else time.perf_counter() - self.started,
        )

    def _refuse_divergence(self, answers: torch.Tensor, images: ImageSet) -> None:
        """The last step can ruin the weights after its own loss was checked."""
        losses = -answers[np.arange(len(images)), 1, images.labels]
        if not (answers.isfinite().all() and losses.mean() < _ABSURD_LOSS):
            raise diverged(
                self.folder,
                self.hardware.is_leader,
                len(self.record["history"]),
                self.classifier.recipe.lr,
            )


def score_on_earlier_tests(
    classifier: PlainClassifier, lineage: list[Splits], hardware: Hardware
) -> dict[str, Any] | None:
    """Accuracy on the test photos of the runs that a model was fine-tuned from."""
    tests = [each for each in lineage if len(each.test)]
    if not tests:
        return None
    scores = [score_by_name(classifier, e.test, e.classes, hardware)["accuracy"] for e in tests]
    sizes = [len(each.test) for each in tests]
    return {"accuracy": float(np.average(scores, weights=sizes)), "images": sum(sizes)}


def score_by_name(
    classifier: PlainClassifier, images: ImageSet, classes: list[str], hardware: Hardware
) -> dict[str, Any]:
    """Accuracy of a classifier whose classes may differ from the data's."""
    predicted = answer(Ensemble([classifier]), images, hardware)[:, 1].argmax(1).numpy()
    hits = (
        predicted == np.array(match_classes(classes, classifier.blueprint.classes))[images.labels]
    )
    return {"accuracy": float(hits.mean()), **by_corruption(hits, images.corruptions)}
