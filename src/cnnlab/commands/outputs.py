"""An `output=` replaces only what cnnlab wrote there and nobody has changed since."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cnnlab.data.folders import cache_root
from cnnlab.errors import UserError


def refuse_to_replace(output: Path, overwrite: bool) -> None:
    if output.exists() and not overwrite and not _receipt(output).exists():
        raise UserError(
            f"{output} exists, and has been edited or is not known as cnnlab's own. Choose another"
            " output, or add overwrite=true."
        )


@contextmanager
def writing(output: Path, overwrite: bool) -> Iterator[None]:
    """A context in which to write an output, whose checksum is recorded afterwards."""
    refuse_to_replace(output, overwrite)  # It may have been edited while the command ran.
    yield
    with suppress(OSError):  # Without a cache to write to, the next run asks for overwrite=true.
        receipt = _receipt(output)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def _receipt(output: Path) -> Path:
    """An empty file in the cache, named for the output's place and content."""
    with output.open("rb") as file:
        summary = hashlib.file_digest(file, "sha256")
    summary.update(bytes(output.resolve()))
    return cache_root() / "outputs" / summary.hexdigest()[:32]
