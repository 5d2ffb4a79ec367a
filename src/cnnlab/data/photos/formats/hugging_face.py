"""Hugging Face's data sets on disk: metadata files beside photos, and Parquet shards."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from cnnlab.data.folders import cache_folder, unpacked_stamp
from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.listing import PHOTO_SUFFIXES
from cnnlab.data.photos.manifest import side_named
from cnnlab.data.photos.sheets.cells import Table, records_as_rows
from cnnlab.devices.locks import locked
from cnnlab.errors import UserError, listing

_KIND = "a Hugging Face data set"


def recognise(table: Table, folder: Folder) -> Table | None:
    """`file_name` is a path from the metadata file's own folder."""
    if PurePosixPath(table.file).stem == "metadata" and "file_name" in table.header:
        return replace(table, kind=_KIND, image="file_name")
    return None


def read_table(file: Path, name: str) -> Table:
    """A Parquet file that names photos which lie beside it."""
    return Table(name, records_as_rows(_records(_open(file), file, {})))


def unpack_shards(folder: Folder) -> None:
    """Make the pictures inside Parquet files the folder's photos, and their rows its tables."""
    shards = {}
    for name in [name for name in folder.others if name.lower().endswith(".parquet")]:
        try:
            shard = _open(folder.file(name))
        except UserError:
            if not folder.photos or _side(name):
                raise
            continue  # It is reported with the other sheets that cannot be read.
        if column := _picture_column(shard):
            shards[name] = shard, column
    if not shards:
        return
    homes = {
        "/".join(part for part in name.split("/")[:-1] if not side_named(part)) for name in shards
    }
    if len(homes) > 1:
        raise UserError(
            f"There are Parquet files of pictures in {listing(sorted(homes), 5)}, which may be"
            " versions of one set. Point data.path at one of these folders."
        )
    folder.skipped |= dict.fromkeys(folder.photos, "outside the Parquet files")
    folder.photos, folder.others = [], [name for name in folder.others if name not in shards]
    counts: Counter[str] = Counter()
    card = _names_in_card(folder)
    for name, (shard, column) in shards.items():
        names = card | _names_in_schema(shard)
        records = _records(shard, folder.file(name), names)
        files = _unpacked(shard, column, folder.file(name))
        side = _side(name) or "rows"
        for row, record in enumerate(records):
            # Numbered by side: a shard's name in the id would be taken for a subject.
            photo = f"{side}/{counts[side]:06}"
            counts[side] += 1
            if row in files:
                photo += files[row].suffix
                folder.photos.append(photo)
                folder.elsewhere[photo] = str(files[row])
            record[column] = photo
        labels = tuple(header for header in names if header in shard.schema_arrow.names)
        rows = records_as_rows(records)
        if records:
            folder.tables.append(Table(name, rows, kind=_KIND, image=column, labels=labels))


def _side(name: str) -> str | None:
    return next(filter(None, map(side_named, reversed(re.split(r"[\W_]+", name)))), None)


def _open(file: Path) -> Any:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError as error:
        raise UserError(
            f"Reading {file.name} needs the parquet extra: pip install pyarrow"
        ) from error
    try:
        return parquet.ParquetFile(file)
    except (pyarrow.ArrowException, OSError) as error:
        raise _damaged(file) from error


def _damaged(file: Path) -> UserError:
    return UserError(
        f"{file.name} is cut off, damaged or not a Parquet file. If it came from a git clone, run"
        " `git lfs pull` there."
    )


def _holds_bytes(field: Any) -> bool:
    return "binary" in str(field.type)


def _picture_column(shard: Any) -> str | None:
    columns = [field.name for field in shard.schema_arrow if _holds_bytes(field)]
    usual = [name for name in columns if name.lower() in ("image", "img")]
    return next(iter(usual or columns), None)


def _records(shard: Any, file: Path, names: dict[str, list[str]]) -> list[dict[str, Any]]:
    """The rows without their pictures, and with the classes' names for their numbers."""
    columns = [field.name for field in shard.schema_arrow if not _holds_bytes(field)]
    try:
        records = shard.read(columns).to_pylist()
    except (OSError, ValueError) as error:
        raise _damaged(file) from error
    for header in set(names).intersection(columns):
        by_number = {-1: None} | dict(enumerate(names[header]))  # Hidden test labels are -1.
        for record in records:
            if isinstance(record[header], int):
                record[header] = by_number.get(record[header], record[header])
    return records


def _names_in_schema(shard: Any) -> dict[str, list[str]]:
    try:
        features = json.loads(shard.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return {name: each["names"] for name, each in features.items() if "names" in each}
    except TypeError, KeyError, ValueError:  # Another tool wrote the file.
        return {}


def _names_in_card(folder: Folder) -> dict[str, list[str]]:
    """The README of a data set starts with YAML that lists its features."""
    try:
        front = folder.file("README.md").read_bytes().split(b"---")[1]
        features = yaml.load(front, yaml.BaseLoader)["dataset_info"]["features"]
        found = {
            each["name"]: each["dtype"]["class_label"]["names"]
            for each in features
            if isinstance(each.get("dtype"), dict) and "class_label" in each["dtype"]
        }
        return {
            header: [names[n] for n in sorted(names, key=int)] if isinstance(names, dict) else names
            for header, names in found.items()
        }
    except OSError, LookupError, TypeError, ValueError, yaml.YAMLError:  # No card, or no names.
        return {}


def _unpacked(shard: Any, column: str, file: Path) -> dict[int, Path]:
    """The file of each row that has a picture, written once into the cache."""
    home = cache_folder("unpacked", str(file.resolve()), column).absolute()
    contents, stamp = home / "contents", home / "stamp"
    with locked(home / "lock"):
        if not stamp.exists() or stamp.read_text() != unpacked_stamp(file, contents):
            stamp.unlink(missing_ok=True)
            shutil.rmtree(contents, ignore_errors=True)
            contents.mkdir()
            batches = shard.iter_batches(batch_size=64, columns=[column])
            try:
                for row, cell in enumerate(c for b in batches for c in b.column(0).to_pylist()):
                    picture = cell if isinstance(cell, dict) else {"bytes": cell}
                    if isinstance(picture.get("bytes"), bytes):
                        (contents / f"{row}{_suffix(picture)}").write_bytes(picture["bytes"])
            except ValueError as error:
                raise _damaged(file) from error
            stamp.write_text(unpacked_stamp(file, contents))
    return {int(each.stem): each for each in contents.iterdir() if each.stem.isdigit()}


def _suffix(picture: dict[str, Any]) -> str:
    """For the user's sake only: decoding goes by the content."""
    suffix = PurePosixPath(picture.get("path") or "").suffix.lower()
    if suffix in PHOTO_SUFFIXES:
        return suffix
    return {b"\x89P": ".png", b"\xff\xd8": ".jpg"}.get(picture["bytes"][:2], "")
