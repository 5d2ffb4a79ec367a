"""Running an app of ours. Import this module first: it says what to install if FastAPI is not."""

import ipaddress
import mimetypes
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cnnlab.console import console
from cnnlab.devices.signals import Interrupted
from cnnlab.errors import UserError

try:
    import python_multipart  # noqa: F401 - Starlette would miss it only at the first upload
    import uvicorn
    from fastapi import FastAPI, Request
    from fastapi.responses import FileResponse, JSONResponse
    from fastapi.staticfiles import StaticFiles

    from cnnlab.web.guard import Guard
except ImportError as error:
    raise UserError(
        "This command needs the web extra: pip install fastapi uvicorn python-multipart"
    ) from error

LOOPBACK = "127.0.0.1"
_STATIC = Path(__file__).with_name("static")
_GRACE = 3  # Seconds that open requests get after a signal.


def new_app(page: str) -> FastAPI:
    """An app with the file `static/PAGE` at `/`, which answers a `UserError` with status 400."""
    app = FastAPI(openapi_url=None)  # FastAPI's own pages load their scripts from the network.
    # Windows' registry may call these plain text, which a browser refuses to run or to apply.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def front() -> FileResponse:
        return FileResponse(_STATIC / page)

    @app.exception_handler(UserError)
    async def refuse(request: Request, error: UserError) -> JSONResponse:
        return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, 400)

    return app


def listen(host: str, port: int) -> socket.socket:
    """Take the port, before any slow work. Port 0 is a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]  # Python appends the address.
        raise UserError(
            f"Cannot listen on {host}, port {port}: {reason}. port=0 takes a free port."
        ) from error
    # asyncio leaves this off for a socket that it is given, and each answer would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    app: FastAPI, listener: socket.socket, title: str, then: Callable[[str], object] | None = None
) -> None:
    """Print "TITLE at ADDRESS", call `then(address)`, and answer until Ctrl-C or SIGTERM."""
    host, port = listener.getsockname()[:2]
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    config = uvicorn.Config(
        Guard(app, is_local=ipaddress.ip_address(host).is_loopback),
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_GRACE,
    )
    with listener, suppress(Interrupted):  # uvicorn raises the signal again once it has stopped.
        console.print(f"{title} at {address} (Ctrl-C stops it)")
        if then:
            then(address)
        uvicorn.Server(config).run([listener])
