"""Numbered labels, and the file that gives their names."""

import json
import re
from pathlib import PurePosixPath

from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.sheets.cells import MAX_BYTES, json_rows, separated, tidy
from cnnlab.data.text import read_text
from cnnlab.errors import listing

_NAMES_FILE = re.compile(r"class|label|name|synset|categor|words|mapping|species", re.IGNORECASE)
_HEADER = re.compile(r"(class(es)?|labels?|category|species)?[ _]?(names?)?", re.IGNORECASE)
_SUFFIXES = (".txt", ".names", ".json", ".csv", ".tsv")
_NUMBER = re.compile(r"\d+|n\d{8}")  # The second is WordNet's.
_NUMBERED_LINE = re.compile(rf"({_NUMBER.pattern})(?:\s*[:,;=]\s*|\s+)(\S.*)")


def name_classes(found: Manifest, folder: Folder) -> None:
    """Replace numbers by names, if one file names them all beyond doubt."""
    numbers = found.classes()
    if not numbers or not all(map(_NUMBER.fullmatch, numbers)):
        return
    readings, doubts = {}, []
    for file in folder.others:
        path = PurePosixPath(file)
        if file in found.used or path.suffix.lower() not in _SUFFIXES:
            continue
        if not _NAMES_FILE.search(path.name) or folder.file(file).stat().st_size > MAX_BYTES:
            continue
        text = read_text(folder.file(file), folder.encoding)
        names = _read(text, path.suffix.lower())
        given = list(names.values() if isinstance(names, dict) else names)
        if not given or numbers <= set(given) or any(map(folder.index.find, _paths(given))):
            continue
        # `1 euro` and `type 2` look like a number and a name, and are names.
        has_lines = path.suffix.lower() in (".txt", ".names") and len(set(given)) < len(given)
        if named := _named(numbers, _lines(text) if has_lines and "\t" not in text else names):
            readings[file] = named
        else:
            doubts.append(file)
    if len({tuple(sorted(named.items())) for named in readings.values()}) == 1:
        file, named = next(iter(readings.items()))
        found.rename(named)
        found.layout += f", with class names from {file}"
        found.used.update(readings)
    elif readings:
        found.note(f"The classes keep their numbers, as {listing(readings)} name them differently.")
    elif doubts:
        found.note(
            f"The classes keep their numbers, as {listing(doubts, 3)} does not say for certain"
            " which name each has. Lines of a number and a name, such as `1 owl`, would."
        )


def _paths(names: list[str]) -> list[str]:
    return [word for name in names[:5] for word in re.split(r"[\s,;]", name) if "." in word]


def _read(text: str, suffix: str) -> dict[str, str] | list[str]:
    """The names by number where the file gives numbers, or else in their order."""
    if suffix == ".json":
        return _from_json(text)
    lines = _lines(text)
    if suffix in (".csv", ".tsv"):
        rows = max(separated(text), key=lambda rows: len(rows[0]) if rows else 0)
        if rows and len(rows[0]) > 1:
            return _from_rows(rows)
    pairs = [match for line in lines if (match := _NUMBERED_LINE.fullmatch(line))]
    if len(pairs) >= max(2, len(lines) - 1):  # There may be a header.
        return {_plain(match[1]): match[2] for match in pairs}
    return _from_rows([line.rsplit(None, 1) for line in lines], least=len(lines)) or lines


def _lines(text: str) -> list[str]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return lines[1:] if lines and _HEADER.fullmatch(lines[0]) else lines


def _from_json(text: str) -> dict[str, str] | list[str]:
    try:
        content = json.loads(text)
    except ValueError:
        return []
    if isinstance(content, dict):
        keys = ("id2label", "names", "classes", "labels", "categories")
        content = next(
            (content[k] for k in keys if isinstance(content.get(k), list | dict)), content
        )
    if isinstance(content, list) and all(isinstance(name, str) for name in content):
        return content
    return _from_rows(json_rows(content))


def _from_rows(rows: list[list[str]], least: int = 0) -> dict[str, str]:
    """From rows of one number and one name, in either order."""
    names = {}
    for row in rows:
        numbers = [cell for cell in map(tidy, row) if _NUMBER.fullmatch(cell)]
        words = [cell for cell in map(tidy, row) if cell and not _NUMBER.fullmatch(cell)]
        if len(numbers) == 1 and words:
            names[_plain(numbers[0])] = words[0]
    return names if len(names) >= max(least, len(rows) - 1) else {}


def _named(numbers: set[str], names: dict[str, str] | list[str]) -> dict[str, str] | None:
    if isinstance(names, list):
        if not all(map(str.isdigit, numbers)):
            return None
        used = set(map(int, numbers))
        if 0 not in used and len(names) not in used:  # It could count from 0 or from 1.
            return None
        names = {str(n): name for n, name in enumerate(names, 0 if 0 in used else 1)}
    if not all(_plain(number) in names for number in numbers):
        return None
    full = {number: names[_plain(number)] for number in numbers}
    # WordNet lists synonyms: `goldfish, Carassius auratus`.
    short = {k: name.partition(",")[0] if k[0] == "n" else name for k, name in full.items()}
    return next((each for each in (short, full) if len(set(each.values())) == len(each)), None)


def _plain(number: str) -> str:
    return number.lstrip("0") or "0"
