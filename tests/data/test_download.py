import hashlib
import http.server
import os
import shutil
import socket
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from making import cli, files, idx_files, metrics, shell

from cnnlab.data import download
from cnnlab.data.mnist import Mnist
from cnnlab.errors import UserError


def test_a_download_passes_over_mirrors_that_fail_or_send_an_error_page(server):
    address, served = server
    (served / "wrong").mkdir()
    (served / "wrong/set.bin").write_text("<html>Try later</html>")
    (served / "set.bin").write_bytes(b"data")
    urls = [f"{address}/{folder}set.bin" for folder in ("missing/", "wrong/", "")]
    file = download.Published("set.bin", hashlib.md5(b"data").hexdigest(), urls).fetch(Path("sets"))
    assert file.read_bytes() == b"data" and list(Path("sets").iterdir()) == [Path("sets/set.bin")]


def test_a_silent_host_times_out(monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", (0.2, 0.2))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/set.bin"
        with pytest.raises(UserError, match="ReadTimeout"):
            download.Published("set.bin", None, [url]).fetch(Path("sets"))


@pytest.mark.parametrize(
    ("data", "file"),
    [("cifar10", "cifar-10-python.tar.gz"), ("mnist_c", "mnist_c.zip"), ("weather", "weather.zip")],
)
def test_a_bad_download_leaves_nothing_and_says_which_file_to_put_where(server, data, file):
    address, served = server
    (served / file).write_text("<html>Try later</html>")
    printed = cli("train", f"data={data}", "data_dir=sets", f"data.mirrors=['{address}']", status=1)
    assert f"put it at {Path('sets', data, file).absolute()}" in printed
    assert not list(Path("sets", data).iterdir()) and not list(Path("logs").iterdir())


def test_a_set_is_downloaded_once(server, monkeypatch):
    address, served = server
    names = [f"{name}.gz" for name in idx_files(served)]
    monkeypatch.setattr(
        Mnist, "md5s", [hashlib.md5((served / n).read_bytes()).hexdigest() for n in names]
    )
    first = Mnist(data_dir="sets", mirrors=[address]).splits
    shutil.rmtree(served)
    assert Mnist(data_dir="sets", mirrors=[address]).splits.fingerprint() == first.fingerprint()


def test_weather_downloads_as_a_zip(server):
    address, served = server
    files("zip/dataset2", [f"{name}{n}.jpg" for name in ("rain", "sunrise") for n in range(1, 6)])
    shutil.make_archive(served / "weather", "zip", "zip")
    cli("inspect", "data=weather", "data_dir=sets", f"data.mirrors=['{address}']", "run_dir=out")
    assert metrics("out")["classes"] == ["rain", "sunrise"]


@contextmanager
def answering(status, promised=4):
    """A server that sends four bytes to every request: its address, and the requests' headers."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.headers)
            self.send_response(status)
            self.send_header("Content-Length", str(promised))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"data")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{running.server_port}", asked
        finally:
            running.shutdown()


SET = download.Published("set.bin", hashlib.md5(b"data").hexdigest(), [])
UNGUARDED = download.Published._download


def test_a_download_names_us_and_obeys_the_umask():
    Path("usual").touch()
    with answering(200) as (address, asked):
        file = SET.fetch(Path("sets"), [address])
    assert asked[0]["User-Agent"] == "cnnlab"
    assert file.stat().st_mode == Path("usual").stat().st_mode


@pytest.mark.parametrize(("status", "why"), [(200, "the transfer was cut off"), (403, "HTTP 403")])
def test_a_failed_download_names_its_cause(status, why):
    with answering(status, promised=99) as (address, _), pytest.raises(UserError, match=why):
        SET.fetch(Path("sets"), [address])


def test_a_mirror_without_a_scheme_is_no_url():
    with answering(200) as (address, asked):
        failure = UNGUARDED(SET, address.removeprefix("http://"), Path("set.bin"))
    assert failure.startswith("not a URL") and not asked


def test_a_hub_that_refuses_is_named_with_its_answer():
    with answering(403) as (address, _):
        hub = {"HF_ENDPOINT": address, "HF_HUB_CACHE": "hub", "HF_HUB_OFFLINE": "0"}
        hub["HF_HUB_ETAG_TIMEOUT"] = "2000000000"
        words = ["train", "model=pretrained", "model.name=test_resnet.r160_in1k"]
        printed = shell(*words, status=1, env=os.environ | hub)
    assert "127.0.0.1 answered HTTP 403" in printed and "Connect to" not in printed
