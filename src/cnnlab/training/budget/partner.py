"""Fine-tuning one backbone in the time that is left, and weighing it against the committee."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cnnlab.config.schema import TrainConfig
from cnnlab.config.setting import Node
from cnnlab.config.variants import partner_config
from cnnlab.data.images import Splits
from cnnlab.devices.hardware import Hardware
from cnnlab.evaluation.predicting import predict_set
from cnnlab.inference.ensemble import Ensemble
from cnnlab.training.budget.ladder import CONVNEXT, Member
from cnnlab.training.inner_runs import inner_folder, train_inner

PASSES_AN_EPOCH = 4  # A step of training takes as long as so many forward passes.
FEWEST_EPOCHS, ENOUGH_EPOCHS, _MOST_EPOCHS = 2, 6, 30
FEWEST_TO_VALIDATE = 50
_SHARES = (0, 0.25, 0.5, 0.75)
_RATES, _USUAL_RATE = {CONVNEXT: 1e-4}, 5e-4  # The usual one suits networks with BatchNorm.


@dataclass(frozen=True)
class Partner:
    member: Member
    node: Node  # The config's `partner`.
    accuracy: float  # On validation photos: alone,
    blended_accuracy: float  # at its best share beside the committee,
    committee_accuracy: float  # and the committee's without it.

    @property
    def helps(self) -> bool:
        return bool(self.node["weights"][0])


def train_partner(
    config: TrainConfig,
    member: Member,
    seconds: float,
    freeze: int | None,
    committee_logits: Tensor,
    splits: Splits,
    hardware: Hardware,
) -> Partner:
    """`config` has it as its first backbone. It stays trained where that config's run looks."""
    settings: Node = {"freeze": freeze, "lr": _RATES.get(member.name, _USUAL_RATE)}
    settings |= {"batch_size": 32, "recipe": {"warmup": 0.3}}  # The recipe's are for four epochs.
    timed = replace(partner_config(config, settings), budget=f"{seconds:.1f}s")
    folder = inner_folder(config, "partner")
    run, model = train_inner(timed, folder, splits, hardware, _MOST_EPOCHS)
    folder.set_state("trained")
    settings |= {"epochs": run.config.epochs, "stop_step": run.config.stop_step}
    if batches := run.config.trainer.extra.get("limit_train_batches"):
        settings["trainer"] = {"limit_train_batches": batches}

    labels, task = torch.from_numpy(splits.val.targets), splits.task
    own = task.logits(predict_set(Ensemble([model]), splits.val, hardware).final)
    sharpness = 1 / task.fit_temperature(own, labels)
    blends = [share * sharpness * own + (1 - share) * committee_logits for share in _SHARES]
    losses = [task.losses(b / task.fit_temperature(b, labels), labels).mean() for b in blends]
    hits = [task.accuracy(task.log_probs(each), splits.val.targets) for each in (*blends, own)]
    best = min(
        (n for n in range(len(blends)) if hits[n] >= hits[0]), key=lambda n: float(losses[n])
    )
    weights = [round(_SHARES[best] * sharpness, 4), 1 - _SHARES[best]]
    node = {"weights": weights, "settings": settings}
    return Partner(member, node, hits[-1], hits[best], hits[0])
