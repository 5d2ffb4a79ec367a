"""Runs `test_stand_in`'s commands in a process of its own, and writes what the device saw."""

import json
import sys
import traceback
from pathlib import Path

import stand_in
import torch
from lightning.pytorch import Callback
from making import cli

steps = []  # For each training step: the device of the weights, and the reads since the last one.


class Steps(Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if batch_idx:  # The first also has the end of the epoch before.
            steps.append([next(module.parameters()).device.type, list(stand_in.reads)])
        stand_in.reads.clear()


def misuses():
    here, there = torch.ones(2, 2), torch.ones(2, 2, device=stand_in.DEVICE)
    tries = {
        "add": lambda: there + here,
        "add to the host": lambda: here[0, 0].add_(there[0, 0]),
        "cat": lambda: torch.cat([there, here]),
        "layer": lambda: torch.nn.Conv1d(2, 2, 1)(there),
        "index": lambda: here[there.long()],
        "numpy": there.numpy,
        "number": lambda: there + here[0, 0],
        "item": lambda: there.sum().item(),
        "if": lambda: bool(there[0, 0]),
        "list": there.tolist,
        "cpu": there.cpu,
        "mask": lambda: there[there > 0],
    }
    outcomes = {}
    for name, attempt in tries.items():
        stand_in.reads.clear()
        try:
            attempt()
            outcomes[name] = "read" if stand_in.reads else "fine"
        except (RuntimeError, TypeError) as error:
            outcomes[name] = "refused" if "device" in str(error) else str(error)
    return outcomes


def outcome_of(words):
    steps.clear()
    stand_in.computed.clear()
    try:
        cli(*words)
    except Exception:
        return {"error": traceback.format_exc()}
    return {"error": None, "steps": list(steps), "computed": sorted(stand_in.computed)}


if __name__ == "__main__":
    stand_in.become_the_gpu()
    seen = {name: outcome_of(words) for name, words in json.loads(sys.argv[1]).items()}
    Path("seen.json").write_text(json.dumps(seen | {"misuses": misuses()}))
