import resource
import signal
from pathlib import Path

import pytest
import torch
from making import cli, metrics, photo_folder, same_weights, shell, start, wait_for, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

WORDS = [
    "train",
    "model=cnn3block",
    "epochs=5",
    "ema=0.9",
    "augment.mixup=0.2",
    "freeze=2",
    "thaw_epoch=3",
    "trainer=cpu",
    "report=false",
]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken") / "run"
    cli(*WORDS, f"run_dir={run}")
    return run


@pytest.mark.parametrize(
    ("number", "status", "after"),
    [
        (signal.SIGINT, 130, "checkpoints/last.ckpt"),
        (signal.SIGTERM, 143, "checkpoints/last.ckpt"),
        (signal.SIGKILL, -9, "checkpoints/best.ckpt"),
        (signal.SIGKILL, -9, "config.yaml"),
    ],
)
def test_a_stopped_run_resumes_to_the_same_weights_and_one_curve(unbroken, number, status, after):
    process = start(*WORDS, "run_dir=run")
    wait_for(Path("run", after).exists, process)
    process.send_signal(number)
    printed = process.communicate()[0]
    assert process.returncode == status and "Traceback" not in printed
    assert status < 0 or f"cnnlab train resume={Path('run').absolute()}" in printed
    cli("train", "resume=run")
    assert all(
        same_weights(weights("run", name), weights(unbroken, name)) for name in ("best", "last")
    )
    curve = EventAccumulator("run").Reload().Scalars("val/loss")
    assert [point.step for point in curve] == [1, 2, 3, 4, 5]
    assert [point.value for point in curve] == pytest.approx(
        [e["val_loss"] for e in metrics(unbroken)["history"]]
    )


def test_a_full_disk_is_an_error_that_leaves_the_last_checkpoint_whole():
    words = ["train", "model=mnist_cnn", "recipe=adam", "report=false", "trainer=cpu"]
    cli(*words, "epochs=3", "run_dir=unbroken")
    cli(*words, "epochs=1", "run_dir=run")
    last = Path("run/checkpoints/last.ckpt")
    limit = (last.stat().st_size // 2,) * 2
    printed = shell(
        "train",
        "resume=run",
        "epochs=3",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
    )
    assert "last.ckpt" in printed and "resume=" in printed and torch.load(last)["epoch"] == 0
    cli("train", f"resume={last}")
    assert same_weights(weights("run"), weights("unbroken"))


@pytest.mark.parametrize(
    "change", ["lr=0.5", "epochs=2", "model=cnn2block", "data.split_seed=1", "batch_size=7"]
)
def test_a_setting_that_cannot_change_is_refused_by_name(digits_run, change):
    assert f"{change.split('=')[0]} cannot" in cli(
        "train", f"resume={digits_run}", change, status=1
    )


def test_changed_photos_are_refused(backbone):
    photo_folder("p", {"a": 6, "b": 6})
    cli("train", "data=photos", "data.path=p", *backbone, "epochs=1", "report=false", "run_dir=run")
    cli("train", "resume=run", "epochs=2")
    Path("p/a/0.jpg").unlink()
    assert "data has changed" in cli("train", "resume=run", "epochs=3", status=1)


def test_two_processes_cannot_write_one_run():
    process = start("train", "epochs=9999", "run_dir=run")
    try:
        wait_for(Path("run/config.yaml").exists, process)
        assert "Another process is writing" in cli("train", "resume=run", status=1)
    finally:
        process.kill()


@pytest.mark.parametrize("devices", [1, 2])
def test_a_run_large_enough_for_the_cpu_kernels_learns_and_resumes_exactly(devices):
    words = ["train", "model=cnn3block", "recipe=adam", f"batch_size={128 * devices}"]
    words += [
        "trainer=ddp",
        "trainer.accelerator=cpu",
        f"trainer.devices={devices}",
        "report=false",
    ]
    cli(*words, "epochs=6", "run_dir=unbroken")
    cli(*words, "epochs=2", "run_dir=run")
    cli("train", "resume=run", "epochs=6")
    assert same_weights(weights("run"), weights("unbroken"))
    assert metrics("run")["history"][-1]["train_accuracy"] > 0.7
    assert metrics("run")["hardware"]["kernels_used"] == ["batch_norm", "convolution"]
