"""scripts/make.py, on a stand-in project whose packages are empty wheels on loopback."""

import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from making import ROOT, shell

MAKE = runpy.run_path(str(ROOT / "scripts/make.py"))
PROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
dependencies = ["torch>=2.11", "torchvision>=0.26"]
"""
BACKEND = """
import shutil

def build_editable(folder, *_, **__):
    shutil.copy("cnnlab-1-py3-none-any.whl", folder)
    return "cnnlab-1-py3-none-any.whl"
"""
TRAIN = """
import sys
from importlib.metadata import distributions

print("Trained:", *sys.argv[1:], *sorted(f"{d.name}-{d.version}" for d in distributions()))
sys.exit(7)
"""


def wheel(folder, name, version, *metadata, code=""):
    folder.mkdir(parents=True, exist_ok=True)
    about = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *metadata]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as file:
        file.writestr(f"{name}.py", code)
        file.writestr(f"{about}/METADATA", "\n".join(lines))
        file.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        file.writestr(f"{about}/RECORD", "")


@pytest.fixture
def make(server):
    """Runs the script. pip's usual index is /usual, and /cpu has the other build of PyTorch."""
    address, served = server
    wheel(served / "usual/torch", "torch", "2.14", "Requires-Dist: sympy", "Requires-Dist: cuda")
    wheel(served / "cpu/torch", "torch", "2.14+cpu", "Requires-Dist: sympy")
    for index, version in (("usual", "0.29"), ("cpu", "0.29+cpu")):
        wheel(served / index / "torchvision", "torchvision", version, "Requires-Dist: torch==2.14")
    for name in ("cuda", "sympy"):
        wheel(served / "usual" / name, name, "1")
    wheel(served / "usual/pytest", "pytest", "1", code="print('Tested.')")
    extras = [f"Provides-Extra: {name}" for name in ("dev", "export", "tune", "web")]
    needs = [f"Requires-Dist: {each}" for each in ("torch", "torchvision", "pytest; extra=='dev'")]
    wheel(Path(), "cnnlab", "1", *extras, *needs)
    for name, text in {"pyproject.toml": PROJECT, "backend.py": BACKEND}.items():
        Path(name).write_text(text)
    for folder in ("scripts", "src"):
        Path(folder).mkdir()
    Path("src/train.py").write_text(TRAIN)
    Path(".python-version").write_text("{}.{}\n".format(*sys.version_info))
    shutil.copy(ROOT / "scripts/make.py", "scripts")
    own = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "PYTHON", "TORCH_"))}
    own |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": f"{address}/usual"}

    def run(*words, status=0, **variables):
        command = [sys.executable, "scripts/make.py"]
        return shell(*words, status=status, command=command, env=own | variables)

    return run


def test_it_sets_up_once_with_the_cpu_build_and_adds_tools_for_the_tests(make, server):
    printed = make("train", "epochs=1", status=7, TORCH_INDEX=f"{server[0]}/cpu")
    trained = printed.splitlines()[-1]
    assert trained.startswith("Trained: epochs=1") and "Installing collected packages" in printed
    assert trained.endswith("sympy-1 torch-2.14+cpu torchvision-0.29+cpu")
    assert "cuda" not in trained and "pytest" not in trained
    assert make("train", "epochs=1", status=7) == f"{trained}\n"
    printed = make("test")
    assert printed.endswith("Tested.\n") and "Looking for PyTorch" not in printed
    assert make("test") == "Tested.\n"
    assert "torch-2.14+cpu" in make("train", status=7)


def test_without_that_index_it_says_so_and_a_failed_set_up_is_tried_again(make, server, port):
    (server[1] / "usual/cuda").rename(server[1] / "away")
    printed = make("train", status=1, TORCH_INDEX=f"http://127.0.0.1:{port}")
    assert f"could not be had from http://127.0.0.1:{port}, so pip takes its usual" in printed
    assert "The set-up failed" in printed and "Trained" not in printed
    (server[1] / "away").rename(server[1] / "usual/cuda")
    printed = make("train", status=7, TORCH_INDEX=f"http://127.0.0.1:{port}")
    assert "cuda-1" in printed and printed.endswith("torch-2.14 torchvision-0.29\n")


def test_an_unfit_python_is_refused_before_anything_is_made(make):
    Path(".python-version").write_text("3.99\n")
    assert "needs Python 3.99, and finds no python3.99" in make("train", status=1)
    assert not Path(".venv").exists()
    subprocess.check_call([sys.executable, "-m", "venv", ".venv"])
    assert "too old or gone. Delete it" in make("train", status=1)
    Path(".venv/bin/python").unlink()
    assert "too old or gone. Delete it" in make("train", status=1)


def test_it_reads_the_real_project():
    project = (ROOT / "pyproject.toml").read_text()
    assert 'requires-python = ">={}.{}"'.format(*MAKE["wanted_version"]()) in project
    assert [each.split(">=")[0] for each in MAKE["TORCH"].findall(project)] == [
        "torch",
        "torchvision",
    ]


@pytest.mark.parametrize(
    ("platform", "has_nvidia", "build"),
    [
        ("linux", False, "cpu"),
        ("linux", True, None),
        ("win32", False, None),
        ("win32", True, "cu130"),
        ("darwin", False, None),
    ],
)
def test_the_build_fits_the_machine(platform, has_nvidia, build, monkeypatch):
    monkeypatch.delenv("TORCH_INDEX", raising=False)
    index = MAKE["torch_index"](platform, has_nvidia, "global.timeout='60'\n")
    assert index == (build and f"{MAKE['PYTORCH']}/{build}")
    monkeypatch.setenv("TORCH_INDEX", "none")
    assert MAKE["torch_index"](platform, has_nvidia, "") is None


def test_a_pip_with_sources_of_its_own_is_left_to_them(monkeypatch):
    monkeypatch.delenv("TORCH_INDEX", raising=False)
    names = ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX"]
    variables = dict.fromkeys(names, "1") | {"PIP_CONFIG_FILE": os.devnull}
    command = [sys.executable, "-m", "pip", "config", "list"]
    settings = subprocess.check_output(command, env=variables, text=True).splitlines()
    chosen = [MAKE["torch_index"]("linux", False, each) for each in settings if "'1'" in each]
    assert chosen == [None] * len(names)
