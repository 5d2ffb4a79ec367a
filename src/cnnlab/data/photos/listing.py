"""Which files in a folder are photos."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from cnnlab.data.decode import is_picture
from cnnlab.errors import UserError

MAX_FILES = 2_000_000
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp"),
    *(".tif", ".tiff", ".heic", ".heif", ".avif", ".dcm", ".dicom"),
)
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}
_HIDDEN = re.compile(r"\.(?!\d)|~\$")  # `.22 LR` is a calibre.
_TOOL_FOLDERS = re.compile(r"\.(ipynb_checkpoints|thumbnails|trash.*|cache|git.*|appledouble)")


@dataclass
class Listing:
    """Paths are relative to the folder, with forward slashes, and sorted."""

    photos: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # What is not opened: the reason.


def list_folder(root: Path, without: Path | None = None) -> Listing:
    found = Listing()

    def visit(folder: Path, prefix: str, ancestors: set[Path]) -> None:
        # Our own runs' figures are no photos, and a link to a parent would never end.
        if folder.resolve() in ancestors or (prefix and (folder / ".cnnlab").exists()):
            return
        with os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                name = entry.name.lower()
                if _HIDDEN.match(name) or name in _CLUTTER:
                    if name[0] == "." and not _TOOL_FOLDERS.fullmatch(name) and _has_photos(entry):
                        found.skipped[prefix + entry.name] = "a hidden folder, as it starts with ."
                elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 - no raising
                    found.skipped[prefix + entry.name] = "a broken link"
                elif entry.is_dir():
                    visit(Path(entry), f"{prefix}{entry.name}/", ancestors | {folder.resolve()})
                elif not entry.is_file():  # Opening a pipe would wait for ever.
                    found.skipped[prefix + entry.name] = "not an ordinary file"
                elif name.endswith(PHOTO_SUFFIXES) or is_picture(Path(entry)):
                    found.photos.append(prefix + entry.name)
                else:
                    found.others.append(prefix + entry.name)
                if len(found.photos) + len(found.others) > MAX_FILES:
                    raise UserError(
                        f"{root} holds more than {MAX_FILES:,} files, which is the limit."
                    )

    visit(root, "", {without.resolve()} if without else set())
    return found


def _has_photos(entry: os.DirEntry[str]) -> bool:
    try:
        return any(file.name.lower().endswith(PHOTO_SUFFIXES) for file in Path(entry).iterdir())
    except OSError:  # A file, or not ours to read.
        return False
