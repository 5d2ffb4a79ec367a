import re
import signal
import sys

import pytest
import requests
from making import start

from cnnlab.errors import UserError
from cnnlab.web.server import LOOPBACK, listen

PROGRAM = """
import sys
from cnnlab.devices.signals import raise_on_signals
from cnnlab.web.server import LOOPBACK, listen, new_app, serve
assert "torch" not in sys.modules
raise_on_signals()
serve(new_app("base.css"), listen(LOOPBACK, 0), "Testing")
print("Stopped.")
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_answers_only_its_own_pages_and_stops_cleanly(stop):
    with start("-c", PROGRAM, command=[sys.executable]) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())[0]

            def status(**headers):
                sent = {name.replace("_", "-"): value for name, value in headers.items()}
                return requests.get(address, headers=sent).status_code

            assert "default-src 'self'" in requests.get(address).headers["content-security-policy"]
            assert status(origin=address) == status(host="localhost:9") == 200
            assert status(sec_fetch_site="cross-site", sec_fetch_dest="document") == 200
            assert status(host="photos.example") == status(host="localhost.example") == 403
            assert status(origin="http://127.0.0.1:9") == status(origin="null") == 403
            assert status(sec_fetch_site="same-site", sec_fetch_dest="image") == 403
        finally:
            process.send_signal(stop)
        assert process.stdout.read() == "Stopped.\n" and process.wait() == 0


def test_a_busy_port_is_named():
    with listen(LOOPBACK, 0) as first, pytest.raises(UserError, match="already in use"):
        listen(LOOPBACK, first.getsockname()[1])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "cnnlab.web.server")
    with pytest.raises(UserError, match="pip install fastapi uvicorn"):
        __import__("cnnlab.web.server")
