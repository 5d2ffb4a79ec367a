"""In a group of one rank. `test_ranks` compares two ranks with one process."""

import copy

import pytest
import timm
import torch
from torch import distributed, nn

from cnnlab.models.classifier import Classifier
from cnnlab.training.sync_batchnorm import SyncInPlace


@pytest.fixture
def sums(monkeypatch):
    """The tensors that were summed over the ranks."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    summed, all_reduce = [], distributed.all_reduce
    monkeypatch.setattr(distributed, "all_reduce", lambda x: (summed.append(x), all_reduce(x)))
    yield summed
    distributed.destroy_process_group()


def network(name):
    if name == "test_efficientnet":  # Its activations are inside its BatchNorm layers.
        return timm.create_model(name, num_classes=2)
    return Classifier(name, ["a", "b"], (32, 32, 3)).network


@pytest.mark.parametrize("name", ["test_efficientnet", "speednet", "cnn3block", "resnet20"])
def test_every_layer_is_synchronised_and_the_network_stays_the_same(sums, name):
    torch.manual_seed(0)
    plain, images = network(name).train(), torch.rand(16, 3, 32, 32)  # Enough for the CPU kernels.
    for layer in plain.modules():
        layer.training = not isinstance(layer, nn.Dropout)
    plugin = SyncInPlace()
    synced = plugin.apply(copy.deepcopy(plain))
    assert list(map(type, synced.modules())) == list(map(type, plain.modules()))

    outputs = synced(images)
    norms = [each for each in plain.modules() if isinstance(each, nn.BatchNorm1d | nn.BatchNorm2d)]
    assert len(sums) == len(norms) > 0
    with torch.no_grad():
        torch.testing.assert_close(outputs, plain(images), atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(synced.state_dict(), plain.state_dict(), atol=1e-4, rtol=1e-3)

    sums.clear()
    synced.eval()(images)
    with torch.no_grad():
        plugin.revert(synced).train()(images)
    assert not sums
