"""Checkpoints at work, and what they say of themselves."""

import shlex
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress

import numpy as np
import torch
from torch import Tensor, nn

from cnnlab.config.trainer import TrainerSettings
from cnnlab.data.batches import eval_batch_size
from cnnlab.data.rendering import Rendering
from cnnlab.devices.hardware import choose_hardware
from cnnlab.errors import UserError
from cnnlab.inference.card import Card, Member
from cnnlab.inference.engine import Output, joined
from cnnlab.inference.ensemble import Ensemble, open_ensemble, stored_threshold
from cnnlab.models.strangeness import Strangeness, watching
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.summary import Summary, summary_of
from cnnlab.tasks.naming import shared_task


class Answering(nn.Module):
    """From bytes to every output in one pass. This is also what is exported."""

    def __init__(self, ensemble: Ensemble, checkpoints: Sequence[Checkpoint]) -> None:
        super().__init__()
        self.ensemble = ensemble
        self.gauges = nn.ModuleList(
            Strangeness(each.record.familiar) for each in checkpoints if each.record.familiar
        )
        self.eval()

    def forward(self, images: Tensor, outputs: Sequence[Output]) -> list[Tensor]:
        with ExitStack() as stack:
            watched = [] if list(outputs) == ["probabilities"] else self.ensemble.members
            watchers = [stack.enter_context(watching(member.network)) for member in watched]
            answers = self.ensemble(images.permute(0, 3, 1, 2).float() / 255)
        found, seen = {"probabilities": answers.final.exp()}, [each() for each in watchers]
        if "features" in outputs:
            found["features"] = torch.cat([each.features.float() for each in seen], 1)
        if "strangeness" in outputs:
            parts = zip(self.gauges, seen, watched, strict=True)
            by_member = [gauge(own, member.network) for gauge, own, member in parts]
            found["strangeness"] = torch.stack(by_member).mean(0)
        return [found[name] for name in outputs]


class TorchEngine:
    def __init__(
        self,
        checkpoints: Sequence[Checkpoint],
        trust: Collection[str],
        tta: bool | str | None,
        trainer: TrainerSettings,
    ) -> None:
        index = trainer.devices[0] if isinstance(trainer.devices, list) else 0
        self._hardware = choose_hardware(trainer, index)
        ensemble = open_ensemble(checkpoints, trust, tta)
        self.card = card_of(checkpoints, tta)
        self.model = Answering(ensemble, checkpoints).to(self._hardware.device)
        self._batch_size = eval_batch_size(ensemble.pixels_per_image, self._hardware.device)
        self._lacking = [each.path for each in checkpoints if not each.record.familiar]

    def run(self, pixels: np.ndarray, outputs: Sequence[Output]) -> list[np.ndarray]:
        found = []
        for batch in torch.from_numpy(pixels).split(self._batch_size):
            with torch.inference_mode(), self._hardware.autocast():
                rows = self.model(batch.to(self._hardware.device), outputs)
            found.append([each.cpu().numpy() for each in rows])
        return joined(found)

    def how_to_gain_unknown(self) -> str:
        file = self._lacking[0].absolute()
        run = RunFolder(file.parent.parent)
        if file == run.last and run.state == "finished":
            return f"last.ckpt never does. Give checkpoint={shlex.quote(str(run.path))}"
        if file in (run.best, run.last) and run.last.exists():
            return (
                "This adds it, and only scores a finished run again (add data.path=FOLDER if its"
                f" photos have moved):\n  cnnlab train {shlex.quote(f'resume={run.path}')}"
            )
        return (
            "Run cnnlab train resume=RUN on its run folder. Without that, this makes a new model"
            f" that has it:\n  cnnlab train {shlex.quote(f'finetune={file}')} data.path=FOLDER"
        )


def card_of(checkpoints: Sequence[Checkpoint], tta: bool | str | None = None) -> Card:
    """It builds no network, and so runs nobody's code."""
    blueprints = [each.blueprint for each in checkpoints]
    task = shared_task(blueprints)
    threshold, note = stored_threshold(checkpoints, tta)
    return Card(
        classes=blueprints[0].classes,
        task=task.name,
        per_tag=task.per_tag,
        image_shape=list(map(max, zip(*(each.image_shape for each in blueprints), strict=True))),
        rendering=Rendering.shared_by(blueprints),
        # A temperature is exactly 1 until it has been fitted on validation images.
        calibrated=all(each.temperature != 1 for each in blueprints),
        threshold=threshold,
        threshold_note=note,
        unknown_above=1.0 if all(each.record.familiar for each in checkpoints) else None,
        members=[
            Member(
                network=each.blueprint.title,
                tta=each.blueprint.tta if tta is None else tta,
                scored_with_tta=each.blueprint.tta,
                summary=each.record.summary or _summary_beside(each),
            )
            for each in checkpoints
        ],
    )


def _summary_beside(checkpoint: Checkpoint) -> Summary | None:
    """For one that stores no summary, but still lies in its finished run."""
    run = RunFolder(checkpoint.path.absolute().parent.parent)
    with suppress(UserError):  # A damaged metrics.json is no reason not to predict.
        if run.best == checkpoint.path.absolute() and run.state == "finished":
            metrics = run.read_metrics()
            if metrics.split_fingerprint == checkpoint.record.fingerprint:
                return summary_of(metrics, None)
    return None
