"""Take a backbone of each family through train, Grad-CAM, export and predict.

    python scripts/try_backbones.py PHOTOS [NAME ...]

Weights that are not on this machine are random, so the accuracy says nothing of those.
"""

import sys
import tempfile
import time
from pathlib import Path

import timm
import torch

import cnnlab
from cnnlab.config.trainer import TrainerSettings
from cnnlab.console import quietly
from cnnlab.evaluation.gradcam import GradCam
from cnnlab.inference.export import to_onnx
from cnnlab.inference.torch_engine import TorchEngine
from cnnlab.models.weights import cached_weights
from cnnlab.runs.opening import open_checkpoints

FAMILIES = {  # With the size to work at, where their own is needlessly large.
    "tf_efficientnetv2_b0.in1k": None,
    "resnet18.tv_in1k": None,
    "convnext_tiny.fb_in22k": 160,
    "vit_small_patch14_dinov2.lvd142m": 168,
    "vit_tiny_patch16_224.augreg_in21k": None,
    "deit_tiny_distilled_patch16_224.fb_in1k": None,
    "swin_tiny_patch4_window7_224.ms_in1k": None,
    "mobilenetv3_small_100.lamb_in1k": None,
    "mobilenetv4_conv_small.e2400_r224_in1k": None,
    "regnety_002.pycls_in1k": None,
    "densenet121.ra_in1k": 128,
    "mobilevit_xxs.cvnets_in1k": None,
    "eva02_tiny_patch14_224.mim_in22k": None,
}


def check(name: str, photos: str, scratch: Path) -> str:
    model = {"name": name, "size": FAMILIES.get(name)}
    if is_random := not cached_weights(name):
        model["weights"] = scratch / "weights.pt"
        torch.save(timm.create_model(name).state_dict(), model["weights"])
    with quietly():
        run = cnnlab.train(
            {"data.path": photos}, data="photos", model=model, run_dir=scratch / "run"
        )
    on_cpu = TrainerSettings(accelerator="cpu", precision=32)
    engine = TorchEngine(open_checkpoints(run.folder), [], None, on_cpu)
    ensemble = engine.model.ensemble
    height, width, channels = ensemble.image_shape
    heat = GradCam(ensemble.members[0])(torch.rand(2, channels, height, width), torch.arange(2))
    gap = to_onnx(engine)[1]
    answers = cnnlab.load(run.folder).predict(photos)
    return (
        f"{'random' if is_random else 'real'} weights, {run.metrics['test']['accuracy']:.0%},"
        f" {'no map' if heat is None or not heat.any() else 'a map'}, ONNX within {gap:.0e},"
        f" {len(answers)} answers"
    )


if __name__ == "__main__":
    for name in sys.argv[2:] or FAMILIES:
        started = time.perf_counter()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                outcome = check(name, sys.argv[1], Path(scratch))
            except Exception as error:
                outcome = f"FAILED: {error!r:.300}"
        print(f"{name}: {outcome} ({time.perf_counter() - started:.0f} s)", flush=True)
