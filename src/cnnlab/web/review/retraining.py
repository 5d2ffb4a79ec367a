"""Training again with a review's sheet: the command, and running it for the page."""

import itertools
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cnnlab.runs.command_line import join_words
from cnnlab.runs.folder import RunFolder

_COMPARED = "comparison"
_LINES_SHOWN = 14


@dataclass(frozen=True)
class Commands:
    run: RunFolder
    words: list[str]  # The user's own: where the photos now are, and what code to trust.

    def free_folder(self) -> Path:
        """birds-2 after birds, and birds-3 after that."""
        stem, _, number = self.run.path.name.rpartition("-")
        is_round = number.isdecimal() and (self.run.path.parent / (stem or "-")).is_dir()
        stem, first = (stem, int(number) + 1) if is_round else (self.run.path.name, 2)
        folders = (self.run.path.with_name(f"{stem}-{n}") for n in itertools.count(first))
        return next(folder for folder in folders if not folder.exists())

    def train(self, sheet: Path, new: Path) -> list[str]:
        own = [word for word in self.words if not word.startswith("data.corrections=")]
        config = self.run.path / "config.yaml"
        return ["train", f"config={config}", *own, f"data.corrections={sheet}", f"run_dir={new}"]

    def compare(self, new: Path) -> list[str]:
        trust = [word for word in self.words if word.startswith("trust=")]
        return ["compare", str(self.run.path), str(new), f"output={new / _COMPARED}", *trust]


def spelled(words: list[str]) -> str:
    return join_words(["cnnlab", *words])


@dataclass
class Retraining:
    """A new run and its comparison with the old, each in a process of its own."""

    commands: Commands
    folder: Path
    state: str = "training"  # Then "comparing", and "finished", "failed" or "stopped".
    _started: float = field(default_factory=time.monotonic)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _process: subprocess.Popen[bytes] | None = None

    @property
    def is_running(self) -> bool:
        return self.state in ("training", "comparing")

    @property
    def log(self) -> Path:
        return self.folder / "output.txt"

    @property
    def pages(self) -> dict[str, Path]:
        files = RunFolder(self.folder).report, self.folder / _COMPARED / "old_vs_new.html"
        return {file.name: file for file in files if file.exists()}

    @property
    def next_round(self) -> str:
        return spelled(["review", str(self.folder)])

    def has_learnt(self, sheet: Path) -> bool:
        """Whether it finished, and nothing was decided since it began."""
        copy = self.folder / sheet.name
        return (
            self.state == "finished" and copy.exists() and copy.read_bytes() == sheet.read_bytes()
        )

    def start(self, sheet: Path) -> None:
        """The new run gets a copy of the sheet, so that later decisions do not change its data."""
        self.folder.mkdir()
        self.log.touch()
        copy = Path(shutil.copy(sheet, self.folder))
        steps = {
            "training": self.commands.train(copy, self.folder),
            "comparing": self.commands.compare(self.folder),
        }
        threading.Thread(target=self._run, args=(steps,), daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            if not self.is_running:
                return
            self.state = "stopped"
        if self._process:
            self._process.terminate()
            self._process.wait()

    def describe(self) -> dict[str, Any]:
        lines = self.log.read_text("utf-8", "replace").splitlines() if self.log.exists() else []
        return {
            "state": self.state,
            "folder": str(self.folder),
            "seconds": round(time.monotonic() - self._started),
            "output": [line for line in lines if line.strip()][-_LINES_SHOWN:],
            "pages": list(self.pages),
            "changes": RunFolder(self.folder / _COMPARED).read_json("old_vs_new.json"),
            "next": self.next_round,
        }

    def _run(self, steps: dict[str, list[str]]) -> None:
        outcome = "failed"
        try:
            if all(self._succeeds(state, words) for state, words in steps.items()):
                outcome = "finished"
        finally:
            with self._lock:
                self.state = outcome if self.is_running else self.state

    def _succeeds(self, state: str, words: list[str]) -> bool:
        with self._lock, self.log.open("a", encoding="utf-8", errors="backslashreplace") as log:
            if not self.is_running:
                return False
            self.state = state
            print(f"$ {spelled(words)}", file=log, flush=True)
            self._process = subprocess.Popen(
                [sys.executable, "-m", "cnnlab", *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            )
        return self._process.wait() == 0
