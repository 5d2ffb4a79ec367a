"""When the CPU kernels are loaded and compiled, and for which CPU."""

import shutil
import subprocess
import sys

import pytest
from making import ROOT, cli, metrics

from cnnlab.models.kernel_choice import IS_SUPPORTED

pytestmark = pytest.mark.skipif(not IS_SUPPORTED, reason="the kernels are for Linux on x86")


@pytest.mark.parametrize(
    ("setting", "used"), [("auto", ["batch_norm", "convolution"]), ("off", [])]
)
def test_a_run_records_the_setting_and_the_kernels_that_ran(setting, used):
    words = ["model=cnn3block", "batch_size=128", "epochs=3", "trainer=cpu", "trainer.precision=32"]
    cli("train", *words, f"kernels={setting}", "report=false", "run_dir=run")
    hardware = metrics("run")["hardware"]
    assert (hardware["kernels"], hardware["kernels_used"]) == (setting, used)
    assert metrics("run")["test"]["accuracy"] > 0.9


def test_numba_loads_only_for_a_large_step():
    program = """
import sys, torch
from cnnlab.models.tutorial import cnn3block
cnn3block((8, 8, 1), 10)(torch.rand(64, 1, 8, 8)).sum().backward()
large, images = cnn3block((32, 32, 3), 10), torch.rand(16, 3, 32, 32)
large.eval()(images)
print("numba" in sys.modules)
large.train()(images)
print("numba" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["False", "True"]


def test_a_damaged_cache_of_kernels_changes_no_result(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    program = """
import torch
from cnnlab.models.fused import BatchNorm2d
print(BatchNorm2d(4)(torch.arange(2.0**18).view(64, 4, 32, 32)).max().item())
"""
    first = subprocess.check_output([sys.executable, "-c", program])
    indexes = list(tmp_path.rglob("*.nbi"))
    for index in indexes:
        index.write_bytes(b"")
    assert indexes and subprocess.check_output([sys.executable, "-c", program]) == first
    assert all(index.stat().st_size for index in indexes)


def test_an_update_of_a_helpers_file_compiles_the_kernels_anew(monkeypatch, tmp_path):
    """Numba itself watches only the file of the kernel."""
    shutil.copytree(ROOT / "src/cnnlab", "cnnlab", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    program = """
import torch
from cnnlab.models.fused import BatchNorm2d
print(BatchNorm2d(4)(torch.arange(2.0**18).view(64, 4, 32, 32), gelu=True).max().item())
"""
    before = float(subprocess.check_output([sys.executable, "-c", program]))
    helper = tmp_path / "cnnlab/models/kernels/gelu.py"
    helper.write_text(helper.read_text().replace("float32(0.5) +", "float32(1.5) +"))
    assert list(tmp_path.rglob("*.nbi"))
    assert float(subprocess.check_output([sys.executable, "-c", program])) > 2 * before


def test_with_avx2s_vectors_they_are_right_and_stay_inside_their_arrays(monkeypatch):
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "avx2")
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    tests = [ROOT / "tests/models/test_kernels.py", "-k", "any_shape", "-pno:cacheprovider"]
    done = subprocess.run([sys.executable, "-m", "pytest", *tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_later_process_compiles_nothing_and_does_every_share_on_fewer_threads(monkeypatch):
    program = """
import torch
from cnnlab.models.fused import BatchNorm2d
torch.set_num_threads(4)
print(BatchNorm2d(4)(torch.arange(2.0**18).view(64, 4, 32, 32)).double().square().mean().item())
"""
    first = subprocess.check_output([sys.executable, "-c", program], text=True)
    monkeypatch.setenv("OMP_THREAD_LIMIT", "1")
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")
    later = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "data loaded" in later and "data saved" not in later
    assert [float(first), float(later.split()[-1])] == pytest.approx([1, 1], abs=1e-5)
