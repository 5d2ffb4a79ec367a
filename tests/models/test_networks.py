import pytest
import torch
from torchvision.models.densenet import _DenseBlock

from cnnlab.models.catalog import NETWORKS
from cnnlab.models.classifier import Classifier
from cnnlab.models.layers import Dropout, MaxPool


def classifier(network, shape, classes=10, **options):
    return Classifier(network, [str(n) for n in range(classes)], shape, fresh=False, **options)


@pytest.mark.parametrize(
    ("network", "shape", "classes", "count"),
    [
        ("cnn3block", (32, 32, 3), 10, 815_082),
        ("cnn2block", (32, 32, 3), 10, 2_168_362),
        ("mnist_cnn", (28, 28, 1), 10, 121_930),
        ("weather_cnn", (96, 96, 3), 4, 6_582_308),
        ("resnet20", (32, 32, 3), 10, 272_474),
        ("resnet18", (32, 32, 3), 10, 11_173_962),
        ("densenet", (32, 32, 3), 10, 769_162),
    ],
)
def test_parameter_counts_are_the_published_ones(network, shape, classes, count):
    assert (
        sum(weight.numel() for weight in classifier(network, shape, classes).parameters()) == count
    )


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("shape", [(8, 8, 1), (21, 37, 3)])
def test_every_network_fits_any_data(network, shape):
    options = {"name": "test_resnet.r160_in1k", "size": 32} if network == "pretrained" else {}
    model = classifier(network, shape, 3, **options)
    logits = model(torch.rand(2, shape[2], *shape[:2]))
    logits.square().sum().backward()
    assert logits.shape == (2, 3) and all(weight.grad is not None for weight in model.parameters())


@pytest.mark.parametrize("rate", [0.25, 0.5, 0.1])
def test_dropout_drops_its_rate_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = Dropout(rate)(torch.ones(64, 7, 13, 13).contiguous(memory_format=torch.channels_last))
    assert (dropped == 0).float().mean() == pytest.approx(rate, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("size", [(2, 2), (8, 6), (7, 3)])
def test_pooling_without_gradients_is_pytorchs(size):
    maps = torch.randn(3, 5, *size).contiguous(memory_format=torch.channels_last)
    pooled = MaxPool()(maps)
    assert torch.equal(pooled, torch.nn.functional.max_pool2d(maps, 2))
    assert pooled.is_contiguous(memory_format=torch.channels_last)


def test_a_dense_block_has_torchvisions_weights_and_answers():
    ours = classifier("densenet", (8, 8, 3)).network.denseblock1
    theirs, maps = _DenseBlock(16, 24, 4, 12, 0), torch.randn(4, 24, 8, 8)
    theirs.load_state_dict(ours.state_dict())
    torch.testing.assert_close(ours(maps), theirs(maps), atol=1e-4, rtol=0)


def test_evaluation_standardises_the_centre_crop_and_a_flat_image_stays_finite():
    model, images = (
        classifier("mnist_cnn", (12, 12, 1), crop=8, standardize=True),
        torch.rand(2, 1, 12, 12),
    )
    images[1] = 0.5
    centre, seen = images[0, :, 2:10, 2:10], model.preprocess(images)
    assert torch.allclose(seen[0], (centre - centre.mean()) / centre.std(correction=0), atol=1e-5)
    assert not seen[1].any()


def test_whitening_decorrelates_patches():
    torch.manual_seed(0)
    network = classifier("speednet", (16, 16, 3)).network
    images = torch.rand(64, 3, 16, 16).cumsum(3) / 4
    network.adapt(images)
    outputs = network.whiten(images)[:, :12].transpose(0, 1).flatten(1)
    assert torch.allclose(outputs.cov(), torch.eye(12), atol=0.03)
