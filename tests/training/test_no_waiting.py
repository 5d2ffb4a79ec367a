"""What keeps a GPU busy, checked without one."""

import pytest
import torch
from lightning.pytorch import Callback
from torch.utils._python_dispatch import TorchDispatchMode

import cnnlab
from cnnlab.models.classifier import Classifier

NETWORKS = ["speednet", "cnn3block", "resnet20"]
# The host needs a value for each of these, or the size of their result depends on values.
WAITING = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_unique2"}


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen, self.waiting = set(), set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        by_mask = name == "index" and any(i is not None and i.dtype == torch.bool for i in args[1])
        (self.waiting if name in WAITING or by_mask else self.seen).add(name)
        return operator(*args, **kwargs or {})


class WatchSteps(Callback):
    def __init__(self, operators):
        self.operators = operators

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if batch_idx == 1:
            self.operators.__enter__()
        elif batch_idx == 4:
            self.operators.__exit__(None, None, None)


def test_the_watch_notices_a_read():
    with Operators() as operators:
        values = torch.rand(3)
        values[values > 0].sum().item()
    assert operators.waiting == {"index", "_local_scalar_dense"}


@pytest.mark.parametrize("network", NETWORKS)
def test_whole_steps_read_no_value_back(network):
    augment = {"flip": True, "jitter": 0.1, "cutout": 2, "noise": 0.1, "mixup": 0.2, "cutmix": 1}
    settings = {"augment": augment, "loss": "focal", "ema": 0.99, "epochs": 1, "report": False}
    operators = Operators()
    cnnlab.train(settings, model=network, trainer="cpu", callbacks=WatchSteps(operators))
    assert {"_sample_dirichlet", "convolution_backward", "_fused_adamw_"} <= operators.seen
    assert not operators.waiting


@pytest.mark.parametrize("network", NETWORKS)
def test_a_network_compiles_to_one_graph(network):
    model, images = Classifier(network, ["a", "b"], (16, 16, 3)), torch.rand(4, 3, 16, 16)
    torch.compiler.reset()
    compiled = torch.compile(model.forward, backend="eager", fullgraph=True)
    assert compiled(images).requires_grad
    model.eval()
    torch.testing.assert_close(compiled(images), model(images))
