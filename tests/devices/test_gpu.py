import sys

import pytest
import torch
from making import ROOT, cli, metrics, rows, shell

from cnnlab.config.recipe import Recipe
from cnnlab.data.augment import Augment
from cnnlab.data.digits import Digits
from cnnlab.models.classifier import Classifier
from cnnlab.models.weights import cached_weights
from cnnlab.training.callbacks.averaging import MovingAverage

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]


@pytest.mark.parametrize(
    "words",
    [
        "model=cnn3block",
        "model=speednet compile=true",
        "model=speednet compile=true ++trainer.accumulate_grad_batches=2",
        "trainer.precision=16 ++trainer.gradient_clip_val=1",
        "ema=0.99",
    ],
)
def test_it_trains_and_evaluates_on_the_gpu(words):
    cli("train", *words.split(), "trainer.accelerator=cuda", "run_dir=run")
    cli("evaluate", "checkpoint=run", "robustness=true", "run_dir=out")
    assert metrics("run")["hardware"]["device"] == torch.cuda.get_device_name()
    assert metrics("out")["test"]["accuracy"] > 0.95


def assert_on_the_gpu(run, least):
    assert metrics(run)["hardware"]["device"] == torch.cuda.get_device_name()
    assert metrics(run)["test"]["accuracy"] > least and (run / "report.html").exists()


def test_cnn3block_on_cifar10_finds_the_gpu_by_itself(real_data, tmp_path):
    words = ["data=cifar10", "model=cnn3block", f"data_dir={real_data}", f"run_dir={tmp_path}/run"]
    shell(*words, command=[sys.executable, "-m", "src.train"], cwd=ROOT)
    assert_on_the_gpu(tmp_path / "run", 0.88)


def test_the_default_backbone_learns_real_photos(real_data, tmp_path):
    if not cached_weights("tf_efficientnetv2_b0.in1k"):
        pytest.skip("needs the default backbone's weights, which any run on photos fetches")
    cli("train", "data=photos", f"data.path={real_data}/weather/dataset2", "run_dir=run")
    assert_on_the_gpu(tmp_path / "run", 0.95)


@pytest.mark.parametrize("recipe", ["probe", "unfreeze"])
def test_a_model_of_photos_answers_alike_on_the_gpu_and_as_onnx(photos, backbone, tmp_path, recipe):
    cli("train", "data=photos", f"data.path={photos}", *backbone, f"recipe={recipe}", "run_dir=run")
    assert_on_the_gpu(tmp_path / "run", 0.9)
    cli("export", "checkpoint=run", "output=model.onnx")
    for model, file in (("run", "gpu.csv"), ("model.onnx", "onnx.csv")):
        cli("predict", f"checkpoint={model}", f"input={photos}", f"output={file}")
    on_gpu, exported = ([row["predicted"] for row in rows(f)] for f in ("gpu.csv", "onnx.csv"))
    assert on_gpu == exported


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize(
    "words", ["", "model=speednet ++trainer.sync_batchnorm=true", "compile=true"]
)
def test_it_trains_on_two_gpus(words):
    cli("train", "trainer=ddp", "trainer.devices=2", *words.split(), "run_dir=run")
    assert metrics("run")["hardware"]["devices"] == 2
    assert metrics("run")["test"]["accuracy"] > 0.95


def test_a_step_never_waits_for_the_gpu():
    from lightning.pytorch import Callback, Trainer

    class Forbid(Callback):
        def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
            torch.cuda.set_sync_debug_mode("error" if 2 <= batch_idx < 8 else "default")

    data = Digits(
        batch_size=64,
        augment=Augment(shift=1, flip=True, rotation=5, jitter=0.1, cutout=2, mixup=0.2),
    )
    model = Classifier("speednet", **data.model_arguments(), recipe=Recipe(optimizer="muon"))
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = Trainer(
        accelerator="cuda",
        devices=1,
        max_epochs=1,
        precision="bf16-mixed",
        callbacks=[Forbid(), MovingAverage(0.99, torch.device("cuda"))],
        **quiet,
    )
    try:
        trainer.fit(model, data)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.global_step > 8
