import multiprocessing
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest
import torch
from making import cli, metrics, photo_folder, rows, shell, snapshot, start, wait_for

from cnnlab.runs.folder import RunFolder
from cnnlab.training.tune import pool

TUNE = ["tune", "model=mnist_cnn", "batch_size=256", "data.val_fraction=0.5", "report=false"]
TUNE += ["run_dir=search"]
SABOTEUR = """
import os, signal, time
from pathlib import Path
from lightning.pytorch import Callback

class Saboteur(Callback):
    def __init__(self, act):
        self.act = act

    def on_train_epoch_start(self, trainer, pl_module):
        if self.act == "raise":
            raise RuntimeError("sabotaged")
        if self.act == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.act == "meet":
            Path(f"here_{os.getpid()}").touch()
            for _ in range(6000):
                if len(list(Path().glob("here_*"))) == 2:
                    return
                time.sleep(0.01)
            raise RuntimeError("alone")
        place = Path(f"hold_{Path(trainer.default_root_dir).name}_{trainer.current_epoch}")
        if place.exists():
            place.unlink()
            Path("held").touch()
            time.sleep(600)
"""


@pytest.fixture(autouse=True)
def workers_share_one_import(monkeypatch):
    """It saves seconds for each. The searches in a process of their own spawn theirs as usual."""
    multiprocessing.set_forkserver_preload(["cnnlab.training.tune.worker"])
    monkeypatch.setattr(pool, "START_METHOD", "forkserver")


@pytest.fixture
def saboteur(monkeypatch):
    Path("sabotage.py").write_text(SABOTEUR)
    monkeypatch.syspath_prepend(Path.cwd())
    return "callbacks._target_=sabotage.Saboteur"


def trials(home="search"):
    return rows(Path(home, "trials.csv"))


def outcomes(home="search"):
    return [{key: cell for key, cell in row.items() if key != "seconds"} for row in trials(home)]


def run_the_winners_command(printed):
    words = shlex.split(printed.splitlines()[-1])
    assert words[:2] == ["cnnlab", "train"]
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    cli(*words[1:], "run_dir=again")
    os.chdir("..")
    return metrics("elsewhere/again")


def assert_only_the_winner_was_tested():
    assert [file.parent.name for file in Path("search").rglob("metrics.json")] == ["winner"]
    for file, content in snapshot("search").items():
        if file.parts[1].startswith("trial_"):
            assert file.name != "predictions.csv" and b"test/accuracy" not in content


def test_a_search_prunes_chooses_on_validation_and_can_be_widened():
    words = [*TUNE, "epochs=4", "lr=interval(0.00001,0.1)"]
    printed = cli(*words, "trials=1")
    assert "on a log scale" in printed and [row["lr"] for row in trials()] == ["0.02"]
    first = snapshot("search/trial_001")
    Path("search/winner/notes.txt").write_text("mine")

    printed = cli(*words, "trials=10", "report=true")
    assert len({row["lr"] for row in trials()}) == 10 and snapshot("search/trial_001") == first
    states = {row["state"] for row in trials()}
    assert states == {"trained", "pruned"}
    assert states == {RunFolder(path).state for path in Path("search").glob("trial_*")}
    best = max(
        (row for row in trials() if row["state"] == "trained"),
        key=lambda row: (float(row["val_accuracy"]), -float(row["val_loss"])),
    )
    assert f"Trial {best['trial']} wins" in printed and Path("search/winner/report.html").exists()
    val = {"accuracy": float(best["val_accuracy"]), "loss": float(best["val_loss"])}
    assert metrics("search/winner")["val"] == val == run_the_winners_command(printed)["val"]

    Path("search/winner.kept1").rename("kept")
    assert Path("kept/notes.txt").read_text() == "mine"
    assert_only_the_winner_was_tested()
    compared = cli("compare", "search")
    assert "trial_001: trained. Its validation accuracy is" in compared and ": pruned." in compared

    before = snapshot("search")
    assert cli(*words, "trials=10").splitlines()[-1].endswith(f"lr={best['lr']}")
    assert "in which epochs is 4, and not 5" in cli(*words, "epochs=5", status=1)
    assert "in which lr is" in cli(*words, "lr=0.1,0.2", status=1)
    assert snapshot("search") == before


def test_trials_that_raise_or_die_are_recorded_and_the_search_goes_on(saboteur):
    printed = cli(*TUNE, "epochs=1", saboteur, "callbacks.act=raise,die,nothing")
    found = {row["callbacks.act"]: (row["state"], row["reason"]) for row in trials()}
    assert found == {
        "raise": ("failed", "sabotaged"),
        "die": ("failed", "Its process ended with signal 9 (Killed)."),
        "nothing": ("trained", ""),
    }
    assert "no values that it had not tried" in printed


def test_trials_run_side_by_side(saboteur):
    cli(*TUNE, "epochs=1", saboteur, "callbacks.act=meet", "seed=0,1", "jobs=2")
    assert [row["state"] for row in trials()] == ["trained", "trained"]


def test_a_stopped_search_goes_on_as_if_it_had_not_been(saboteur):
    words = [*TUNE, "epochs=2", "trials=7", "lr=interval(0.001,0.1)", "prune=false"]
    words += [saboteur, "callbacks.act=nothing"]
    finished = {}
    for trial, number, status in ((2, signal.SIGINT, 130), (7, signal.SIGKILL, -9)):
        Path(f"hold_trial_00{trial}_1").touch()
        process = start(*words, start_new_session=True)
        wait_for(Path("held").exists, process)
        assert "Another process is searching" in cli(*words, status=1)
        # A terminal sends Ctrl-C to the workers too. After a kill they must end by themselves.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        printed = process.communicate(timeout=60)[0]
        assert process.returncode == status and "Traceback" not in printed
        assert ("same command again" in printed) == (number == signal.SIGINT)
        assert [row["state"] for row in trials()] == ["trained"] * (trial - 1) + ["unfinished"]
        finished |= snapshot(f"search/trial_00{trial - 1}")
        Path("held").unlink()
    Path("hold_trial_007_0").touch()  # It would hang, were its first epoch run again.
    assert cli(*words).count(": lr=") == 1
    assert finished.items() <= snapshot("search").items()
    Path("hold_trial_007_0").unlink()
    cli(*words, "run_dir=unbroken")
    assert outcomes() == outcomes("unbroken")


def test_fine_tuning_on_an_odd_path_with_divergence_and_early_stopping(photo_run):
    photos = photo_folder("it's $HOME, (new) & more", {"red": 12, "green": 12}, seed=1)
    words = ["tune", f"finetune={photo_run}", f"data.path={photos}", "lr=choice(0.001,1e30)"]
    words += ["callbacks=early_stopping", "callbacks.early_stopping.min_delta=9"]
    words += ["callbacks.early_stopping.patience=1", "report=false", "run_dir=search"]
    printed = cli(*words)
    assert "best validation loss" in printed
    assert sorted(row["state"] for row in trials()) == ["diverged", "trained"]
    assert_only_the_winner_was_tested()
    for file in Path("search").glob("trial_*/checkpoints/*.ckpt"):
        assert torch.load(file, weights_only=True)["cnnlab"]["before"] is None
    winner, again = metrics("search/winner"), run_the_winners_command(printed)
    assert len(winner["history"]) == 2 and winner["before"]
    assert all(winner[key] == again[key] for key in ("val", "test", "before"))
    photo_folder(photos, {"red": 13}, seed=2)
    assert "has changed since" in cli(*words, status=1)


def test_a_search_that_never_trained_can_be_mended_in_its_folder():
    printed = cli(*TUNE, "callbacks._target_=no.such.Callback", "trials=1", status=1)
    assert "No trial was trained" in printed and "no.such.Callback" in printed
    assert "chooses on validation images" in cli(*TUNE, "data.val_fraction=0", status=1)


def space_of(*words):
    """The lines that describe it, which come before the search finds its folder taken."""
    Path("taken/winner").mkdir(parents=True, exist_ok=True)
    printed = cli("tune", *words, "run_dir=taken", status=1)
    assert "already holds a winner" in printed
    return dict(line.strip().split(": ") for line in printed.splitlines() if line[:2] == "  ")


def test_hydras_syntax_names_the_space():
    assert space_of(
        *("lr=tag(linear,interval(0.001,0.1))", "ema=tag(log,interval(0.5,0.9))"),
        *("epochs=int(interval(2,5))", "batch_size=range(16,64,16)", "seed=3"),
        *("model=choice(resnet20,mnist_cnn)", "augment.flip=true,false"),
    ) == {
        "lr": "from 0.001 to 0.1",
        "ema": "from 0.5 to 0.9, on a log scale",
        "epochs": "whole numbers from 2 to 5",
        "batch_size": "16, 32, 48",
        "model": "resnet20, mnist_cnn",
        "augment.flip": "True, False",
    }


def test_the_default_space_suits_the_recipe_and_spares_fixed_keys(photos):
    muon = space_of("lr=0.01")
    assert "recipe.adam_ratio" in muon and "lr" not in muon
    assert "recipe.weight_decay" not in space_of("recipe=residual")
    assert list(space_of("recipe=adam", "loss=focal")) == ["lr", "batch_size"]
    assert list(space_of("data=photos", f"data.path={photos}")) == ["model.size", "model.views"]
    probe = space_of("data=photos", f"data.path={photos}", "model.head=linear")
    assert probe["lr"].startswith("from 1e-05 to 0.01") and "recipe.momentum" not in probe


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("lr=interval(0.1,0.001)", "the lower first"),
        ("lr=interval(-1,1)", "lr must be a number"),
        ("ema=tag(log,interval(0,0.9))", "ends above 0"),
        ("epochs=interval(1,5)", "int(interval("),
        ("epochs=range(5,5)", "holds no value"),
        ("model=choice(resnet20,resnet02)", "Did you mean resnet20?"),
        ("model=glob(*)", "not supported"),
        ("data.split_seed=0,1", "can change the validation images"),
        ("trials=1,2", "takes one value"),
        ("trials=0", "trials must be a whole number"),
        ("sampler=tep", "Choices: tpe, random"),
        ("trainer=ddp", "takes one device"),
        ("resume=search", "takes no resume"),
        ("hydra/launcher=joblib", "give jobs="),
    ],
)
def test_nonsense_is_refused_before_anything_is_written(word, message):
    assert message in cli("tune", word, status=1) and not Path("logs").exists()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--help"], 0, "a higher number continues"),
        (["trails=5"], 1, "Did you mean trials?"),
        (["recipe.momentom=interval(0.5,0.9)"], 1, "Did you mean recipe.momentum?"),
        ([], 1, "pip install optuna"),
    ],
)
def test_help_and_mistakes_need_neither_pytorch_nor_optuna(words, status, message):
    without = "import sys; sys.modules.update(torch=None, optuna=None); import cnnlab.cli as c"
    command = [sys.executable, "-c", f"{without}; c.main()"]
    assert message in shell("tune", *words, status=status, command=command)
