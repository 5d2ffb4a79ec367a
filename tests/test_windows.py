"""What differs on Windows, as far as it can be shown anywhere."""

import mimetypes
import sys
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from starlette.responses import FileResponse

from cnnlab import shell
from cnnlab.runs.leaderboard import short_names
from cnnlab.web.server import new_app


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"resume=C:\logs\birds", r"resume=C:\logs\birds"),
        (r"resume=C:\Ann's logs", '"resume=C:\\Ann\'s logs"'),
        ("data.path=[a,b]", '"data.path=[a,b]"'),
        ("data.group=^(a|b)", '"data.group=^(a|b)"'),
        ("output=to sort\\", r'"output=to sort\\"'),
        ('positive=5" disk', r'"positive=5\" disk"'),
    ],
)
def test_commands_are_quoted_for_windows(word, quoted, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        line = shell.join(["cnnlab", word])
    assert line == f"cnnlab {quoted}"


def test_runs_on_two_drives_get_names():
    def names(kind, *paths):
        return short_names(list(map(kind, paths)))

    assert names(PureWindowsPath, r"C:\logs\a", r"D:\logs\a") == ["C:/logs/a", "D:/logs/a"]
    assert names(PureWindowsPath, r"C:\logs\a", r"C:\logs\b\c") == ["a", "b/c"]
    assert names(PurePosixPath, "/logs/a") == ["a"]


def test_scripts_are_served_as_such_whatever_the_registry_says():
    mimetypes.add_type("text/plain", ".js")
    new_app("serve.html")
    assert FileResponse("main.js").media_type == "text/javascript"
