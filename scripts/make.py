"""Sets up .venv if need be, and then trains or tests in it. It needs only the standard library.

usage: make.py train [key=value ...] | test [pytest's arguments] | install-dev

TORCH_INDEX names a package index to take PyTorch from. With `none`, pip chooses as it usually does.
"""

from __future__ import annotations  # A Python that is too old must get as far as the message.

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = ROOT / "pyproject.toml"
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if sys.platform == "win32" else "bin")
PYTHON = str(BIN / "python")
PYTORCH = "https://download.pytorch.org/whl"
TORCH = re.compile(r'"(torch(?:vision)?>=[^"]+)"')  # Among the project's requirements.

EVERY_COMMAND, DEV = "export,tune,web", "dev"
TASKS = {  # The extras that each needs, and what Python then runs.
    "train": (EVERY_COMMAND, ["-m", "src.train"]),
    "test": (DEV, ["-m", "pytest", "-n", "2"]),
    "install-dev": (DEV, []),
}


def main(task: str = "", *arguments: str) -> None:
    if task not in TASKS:
        sys.exit(__doc__)
    extras, command = TASKS[task]
    os.chdir(ROOT)
    if not is_installed(extras) and not is_installed(DEV):
        install(extras)
    if command:
        hand_over([PYTHON, *command, *arguments])


def stamp_of(extras: str) -> Path:
    return VENV / ("ready-dev" if extras == DEV else "ready")


def is_installed(extras: str) -> bool:
    stamp = stamp_of(extras)
    return stamp.exists() and stamp.stat().st_mtime >= PROJECT.stat().st_mtime


def install(extras: str) -> None:
    project = PROJECT.read_text(encoding="utf-8")
    if not shutil.which("pip", path=BIN):
        python = find_python()
        say(f"Making {VENV}")
        if subprocess.call([*python, "-m", "venv", VENV]):
            sys.exit(1)
    elif version_of([PYTHON]) < wanted_version():
        sys.exit(f"{VENV} has a Python that is too old or gone. Delete it, and try again.")
    pip_install("--quiet", "pip>=25.1")  # Older ones work too, but unpack for minutes with no bar.
    if index := torch_index(sys.platform, bool(shutil.which("nvidia-smi")), pip_settings()):
        install_torch(index, TORCH.findall(project))
    say(f"Installing cnnlab with the extras {extras}. The first time, this takes minutes.")
    if not pip_install("--editable", f".[{extras}]"):
        sys.exit("The set-up failed, for the reason that pip gives above.")
    stamp_of(extras).touch()
    say("Set up.")


def wanted_version() -> tuple[int, ...]:
    """The newest that all the libraries are built for: onnxruntime has no build for later ones."""
    return tuple(map(int, (ROOT / ".python-version").read_text().split(".")))


def find_python() -> list[str]:
    name = ".".join(map(str, wanted_version()))
    for command in ([sys.executable], [f"python{name}"], ["py", f"-{name}"]):
        if version_of(command) == wanted_version():
            return command
    sys.exit(
        f"The set-up needs Python {name}, and finds no python{name} on the PATH. Install it, or see"
        " docs/install.md for what works on a later one."
    )


def version_of(command: list[str]) -> tuple[int, ...]:
    if not shutil.which(command[0]):  # Also where a venv's Python has been removed.
        return ()
    printed = subprocess.run([*command, "--version"], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"\d+", printed)[:2]))


def torch_index(platform: str, has_nvidia: bool, settings: str) -> str | None:
    """Where PyPI's build is the wrong one: it has 4 GB of CUDA on Linux, and none on Windows."""
    if chosen := os.environ.get("TORCH_INDEX"):
        return None if chosen == "none" else chosen
    if re.search(r"^[^=]*(index-url|find-links|no-index)=", settings, re.MULTILINE):
        return None  # Whoever gave pip its sources wants no other host asked.
    builds = {("linux", False): f"{PYTORCH}/cpu", ("win32", True): f"{PYTORCH}/cu130"}
    return builds.get((platform, has_nvidia))


def pip_settings() -> str:
    command = [PYTHON, "-m", "pip", "config", "list"]
    return subprocess.check_output(command, encoding="ascii", errors="replace")


def install_torch(index: str, requirements: list[str]) -> None:
    say(f"Looking for PyTorch at {index}")
    # Their dependencies come with cnnlab's, from the usual index.
    only_these = ["--no-deps", "--only-binary=:all:", *requirements]
    if not pip_install(f"--index-url={index}", "--retries=0", "--timeout=10", *only_these):
        say(
            f"PyTorch could not be had from {index}, so pip takes its usual build. PyPI's has CUDA"
            " on Linux, where it is 4 GB larger, and no CUDA on Windows."
        )


def pip_install(*arguments: str) -> bool:
    command = [PYTHON, "-m", "pip", "install", "--disable-pip-version-check", *arguments]
    return subprocess.call(command) == 0


def hand_over(command: list[str]) -> None:
    """The command gets the signals, and gives the exit status."""
    if sys.platform != "win32":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Windows has no exec. Ctrl-C reaches both.
    sys.exit(subprocess.call(command))


def say(message: str) -> None:
    print(f"==> {message}", flush=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
