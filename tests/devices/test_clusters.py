"""Schedulers and shared file systems. Only SLURM's variables and a missing `flock` are made up."""

import errno
import fcntl
import os
import pty
import signal
import sys
from pathlib import Path

import pytest
from lightning.pytorch import Callback
from making import cli, metrics, rows, shell

from cnnlab.devices import locks, slurm
from cnnlab.runs.folder import RunFolder

SHORT = ["train", "model=mnist_cnn", "epochs=2", "batch_size=400", "report=false"]
STEP = {
    "SLURM_JOB_ID": "123456",
    "SLURM_STEP_NUM_TASKS": "7",
    "SLURM_STEP_TASKS_PER_NODE": "2(x3),1",
    "SLURM_STEP_NODELIST": "node[03-05,09]",
    "SLURM_PROCID": "5",
    "SLURM_LOCALID": "1",
    "SLURM_NODEID": "2",
}
SIGNALLING = """
import os, signal
from pathlib import Path
from lightning.pytorch import Callback

class Signal(Callback):
    def __init__(self, name):
        self.name = name

    def on_train_epoch_start(self, trainer, module):
        sent = Path(trainer.default_root_dir, "sent")
        if trainer.current_epoch == 1 and not sent.exists():
            sent.touch()
            os.kill(os.getpid(), getattr(signal, self.name))
"""


def test_a_task_finds_its_place_without_ntasks_per_node(monkeypatch):
    for name, value in STEP.items():
        monkeypatch.setenv(name, value)
    assert slurm.own_task() == slurm.Task(5, 7, 1, 2, STEP["SLURM_STEP_NODELIST"], 18456)


@pytest.mark.parametrize("has_terminal", [True, False])
def test_the_shell_of_srun_pty_is_no_task_but_those_that_it_starts_are(has_terminal):
    ours, theirs = pty.openpty()
    # Opening a terminal makes it that of a new session.
    opening = f"open({os.ttyname(theirs)!r}, 'r+b', 0)" if has_terminal else "0"
    code = f"held = {opening}; from cnnlab.devices import slurm"
    code += "; print(slurm._is_in_interactive_shell())"
    variables = os.environ | STEP | {"SLURM_PTY_PORT": "1"}
    printed = shell("-c", code, command=[sys.executable], env=variables, start_new_session=True)
    os.close(ours), os.close(theirs)
    assert printed.strip() == str(has_terminal)


class Preempt(Callback):
    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 1 and not slurm.was_requeued():
            signal.raise_signal(signal.SIGTERM)


def test_a_requeued_job_goes_on_with_its_own_run_and_no_other(monkeypatch):
    monkeypatch.setitem(sys.modules, "preempting", sys.modules[__name__])
    words = [*SHORT, "++callbacks.stop._target_=preempting.Preempt", "run_dir=run"]
    monkeypatch.setenv("SLURM_JOB_ID", "41")
    cli(*words, status=143)
    assert "already holds a run" in cli(*words, status=1)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    printed = cli(*words)
    assert "Epoch 1/2" not in printed and len(metrics("run")["history"]) == 2
    monkeypatch.setenv("SLURM_JOB_ID", "42")
    assert "already holds a run" in cli(*words, status=1)


@pytest.fixture
def sweep_with_signals(monkeypatch):
    """Sweeps over the signal that each trial sends itself."""
    Path("signalling.py").write_text(SIGNALLING)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
    words = [*SHORT, "-m", "run_dir=sweep", "++callbacks.it._target_=signalling.Signal"]
    return lambda names, *more: cli(*words, f"++callbacks.it.name={names}", *more, status=1)


def test_submitit_keeps_sigterm_and_the_sweep_outlasts_a_dead_job(sweep_with_signals, monkeypatch):
    monkeypatch.setattr("submitit.Job._results_timeout_s", 1)  # For a slow file system, it is 15.
    printed = sweep_with_signals("SIGKILL,SIGTERM", "hydra/launcher=submitit_local")
    killed, preempted = (RunFolder(path) for path in sorted(Path("sweep").glob("*SIG*")))
    assert (killed.state, preempted.state) == ("failed", "finished")
    assert "was killed" in printed and "1 of 2 trials" in printed
    assert len(rows("sweep/leaderboard.csv")) == 1


def test_a_killed_worker_of_joblibs_is_reported_as_its_trials_failure(sweep_with_signals):
    words = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    printed = sweep_with_signals("SIGKILL", *words)
    (killed,) = Path("sweep").glob("*/status.json")
    assert RunFolder(killed.parent).state == "failed" and "same command again" in printed


@pytest.fixture
def left_by_another_node(monkeypatch):
    def no_flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_flock)
    return lambda lock: lock.write_text("4242\nnode17\n")


def test_a_runs_lock_is_named_with_its_holder_and_deleting_it_helps(left_by_another_node):
    cli(*SHORT, "run_dir=run")
    left_by_another_node(Path("run/.cnnlab/lock"))
    printed = cli("train", "resume=run", status=1)
    assert "process 4242 on node17" in printed
    Path(printed.partition("delete its lock, ")[2].strip()).unlink()
    cli("train", "resume=run")


def test_a_long_wait_for_a_lock_names_it_and_its_holder(left_by_another_node, monkeypatch):
    monkeypatch.setattr(locks, "SECONDS_IN_SILENCE", 0)
    left_by_another_node(lock := Path("lock").absolute())
    said = []

    def follow_the_advice(message, file):
        said.append(message)
        lock.unlink()

    monkeypatch.setattr(locks, "print", follow_the_advice, raising=False)
    with locks.locked(lock):
        assert "process 4242 on node17" in said[0] and said[0].endswith(str(lock))
