"""Which readings look like subjects, and not like attributes or counters, the likeliest first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto

from cnnlab.data.photos.manifest import column_key
from cnnlab.data.photos.subjects import words
from cnnlab.data.photos.subjects.readings import (
    PATH_WORDS,
    SHORT_FOR_INDIVIDUALS,
    Names,
    Reader,
    Reading,
)

_HANDFUL = 7
_MOST_PARTS = 7
_OTHER_ID = ""
_COLUMN_ORDER = (
    *(*words.INDIVIDUALS, *words.OWNERS, *words.RECORDINGS),
    *(_OTHER_ID, *words.TAKES, *words.MOMENTS),
)
# Under these headers, words are kinds such as `urine` and `morning`.
_KINDS_TOO = (
    *("group", "site", "case", "study", "lesion", "specimen", "slide", "session", "ses"),
    *("sequence", "seq", "exam", "series", "event"),
)
_FLAGS = {"0", "1", "yes", "no", "y", "n", "true", "false"}
_MONTH_OR_YEAR = re.compile(r"(19|20)\d\d(\W?\d\d)?")
_MONTH = re.compile(r"(19|20)\d\d_(0[1-9]|1[0-2])")


class Rank(IntEnum):
    INDIVIDUALS = auto()
    COLUMN = auto()
    SUBFOLDERS = auto()
    NAMED_PART = auto()
    FILE_NAME = auto()
    FEW = auto()  # A handful of recordings, or as many in each class.
    SINGLE = auto()  # One photo of each. It groups nothing, but a checkpoint will know them again.


@dataclass(frozen=True)
class Guess:
    rank: Rank
    reading: Reading
    names: Names


def guess(reader: Reader, share: float) -> list[Guess]:
    """A reading of the paths must repeat in more than `share` of the photos."""
    least = share * len(reader.labels)
    found = [
        *_in_columns(reader, least),
        *_in_subfolders(reader, least),
        *_in_named_parts(reader, least),
        *_in_file_names(reader, 2 * least),
    ]
    return sorted(found, key=lambda each: each.rank)


def holds_subjects(header: str, cells: set[str]) -> bool:
    """Whether a column plainly holds individuals or recordings, and so no classes."""
    word, is_id = words.header_word(header)
    values = {cell.casefold() for cell in cells}
    if word not in (*words.INDIVIDUALS, *words.RECORDINGS, *words.TAKES):
        return False
    if is_id:
        return True
    if word in _KINDS_TOO:  # `S2` is a session, but `T2` is a kind of sequence.
        is_counted = all(re.fullmatch(rf"({word[0]}\D*)?\d+", value) for value in values)
        return is_counted or (len(values) > _HANDFUL and _are_codes(values))
    return not values <= _FLAGS


def _in_columns(reader: Reader, least: float) -> Iterator[Guess]:
    manifest = reader.manifest
    for header in sorted(manifest.columns, key=_column_order):
        reading, (word, is_id) = Reading("column", header), words.header_word(header)
        names = reader.read(reading)
        values = set(names.values())
        if len(values) < 2:
            continue
        repeats, is_many = _repeated(names) > 0, _are_many(names, reader)
        if header == "group" and manifest.sides_from_sheet:  # As in a run's split.csv.
            if repeats and not _follow_classes(names, reader):
                yield Guess(Rank.INDIVIDUALS, reading, names)
        elif holds_subjects(header, values):
            if word in words.INDIVIDUALS and not _are_the_classes(names, reader):
                yield Guess(Rank.INDIVIDUALS if repeats else Rank.SINGLE, reading, names)
            elif repeats and not _follow_classes(names, reader):
                yield Guess(Rank.COLUMN if is_many else Rank.FEW, reading, names)
        elif word:
            if repeats and is_many and (is_id or word not in _KINDS_TOO or _are_codes(values)):
                yield Guess(Rank.COLUMN, reading, names)
        elif is_many and _repeated(names) > least and _is_another_id(header, values):
            yield Guess(Rank.COLUMN, reading, names)


def _column_order(header: str) -> int:
    return _COLUMN_ORDER.index(words.header_word(header)[0])


def _is_another_id(header: str, values: set[str]) -> bool:
    """`cow_id`, or any header over codes such as `P017`."""
    key = column_key(header)
    if any(words.ATTRIBUTE.fullmatch(word.removesuffix("id")) for word in key.split("_")):
        return False
    if re.search(r"(^|_|\b[a-z])u?u?id$", key) or header.endswith(("ID", "Id")):
        return True
    return all(re.fullmatch(r"[^\W\d_]+[_ -]?\d{2,}", value) for value in values)


def _in_subfolders(reader: Reader, least: float) -> Iterator[Guess]:
    for level in range(max(map(len, reader.folders.values()), default=0)):
        reading, rank = Reading("folder", str(level)), Rank.SUBFOLDERS
        names = reader.read(reading)
        values = set(names.values())
        if all(map(_MONTH_OR_YEAR.fullmatch, values)) or _are_attributes(values):
            continue
        if all(map(str.isdigit, values)) and _restart(names, reader):
            reading, rank = reading._replace(by_class=True), Rank.FEW
            names = reader.read(reading)
        if _are_many(names, reader) and _repeated(names) > least:
            yield Guess(rank, reading, names)


def _in_named_parts(reader: Reader, least: float) -> Iterator[Guess]:
    """A word with a number, such as `patient_07` or `vid3`, in a folder's name or the file's."""
    for word in sorted(reader.named, key=PATH_WORDS.index):
        reading = Reading("named", word)
        names = reader.read(reading)
        if len(names) < least or not _repeated(names):
            continue
        if word in words.INDIVIDUALS:
            if len(set(names.values())) > 1 and not _are_the_classes(names, reader):
                yield Guess(Rank.INDIVIDUALS, reading, names)
            continue
        if word not in SHORT_FOR_INDIVIDUALS:
            if _mostly([named.is_whole_file_name for named in reader.named[word].values()]):
                continue  # `plant_1.jpg` counts the files of its folder.
            yield from _owners_of_takes(reader, word, names)
        if _are_many(names, reader) and _repeated(names) > least:
            yield Guess(Rank.NAMED_PART, reading, names)
        elif word in (*words.RECORDINGS, *words.TAKES):
            reading = reading._replace(by_class=_restart(names, reader))
            if not _follow_classes(names := reader.read(reading), reader):
                # A case is somebody, where a session may be everybody's second.
                yield Guess(Rank.NAMED_PART if word == "case" else Rank.FEW, reading, names)


def _owners_of_takes(reader: Reader, word: str, takes: Names) -> Iterator[Guess]:
    """In `anna_session2`, where others have a second session too, the subject is Anna."""
    reading = Reading("before", word)
    owners = reader.read(reading)
    values, pairs = set(owners.values()), {(owners[photo], takes[photo]) for photo in owners}
    take_count = len(set(takes.values()))
    if len(values) < min(take_count, _HANDFUL + 1) or len(pairs) < 1.5 * take_count:
        return
    counts_files = len(pairs) == len(owners) and all(map(str.isdigit, values))
    if counts_files or _are_attributes(values) or not _repeated(owners):
        return
    if not _follow_classes(owners, reader):
        yield Guess(Rank.NAMED_PART, reading, owners)


def _in_file_names(reader: Reader, least: float) -> Iterator[Guess]:
    longest = min(_MOST_PARTS, max(map(len, reader.parts.values()), default=0) - 1)
    starts = [Reading("start", str(count)) for count in range(1, longest + 1)]
    others = [Reading("frames"), Reading("code"), Reading("word", "0"), Reading("word", "-1")]
    for reading in (*starts, *others):
        names = reader.read(reading)
        values = set(names.values())
        if _are_attributes(values) or all(map(_MONTH.fullmatch, values)):
            continue
        if reading.kind == "code" and len(names) < 0.9 * len(reader.labels):
            continue  # Some hashes have that shape by chance.
        sizes = _repeats_of_originals(names, reader, across_classes=reading.kind == "word")
        if sum(sizes) < least:
            continue
        # Photos from the web share a few common words, and many rare ones.
        is_spread = len(sizes) > _HANDFUL and max(sizes) < sum(sizes) / 3
        if is_spread and _are_many(names, reader):
            yield Guess(Rank.FILE_NAME, reading, names)
        elif reading.kind == "frames" and sizes and not _follow_classes(names, reader):
            yield Guess(Rank.FEW, reading, names)


def _repeats_of_originals(names: Names, reader: Reader, across_classes: bool) -> list[int]:
    """A counter repeats too, but across classes only. Marked copies are no repeats."""
    originals = {(name, reader.labels[p], reader.stems[p]) for p, name in names.items()}
    sizes = Counter(name if across_classes else (name, label) for name, label, _ in originals)
    files_each = len(names) / max(1, len(originals))
    return [round(size * files_each) for size in sizes.values() if size > 1]


def _repeated(names: Names) -> int:
    """How many photos share their name with another."""
    return sum(size for size in Counter(names.values()).values() if size > 1)


def _are_many(names: Names, reader: Reader) -> bool:
    """More than an attribute has, and more than a name or two for each class."""
    return len(set(names.values())) > _HANDFUL and not _follow_classes(names, reader, each=2)


def _follow_classes(names: Names, reader: Reader, each: int = 1) -> bool:
    """Whether most classes have at most `each` names."""
    pairs = Counter((name, reader.labels[photo]) for photo, name in names.items())
    sizes, by_class = Counter(names.values()), defaultdict(set)
    # Wrong labels would scatter many classes' own names over each other.
    least = 2 / 3 if len(sizes) > _HANDFUL else 1
    homes = {name: label for (name, label), count in pairs.items() if count > least * sizes[name]}
    for name, label in pairs:
        by_class[homes.get(name, label)].add(name)
    return not by_class or _mostly([len(own) <= each for own in by_class.values()])


def _are_the_classes(names: Names, reader: Reader) -> bool:
    """Whether the task is to tell people apart. Else one person a class is too few people."""
    if not (_repeated(names) and _follow_classes(names, reader)):
        return False
    pairs = {(name.casefold(), reader.labels[photo].casefold()) for photo, name in names.items()}
    is_many = len({name for name, _ in pairs}) > _HANDFUL
    return is_many or _mostly([name == label for name, label in pairs])


def _are_codes(values: set[str]) -> bool:
    return all(re.search(r"\d", value) for value in values)


def _are_attributes(values: set[str]) -> bool:
    """Whether most end in a word such as `cam3`, `frame_12` or `march`."""
    last = (re.split(r"[\W\d_]+", re.sub(r"[\W\d_]*$", "", value))[-1] for value in values)
    return _mostly([bool(words.ATTRIBUTE.fullmatch(word)) for word in last])


def _restart(names: Names, reader: Reader) -> bool:
    """Whether each class seems to count its own from 1: a handful of names, under the class."""
    is_few = len(set(names.values())) <= _HANDFUL
    return is_few and all(reader.labels[photo].casefold() in photo.casefold() for photo in names)


def _mostly(answers: list[bool]) -> bool:
    return answers.count(True) > len(answers) / 2
