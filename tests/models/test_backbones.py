import copy

import pytest
import timm
import torch
from torch.nn import functional

from cnnlab.config.model import DEFAULT_BACKBONE
from cnnlab.evaluation.gradcam import GradCam
from cnnlab.models.extractor import Extractor, _quarters
from cnnlab.models.folding import quickest_form
from cnnlab.models.kernel_choice import IS_SUPPORTED, kernels
from cnnlab.models.pretrained import Committee
from cnnlab.models.weights import licence_of
from cnnlab.training.budget.ladder import open_ladder

FAMILIES = ["test_resnet", "test_efficientnet", "test_convnext", "test_vit", "test_nfnet"]


def test_whatever_a_budget_chooses_unasked_allows_commercial_use():
    first, later = open_ladder()
    assert {licence_of(member.name) for member in first + later} == {"apache-2.0"}


@pytest.mark.parametrize("name", FAMILIES)
def test_the_stages_follow_the_last_layers_features(name):
    extractor = Extractor((64, 64, 3), name, 96, stages=True).eval()
    plain = Extractor((64, 64, 3), name, 96).eval()
    plain.load_state_dict(extractor.state_dict())
    images = torch.rand(2, 3, 64, 64)
    features = extractor.embed(images)
    assert features.shape == (2, extractor.width) and extractor.width > 2 * plain.width
    assert torch.allclose(features[:, : plain.width], plain.embed(images), atol=1e-5)


@pytest.mark.parametrize("sides", [(2, 2), (7, 7), (6, 11)])
def test_quarters_are_adaptive_pooling(sides):
    maps = torch.rand(2, 3, *sides)
    assert torch.allclose(_quarters(maps), functional.adaptive_avg_pool2d(maps, 2))


def test_a_folded_efficientnet_answers_alike_and_follows_its_weights():
    torch.manual_seed(0)
    backbone, images = timm.create_model(DEFAULT_BACKBONE, num_classes=0), torch.rand(8, 3, 64, 64)
    for _ in range(30):  # Gives its BatchNorms statistics worth folding.
        with torch.no_grad():
            assert quickest_form(backbone, images) is backbone
            backbone(images)
    backbone.eval()
    for _ in range(2):
        with torch.no_grad():
            folded, expected = quickest_form(backbone, images), backbone(images)
            assert (folded(images) - expected).norm() < 1e-3 * expected.norm()
            backbone.bn2.bias.add_(1)
    assert quickest_form(backbone, images) is backbone and copy.deepcopy(backbone)


def test_a_folded_efficientnet_trains_the_same_weights_with_the_same_gradients():
    torch.manual_seed(0)
    backbone, images = timm.create_model(DEFAULT_BACKBONE, num_classes=0), torch.rand(8, 3, 96, 96)
    for layer in backbone.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    assert quickest_form(backbone, images) is backbone
    backbone(images)
    for layer in backbone.modules():
        layer.training = not isinstance(layer, torch.nn.BatchNorm2d)
    weights, slopes = list(backbone.parameters()), torch.randn(8, backbone.num_features)
    for _ in range(2):
        with kernels("auto") as use:
            networks = quickest_form(backbone, images), backbone
            ours, theirs = (torch.autograd.grad(each(images), weights, slopes) for each in networks)
        assert networks[0] is not backbone and use.used == (
            {"convolution"} if IS_SUPPORTED else set()
        )
        for own, other in zip(ours, theirs, strict=True):
            assert (own - other).norm() < 0.01 * other.norm()
        backbone.bn2.bias.detach().add_(1)
    backbone.conv_stem.register_forward_hook(lambda *_: None)
    assert quickest_form(backbone, images) is backbone


def test_each_backbone_of_a_committee_shows_in_its_map():
    torch.manual_seed(0)
    network = Committee((64, 64, 3), 2, ["test_resnet", "test_vit"], 128).eval()
    images, width = torch.rand(1, 3, 64, 64).repeat(2, 1, 1, 1), network.members[0].width
    whole, maps = network.head.weight.detach().clone(), []
    for silent in (slice(0), slice(width), slice(width, None)):
        network.head.weight.detach().copy_(whole)[:, silent] = 0
        maps.append(GradCam(network)(images, torch.arange(2)))
    assert all(each.shape == (2, 64, 64) for each in maps)
    assert not torch.allclose(maps[0], maps[1]) and not torch.allclose(maps[0], maps[2])
