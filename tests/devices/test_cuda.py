"""Choosing a device on machines with NVIDIA cards. Only the driver's answers are made up."""

import shutil
from types import SimpleNamespace

import pytest
import torch
from making import cli, metrics
from torch import distributed

from cnnlab.config.trainer import TrainerSettings
from cnnlab.devices import hardware, ranks
from cnnlab.devices.hardware import choose_hardware, usable_gpus
from cnnlab.errors import UserError
from cnnlab.training.trainer import place_for_lightning

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]
CUDA_12_6 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update."


@pytest.fixture
def machine(monkeypatch):
    def equip(*cards, built=CUDA_13, driver_fault=None):
        def init():
            if driver_fault:
                raise RuntimeError(driver_fault)

        answers = {
            "init": init,
            "device_count": lambda: len(cards),
            "get_arch_list": lambda: built,
            "get_device_capability": lambda card: cards[getattr(card, "index", card)],
            "get_device_name": lambda card: "Tesla",
            "get_device_properties": lambda card: SimpleNamespace(uuid=f"GPU-{card.index}"),
            "set_device": lambda card: None,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: bool(built))

    hardware._say_once.cache_clear()
    return equip


def test_with_an_old_driver_auto_trains_on_the_cpu_and_says_why(machine, monkeypatch):
    machine((8, 6), driver_fault=OLD_DRIVER)
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # As importing Lightning sets it.
    words = ["train", "model=mnist_cnn", "epochs=1", "report=false"]
    assert cli(*words, "run_dir=run").count("too old (found version 12040)") == 1
    assert metrics("run")["hardware"]["device"].startswith("CPU")
    assert "Update the driver" in cli(*words, "trainer.accelerator=cuda", status=1)
    assert usable_gpus(TrainerSettings()) == 0


@pytest.mark.parametrize(
    ("card", "built", "outcome"),
    [
        ((7, 0), CUDA_13, "CUDA 12.6"),
        ((7, 0), CUDA_12_6, "16-mixed"),
        ((6, 1), CUDA_12_6, "32-true"),
        ((7, 5), CUDA_13, "16-mixed"),
        ((8, 9), CUDA_13, "bf16-mixed"),
        ((13, 0), CUDA_13, "bf16-mixed"),
        ((12, 0), CUDA_12_6, "for this card"),
    ],
)
def test_a_card_is_used_if_the_build_has_kernels_for_it(machine, capsys, card, built, outcome):
    machine(card, built=built)
    chosen = choose_hardware(TrainerSettings())
    assert outcome in (
        chosen.precision if chosen.device.type == "cuda" else capsys.readouterr().err
    )


def test_only_the_cards_that_are_asked_for_need_kernels(machine):
    machine((6, 1), (8, 0))
    assert ranks.own_hardware(TrainerSettings(devices=[1])).device == torch.device("cuda", 1)
    with pytest.raises(UserError, match="no kernels for GPU 0"):
        choose_hardware(TrainerSettings(accelerator="cuda", devices="auto"))


@pytest.mark.parametrize("has_driver", [True, False])
def test_a_build_without_cuda_is_named_beside_a_driver(machine, monkeypatch, capsys, has_driver):
    machine(built=[])
    monkeypatch.setattr(shutil, "which", lambda name: has_driver and name == "nvidia-smi")
    assert choose_hardware(TrainerSettings()).device.type == "cpu"
    assert ("built without CUDA" in capsys.readouterr().err) == has_driver


def be_rank(monkeypatch, rank, count):
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    for name, value in place.items():
        monkeypatch.setenv(name, str(value))


@pytest.mark.parametrize(("visible", "devices", "own"), [(4, [0, 1, 2, 3], 2), (1, [0], 0)])
def test_a_task_takes_its_gpu_whether_it_sees_all_or_one(
    machine, monkeypatch, visible, devices, own
):
    machine(*[(8, 0)] * visible)
    be_rank(monkeypatch, 2, 4)
    device = ranks.own_hardware(TrainerSettings()).device
    assert device.index == own
    environment, told = place_for_lightning(TrainerSettings(), hardware.Placement(device, 2, 4))
    assert told == devices and told[environment.local_rank()] == own
    environment.validate_settings(len(told), 4 // len(told))


@pytest.fixture
def backends(monkeypatch):
    """Those that were asked for. The group that starts is of this process alone."""
    asked, start = [], distributed.init_process_group

    def alone(backend, **_):
        asked.append(backend)
        start("gloo", store=distributed.HashStore(), rank=0, world_size=1)

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setattr(distributed, "init_process_group", alone)
    be_rank(monkeypatch, 0, 2)
    return asked


@pytest.mark.parametrize(("has_nccl", "backend"), [(True, "cpu:gloo,cuda:nccl"), (False, "gloo")])
def test_gpus_use_gloo_where_nccl_is_missing(machine, monkeypatch, backends, has_nccl, backend):
    machine((8, 0), (8, 0))
    monkeypatch.setattr(distributed, "is_nccl_available", lambda: has_nccl)
    ranks.join(TrainerSettings())
    ranks.leave()
    assert backends == [backend]


def test_ranks_that_would_share_a_gpu_are_refused(machine, monkeypatch, backends):
    machine((8, 0))
    monkeypatch.setattr(ranks, "all_gather", lambda value: [value, value])
    with pytest.raises(UserError, match="needs a GPU of its own"):
        ranks.join(TrainerSettings())
    assert not distributed.is_initialized()


@pytest.mark.parametrize("cards", [[], [(8, 0)]])
def test_a_job_on_gpus_names_a_rank_that_has_none(machine, monkeypatch, backends, cards):
    machine(*cards)
    monkeypatch.setattr(ranks, "all_gather", lambda value: ["GPU-0", None])
    with pytest.raises(UserError, match="Rank 1 has no GPU"):
        ranks.join(TrainerSettings())
