"""What keeps other sites that are open in the user's browser away from a local server."""

import re
from dataclasses import dataclass

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, since a tunnel may give the server another.
_LOCAL_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    b"content-security-policy": (
        b"default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'none';"
        b" form-action 'self'; frame-ancestors 'none'"
    ),
    b"cross-origin-resource-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"cache-control": b"no-cache",  # The same port may serve another run tomorrow.
}


@dataclass
class Guard:
    """ASGI middleware. A response that sets one of its headers keeps its own value."""

    app: ASGIApp
    is_local: bool  # On any other address, the user has chosen to be reached under any name.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(headers := message.get("headers", []))
                message["headers"] = [*headers, *(h for h in _HEADERS.items() if h[0] not in own)]
            await send(message)

        app = self.app
        if self.is_local and scope["type"] == "http" and (reason := _refusal(scope)):
            app = JSONResponse({"detail": reason}, 403)
        await app(scope, receive, send_with_headers)


def _refusal(scope: Scope) -> str:
    headers = dict(scope["headers"])
    host = headers.get(b"host", b"")
    if not _LOCAL_HOST.fullmatch(host):  # As when a site points its own name at this machine.
        return "This server answers only as localhost or 127.0.0.1."
    is_link = scope["method"] == "GET" and headers.get(b"sec-fetch-dest") == b"document"
    is_embedded = headers.get(b"sec-fetch-site", b"").endswith(b"-site") and not is_link
    if is_embedded or headers.get(b"origin") not in (None, b"http://" + host):
        return "This server refuses requests from other sites."
    return ""
