import inspect
import os
import shlex
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from making import cli, metrics, photo_folder, same_weights, shell, weights

import cnnlab
from cnnlab.models.classifier import Classifier

LEAVES_NO_TRACE = """
import ctypes, gc, logging, os, signal, warnings
import cnnlab

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return handlers, list(warnings.filters), gc.get_freeze_count(), gc.isenabled()

def maps_large_blocks():
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    return libc.malloc(2**30) % 4096 == 16  # Just past the header of a mapping of its own.

signal.signal(signal.SIGTERM, print)
before = state()
run = cnnlab.train(model="mnist_cnn", epochs=1)
cnnlab.evaluate(run.folder, report=False)
cnnlab.load(run.folder).predict(run.folder / "figures")
assert state() == before and maps_large_blocks()
assert logging.getLogger("lightning.pytorch").level == logging.INFO
print("as found")
"""
HYDRA_APP = """
import argparse
import hydra
from hydra.core.hydra_config import HydraConfig
import cnnlab

@hydra.main("theirs", "app", version_base="1.2")
def main(config):
    run = cnnlab.train(config.training, run_dir="run")
    assert hydra.compose("app").training.epochs == 1 and HydraConfig.get().job.name == "app"
    assert str(hydra.version.getbase()) == "1.2"
    print("epochs", len(run.metrics["history"]))

argparse.ArgumentParser._check_help = lambda *_: None  # As docs/python.md says.
main()
"""


def test_it_gives_the_command_lines_numbers(digits_run):
    run = cnnlab.train(model="mnist_cnn", epochs=np.int64(6), run_dir=Path("a=b, ${c}"))
    assert run.folder == Path("a=b, ${c}").absolute() and run.metrics == metrics(run.folder)
    assert same_weights(weights(run.folder), weights(digits_run))
    assert run.metrics["test"] == metrics(digits_run)["test"]
    cli("evaluate", f"checkpoint={run.folder}", "tta=true", "report=false", "run_dir=out")
    assert cnnlab.evaluate(run.folder, tta=True).metrics["test"] == metrics("out")["test"]


def test_keys_may_be_dotted_nested_or_words(photos):
    rest = {"model": "mnist_cnn", "epochs": 1, "report": False}
    runs = [
        cnnlab.train(data="photos", **{"data.path": photos, "data.size": [16, 24]}, **rest),
        cnnlab.train("data=photos", data={"path": photos, "size": (16, 24)}, **rest),
    ]
    assert same_weights(*(weights(run.folder) for run in runs))
    assert runs[0].metrics["image_shape"] == [16, 24, 3]
    other = photo_folder("other", {"red": 3, "blue": 3}, seed=5)
    scored = cnnlab.evaluate(runs[0].folder, data="photos", **{"data.path": other})
    assert scored.metrics["test"]["images"] == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"epoch": 3}, "Did you mean epochs"), ({"loss": torch.nn.NLLLoss()}, "by its _target_")],
)
def test_bad_input_is_an_exception(settings, message):
    with pytest.raises(cnnlab.UserError, match=message):
        cnnlab.train(**settings)


def test_it_leaves_the_process_as_it_found_it():
    assert shell(command=[sys.executable, "-c", LEAVES_NO_TRACE]).endswith("as found\n")


def test_it_leaves_the_callers_random_numbers():
    before = torch.get_rng_state()
    cnnlab.train(model="mnist_cnn", epochs=1, report=False)
    assert torch.equal(torch.get_rng_state(), before)


def test_it_works_inside_a_users_hydra_app():
    Path("theirs").mkdir()
    Path("theirs/app.yaml").write_text("training: {model: mnist_cnn, epochs: 1, report: false}")
    Path("app.py").write_text(HYDRA_APP)
    assert shell("training.epochs=2", command=[sys.executable, "app.py"]).endswith("epochs 2\n")


def test_ctrl_c_is_a_keyboard_interrupt_that_says_how_to_go_on():
    def press(trainer, module):
        if trainer.current_epoch == 1:
            os.kill(os.getpid(), signal.SIGINT)

    words = ["model._target_=own_code.Small", "epochs=2", "report=false", "run_dir=run"]
    with pytest.raises(KeyboardInterrupt) as raised:
        cnnlab.train(*words, callbacks=LambdaCallback(on_train_epoch_start=press))
    cli(*shlex.split(raised.value.__notes__[0].partition("To continue: cnnlab ")[2]))
    assert len(metrics("run")["history"]) == 2


@pytest.mark.parametrize("run", ["digits_run", "photo_run"])
def test_embeddings_are_what_the_head_takes(run, photos, request):
    folder = request.getfixturevalue(run)
    model, content = cnnlab.load(folder, precision=32), torch.load(folder / "checkpoints/best.ckpt")
    features = torch.from_numpy(model.embed(photos))
    logits = Classifier.load_from_checkpoint(folder).network.head(features)
    confidence = (logits / content["cnnlab"]["blueprint"]["temperature"]).softmax(1).amax(1)
    expected = [answer.confidence for answer in model.predict(photos)]
    assert confidence.tolist() == pytest.approx(expected, abs=1e-4)
    with pytest.raises(cnnlab.UserError, match="cannot be read"):
        model.embed([folder / "config.yaml"])


def test_the_signatures_can_be_read(digits_run):
    model = cnnlab.load(digits_run)
    calls = [cnnlab.train, cnnlab.evaluate, cnnlab.load, model.predict, model.stream, model.embed]
    assert all(inspect.signature(call).parameters for call in calls)
