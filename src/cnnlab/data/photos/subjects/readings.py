"""The ways to read a subject from a photo's row or path. None of them judges what it finds."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from cnnlab.data.copies.families import original_name
from cnnlab.data.photos.manifest import DEVICE_WORDS, Manifest, column_key, side_named
from cnnlab.data.photos.subjects import words

Names = dict[str, str]  # By photo. A photo may have none.

SHORT_FOR_INDIVIDUALS = ("pat", "pt", "pid", "sub", "p", "s")
PATH_WORDS = (
    *(*words.INDIVIDUALS, *SHORT_FOR_INDIVIDUALS, *words.OWNERS, "id"),
    *(*words.RECORDINGS, *words.TAKES, *words.MOMENTS, "v"),
)
_DAY = r"(19|20)\d\d[-_.]?(0[1-9]|1[0-2])[-_.]?(0[1-9]|[12]\d|3[01])"
_NUMBERED = re.compile(
    rf"(?<![^\W_])(?P<word>{'|'.join(PATH_WORDS)})(?:[ _.-]?(?:id|no))?[ _.#-]?"
    rf"(?!{_DAY}(?!\d))(?P<number>\d+)(?![0-9a-f]{{4}})"
)
_LETTERED = re.compile(
    rf"(?<![^\W_])(?P<word>{'|'.join(words.INDIVIDUALS)})(?!s)[ _-]?(?P<number>[a-z])(?![^\W_])"
)
_TIMESTAMP = re.compile(rf"(?<!\d){_DAY}[ _t-]?\d\d([-_.:]?[0-5]\d){{2}}(?!\d)")
_DATE = re.compile(
    rf"(?<![^\W_])({_DAY}|(19|20)\d\d(0[1-9]|1[0-2])|(\d\d[-_.]){{2}}(19|20)\d\d)(?![^\W_])"
)
_DATE_FOLDERS = re.compile(r"(?<![^/])((?:19|20)\d\d)/(0[1-9]|1[0-2])(?:/([0-3]\d))?(?![^/])")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_UTKFACE = re.compile(r"\d{1,3}_[01]_[0-4]?_?20\d{14,15}(?!\d)")  # Age, sex, race and time.
_SUFFIXES = re.compile(r"([_.](jpe?g|png|bmp|tiff?|webp))+$")
_FRAME = re.compile(r"(?<![^\W\d_])(frame|slice)[ _-]?\d+")
_SEPARATORS = re.compile(r"[\W_]+")
_WORD = re.compile(r"([^\W\d_]{2,})\d*")
_LEADING_CODE = re.compile(r"([a-z]*\d+)[a-z]+\d*[a-z]?")
_EMPTY_CELL = re.compile(r"[\W_]*|n/?a|nan|none|null|unk|tbd|-1")


class Reading(NamedTuple):
    """Checkpoints store these, so a kind keeps its meaning."""

    kind: str
    key: str = ""
    by_class: bool = False  # Whether each class counts its own from 1.

    def __str__(self) -> str:
        return {
            "column": f"the column '{self.key}'",
            "pattern": f"the pattern {self.key}",
            "named": f"'{self.key}' and what follows it in the paths",
            "before": f"what precedes '{self.key}' in the paths",
            "folder": "the subfolders",
        }.get(self.kind, "a part of the file names")


class Named(NamedTuple):
    """A word with its number in a path, such as `session2`."""

    name: str
    before: list[str]  # The parts of the path that precede it, without classes and sides.
    is_whole_file_name: bool


class Reader:
    """Reads one manifest's photos, and parses each path once."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.labels = manifest, manifest.labels

    def read(self, reading: Reading) -> Names:
        kinds: dict[str, Callable[[str], Names]] = {
            "column": self._column,
            "pattern": self._pattern,
            "folder": self._folder,
            "named": self._named,
            "before": self._before,
            "start": self._start,
            "frames": self._without_frames,
            "code": self._leading_code,
            "word": self._word,
        }
        found = kinds[reading.kind](reading.key)
        names = {p: n for p, n in found.items() if n and not words.NOBODY.fullmatch(n.casefold())}
        if reading.by_class:
            return {photo: f"{self.labels[photo]}/{name}" for photo, name in names.items()}
        return names

    @cached_property
    def stems(self) -> dict[str, str]:
        """File names without suffixes and the marks of copies."""
        return {p: _SUFFIXES.sub("", original_name(p).casefold()) for p in self.labels}

    @cached_property
    def folders(self) -> dict[str, list[str]]:
        """The folders that are neither a class nor a side. `2024/03/05` is one."""
        places = {p: (p.rpartition("/")[0], label) for p, label in self.labels.items()}
        others = {place: _other_folders(*place) for place in set(places.values())}
        return {photo: others[place] for photo, place in places.items()}

    @cached_property
    def parts(self) -> dict[str, list[str]]:
        return {photo: _parts(stem) for photo, stem in self.stems.items()}

    @cached_property
    def named(self) -> dict[str, dict[str, Named]]:
        """By word, and then by photo."""
        found: dict[str, dict[str, Named]] = defaultdict(dict)
        for photo, stem in self.stems.items():
            path, label = "/".join([*self.folders[photo], stem]), self.labels[photo].casefold()
            for match in (*_NUMBERED.finditer(path), *_LETTERED.finditer(path)):
                if match[0] in label:
                    continue
                name = match["word"] + (match["number"].lstrip("0") or "0")
                if match["number"].isalpha():
                    name = f"{match['word']}_{match['number']}"
                is_whole = _without(_split(stem), label) == _split(match[0])
                before = _without(_split(path[: match.start()]), label)
                found[match["word"]].setdefault(photo, Named(name, before, is_whole))
        return dict(found)

    def _column(self, header: str) -> Names:
        columns = self.manifest.columns
        alike = (cells for name, cells in columns.items() if column_key(name) == column_key(header))
        cells: Names = columns[header] if header in columns else next(alike, {})
        spellings = {cell.casefold(): cell for cell in sorted(set(cells.values()), reverse=True)}
        kept = {key: cell for key, cell in spellings.items() if not _EMPTY_CELL.fullmatch(key)}
        return {p: kept.get(cells[p].casefold(), "") for p in self.labels if p in cells}

    def _pattern(self, pattern: str) -> Names:
        rule = re.compile(pattern)
        group = rule.groupindex.get("group", min(rule.groups, 1))
        matches = {p: rule.search(p) or rule.search(p.rpartition("/")[2]) for p in self.labels}
        return {p: (match[group] or "").casefold() for p, match in matches.items() if match}

    def _folder(self, level: str) -> Names:
        return {p: names[int(level)] for p, names in self.folders.items() if names[int(level) :]}

    def _named(self, word: str) -> Names:
        return {photo: named.name for photo, named in self.named.get(word, {}).items()}

    def _before(self, word: str) -> Names:
        return _joined({p: named.before for p, named in self.named.get(word, {}).items()})

    def _start(self, count: str) -> Names:
        n = int(count)
        return _joined({p: parts[:n] for p, parts in self.parts.items() if len(parts) > n})

    def _without_frames(self, _: str) -> Names:
        framed = {p: stem for p, stem in self.stems.items() if _FRAME.search(stem)}
        return _joined({p: _split(_FRAME.sub("_", stem)) for p, stem in framed.items()})

    def _leading_code(self, _: str) -> Names:
        """`029` in `029A05`."""
        firsts = {photo: parts[0] for photo, parts in self.parts.items() if parts}
        return {p: m[1] for p, first in firsts.items() if (m := _LEADING_CODE.fullmatch(first))}

    def _word(self, place: str) -> Names:
        """The first or last word, as `anna` in `anna5` and `12_anna_35`."""
        names = {}
        for photo, parts in self.parts.items():
            found = [match[1] for match in map(_WORD.fullmatch, parts) if match]
            if found := _without(found, self.labels[photo]):
                telling = [word for word in found if not _is_device(word)] or found
                names[photo] = [telling[int(place)]]
        return _joined(names)


def _other_folders(path: str, label: str) -> list[str]:
    path = _DATE_FOLDERS.sub(lambda date: "-".join(filter(None, date.groups())), path.casefold())
    names = filter(None, path.split("/"))
    return [name for name in names if name != label.casefold() and not side_named(name)]


def _parts(stem: str) -> list[str]:
    """A timestamp or a UUID is one part. Any other date ends the name, with an empty part."""
    if _UTKFACE.match(stem):
        return []
    for whole in (_UUID, _TIMESTAMP):
        stem = whole.sub(lambda match: _SEPARATORS.sub("", match[0]), stem)
    date = _DATE.search(stem)
    return [*_split(stem[: date.start()]), ""] if date else _split(stem)


def _split(text: str) -> list[str]:
    return [part for part in _SEPARATORS.split(text) if part]


def _without(parts: list[str], label: str) -> list[str]:
    """A label that is a number stays, as any counter reaches it."""
    own = [word for word in _split(label.casefold()) if not word.isdigit()]
    return [part for part in parts if part not in own]


def _joined(parts: dict[str, list[str]]) -> Names:
    """Camera-named photos are of nobody, and would make one huge group. But Sam is somebody."""
    names = {photo: "_".join(each) for photo, each in parts.items()}
    sizes = Counter(names.values())
    largest = max((size for name, size in sizes.items() if not _is_device(name)), default=0)
    return {photo: name for photo, name in names.items() if sizes[name] <= largest}


def _is_device(name: str) -> bool:
    last = name.rpartition("_")[2]
    return last in ("", "im", "shot") or bool(DEVICE_WORDS.fullmatch(last))
