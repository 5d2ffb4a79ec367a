"""A folder of photos, opened for the readers."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cnnlab.data.photos.layout import folder_sides
from cnnlab.data.photos.sheets.cells import Table
from cnnlab.data.photos.sheets.photo_index import PhotoIndex


@dataclass
class Folder:
    """Files are named by their ids, which are paths inside `root` unless `elsewhere` has them."""

    root: Path
    photos: list[str]
    others: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # file: reason
    notes: list[str] = field(default_factory=list)
    elsewhere: dict[str, str] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)  # Those that the photos came out of.
    encoding: str = "utf-8"
    tags: str = "auto"  # `data.tags`, for its sheets.

    def file(self, name: str) -> Path:
        return self.root / self.elsewhere.get(name, name)

    @cached_property
    def index(self) -> PhotoIndex:
        return PhotoIndex(self.photos)

    @cached_property
    def sides(self) -> dict[str, str]:
        return folder_sides(self.photos)
