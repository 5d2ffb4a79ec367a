"""Classes and sides, worked out from the names of folders and files."""

import os
import re
from collections import Counter, defaultdict
from pathlib import PurePosixPath

from cnnlab.data.photos.manifest import DEVICE_WORDS, Manifest, side_named
from cnnlab.data.photos.subjects import is_subject_folder
from cnnlab.errors import UserError, listing

_WAYS = (
    "Put the photos in a folder for each class, give a label sheet with data.labels=FILE, or give"
    " a regular expression whose group is the class, such as data.pattern='^([a-z]+)'."
)
_COPY_FOLDER = re.compile(r"orig(inal)?s?|aug(mented)?|rotated|flipped", re.IGNORECASE)
_NAME_RULES = [
    re.compile(r"^(\D*[^\W\d_]\d?)[_ .-]+\d+$"),  # grade1_004 beside healthy_001
    re.compile(r"^(\D*[^\W\d_])[\W_]*\d+(?:[\W_]+\d+)*$"),  # great_dane_12, rain7, cat.3, cat (2)
    re.compile(r"^\d+(?:[\W_]+\d+)*[\W_]*([^\W\d_]\D*)$"),  # 0012_cat
    re.compile(r"^(.+?)[_ .-]+\(?\d+\)?$"),  # class1_004, 3_17
    re.compile(r"^([^_]+)_"),  # cat_8f3a9c
    re.compile(r"^([^\W_]+)[ .-]"),
]
_COPY_MARK = re.compile(r"( -)? copy( \(?\d+\)?)?$|\.(jpe?g|png)$", re.IGNORECASE)


def side_folders(photos: list[str]) -> tuple[dict[str, str], dict[str, tuple[str, ...]]]:
    """For each folder: the side that it lies under, and its path without sides and wrappers."""
    parts = {folder: tuple(filter(None, folder.split("/"))) for folder in set(map(_folder, photos))}
    parts = _without_wrappers(parts)
    sides = {
        f: side for f, p in parts.items() if (side := next(filter(None, map(side_named, p)), None))
    }
    cuts = {}
    for folder in sides:
        at = next(n for n, part in enumerate(parts[folder]) if side_named(part))
        cuts[folder] = parts[folder][: at + 1], parts[folder][at + 1 :]
    # In seg_train/seg_train the repeat is a wrapper; among other classes, train/train is a vehicle.
    not_doubled = {above for above, below in cuts.values() if below[:1] not in ((), above[-1:])}
    rest = {f: above[:-1] + below[above not in not_doubled :] for f, (above, below) in cuts.items()}
    # Alone and without classes in it, `train` is more likely the vehicle.
    if len(set(sides.values())) < 2 and len({rest[f] for f in sides if sides[f] == "train"}) < 2:
        return {}, parts
    return sides, _without_wrappers(rest)


def class_folders(photos: list[str]) -> set[str]:
    return {parts[0] for parts in side_folders(photos)[1].values() if parts}


def from_paths(photos: list[str], pattern: str | None) -> Manifest:
    sides, parts = side_folders(photos)
    placed = [photo for photo in photos if _folder(photo) in parts]
    if pattern is not None:
        found = Manifest(f"classes from the pattern {pattern}", _by_pattern(placed, pattern))
        reason = "no label: its name does not match data.pattern"
    elif len(class_folders(photos)) > 1:
        parts = _without_subjects(parts)
        _refuse_two_readings([parts[_folder(photo)] for photo in placed])
        labels = {photo: parts[_folder(photo)][0] for photo in placed if parts[_folder(photo)]}
        found, reason = Manifest("a folder for each class", labels), "no label: in no class folder"
    else:
        # Kaggle's test photos are unlabelled, so the training names decide the rule.
        telling = [photo for photo in placed if sides.get(_folder(photo)) != "test"]
        found = Manifest("classes from the file names", _by_names(placed, telling or placed))
        reason = "no label: no class in its name"
    for photo in photos:
        if photo not in found.labels:
            outside = "outside the train, validation and test folders"
            found.skipped[photo] = reason if _folder(photo) in parts else outside
        elif sides:
            found.sides[photo] = sides[_folder(photo)]
    return found


def _folder(photo: str) -> str:
    return photo.rpartition("/")[0]


def _without_wrappers(parts: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Drop the leading folders that all share. A stray photo beside a wrapper does not keep it."""
    while len({path[0] for path in parts.values() if path}) == 1:
        parts = {folder: path[1:] for folder, path in parts.items()}
    return parts


def _without_subjects(parts: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Leave out folders such as `patient_07` and `rotated`, unless only they can be the classes."""

    def may_be_class(name: str) -> bool:
        return not (is_subject_folder(name) or _COPY_FOLDER.fullmatch(name))

    rest = _without_wrappers({f: tuple(filter(may_be_class, path)) for f, path in parts.items()})
    keeps_all = all(rest[folder] for folder, path in parts.items() if path)
    return rest if keeps_all else parts


def _refuse_two_readings(paths: list[tuple[str, ...]]) -> None:
    """Subfolders look like classes if their names recur, or if their parent holds nearly all."""
    sizes = Counter(path[0] for path in paths if path)
    main = {top for top, size in sizes.items() if size > 0.97 * len(paths)}
    parents = defaultdict(set)
    for path in set(paths):
        if len(path) > 1:
            parents[path[1]].add(path[0])
    repeated = sorted(
        name for name, above in parents.items() if len(above) > 1 or name in sizes or above & main
    )
    if len(repeated) > 1:
        tops = sorted(sizes)
        raise UserError(
            f"Either the folders {listing(tops, 5)} or their subfolders {listing(repeated, 5)}"
            " could be the classes. Say which: data.pattern='([^/]+)/[^/]+/[^/]+$' for the"
            " folders, or data.pattern='([^/]+)/[^/]+$' for the subfolders."
        )


def _by_pattern(photos: list[str], pattern: str) -> dict[str, str]:
    try:
        rule = re.compile(pattern)
    except re.error as error:
        raise UserError(f"data.pattern is not a regular expression: {error}.") from error
    group = rule.groupindex.get("label", min(rule.groups, 1))
    subjects = {photo: photo if "/" in pattern else os.path.basename(photo) for photo in photos}  # noqa: PTH119
    labels = {p: m[group] for p, text in subjects.items() if (m := rule.search(text)) and m[group]}
    if not labels:
        raise UserError(f"data.pattern matches no photo. They are named like {listing(photos, 3)}.")
    return labels


def _by_names(photos: list[str], telling: list[str]) -> dict[str, str]:
    stems = {photo: _COPY_MARK.sub("", PurePosixPath(photo).stem) for photo in photos}
    readings = []
    for rule in _NAME_RULES:
        matches = {photo: rule.search(stem) for photo, stem in stems.items()}
        labels = {photo: match[1] for photo, match in matches.items() if match}
        labels = {p: name for p, name in labels.items() if not _is_not_a_class(name)}
        sizes = Counter(labels[photo].casefold() for photo in telling if photo in labels)
        shared = sum(size for size in sizes.values() if size > 1)
        if len(sizes) > 1 and shared >= 0.7 * len(telling):
            readings.append((shared, labels))
    for shared, labels in readings:  # The strictest rule that explains about as much as any.
        if shared >= 0.97 * max(count for count, _ in readings):
            return labels
    raise UserError(
        f"Found no two classes: there are no class folders, and names like {listing(telling, 3)} do"
        f" not tell them. {_WAYS}"
    )


def _is_not_a_class(name: str) -> bool:
    lead = re.sub(r"[\W_]*\d.*", "", name.lower())
    return bool(DEVICE_WORDS.fullmatch(lead) or re.match(r"(19|20)\d\d", name))
