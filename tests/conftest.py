import functools
import http.server
import os
import shutil
import socket
import threading
from pathlib import Path

# Tests run side by side, and threads that wait for a busy core slow training many times over.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ.setdefault("REAL_DATA", os.environ.pop("CNNLAB_DATA", ""))

import pytest
from making import cli, photo_folder

from cnnlab.data.download import Published


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["CNNLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def downloads_stay_on_loopback(monkeypatch):
    download = Published._download

    def guarded(self, url, target):
        assert url.startswith("http://127.0.0.1:"), f"A test tried to download {url}"
        return download(self, url, target)

    monkeypatch.setattr(Published, "_download", guarded)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ["REAL_DATA"]:
        pytest.skip("CNNLAB_DATA is not set")
    return Path(os.environ["REAL_DATA"])


@pytest.fixture(scope="session")
def digits_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("digits") / "run"
    cli("train", "model=mnist_cnn", "epochs=6", f"run_dir={run}")
    return run


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The words for a tiny timm backbone, with random weights from a local file."""
    import timm
    import torch

    file = tmp_path_factory.mktemp("weights") / "tiny.pt"
    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet.r160_in1k").state_dict(), file)
    return ["model.name=test_resnet.r160_in1k", f"model.weights={file}", "model.size=32"]


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return photo_folder(tmp_path_factory.mktemp("photos"), {"red": 30, "green": 30, "blue": 30})


@pytest.fixture(scope="session")
def photo_run(tmp_path_factory, photos, backbone):
    run = tmp_path_factory.mktemp("photo") / "run"
    cli("train", "data=photos", f"data.path={photos}", *backbone, f"run_dir={run}")
    return run


@pytest.fixture
def port():
    """A port for a child process to listen on. Bound but not listening, it goes to nobody else."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def server(tmp_path):
    """A web server on loopback: its address, and the folder that it serves."""
    served = tmp_path / "served"
    served.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", served
        running.shutdown()


@pytest.fixture
def page():
    """A tab of a real browser that reaches only files and loopback. No script may fail or alert."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.route(
            lambda url: not url.startswith(("file:", "http://127.0.0.1:")),
            lambda route: route.abort(),
        )
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield page
    assert not faults
