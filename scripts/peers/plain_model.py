"""A default cnnlab run's model, as one would write it with timm and torchvision alone."""

import math

import timm
import torch
from torch.nn import functional
from torchvision import transforms


def load(file):
    """The class names, the transform of a PIL image, and a function from a batch to logits."""
    checkpoint = torch.load(file)
    state, blueprint = checkpoint["state_dict"], checkpoint["cnnlab"]["blueprint"]
    backbone = timm.create_model(blueprint["options"]["name"], num_classes=0).eval()
    backbone.load_state_dict({k: state[f"network.backbone.{k}"] for k in backbone.state_dict()})
    head = {k.split(".")[-1]: v.float() for k, v in state.items() if k.startswith("network.head.")}
    normalize = transforms.Normalize(state["network.mean"][0], state["network.std"][0])
    resize = transforms.Resize(blueprint["image_shape"][:2])

    @torch.inference_mode()
    def logits(batch):
        last, maps = backbone.forward_intermediates(batch, indices=4)
        parts = [backbone.forward_head(last)]
        for each in maps:
            parts += [each.mean((2, 3)), each.std((2, 3), correction=0)]
        parts += [functional.adaptive_avg_pool2d(each, 2).flatten(1) for each in maps[-2:]]
        points = (torch.cat(parts, 1) - head["centre"]) * head["scale"]
        products = points @ head["landmarks"].T
        distances = points.square().sum(1, keepdim=True) + head["landmark_norms"] - 2 * products
        alike = (torch.exp(-0.2 * distances) - math.exp(-0.4)) / 0.4 / len(head["landmarks"])
        return functional.linear(alike, head["weight"], head["bias"]) / blueprint["temperature"]

    prepare = transforms.Compose([resize, transforms.ToTensor(), normalize])
    return blueprint["classes"], prepare, logits
