"""Runs each page's fenced examples in order. Those that need a download or a GPU are indented."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from making import ROOT, cli, photo_folder, shell

from cnnlab.commands.usage import COMMANDS, keys_of
from cnnlab.config.keys import all_settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:In `(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
LAST_FILE = re.compile(r"(?:Report:|Results:|Leaderboard:|Sheet:|rows to|Wrote(?! \d)) (\S+[^\s.])")
# What must hold after each Python example, by a word in it.
CHECKS = {
    "onnxruntime": "abs(probabilities.sum() - 1) < 1e-4 and 'torch' not in sys.modules",
    "cnnlab.train": "len(features) == 20 and again.metrics['test']['accuracy_without_tta'] > 0.5",
    "cnnlab.load": "answer.predicted in ('owl', 'wren')",
    "prune": "prune(days=0) == 0",
    "Trainer": "probabilities.shape == (8, 10)",
}


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if re.search("```(sh\ncnnlab|python)", p.read_text())],
    ids=lambda p: p.name,
)
def test_a_pages_examples_run(page, backbone, monkeypatch):
    photo_folder("birds", {"owl": 10, "wren": 10})
    monkeypatch.syspath_prepend(Path.cwd())
    for file, language, code in BLOCK.findall(page.read_text()):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(code)
        elif language == "python":
            check = next(check for word, check in CHECKS.items() if word in code)
            shell(command=[sys.executable, "-c", f"{code}\nimport sys\nassert {check}"])
        for line in code.splitlines() if code.startswith("cnnlab") else []:
            words = shlex.split(line, comments=True)[1:]
            needs_the_hub = words[:2] == ["train", "data=photos"] and "model=" not in line
            printed = cli(*words, *(backbone if needs_the_hub else []))
            if words[0] == "inspect" and words[1].startswith("checkpoint="):
                assert "owl, wren" in printed
            else:
                assert Path(LAST_FILE.findall(printed)[-1]).exists()


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
                ]


@pytest.mark.parametrize("key", all_settings())
def test_the_reference_has_every_key(key):
    group, _, name = key.rpartition(".")
    sections = (ROOT / "docs/config.md").read_text().split("\n## ")
    assert any(
        f"`{name}`" in each for each in sections if not group or each.startswith(f"`{group}`")
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_keys_and_an_example(command):
    printed = cli(command, "--help")
    assert f"examples:\n  cnnlab {command} " in printed and all(
        f"\n  {key} " in printed for key in keys_of(command)
    )


def test_the_wheel_trains_from_any_folder():
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target=site", ROOT]
    subprocess.run(pip, check=True)
    installed = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
    where = "from cnnlab.config.shipped import shipped_conf; print(shipped_conf())"
    assert shell(command=[sys.executable, "-c", where], env=installed).endswith(
        "site/cnnlab/conf\n"
    )
    assert "report.html" in shell("train", "epochs=1", command=["site/bin/cnnlab"], env=installed)
