"""Which photos a cell may mean."""

import re
import unicodedata
from collections import defaultdict
from urllib.parse import unquote, urlsplit

from cnnlab.data.photos.manifest import side_named

# Label Studio's link, in a sheet that has lost the columns by which its export is known.
_UPLOAD = re.compile(r"upload/\d+/[0-9a-f]{8}-([^/]+)$")


class PhotoIndex:
    """Finds photos by path, URL or name, in any case, with or without the suffix."""

    def __init__(self, photos: list[str]) -> None:
        self.photos = set(photos)
        self._folders: set[str] = set()
        self._by_tail: dict[str, list[str]] = defaultdict(list)
        for photo in photos:
            *folders, file = _plain(photo).split("/")
            self._folders.update(folders)
            stem = file.rpartition(".")[0] or file
            for tail in {file, stem}:
                self._by_tail[tail].append(photo)
                for folder in reversed(folders):
                    tail = f"{folder}/{tail}"
                    self._by_tail[tail].append(photo)
            if stem.isdigit() and stem != stem.lstrip("0"):  # Excel drops the zeros of 007.
                self._by_tail[f"#{stem.lstrip('0') or 0}"].append(photo)

    def find(self, cell: str) -> list[str]:
        if cell in self.photos:
            return [cell]
        if "://" in cell:
            try:
                cell = unquote(urlsplit(cell).path)
            except ValueError:
                return []
        parts = _plain(cell).split("/")
        for start in range(len(parts)):  # A path may begin on another machine.
            if found := self._by_tail.get("/".join(parts[start:])):
                return self._fitting(found, parts, start) if start else found
        if upload := _UPLOAD.search(cell):
            return self._by_tail.get(_plain(upload[1]), [])
        return self._by_tail.get(f"#{cell}", [])

    def _fitting(self, found: list[str], parts: list[str], start: int) -> list[str]:
        """cat/1.jpg is not dog/1.jpg, and test/1.jpg is not train/1.jpg."""
        if parts[start - 1] in self._folders:
            found = [photo for photo in found if f"/{parts[start - 1]}/" in f"/{_plain(photo)}"]
        wanted = next(filter(None, map(side_named, parts[:start][::-1][:2])), None)
        if wanted:
            found = [p for p in found if set(map(side_named, p.split("/")[:-1])) <= {None, wanted}]
        # Of a/1.jpg and b/a/1.jpg, a path that ends in the first means the first.
        tail = "/".join(parts[start:])
        return [photo for photo in found if _plain(photo) == tail] or found


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/").casefold()
