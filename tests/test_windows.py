"""What differs on Windows, as far as it can be shown anywhere."""

import mimetypes
from pathlib import PurePosixPath, PureWindowsPath

from starlette.responses import FileResponse

from cnnlab.runs.leaderboard import short_names
from cnnlab.web.server import new_app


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
