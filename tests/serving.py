"""`cnnlab serve` in a process of its own, which must end cleanly and quietly."""

import re
import signal
from contextlib import contextmanager

from making import start


@contextmanager
def serving(checkpoint, *words, **options):
    with start("serve", f"checkpoint={checkpoint}", "port=0", *words, **options) as server:
        try:
            lines = (re.search(r" at (http://127.0.0.1:\d+)", line) for line in server.stdout)
            yield next(filter(None, lines))[1]
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.communicate(timeout=60)[0] == "" and server.returncode == 0
