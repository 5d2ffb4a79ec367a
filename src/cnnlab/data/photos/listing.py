"""Which files in a folder are photos."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from cnnlab.data.decode import is_picture
from cnnlab.errors import UserError

MAX_FILES = 2_000_000
SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
_PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp"),
    *(".tif", ".tiff", ".heic", ".heif", ".avif"),
)
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}


@dataclass
class Listing:
    """Paths are relative to the folder, with forward slashes, and sorted."""

    photos: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def list_folder(root: Path) -> Listing:
    found = Listing()

    def visit(folder: Path, prefix: str, ancestors: set[Path]) -> None:
        # Our own runs' figures are no photos, and a link to a parent would never end.
        if folder.resolve() in ancestors or (prefix and (folder / ".cnnlab").exists()):
            return
        with os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                name = entry.name.lower()
                if name.startswith((".", "~$")) or name in _CLUTTER:
                    continue
                if entry.is_dir():
                    visit(Path(entry), f"{prefix}{entry.name}/", ancestors | {folder.resolve()})
                elif name.endswith(_PHOTO_SUFFIXES) or (
                    entry.is_file() and is_picture(Path(entry))
                ):
                    found.photos.append(prefix + entry.name)
                else:
                    found.others.append(prefix + entry.name)
                if len(found.photos) + len(found.others) > MAX_FILES:
                    raise UserError(
                        f"{root} holds more than {MAX_FILES:,} files, which is the limit."
                    )

    visit(root, "", set())
    return found
