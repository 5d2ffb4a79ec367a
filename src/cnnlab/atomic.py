"""Writing a file so that a kill or a full disk leaves its previous version whole."""

import os
from pathlib import Path


def write_atomically(path: Path, content: bytes | memoryview | str) -> None:
    target = Path(os.path.realpath(path))  # A link stays, and what it points to is written.
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.part")  # Beside it: a rename stays on one disk.
    try:
        with draft.open("wb") as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
