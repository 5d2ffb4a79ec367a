"""What Windows and Apple's GPUs refuse."""

import platform

import pytest
import torch
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from cnnlab.data.augment import Augment
from cnnlab.evaluation.advice.commands import in_new_place
from cnnlab.inference.ensemble import shrink
from cnnlab.runs.command_line import join_words


@pytest.mark.parametrize(
    ("word", "spelt"),
    [
        (r"resume=C:\logs\run", r"resume=C:\logs\run"),
        (r"resume=C:\Ann's photos\run", r'''"resume=C:\Ann's photos\run"'''),
        ("data.path=C:\\R&D\\", r'"data.path=C:\R&D\\"'),
        ("trust=[a,b]", '"trust=[a,b]"'),
        ('positive="a b"', '"positive=""a b"""'),
    ],
)
def test_commands_are_quoted_for_windows(monkeypatch, word, spelt):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    assert join_words(["cnnlab", word]) == f"cnnlab {spelt}"


def test_advice_follows_a_moved_run_on_windows(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    advice = {"finding": "", "command": r"cnnlab review C:\a input=C:\a\new"}
    moved = in_new_place(advice, r"C:\a", r"D:\b c")
    assert moved["command"] == r'cnnlab review "D:\b c" input=C:\a\new'


class Devices(TorchDispatchMode):
    """The device that each operator ran on."""

    def __init__(self):
        super().__init__()
        self.of = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.of[operator.overloadpacket.__name__] = result.device.type
        return result


@pytest.mark.parametrize("size", [(7, 5), (12, 20), (23, 10)])
def test_sizes_that_do_not_divide_are_pooled_alike_without_the_operator(size):
    images = torch.rand(2, 3, 24, 30)
    with Devices() as devices, torch.autocast("cpu"):
        shrunk = shrink(images, *size)
    assert not any("adaptive" in name for name in devices.of)
    torch.testing.assert_close(shrunk, functional.adaptive_avg_pool2d(images, size))


def test_mixing_draws_no_beta_on_apples_gpus(monkeypatch):
    monkeypatch.setattr(FakeTensor, "is_mps", property(lambda tensor: tensor.device.type == "meta"))
    with FakeTensorMode(), Devices() as devices:
        images, kept = Augment(mixup=0.2).mix(torch.empty(4, 3, 8, 8, device="meta"))
    assert devices.of["_sample_dirichlet"] == "cpu" and images.is_mps and kept.is_mps
