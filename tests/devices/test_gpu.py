import pytest
import torch
from making import cli, metrics

from cnnlab.config.recipe import Recipe
from cnnlab.data.augment import Augment
from cnnlab.data.digits import Digits
from cnnlab.models.classifier import Classifier
from cnnlab.training.callbacks.averaging import MovingAverage

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]


@pytest.mark.parametrize(
    "words", ["model=cnn3block", "model=speednet compile=true", "trainer.precision=16", "ema=0.99"]
)
def test_it_trains_and_evaluates_on_the_gpu(words):
    cli("train", *words.split(), "trainer.accelerator=cuda", "run_dir=run")
    cli("evaluate", "checkpoint=run", "robustness=true", "run_dir=out")
    assert metrics("run")["hardware"]["device"] == torch.cuda.get_device_name()
    assert metrics("out")["test"]["accuracy"] > 0.95


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_it_trains_on_two_gpus():
    cli("train", "trainer=ddp", "trainer.devices=2", "run_dir=run")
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
