"""Finding who or what each photo shows: a patient, lesion, site, video or session."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from cnnlab.data.copies.families import original_name
from cnnlab.data.photos.manifest import DEVICE_WORDS, Manifest, column_key, side_named
from cnnlab.errors import UserError, listing

# Coarsest first, as a patient holds lesions. A few of these are subjects all the same.
_INDIVIDUALS = "patient|subject|subj|person|participant|volunteer|individual|donor|signer|writer"
_RECORDINGS = "case|study|lesion|specimen|slide|video|vid|clip|session|sequence|seq|recording"
# These are subjects only if there are many.
_MAYBE = "group|site|location|user|actor|driver|animal|plant|tree|plot|scene|event|exam|series|take"
_SHORT = "pat|pt|pid|sub|id|p|s|v"
_ATTRIBUTE = re.compile(
    r"(sex|gender|age|cam(era)?|device|scanner|phone|sensor|month|year|week|hour|annotator|labell?er"
    r"|rater|class|label|category|species|target|type|grade|level|size|zoom|fold|part|batch|shard"
    r"|frame|view|angle|pose|slice|shot|index|idx|page|row|col|tile|patch|crop|aug|x|y|z|rot\w*"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\d*"
)
_DATE = re.compile(r"(19|20)\d\d(\d{4}(t?\d+)?|0[1-9]|1[0-2])?")
_HANDFUL = 7
_SEPARATORS = re.compile(r"[\W_]+")
_NAMED_FOLDER = re.compile(rf"({_INDIVIDUALS}|{_RECORDINGS}|{_SHORT})[\W_]*\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Subjects:
    source: str = ""  # Where they were found, in words.
    names: dict[str, str] = field(default_factory=dict)  # By photo. A photo may have none.


def find_subjects(manifest: Manifest, group: str | None) -> Subjects:
    """`group` is `auto`, `none`, a column's name or a regular expression on the path."""
    if group is None or group.lower() == "none":
        return Subjects()
    if group.lower() == "auto":
        readings = (_in_columns, _in_named_parts, _in_subfolders, _in_file_names)
        return next((found for read in readings for found in read(manifest)), Subjects())
    for header in manifest.columns:
        if column_key(header) == column_key(group):
            return _column(manifest, header)
    return _by_pattern(manifest, group)


def names_subjects(header: str) -> bool:
    """Whether a column's header says that it holds subjects, and so no classes."""
    return _rank(header) < _RANK_OF_MAYBE


def is_subject_folder(name: str) -> bool:
    return bool(_NAMED_FOLDER.fullmatch(name))


_WORDS = f"{_INDIVIDUALS}|{_RECORDINGS}|{_MAYBE}".split("|")
_RANK_OF_MAYBE = _WORDS.index("group")


def _rank(header: str) -> int:
    """`PatientID` and `patient no.` rank as `patient`; `patient_age` ranks after every word."""
    ids = r"(_?(instance)?_?(u?u?id|no|nr|num|number|name|code|key))?"
    match = re.fullmatch(rf"(?:\w+_)?({'|'.join(_WORDS)}){ids}", column_key(header))
    return _WORDS.index(match[1]) if match else len(_WORDS)


def _column(manifest: Manifest, header: str) -> Subjects:
    cells = manifest.columns[header]
    spellings = {cell.casefold(): cell for cell in sorted(cells.values(), reverse=True)}
    names = {p: spellings[cells[p].casefold()] for p in manifest.labels if cells.get(p)}
    return Subjects(f"the column '{header}'", names)


def _in_columns(manifest: Manifest) -> Iterator[Subjects]:
    for header in sorted(manifest.columns, key=_rank):
        found, words = _column(manifest, header), column_key(header).split("_")
        if names_subjects(header) or (header == "group" and manifest.sides_from_sheet):
            fits = _repeat(found, manifest, least=2) and not _are_classes(found, manifest)
        elif _rank(header) < len(_WORDS) and "anatom" not in words[0]:
            fits = _are_many(found, manifest) and (header != "site" or _are_codes(found))
        else:
            is_id = re.search(r"(^|_|\b[a-z])u?u?id$", column_key(header)) or header.endswith(
                ("ID", "Id")
            )
            is_id = is_id or _are_codes(found, letters=True)
            is_attribute = any(_ATTRIBUTE.fullmatch(word.removesuffix("id")) for word in words)
            fits = bool(is_id) and not is_attribute and _are_many(found, manifest, share=0.25)
        if fits:
            yield found


def _in_named_parts(manifest: Manifest) -> Iterator[Subjects]:
    """A word with a number, such as `patient_07` or `vid3`, in a folder's name or the file's."""
    paths = {photo: _without_copy_marks(photo) for photo in manifest.labels}
    words = [*_WORDS, *_SHORT.split("|")]
    rule = re.compile(
        rf"(?<![^\W_])({'|'.join(words)})(?:[ _.-]?(?:id|no))?[ _.#-]?(\d+)(?![0-9a-f]{{4}})"
    )
    by_word: dict[str, dict[str, str]] = defaultdict(dict)
    for photo, path in paths.items():
        for match in rule.finditer(path):
            by_word[match[1]].setdefault(photo, f"{match[1]}{int(match[2])}")
    for word in sorted(by_word, key=words.index):
        found = Subjects(f"'{word}' and its number in the paths", by_word[word])
        if word in _RECORDINGS.split("|") and _restarts(found, manifest):
            found = _by_class(found, manifest)
        if words.index(word) < _RANK_OF_MAYBE:
            fits = _repeat(found, manifest, least=2) and not _are_classes(found, manifest)
        else:
            fits = _are_many(found, manifest, share=0.25)
        if fits and 4 * len(found.names) >= len(paths):
            yield found


def _in_subfolders(manifest: Manifest) -> Iterator[Subjects]:
    """Folders that are neither a class nor a side, from the top down."""
    levels: dict[int, dict[str, str]] = defaultdict(dict)
    for photo, label in manifest.labels.items():
        folders = photo.casefold().split("/")[:-1]
        others = [name for name in folders if name != label.casefold() and not side_named(name)]
        for level, name in enumerate(others):
            levels[level][photo] = name
    for _, names in sorted(levels.items()):
        found = Subjects("the subfolders", names)
        if all(map(str.isdigit, names.values())) and _restarts(found, manifest):
            found = _by_class(found, manifest)
        is_month = all(re.fullmatch(r"(19|20)\d\d(\W?\d\d)?", name) for name in names.values())
        if _are_many(found, manifest, share=0.25) and not (is_month or _are_attributes(names)):
            yield found


def _in_file_names(manifest: Manifest) -> Iterator[Subjects]:
    """The shortest start of the names that repeats within a class, or else one word of them."""
    words = {}
    for photo in manifest.labels:
        name = re.sub(r"([_.](jpe?g|png|bmp|tiff?|webp))+$", "", original_name(photo).casefold())
        name = re.sub(r"(?<=\d)(?=(view|frame|slice|img|image|shot|photo)\d)", "_", name)
        parts = [part for part in _SEPARATORS.split(name) if part]
        dated = next((n for n, part in enumerate(parts) if _DATE.fullmatch(part)), None)
        # What follows a date is a time. What precedes it is followed by something, at least.
        words[photo] = parts if dated is None else [*parts[:dated], ""]
    original_of = {photo: (label, original_name(photo)) for photo, label in manifest.labels.items()}
    original_count = len(set(original_of.values()))
    longest = min(8, max(map(len, words.values()), default=0))
    starts = (
        {photo: "_".join(parts[:n]) for photo, parts in words.items() if len(parts) > n}
        for n in range(1, longest)
    )
    ends = {p: w[-1] for p, w in words.items() if len(w) > 1 and w[-1] and not w[-1].isdigit()}
    for names in (*starts, ends):
        # A counter repeats too, but across classes only. Marked copies are no repeats.
        originals = {(names[p], *original_of[p]) for p in names}
        within = Counter((name, label) for name, label, _ in originals)
        repeated = [
            n for (name, _), n in within.items() if n > 1 and not DEVICE_WORDS.fullmatch(name)
        ]
        is_common = len(repeated) > _HANDFUL and 2 * sum(repeated) >= original_count
        # Camera-named photos among the others are of nobody, and would make one huge group.
        sizes = Counter(names.values())
        largest = max(
            (n for name, n in sizes.items() if not DEVICE_WORDS.fullmatch(name)), default=0
        )
        names = {photo: name for photo, name in names.items() if sizes[name] <= largest}
        found = Subjects("a repeated part of the file names", names)
        if is_common and _are_many(found, manifest) and not _are_attributes(names):
            yield found


def _by_pattern(manifest: Manifest, pattern: str) -> Subjects:
    columns = f"one of the columns {listing(manifest.columns)}, " if manifest.columns else ""
    ways = f"Give {columns}a regular expression whose group is the subject, auto or none."
    try:
        rule = re.compile(pattern)
    except re.error as error:
        raise UserError(
            f"data.group is no column and no regular expression ({error}). {ways}"
        ) from error
    group = rule.groupindex.get("group", min(rule.groups, 1))
    names = {}
    for photo in manifest.labels:
        match = rule.search(photo) or rule.search(photo.rpartition("/")[2])
        if match and match[group]:
            names[photo] = match[group].casefold()
    if len(set(names.values())) < 2:
        raise UserError(
            f"data.group={pattern} is no column, and finds no two subjects in paths like"
            f" {listing(manifest.labels, 2)}. {ways}"
        )
    return Subjects(f"the pattern {pattern}", names)


def _without_copy_marks(photo: str) -> str:
    return f"{photo.rpartition('/')[0]}/{original_name(photo)}".casefold()


def _repeat(found: Subjects, manifest: Manifest, least: int, share: float = 0) -> bool:
    sizes = Counter(found.names.values()).values()
    repeated = sum(size for size in sizes if size > 1)
    return len(sizes) >= least and repeated > share * len(manifest.labels)


def _are_many(found: Subjects, manifest: Manifest, share: float = 0) -> bool:
    """More than an attribute has, and more than a name or two for each class."""
    return _repeat(found, manifest, _HANDFUL + 1, share) and not _are_classes(found, manifest, 2)


def _are_classes(found: Subjects, manifest: Manifest, each: int = 1) -> bool:
    """Whether most classes have at most `each` names, as when the classes are people."""
    by_class = defaultdict(set)
    for photo, name in found.names.items():
        by_class[manifest.labels[photo]].add(name)
    return 2 * sum(len(names) <= each for names in by_class.values()) > len(by_class)


def _are_codes(found: Subjects, letters: bool = False) -> bool:
    """Values such as `17` or, with `letters`, `P017`, and not words or measurements."""
    rule = r"[^\W\d_]+[_ -]?\d{2,}" if letters else r".*\d.*"
    return all(re.fullmatch(rule, name) for name in set(found.names.values()))


def _are_attributes(names: dict[str, str]) -> bool:
    """Whether most end in a word such as `cam3`, `frame_12` or `march`."""
    values = set(names.values())
    last = (_SEPARATORS.split(re.sub(r"[\W\d_]*$", "", name))[-1] for name in values)
    return 2 * sum(bool(_ATTRIBUTE.fullmatch(word)) for word in last) > len(values)


def _restarts(found: Subjects, manifest: Manifest) -> bool:
    """Whether each class seems to count its own from 1: a handful of names, in every class."""
    return len(set(found.names.values())) <= _HANDFUL and all(
        manifest.labels[photo].casefold() in photo.casefold() for photo in found.names
    )


def _by_class(found: Subjects, manifest: Manifest) -> Subjects:
    names = {photo: f"{manifest.labels[photo]}/{name}" for photo, name in found.names.items()}
    return Subjects(found.source, names)
