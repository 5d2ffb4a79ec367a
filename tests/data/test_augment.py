import numpy as np
import pytest
import torch

from cnnlab.data import effects
from cnnlab.data.augment import Augment
from cnnlab.data.images import to_bytes, to_unit_range
from cnnlab.errors import UserError

EACH = {"crop": 10, "shift": 2, "rotation": 20, "jitter": 0.4, "cutout": 4, "noise": 0.1}
UPRIGHT = torch.zeros(16, dtype=torch.bool)


def copies(seed, shape=(14, 18, 3)):
    torch.manual_seed(seed)
    return torch.randint(256, (1, *shape), dtype=torch.uint8).repeat(16, 1, 1, 1)


@pytest.mark.parametrize("name", EACH)
def test_each_image_gets_its_own_draw_and_the_stored_ones_stay_as_they_are(name):
    stored = copies(0)
    images = Augment(**{name: EACH[name]})(stored, UPRIGHT)
    assert len(images.flatten(1).unique(dim=0)) > 8
    assert torch.equal(stored, copies(0))


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_settings_on_any_shape_gives_finite_images_in_range(seed):
    random = np.random.default_rng(seed)
    shape = (*random.integers(10, 30, 2).tolist(), int(random.choice([1, 3])))
    settings = {
        name: value for name, value in EACH.items() if name != "noise" and random.random() < 0.6
    }
    augment = Augment(**settings, flip=True, mixup=seed % 2, cutmix=seed % 3)
    images, _ = augment.mix(augment(copies(seed, shape), torch.rand(16) < 0.5))
    assert images.shape == (16, shape[2], *((10, 10) if "crop" in settings else shape[:2]))
    assert images.min() >= 0 and images.max() <= 1 + 1e-6


def test_a_shift_is_a_window_on_the_reflected_image():
    stored = copies(1)
    padded = np.pad(stored[0], ((2, 2), (2, 2), (0, 0)), "reflect")
    windows = {padded[y : y + 14, x : x + 18].tobytes() for y in range(5) for x in range(5)}
    assert {
        image.numpy().tobytes() for image in to_bytes(Augment(shift=2)(stored, UPRIGHT))
    } <= windows


def test_only_the_marked_images_are_mirrored():
    stored, marked = copies(2), torch.arange(16) < 8
    images = to_bytes(Augment(flip=True)(stored, marked))
    assert torch.equal(images[:8], stored[:8].flip(2)) and torch.equal(images[8:], stored[8:])


def test_a_quarter_turn_is_exact():
    images = to_unit_range(copies(3, (12, 12, 1)))
    assert torch.allclose(
        effects.rotate(images, torch.full((16,), 90.0)), images.rot90(1, (2, 3)), atol=1e-4
    )


@pytest.mark.parametrize("settings", [{"mixup": 1}, {"cutmix": 1}, {"mixup": 0.4, "cutmix": 1}])
def test_the_label_share_is_the_pixel_share(settings):
    torch.manual_seed(0)
    shades = (torch.arange(32) % 2).float()
    images, kept = Augment(**settings).mix(shades.view(-1, 1, 1, 1).repeat(1, 3, 9, 11))
    assert torch.allclose(
        images.mean((1, 2, 3)), kept * shades + (1 - kept) * shades.roll(1), atol=1e-5
    )
    assert len(kept.unique()) > 8


def test_a_crop_larger_than_the_image_is_refused():
    with pytest.raises(UserError, match=r"augment\.crop can be at most 8"):
        Augment(crop=24).crop_pixels((8, 8, 1))
