"""The CPU kernels, against PyTorch's own layers and the NumPy references."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from cnnlab.models import kernel_choice
from cnnlab.models.classifier import Classifier
from cnnlab.models.fused import BatchNorm2d, Conv2d, FixedGELU, FusingSequential
from cnnlab.models.kernel_choice import kernels
from cnnlab.models.layers import Dropout, MaxPool

if not kernel_choice.IS_SUPPORTED:
    pytest.skip("the kernels are for Linux on x86", allow_module_level=True)

from cnnlab.models.kernels import reference
from cnnlab.models.kernels.bridge import to_fill
from cnnlab.models.kernels.convolution import Convolution
from cnnlab.models.kernels.norm import BatchNormalization


@pytest.fixture(autouse=True)
def kernels_for_any_size_and_cpu(monkeypatch):
    monkeypatch.setattr(kernel_choice, "_VALUES_THAT_REPAY_LOADING", 0)
    monkeypatch.setattr(kernel_choice, "_winograd_wins", lambda *_: True)
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


def results(network, inputs, bf16=False):
    """The output, every gradient, and the buffers after one step."""
    network, inputs = copy.deepcopy(network), inputs.detach().requires_grad_(inputs.requires_grad)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        output = network(inputs)
    output.backward(
        torch.arange(output.numel()).view(output.shape).sin().bfloat16().to(output.dtype)
    )
    gradients = [t.grad for t in (inputs, *network.parameters()) if t.requires_grad]
    return [output, *gradients, *network.buffers()]


def assert_same_as_pytorch(network, inputs, bf16=False):
    """Returns the kernels that ran. In bf16 they still compute in fp32, so PyTorch does too."""
    inputs = (
        inputs.detach()
        .to(torch.bfloat16 if bf16 else torch.float32)
        .requires_grad_(inputs.requires_grad)
    )
    with kernels("auto") as use:
        ours = results(network, inputs, bf16)
    with kernels("off") as unused:
        theirs = results(network, inputs.float())
    assert not unused.used and ours[0].dtype == inputs.dtype
    for own, other in zip(ours, theirs, strict=True):
        allowed = (0.02 if bf16 else 5e-5) * max(1, other.detach().abs().max().item())
        torch.testing.assert_close(own, other, rtol=0, atol=allowed, check_dtype=False)
    return use.used


@pytest.mark.parametrize("seed", range(60))
def test_a_convolution_of_any_shape_is_pytorchs(seed):
    draw = np.random.default_rng(seed)
    torch.set_num_threads(int(draw.integers(1, 6)))
    channels = int(draw.choice([1, 3, 16, 24, 32, 50, 80, 260]))
    conv = Conv2d(channels, int(draw.integers(1, 90)), 3, padding=seed % 2, bias=seed % 3 > 0)
    conv.weight.requires_grad_(seed % 11 != 1)
    network = FusingSequential(conv, *[MaxPool(), nn.ReLU()][: draw.integers(3)])
    inputs = torch.randn(draw.integers(1, 12), channels, *draw.integers(4, 8 + seed // 2, size=2))
    if seed % 7:
        inputs = inputs.contiguous(memory_format=torch.channels_last).requires_grad_()
    assert assert_same_as_pytorch(network, inputs, bf16=seed % 4 > 1) == {"convolution"}


@pytest.mark.parametrize("seed", range(24))
def test_batch_norm_of_any_shape_is_pytorchs(seed):
    draw = np.random.default_rng(seed)
    torch.set_num_threads(int(draw.integers(1, 6)))
    norm = BatchNorm2d(int(draw.integers(1, 70)), momentum=0.3)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    inputs = torch.randn(draw.integers(8, 20), norm.num_features, *draw.integers(1, 20, size=2))
    network = FusingSequential(*[[norm], [nn.ReLU(), norm], [norm, nn.GELU()]][seed % 3])
    assert assert_same_as_pytorch(network, inputs.requires_grad_(), seed % 4 > 1) == {"batch_norm"}


def pixels(maps):
    return maps.detach().permute(0, 2, 3, 1).numpy()


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize("rectify", [False, True])
def test_the_references_say_what_the_convolution_computes(padding, rectify):
    inputs, weight, bias = torch.randn(3, 5, 9, 12), torch.randn(7, 5, 3, 3), torch.randn(7)
    expected = reference.convolve(pixels(inputs), pixels(weight), bias.numpy(), padding)
    plain = Convolution.apply(inputs.requires_grad_(), weight, bias, padding, False, False, 0)
    np.testing.assert_allclose(pixels(plain), expected, atol=2e-4)
    pooled = Convolution.apply(inputs, weight, bias, padding, True, rectify, 0)
    largest, corners = reference.pool(expected, rectify)
    np.testing.assert_allclose(pixels(pooled), largest, atol=2e-4)
    np.testing.assert_array_equal(pooled.grad_fn.plan.corners, corners)


@pytest.mark.parametrize("around", [(False, False), (True, False), (False, True)])
def test_the_reference_says_what_batch_norm_computes(around):
    inputs, weight, bias = torch.randn(9, 5, 6, 7), 4 * torch.randn(5), torch.randn(5)
    output, _ = BatchNormalization.apply(inputs, weight, bias, 1e-3, *around)
    expected = reference.normalize(pixels(inputs), weight.numpy(), bias.numpy(), 1e-3, *around)
    np.testing.assert_allclose(pixels(output), expected, rtol=1e-5, atol=1e-5)


def test_gelu_alone_is_pytorchs_far_into_both_tails():
    maps = torch.linspace(-12, 12, 9600).view(4, 24, 10, 10)
    with kernels("auto") as use:
        torch.testing.assert_close(FixedGELU()(maps), functional.gelu(maps), rtol=0, atol=1e-5)
    assert use.used == {"gelu"}
    assert FixedGELU()(maps.requires_grad_()).requires_grad


def test_an_entry_refuses_a_wrong_shape_dtype_or_layout():
    maps, weight, bias = torch.randn(2, 4, 6, 6), torch.randn(8, 4, 3, 3), torch.randn(8)
    for arguments in (
        (maps, weight[:, :3], bias, 1),
        (maps, weight, bias[:7], 1),
        (maps, weight.double(), bias, 1),
        (maps.half(), weight, bias, 1),
        (maps, weight, bias, 2),
        (maps[:, :, :2], weight, bias, 0),
    ):
        with pytest.raises(ValueError, match=r"A kernel needs|No 3x3 convolution"):
            Convolution.apply(*arguments, False, False, 0)
    for arguments in ((maps, bias, bias), (maps.double(), bias[:4], bias[:4])):
        with pytest.raises(ValueError, match="A kernel needs"):
            BatchNormalization.apply(*arguments, 1e-5, False, False)
    with pytest.raises(ValueError, match="channels last"):
        to_fill(maps)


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
def test_whole_networks_give_the_same_logits_and_statistics(name, options):
    """Not gradients: in a deep network, rounding flips a ReLU or a pooling's winner somewhere."""
    ours = Classifier(name, ["a", "b", "c"], (17, 22, 3), **options)
    exact, images = copy.deepcopy(ours).double(), torch.rand(16, 3, 17, 22)  # No kernel takes fp64.
    with kernels("auto") as use:
        torch.testing.assert_close(ours(images), exact(images.double()), rtol=0, atol=1e-4)
    torch.testing.assert_close(ours.state_dict(), exact.float().state_dict(), rtol=1e-4, atol=1e-5)
    assert "convolution" in use.used


@pytest.mark.parametrize("rate", [0.125, 0.3])
def test_dropout_is_fair_and_fresh_and_the_gradients_follow_its_mask(rate):
    conv = Conv2d(16, 32, 3)
    network = FusingSequential(conv, MaxPool(), Dropout(rate))
    inputs = torch.randn(64, 16, 18, 18, requires_grad=True)
    output, again = network(inputs), network(inputs)
    dropped = (output == 0).float()
    assert dropped.mean() == pytest.approx(rate, abs=0.005)
    assert (dropped.mean((0, 2, 3)) - rate).abs().max() < 0.03
    for other in ((again == 0).float(), *(dropped.roll(1, axis) for axis in range(4))):
        assert (dropped * other).mean() == pytest.approx(rate**2, abs=0.005)
    expected = functional.max_pool2d(conv(inputs), 2) * (1 - dropped) / (1 - rate)
    torch.testing.assert_close(output, expected, rtol=0, atol=1e-4)
    ours, theirs = (
        torch.autograd.grad(result.square().mean(), [inputs, *conv.parameters()])
        for result in (output, expected)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-7)


def test_dropout_depends_on_the_seed_and_not_on_the_threads():
    network = FusingSequential(Conv2d(16, 8, 3), MaxPool(), Dropout(0.5))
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
    pooled = FusingSequential(Conv2d(16, 4, 3), MaxPool(), nn.ReLU())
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
    network = FusingSequential(Conv2d(16, 8, **{"kernel_size": 3} | conv), pooling)
    inputs = torch.randn(2, 16, 13, 13, requires_grad=True)
    assert bool(assert_same_as_pytorch(network, inputs)) == bool(pool)
    assert type(network(inputs).grad_fn).__name__.startswith("MaxPool2D")


def test_a_hooked_layer_is_called():
    network, seen = FusingSequential(Conv2d(3, 4, 3), MaxPool()), []
    network[0].register_forward_hook(lambda layer, inputs, output: seen.append(output.shape))
    network(torch.rand(2, 3, 8, 8))
    assert seen == [(2, 4, 6, 6)]
