"""A plain PIL and torchvision loop over a folder, with the network of a pretrained cnnlab run."""

import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from torchvision import transforms

folder, checkpoint = Path(sys.argv[1]), torch.load(sys.argv[2])
state, options = checkpoint["state_dict"], checkpoint["cnnlab"]["blueprint"]["options"]
backbone = timm.create_model(options["name"], num_classes=0).eval()
backbone.load_state_dict(
    {name: state[f"network.backbone.{name}"] for name in backbone.state_dict()}
)
size, mean, std = (
    checkpoint["cnnlab"]["blueprint"]["image_shape"][:2],
    state["network.mean"][0],
    state["network.std"][0],
)
prepare = transforms.Compose(
    [transforms.Resize(size), transforms.ToTensor(), transforms.Normalize(mean, std)]
)

files = sorted(folder.iterdir())
with torch.inference_mode():
    for start in range(0, len(files), 8):  # Larger batches leave the cache, and are slower.
        batch = torch.stack(
            [prepare(Image.open(f).convert("RGB")) for f in files[start : start + 8]]
        )
        logits = backbone(batch) @ state["network.head.weight"].T + state["network.head.bias"]
        print(*logits.argmax(1).tolist())
