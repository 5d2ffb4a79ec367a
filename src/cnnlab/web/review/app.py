"""The review's HTTP interface. A request names a photo by its number, and never by a path."""

import json
import secrets
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, HTTPException, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel

from cnnlab.data.unreadable import Unreadable
from cnnlab.web.review.session import Action, Session
from cnnlab.web.review.views import describe_entry, describe_photo, describe_session, picture_of
from cnnlab.web.server import new_app

# A report is one file, with its style, script and pictures inside it.
_SELF_CONTAINED = {
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:;"
    " script-src 'unsafe-inline'; frame-ancestors 'self'"
}


class Decision(BaseModel):
    photo: int
    action: Action
    label: Any = ""  # Pydantic's `str` refuses the name of a folder that is not UTF-8.


def review_app(session: Session) -> FastAPI:
    app, own_key = new_app("review/index.html"), secrets.token_hex(4)

    def check_key(key: str | None = None) -> None:
        """A page that outlives its review must not act on the next one's photos."""
        if key not in (None, own_key):
            raise HTTPException(409, "The review was started again. Reload this page.")

    def known(photo: int) -> int:
        if not 0 <= photo < len(session.catalogue.rows):
            raise HTTPException(404, f"There is no photo {photo}.")
        return photo

    def state(**more: Any) -> Response:
        return _json(describe_session(session) | {"key": own_key} | more)

    app.router.dependencies.append(Depends(check_key))

    @app.exception_handler(OSError)
    def report(_: object, error: OSError) -> Response:
        return _json({"detail": f"{error.strerror}: {error.filename}"}, 500)

    @app.get("/api/state")
    def read_state() -> Response:
        return state()

    @app.get("/api/queues/{name}")
    def read_queue(
        name: str,
        start: Annotated[int, Query(ge=0)] = 0,
        count: Annotated[int, Query(ge=1, le=10_000)] = 100,
    ) -> Response:
        if not (queue := session.queues().get(name)):
            raise HTTPException(404, "There is no such queue.")
        return _json([describe_entry(session, entry) for entry in queue.show(start, count)])

    @app.post("/api/decisions")
    def decide(decisions: Annotated[list[Decision], Body()]) -> Response:
        session.decide([(known(each.photo), each.action, str(each.label)) for each in decisions])
        return state(changed=[describe_photo(session, each.photo) for each in decisions])

    @app.post("/api/undo")
    def undo() -> Response:
        photos = [session.catalogue.numbers[image] for image in session.ledger.undo()]
        return state(changed=[describe_photo(session, photo) for photo in photos])

    @app.post("/api/training")
    def train() -> Response:
        session.train_again()
        return state()

    @app.delete("/api/training")
    def stop_training() -> Response:
        if session.retraining:
            session.retraining.stop()
        return state()

    @app.get("/photos/{photo}")
    def read_photo(
        photo: int, side: Annotated[int, Query(ge=16, le=4096)] = 1600, key: str | None = None
    ) -> Response:
        try:
            content, kind = picture_of(session, known(photo), side)
        except Unreadable as error:
            raise HTTPException(404, f"The photo cannot be read: {error}") from error
        return Response(content, 200, {"cache-control": "max-age=3600"} if key else None, kind)

    @app.get("/new/{page}")
    def read_page(page: str) -> Response:
        if not (file := session.retraining and session.retraining.pages.get(page)):
            raise HTTPException(404, "There is no such page yet.")
        return FileResponse(file, headers=_SELF_CONTAINED)

    return app


def _json(content: object, status: int = 200) -> Response:
    """In ASCII, which can also spell a name that is not UTF-8."""
    return Response(json.dumps(content), status, media_type="application/json")
