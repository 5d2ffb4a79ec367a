import os
import signal
import socket
import sys
from pathlib import Path

import pytest
import torch
from making import cli, metrics, same_weights, shell, start, wait_for, weights

from cnnlab.config.trainer import TrainerSettings
from cnnlab.devices.ranks import join
from cnnlab.errors import UserError

EXACT = [
    "train",
    "model=mnist_cnn",
    "recipe=sgd",
    "augment=none",
    "epochs=1",
    "batch_size=101",
    "trainer.precision=32",
    "report=false",
]
LIST_THREADS_AT_EXIT = """
import atexit, os
atexit.register(os.system, f"echo Threads at exit $(cat /proc/{os.getpid()}/task/*/comm) >&2")
"""


def on(ranks):
    return ["trainer=ddp", "trainer.accelerator=cpu", f"trainer.devices={ranks}"]


def slurm_task(number, port, **changes):
    settings = {
        "SLURM_NTASKS": 2,
        "SLURM_STEP_NUM_TASKS": 2,
        "SLURM_STEP_TASKS_PER_NODE": 2,
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_JOB_ID": 7,
        "SLURM_NODEID": 0,
        "SLURM_PROCID": number,
        "SLURM_LOCALID": number,
        "MASTER_PORT": port,
        "GLOO_SOCKET_IFNAME": "lo",
    } | changes
    return os.environ | {name: str(value) for name, value in settings.items()}


def assert_all_succeed(processes):
    """The leader comes first. If it fails, the others would wait half an hour for it."""
    try:
        for process in processes:
            printed = process.communicate(timeout=200)[0]
            assert process.returncode == 0, printed
    finally:
        for process in processes:
            process.terminate()


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    run = tmp_path_factory.mktemp("alone") / "run"
    cli(*EXACT, *on(1), f"run_dir={run}")
    return run


def assert_same_as_alone(alone):
    (run,) = Path("logs").iterdir()
    torch.testing.assert_close(weights(run), weights(alone), atol=1e-5, rtol=0)
    for key in ("train_loss", "val_loss"):
        assert metrics(run)["history"][0][key] == pytest.approx(
            metrics(alone)["history"][0][key], abs=1e-5
        )
    assert metrics(run)["hardware"]["devices"] > 1


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_make_the_same_updates_as_one_process(alone, ranks):
    scratch = Path("temporary files").absolute()
    scratch.mkdir()
    (scratch / "sitecustomize.py").write_text(LIST_THREADS_AT_EXIT)
    places = {"TMPDIR": str(scratch), "PYTHONPATH": str(scratch)}
    printed = shell(*EXACT, *on(ranks), env=os.environ | places)
    assert printed.count("Test accuracy") == 1 and not list(scratch.glob("cnnlab-*"))
    # A gloo thread that is still there when Python shuts down can hang the finished job.
    assert printed.count("Threads at exit") > ranks and "gloo_runloop" not in printed
    assert_same_as_alone(alone)


def test_two_torchrun_nodes_make_one_run(alone, port):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    nodes = [
        start(*EXACT, *on(1), command=[*launcher, f"--node-rank={n}", "-m", "cnnlab"])
        for n in (0, 1)
    ]
    assert_all_succeed(nodes)
    assert_same_as_alone(alone)


def test_slurms_tasks_make_one_run_though_the_nodes_have_unequal_shares(alone, port):
    tasks = [
        slurm_task(
            n,
            port,
            SLURM_STEP_NUM_TASKS=3,
            SLURM_STEP_TASKS_PER_NODE="2,1",
            SLURM_NODEID=n // 2,
            SLURM_LOCALID=n % 2,
        )
        for n in range(3)
    ]
    assert_all_succeed([start(*EXACT, *on(1), env=task) for task in tasks])
    assert_same_as_alone(alone)


def test_a_fault_of_gloos_names_the_variable_that_chooses_its_interface(monkeypatch):
    for name, value in {"RANK": "0", "WORLD_SIZE": "1", "GLOO_SOCKET_IFNAME": "absent0"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match="set GLOO_SOCKET_IFNAME"):
        join(TrainerSettings(accelerator="cpu"), "meeting")


def test_synchronised_batchnorm_on_two_ranks_trains_as_one_process_does():
    words = [*EXACT, "model=speednet", "model.width=[8]", "++trainer.sync_batchnorm=true"]
    for ranks in (1, 2):
        cli(*words, *on(ranks), f"run_dir={ranks}")
    torch.testing.assert_close(weights("2"), weights("1"), atol=1e-4, rtol=1e-4)


def test_a_taken_port_is_an_error_that_names_it():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        printed = shell(*EXACT, *on(2), env=slurm_task(0, port), status=1)
    assert "another MASTER_PORT" in printed and str(port) in printed
    assert not Path("logs").exists()


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_checkpoint_has_one_confusion_matrix_on_any_number_of_ranks(photo_run, ranks):
    for count in (1, ranks):
        cli("evaluate", f"checkpoint={photo_run}", *on(count), "report=false", f"run_dir={count}")
    assert metrics(str(ranks))["test"] == metrics("1")["test"]


def test_a_dead_rank_ends_the_job_which_resumes_exactly(photos, backbone):
    words = [
        "train",
        "data=photos",
        f"data.path={photos}",
        *backbone,
        "recipe=muon",
        "freeze=[backbone]",
        "thaw_epoch=2",
    ]
    words += ["epochs=12", "report=false", *on(2)]
    cli(*words, "run_dir=unbroken")
    job = start(*words, "run_dir=run")
    wait_for(Path("run/checkpoints/last.ckpt").exists, job)
    os.kill(
        int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()[-1]),
        signal.SIGKILL,
    )
    printed = job.communicate(timeout=200)[0]
    assert job.returncode == 1 and "died" in printed and "resume=" in printed
    cli("train", "resume=run")
    assert same_weights(weights("run"), weights("unbroken"))
