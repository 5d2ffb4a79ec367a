"""The settings under `augment`."""

from dataclasses import dataclass

from cnnlab.config.setting import Settings, number, setting
from cnnlab.errors import check_flag


@dataclass(frozen=True, kw_only=True)
class AugmentSettings(Settings):
    """Lengths are pixels from 1 up, and a share of the shorter side below 1."""

    prefix = "augment."

    crop: float = setting(0, "a random square of this length; its centre at test time", number())
    shift: float = setting(0, "up to this length each way, with reflected edges", number())
    flip: bool = setting(False, "mirrors each image in every second epoch", check_flag)
    rotation: float = setting(0, "up to these degrees each way", number(most=180))
    jitter: float = setting(
        0, "brightness, contrast and saturation, each by up to this share", number(most=1)
    )
    cutout: float = setting(0, "a square of this length in the image's mean colour", number())
    standardize: bool = setting(
        False, "each image to mean 0 and deviation 1, at test time too", check_flag
    )
    noise: float = setting(0, "Gaussian, with this deviation", number())
    mixup: float = setting(0, "the alpha of MixUp's Beta distribution", number())
    cutmix: float = setting(0, "the same for CutMix; with both, each image takes one", number())
    start_scale: float = setting(
        1, "the first half of training is at this scale", number(least=0.25, most=1)
    )
    verify: bool = setting(
        True, "on photos, leaves out an effect that turns one class into another", check_flag
    )
