"""What the page is told: a session as plain data, and a photo as a picture."""

import io
from typing import Any

from PIL import Image

from cnnlab.data.decode import Reading, in_rgb, open_picture
from cnnlab.data.photos.sheets.review_sheet import EARLIER
from cnnlab.data.rendering import Rendering
from cnnlab.errors import plural
from cnnlab.web.review.queues import Entry, Queue
from cnnlab.web.review.retraining import spelled
from cnnlab.web.review.session import Session

_COPIES_SHOWN = 3
_LOSSLESS_UP_TO = 256**2  # Pixels. A small picture is enlarged, and JPEG's blocks would be too.


def describe_session(session: Session) -> dict[str, Any]:
    queues, commands, missing = session.queues(), session.commands, session.catalogue.missing
    tally = session.tally()
    decided = {entry.photo for entry in queues["decided"].entries}
    gone = f"{plural(missing, 'photo')} of the run can no longer be found, or lost their labels."
    return {
        "run": session.run.path.name,
        "warning": gone if missing else "",
        "queues": [_describe_queue(name, queue, decided) for name, queue in queues.items()],
        "classes": session.classes(),
        "task": session.task.name,
        "tally": tally,
        "can_undo": session.ledger.can_undo,
        "sheet": str(session.ledger.file),
        "command": spelled(commands.train(session.ledger.file, commands.free_folder())),
        "run_seconds": round(session.metrics.seconds["total"]),
        "training": session.retraining and session.retraining.describe(),
    }


def _describe_queue(name: str, queue: Queue, decided: set[int]) -> dict[str, Any]:
    entries = queue.entries
    done = [entry.photo in decided for entry in entries]
    told = ("title", "about", "measure", "enough", "is_busy", "status")
    return {key: getattr(queue, key) for key in told} | {
        "name": name,
        "total": len(entries),
        "done": sum(done[: queue.enough]),
        "first_open": done.index(False) if False in done else 0,
    }


def describe_entry(session: Session, entry: Entry) -> dict[str, Any]:
    rows = session.catalogue.rows
    others = [photo for photo in entry.copies if photo != entry.photo]
    others.sort(key=lambda photo: rows[photo].label == rows[entry.photo].label)
    return describe_photo(session, entry.photo) | {
        "suggested": entry.suggested,
        "score": entry.score,
        "is_runner_up": entry.is_runner_up,
        "copies": [describe_photo(session, photo) for photo in others[:_COPIES_SHOWN]],
        "more_copies": len(others[_COPIES_SHOWN:]),
    }


def describe_photo(session: Session, photo: int) -> dict[str, Any]:
    before, row = session.catalogue.rows[photo], session.row_of(photo)
    return {
        "photo": photo,
        "image": row.image,
        "was": before.label,
        "label": row.label,
        "classes": session.task.names_in(row.label) if row.label else [],
        "outcome": session.outcome_of(photo),
        "side": row.split,
        "checked_earlier": before.decision.endswith(EARLIER),
    }


def picture_of(session: Session, photo: int, side: int) -> tuple[bytes, str]:
    """No larger than `side`, shaded as the model sees it but in its own shape; and its type."""
    rendering = session.rendering or Rendering()
    file = session.catalogue.file_of(photo)
    picture = in_rgb(open_picture(file, Reading(side, rendering.decoder))[0], rendering)
    picture.thumbnail((side, side), Image.Resampling.LANCZOS)
    kind = "png" if picture.width * picture.height <= _LOSSLESS_UP_TO else "jpeg"
    buffer = io.BytesIO()
    picture.save(buffer, kind, quality=90, compress_level=1)
    return buffer.getvalue(), f"image/{kind}"
