"""The photo in a request: its whole body, or the one file of a form."""

import logging

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message

_BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
REQUEST_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {"schema": _FORM},
        "application/octet-stream": {"schema": _BINARY},
    },
}

# The sender of a malformed form is told what is wrong with it.
logging.getLogger("python_multipart").setLevel(logging.CRITICAL)


async def photo_in(request: Request, max_mb: float) -> tuple[str | None, bytes]:
    """Its name, if it has one, and its content. No more than the limit is ever read."""
    received = 0

    def check(size: int) -> None:
        if size > max_mb * 1e6:
            raise HTTPException(413, f"The upload is over {max_mb:g} MB, this server's max_mb.")

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        check(received := received + len(message.get("body", b"")))
        return message

    check(int(request.headers.get("content-length", 0)))
    limited = Request(request.scope, receive)
    try:
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            return None, await limited.body()
        async with limited.form(max_files=1) as form:
            if fields := [name for name, value in form.items() if isinstance(value, str)]:
                raise HTTPException(
                    400,
                    f"The form's {fields[0][:40]} is no file. Options go in the address, as in"
                    " /predict?unknown=true",
                )
            for file in form.values():
                assert isinstance(file, UploadFile)
                return file.filename, await file.read()
    except ClientDisconnect as error:
        raise HTTPException(400, "The upload was cut off.") from error
    raise HTTPException(400, "The form has no file. Send the photo as its field `file`.")
