import pytest
import torch
from torch import nn

from cnnlab.evaluation.gradcam import GradCam
from cnnlab.models.pretrained import Pretrained


@pytest.mark.parametrize("name", ["test_vit.r160_in1k", "swin_tiny_patch4_window7_224.ms_in1k"])
def test_a_transformers_map_lies_on_what_drove_it(name):
    torch.manual_seed(0)
    network = Pretrained((64, 64, 3), 2, name).eval().requires_grad_(False)
    side = network.size[0]
    plain, inside = torch.full((1, 3, side, side), 0.2), torch.zeros(side, side, dtype=torch.bool)
    inside[:64, -64:] = True
    marked = torch.where(inside, torch.tensor([1.0, 0, 0.8]).view(1, 3, 1, 1), plain)
    direction = (network.embed(marked) - network.embed(plain))[0]
    network.head.weight.copy_(torch.stack([direction, -direction]))
    heat = GradCam(network)(marked, torch.tensor([0]))[0]
    on, off = heat[inside].mean(), heat[~inside].mean()
    assert on > 0.5 and on > 3 * off


def test_a_long_images_map_comes_from_the_last_layer():
    last = nn.Conv2d(4, 4, 16, stride=16, padding=7, bias=False)
    head = nn.Linear(4, 2, bias=False)
    layers = [nn.Conv2d(3, 4, 1, bias=False), last, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head]
    network = nn.Sequential(*layers).requires_grad_(False)
    for weight in network.parameters():
        weight.fill_(1)
    head.weight[1] = 0
    images = torch.zeros(1, 3, 50, 300)
    images[..., 25, 200] = 1
    heat = GradCam(network)(images, torch.tensor([0]))[0]
    assert (heat[:, 170:230] > 0.3).sum() > 100 and not heat[:, :150].any()
