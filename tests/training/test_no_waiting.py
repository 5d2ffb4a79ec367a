"""What keeps a GPU busy, checked without one. A tensor on the meta device has no values to read."""

import copy

import pytest
import torch

from cnnlab.config.recipe import Recipe
from cnnlab.data.augment import Augment
from cnnlab.data.batches import Batch
from cnnlab.models.classifier import Classifier
from cnnlab.models.layers import Head
from cnnlab.models.optimizers import build_optimizer
from cnnlab.training.callbacks.averaging import blend

NETWORKS = ["speednet", "cnn3block", "resnet20"]


@pytest.mark.parametrize("network", NETWORKS)
def test_a_step_reads_no_value_back(network, monkeypatch):
    monkeypatch.setattr(Head, "forward", torch.nn.Linear.forward)  # Meta has no autocast.
    recipe = Recipe(optimizer="muon", renormalize=True)
    model = Classifier(network, ["a", "b"], (16, 16, 3), recipe=recipe).to("meta")
    muon = build_optimizer(model.network, recipe, torch.bfloat16)
    augment = Augment(shift=2, flip=True, rotation=5, jitter=0.1, cutout=4, noise=0.1)
    with torch.device("meta"):
        stored, labels = torch.empty(8, 16, 16, 3).byte(), torch.empty(8).long()
        mirrored, weights = labels.bool(), labels.float()
    loss = model.training_step(Batch(augment(stored, mirrored), labels, weights, labels, weights))
    loss.backward()
    for group in (group for group in muon.param_groups if group["muon"]):
        for weight in group["params"]:  # The rest is PyTorch's fused AdamW, which refuses meta.
            muon._update(weight.detach(), weight.grad, group)
    blend(copy.deepcopy(model.network), model.network, 0.99, 5)
    with pytest.raises(RuntimeError, match="meta"):
        loss.item()


@pytest.mark.parametrize("network", NETWORKS)
def test_a_network_compiles_to_one_graph(network):
    model, images = Classifier(network, ["a", "b"], (16, 16, 3)), torch.rand(4, 3, 16, 16)
    torch.compiler.reset()
    compiled = torch.compile(model.forward, backend="eager", fullgraph=True)
    assert compiled(images).requires_grad
    model.eval()
    torch.testing.assert_close(compiled(images), model(images))
