"""The compiled path. Dynamo traces as it would for a GPU, and the graph runs without Inductor."""

import sysconfig

import pytest
import torch
from making import cli, same_weights, weights

from cnnlab.errors import UserError
from cnnlab.models.classifier import Classifier
from cnnlab.training import compiling
from cnnlab.training.compiling import IMAGES_THAT_REPAY_COMPILING as LONG
from cnnlab.training.compiling import should_compile

GPU = torch.device("cuda", 0)
SHORT = ["train", "model=mnist_cnn", "epochs=1", "batch_size=400", "report=false"]
SCHEDULER = "lightning.pytorch.callbacks.GradientAccumulationScheduler"


@pytest.fixture
def tools(monkeypatch, tmp_path):
    """A machine with all that Inductor needs. Returns its Python.h."""
    (tmp_path / "Python.h").touch()
    get_path = sysconfig.get_path
    monkeypatch.setattr(
        sysconfig,
        "get_path",
        lambda name, *more: tmp_path if name == "include" else get_path(name, *more),
    )
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    monkeypatch.setattr(compiling, "find_spec", lambda name: True)
    monkeypatch.setenv("CC", "cc")
    monkeypatch.setenv("CXX", "c++")
    return tmp_path / "Python.h"


@pytest.fixture
def compiled(monkeypatch, tools):
    """For each call of `torch.compile`, its mode and the steps that ran in its graphs."""
    calls, real = [], torch.compile
    compiling._begin_anew.cache_clear()

    def without_inductor(function, *, mode, **options):
        calls.append(call := {"mode": mode, "steps": 0})

        def backend(graph, inputs):
            def run(*arguments):
                call["steps"] += 1
                return graph(*arguments)

            return run

        return real(function, backend=backend, **options)

    monkeypatch.setattr(torch, "compile", without_inductor)
    return calls


@pytest.mark.parametrize("network", ["speednet", "cnn3block", "resnet20"])
def test_a_network_compiles_to_one_graph(network):
    model, images = Classifier(network, ["a", "b"], (16, 16, 3)), torch.rand(4, 3, 16, 16)
    torch.compiler.reset()
    compiled = torch.compile(model.forward, backend="eager", fullgraph=True)
    assert compiled(images).requires_grad
    model.eval()
    torch.testing.assert_close(compiled(images), model(images))


def test_every_step_is_compiled_which_changes_neither_the_weights_names_nor_values(compiled):
    for setting in ("true", "false"):
        cli(*SHORT, "trainer=cpu", "kernels=off", f"compile={setting}", f"run_dir={setting}")
    assert compiled == [{"mode": "reduce-overhead", "steps": 3}]
    assert same_weights(weights("true"), weights("false"))


@pytest.mark.parametrize(
    "word",
    [
        "++trainer.accumulate_grad_batches=2",
        f"++callbacks.more={{_target_:{SCHEDULER},scheduling:{{0:2}}}}",
    ],
)
def test_gradients_accumulate_without_cuda_graphs(compiled, word):
    cli(*SHORT, "compile=true", word)
    assert compiled == [{"mode": "default", "steps": 3}]


def test_a_sweep_stays_compiled_past_dynamos_limit(compiled):
    with torch._dynamo.config.patch(recompile_limit=2):  # A trial has two sizes of batch.
        cli(*SHORT, "-m", "compile=true", "batch_size=400,401")
    assert [call["steps"] for call in compiled] == [3, 3]


def test_auto_compiles_only_a_long_run_on_a_gpu(tools):
    assert should_compile("auto", GPU, LONG)
    assert not should_compile("auto", GPU, LONG - 1)
    assert not should_compile("auto", torch.device("cpu"), LONG)


@pytest.mark.parametrize("lacking", ["headers", "7.0", "triton", "compiler"])
def test_what_inductor_lacks_is_named(tools, monkeypatch, capsys, lacking):
    if lacking == "headers":
        tools.unlink()
    elif lacking == "7.0":
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 1))
    elif lacking == "triton":
        monkeypatch.setattr(compiling, "find_spec", lambda name: None)
    else:
        monkeypatch.delenv("CC")
        monkeypatch.setenv("PATH", "")
    assert not should_compile("auto", GPU, LONG)
    assert lacking in capsys.readouterr().out
    with pytest.raises(UserError, match=lacking):
        should_compile(True, GPU, 1)
