"""The CPU kernels, against PyTorch's own layers."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from cnnlab.models import fused
from cnnlab.models.classifier import Classifier
from cnnlab.models.fused import BatchNorm2d, FusingSequential
from cnnlab.models.layers import MaxPool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the kernels are for Linux")


@pytest.fixture(autouse=True)
def kernels_for_any_size_and_cpu(monkeypatch):
    monkeypatch.setattr(fused, "_VALUES_THAT_REPAY_LOADING", 0)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


def results(network, inputs, bf16=False):
    """The output, every gradient, and the buffers after one step."""
    network, inputs = copy.deepcopy(network), inputs.detach().requires_grad_(inputs.requires_grad)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        output = network(inputs)
    output.backward(torch.arange(output.numel()).view(output.shape).sin().to(output.dtype))
    gradients = [t.grad for t in (inputs, *network.parameters()) if t.requires_grad]
    return [output, *gradients, *network.buffers()]


def assert_same_as_pytorch(network, inputs, bf16=False):
    ours = results(network, inputs, bf16)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fused, "_kernels_suit", lambda *_: False)
        theirs = results(network, inputs, bf16)
    for own, other in zip(ours, theirs, strict=True):
        allowed = (0.02 if bf16 else 2e-5) * max(1, other.detach().abs().max().item())
        torch.testing.assert_close(own, other, rtol=0, atol=allowed)
    return type(ours[0].grad_fn).__name__


@pytest.mark.parametrize("seed", range(40))
def test_a_pooled_convolution_of_any_shape_is_pytorchs(seed):
    draw = np.random.default_rng(seed)
    torch.set_num_threads(int(draw.integers(1, 6)))
    channels, filters = int(draw.choice([1, 3, 16, 24, 32, 50, 80])), int(draw.integers(1, 70))
    conv = nn.Conv2d(channels, filters, 3, padding=seed % 2, bias=seed % 3 > 0)
    network = FusingSequential(conv, MaxPool(), *[nn.ReLU()] * (seed % 5 > 0))
    inputs = torch.randn(draw.integers(1, 12), channels, *draw.integers(4, 8 + seed, size=2))
    if seed % 7:
        inputs = inputs.contiguous(memory_format=torch.channels_last).requires_grad_()
    step = assert_same_as_pytorch(network, inputs, bf16=seed % 4 > 1)
    assert step == "PooledConvolutionBackward"


@pytest.mark.parametrize("seed", range(20))
def test_batch_norm_of_any_shape_is_pytorchs(seed):
    draw = np.random.default_rng(seed)
    torch.set_num_threads(int(draw.integers(1, 6)))
    norm = BatchNorm2d(int(draw.integers(1, 70)), momentum=0.3)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    inputs = torch.randn(draw.integers(8, 20), norm.num_features, *draw.integers(1, 20, size=2))
    inputs = inputs.to(torch.bfloat16 if seed % 4 > 1 else torch.float32).requires_grad_()
    network = FusingSequential(*[nn.ReLU()] * (seed % 2), norm)
    assert assert_same_as_pytorch(network, inputs, seed % 4 > 1) == "BatchNormalizationBackward"


def test_batch_norm_finds_a_small_variance_about_a_large_mean():
    output = BatchNorm2d(4)(torch.randn(64, 4, 16, 16) + 10_000)
    assert output.std((0, 2, 3)).tolist() == pytest.approx([1] * 4, abs=1e-3)


def test_batch_norm_finds_the_variance_of_maps_that_are_almost_all_background():
    norm, maps = BatchNorm2d(8, momentum=1), torch.full((512, 8, 32, 32), 0.1)
    maps[0, :, 16, 16] = maps[:, :, 3, 3] = 7.3
    norm(maps)
    torch.testing.assert_close(norm.running_var, maps.var((0, 2, 3)), rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cnn3block", {"dropout": 0}),
        ("mnist_cnn", {}),
        ("weather_cnn", {"batch_norm": True}),
        ("speednet", {"width": 16}),
        ("resnet20", {}),
    ],
)
def test_whole_networks_give_the_same_logits_and_statistics(name, options, kernels_run):
    """Not gradients: in a deep network, rounding flips a ReLU or a pooling's winner somewhere."""
    ours = Classifier(name, ["a", "b", "c"], (17, 22, 3), **options)
    exact, images = copy.deepcopy(ours).double(), torch.rand(16, 3, 17, 22)  # No kernel takes fp64.
    torch.testing.assert_close(ours(images), exact(images.double()), rtol=0, atol=1e-4)
    torch.testing.assert_close(ours.state_dict(), exact.float().state_dict(), rtol=1e-4, atol=1e-5)
    assert kernels_run


@pytest.mark.parametrize("rate", [0.125, 0.3])
def test_dropout_is_fair_and_fresh_and_the_gradients_follow_its_mask(rate):
    conv = nn.Conv2d(16, 32, 3)
    network = FusingSequential(conv, MaxPool(), nn.Dropout(rate))
    inputs = torch.randn(64, 16, 18, 18, requires_grad=True)
    output, again = network(inputs), network(inputs)
    dropped = (output == 0).float()
    assert dropped.mean() == pytest.approx(rate, abs=0.005)
    assert (dropped.mean((0, 2, 3)) - rate).abs().max() < 0.03
    for other in ((again == 0).float(), *(dropped.roll(1, axis) for axis in range(4))):
        assert (dropped * other).mean() == pytest.approx(rate**2, abs=0.005)
    expected = functional.max_pool2d(conv(inputs), 2) * (1 - dropped) / (1 - rate)
    torch.testing.assert_close(output, expected)
    ours, theirs = (
        torch.autograd.grad(result.square().mean(), [inputs, *conv.parameters()])
        for result in (output, expected)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-7)


def test_dropout_depends_on_the_seed_and_not_on_the_threads():
    network = FusingSequential(nn.Conv2d(16, 8, 3), MaxPool(), nn.Dropout(0.5))
    inputs, masks = torch.randn(7, 16, 10, 10), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        torch.manual_seed(1)
        masks.append(network(inputs) == 0)
    assert torch.equal(*masks)


@pytest.mark.parametrize("bf16", [False, True])
def test_a_nan_reaches_the_output_so_that_divergence_is_seen(bf16):
    inputs = torch.randn(2, 16, 6, 6)
    inputs[1, 0, 5, 5] = torch.nan  # Only the last corner of the last cell sees it.
    pooled = FusingSequential(nn.Conv2d(16, 4, 3), MaxPool(), nn.ReLU())
    for network in (pooled, FusingSequential(nn.ReLU(), BatchNorm2d(16))):
        assert results(network, inputs, bf16)[0].isnan().any()


@pytest.mark.parametrize(
    ("conv", "pool"),
    [
        ({"kernel_size": 5}, {}),
        ({"stride": 2}, {}),
        ({"dilation": 2}, {}),
        ({"groups": 2}, {}),
        ({"padding": "same"}, {}),
        ({"padding": (0, 1)}, {}),
        ({"padding": 1, "padding_mode": "reflect"}, {}),
        ({}, {"kernel_size": 3}),
        ({}, {"stride": 1}),
        ({}, {"ceil_mode": True}),
    ],
)
def test_a_swapped_in_layer_of_another_geometry_is_left_to_pytorch(conv, pool):
    pooling = nn.MaxPool2d(**{"kernel_size": 2} | pool) if pool else MaxPool()
    network = FusingSequential(nn.Conv2d(16, 8, **{"kernel_size": 3} | conv), pooling)
    inputs = torch.randn(2, 16, 13, 13, requires_grad=True)
    assert assert_same_as_pytorch(network, inputs).startswith("MaxPool2D")


def test_a_hooked_layer_is_called():
    network, seen = FusingSequential(nn.Conv2d(3, 4, 3), MaxPool()), []
    network[0].register_forward_hook(lambda layer, inputs, output: seen.append(output.shape))
    network(torch.rand(2, 3, 8, 8))
    assert seen == [(2, 4, 6, 6)]


def test_numba_loads_only_for_a_large_step_and_leaves_the_thread_count_alone(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    program = """
import sys, torch
from cnnlab.models.tutorial import cnn3block
cnn3block((8, 8, 1), 10)(torch.rand(64, 1, 8, 8)).sum().backward()
large, images = cnn3block((32, 32, 3), 10), torch.rand(16, 3, 32, 32)
large.eval()(images)
print("numba" in sys.modules)
large.train()(images)
print("numba" in sys.modules, torch.get_num_threads())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["False", "True", "1"]


def test_a_damaged_cache_of_kernels_changes_no_result(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    program = """
import torch
from cnnlab.models.fused import BatchNorm2d
print(BatchNorm2d(4)(torch.arange(2.0**18).view(64, 4, 32, 32)).max().item())
"""
    first = subprocess.check_output([sys.executable, "-c", program])
    indexes = list(tmp_path.rglob("*.nbi"))
    for index in indexes:
        index.write_bytes(b"")
    assert indexes and subprocess.check_output([sys.executable, "-c", program]) == first
    assert all(index.stat().st_size for index in indexes)
