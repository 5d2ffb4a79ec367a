import hashlib
import shutil
import socket
from pathlib import Path

import pytest
from making import cli, files, idx_files, metrics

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
