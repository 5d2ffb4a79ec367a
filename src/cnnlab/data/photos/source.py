"""From what the user typed to a manifest."""

from dataclasses import dataclass
from pathlib import Path

from cnnlab.data.folders import as_folder
from cnnlab.data.photos.discovery import find_labels
from cnnlab.data.photos.listing import list_folder
from cnnlab.data.photos.manifest import Manifest
from cnnlab.errors import UserError

MAX_CLASSES = 5_000


@dataclass(frozen=True)
class Source:
    """The keys under `data` that say where the photos and their labels are."""

    paths: list[Path]
    labels: str | Path | None = None
    label_column: str | None = None
    pattern: str | None = None
    encoding: str = "utf-8"
    corrections: str | Path | None = None


def read_source(source: Source) -> Manifest:
    (path,) = source.paths
    root = as_folder(path)
    if not (files := list_folder(root)).photos:
        raise UserError(f"There are no photos in {path}.")
    found = find_labels(root, files, source.labels, source.label_column, source.pattern)
    found.root = root
    found.unify_spellings()
    found.drop_unlabelled_test_set()
    if (count := len(set(found.labels.values()))) > MAX_CLASSES:
        raise UserError(f"Found {count:,} classes ({found.layout}); the limit is {MAX_CLASSES:,}.")
    return found
