import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from making import cli, metrics, photo_folder, rows, shell, snapshot, start, wait_for
from scipy import stats

from cnnlab.runs.folder import RunFolder
from cnnlab.runs.leaderboard import rank, read_run

SWEEP = ["train", "-m", "model=mnist_cnn", "epochs=2", "report=false", "run_dir=sweep"]


def trials(pattern="*"):
    return sorted(file.parent for file in Path("sweep").glob(f"{pattern}/status.json"))


def test_failed_trials_are_recorded_and_the_rest_are_ranked():
    printed = shell(*SWEEP, "lr=1e30,-1,0.0001,0.03", "seed=0,1", status=1)
    states = sorted(RunFolder(trial).state for trial in trials())
    assert (
        states == ["diverged"] * 2 + ["failed"] * 2 + ["finished"] * 4
        and "4 of 8 trials" in printed
    )
    best, worst = rows("sweep/leaderboard.csv")
    assert list(best)[:4] == ["split", "rank", "lr", "seeds"] and (
        best["lr"],
        worst["lr"],
        best["seeds"],
    ) == ("0.03", "0.0001", "2")
    scores = [metrics(trial)["val"]["accuracy"] for trial in trials("lr-0.03*")]
    assert [float(best["val_accuracy"]), float(best["val_accuracy_std"])] == pytest.approx(
        [np.mean(scores), np.std(scores, ddof=1)]
    )
    before = metrics(trial := trials("lr-0.03*")[0])
    cli("report", trial)
    assert (trial / "report.html").exists() and metrics(trial) == before


def test_an_interrupted_sweep_skips_finished_trials_and_resumes_the_broken_one():
    words = [*SWEEP, "epochs=12", "seed=0,1"]
    process = start(*words)
    wait_for(lambda: list(Path("sweep").glob("seed-1*/checkpoints/last.ckpt")), process)
    process.send_signal(signal.SIGTERM)
    assert "same command again" in process.communicate()[0] and process.returncode == 143
    first, second = trials()
    finished, stopped = snapshot(first), (second / "status.json").stat().st_mtime
    shell(*words)
    history = metrics(second)["history"]
    assert (
        snapshot(first) == finished
        and len(history) == 12
        and stopped < history[0]["time"] < (second / "config.yaml").stat().st_mtime
    )


@pytest.mark.parametrize(
    "words",
    [
        ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
        ["hydra/launcher=submitit_local"],
        ["trainer=ddp", "trainer.accelerator=cpu", "trainer.devices=2"],
    ],
)
def test_launchers_and_ddp_give_one_folder_a_trial(words):
    shell(*SWEEP, "seed=0,1", *words)
    assert [RunFolder(trial).read_config()["seed"] for trial in trials()] == [0, 1]
    assert rows("sweep/leaderboard.csv")[0]["seeds"] == "2"


def test_changed_photos_give_new_trials():
    words = [*SWEEP, "data=photos", f"data.path={photo_folder('p', {'a': 6, 'b': 6})}"]
    shell(*words)
    Path("p/a/0.jpg").rename("p/b/moved.jpg")
    assert "earlier" not in shell(*words) and len(trials()) == 2


def test_runs_on_other_data_are_not_ranked_together(digits_run, photo_run):
    shutil.copytree(digits_run, "logs/a")
    shutil.copytree(photo_run, "logs/b")
    cli("evaluate", "checkpoint=logs/a", "report=false")
    assert "not ranked together" in cli("compare", "logs")
    assert [row["rank"] for row in rows("logs/leaderboard.csv")] == ["1", "1"]


def made_up(digits_run, lr, hits, test=0.5):
    run = read_run(str(lr), RunFolder(digits_run))
    run.metrics.val["accuracy"], run.metrics.test.accuracy = np.mean(hits), test
    return replace(run, config=replace(run.config, lr=lr), val_hits=np.array(hits))


@pytest.mark.parametrize(
    ("wins", "losses", "verdict"), [(20, 4, "is more than noise"), (7, 5, "could be noise")]
)
def test_ranking_is_by_validation_with_mcnemars_test(digits_run, wins, losses, verdict):
    better = [True] * wins + [False] * losses
    (board,) = rank(
        [made_up(digits_run, 1, np.logical_not(better), test=1), made_up(digits_run, 2, better)]
    )
    assert [entry.settings for entry in board.entries] == [{"lr": 2}, {"lr": 1}]
    assert (
        verdict in board.verdict
        and f"p = {stats.binomtest(wins, wins + losses).pvalue:.2g}" in board.verdict
    )


def test_a_lead_within_the_spread_of_seeds_is_noise(digits_run):
    runs = [
        made_up(digits_run, lr, np.arange(200) < right)
        for lr, right in ((1, 190), (1, 100), (2, 160), (2, 100))
    ]
    assert "could be noise" in rank(runs)[0].verdict


def test_a_lead_on_copies_of_a_few_photos_is_noise(digits_run):
    better = np.arange(24) < 20
    runs = [made_up(digits_run, 1, ~better), made_up(digits_run, 2, better)]
    (board,) = rank([replace(run, val_groups=np.arange(24) // 4) for run in runs])
    assert "could be noise: it does better on 5 groups" in board.verdict


def test_a_trial_from_before_a_key_existed_is_found_under_any_name():
    words = [*SWEEP, "data=photos", f"data.path={photo_folder('p', {'a': 6, 'b': 6})}", "seed=0,1"]
    cli(*words)
    for trial in trials():
        config = RunFolder(trial).read_config()
        del config["data"]["group"], config["ema"]
        RunFolder(trial).write_config(config)
        shutil.rmtree(trial / ".cnnlab")
        trial.rename(trial.with_name(trial.name[:-6] + "000000"))
    assert cli(*words).count("finished earlier") == 2
    assert "earlier" not in cli(*words, "data.group=none")


def test_a_changed_source_or_linked_folder_gives_new_trials():
    photo_folder("store", {"a": 6, "b": 6})
    Path("p").mkdir()
    for name in "ab":
        Path("p", name).symlink_to(Path("store", name).absolute())
    quick = ["epochs=1", "report=false"]
    cli("train", "data=photos", "data.path=p", "model=mnist_cnn", *quick, "run_dir=base")
    words = ["train", "-m", "finetune=base", *quick, "run_dir=sweep"]
    cli(*words)
    assert "finished earlier" in cli(*words)
    cli("train", "resume=base", "epochs=2")
    assert "earlier" not in cli(*words)
    Path("store/a/0.jpg").rename("store/b/moved.jpg")
    assert "earlier" not in cli(*words)


def test_a_launcher_that_is_not_installed_is_named(monkeypatch):
    Plugins.instance()  # Each plugin stores its config when it is found.
    monkeypatch.delitem(ConfigStore.instance().repo["hydra"]["launcher"], "joblib.yaml")
    printed = cli("train", "-m", "seed=0,1", "hydra/launcher=joblib", status=1)
    assert printed.endswith("the joblib extra: pip install hydra-joblib-launcher\n")
