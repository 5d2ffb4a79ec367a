"""Classes and sides, worked out from the names of folders and files."""

import re
from collections import Counter, defaultdict
from itertools import filterfalse
from pathlib import PurePosixPath

from cnnlab.data.photos.file_names import STORAGE, by_names, by_pattern
from cnnlab.data.photos.manifest import DEVICE_WORDS, Manifest, NoClasses, side_named
from cnnlab.data.photos.subjects.words import MONTH, is_subject_folder
from cnnlab.errors import UserError, listing

_WAYS = (
    "Put the photos in a folder for each class, give a label sheet with data.labels=FILE, or give"
    " a regular expression whose group is the class, such as data.pattern='^([a-z]+)'."
)
BY_FOLDER = "data.pattern='([^/]+)/[^/]+$'"
_COPY_FOLDER = re.compile(r"orig(inal)?s?|aug(mented)?|rotated|flipped", re.IGNORECASE)
_IMAGES = re.compile(r"(jpeg|all_?)?images|imgs?", re.IGNORECASE)
_CONTAINER = re.compile(rf"{_IMAGES.pattern}|photos|pictures|data([ _]?set)?", re.IGNORECASE)
_FIGURES = re.compile(r"docs?|figures|figs|assets|examples|plots|screenshots", re.IGNORECASE)
_SITTING = re.compile(
    rf"(site|location|day|week|trip|visit|run)[ _-]?\d+|(19|20)\d\d|{MONTH.pattern}", re.IGNORECASE
)
_YEAR = re.compile(r"(19|20)\d\d")
_MONTH_FOLDER = re.compile(rf"(0[1-9]|1[0-2])([ _-]*({MONTH.pattern}))?|{MONTH.pattern}", re.I)
_DAY = re.compile(r"0[1-9]|[12]\d|3[01]")
# CVAT's ImageNet export has `no_label` for frames without a tag, and Roboflow has `Unlabeled`.
_UNLABELLED = re.compile(r"no_label|_?unlabell?ed", re.IGNORECASE)
Parts = dict[str, tuple[str, ...]]  # For each folder, the names in its path that may be classes.


def side_folders(photos: list[str]) -> tuple[dict[str, str], Parts]:
    """For each folder: the side that it lies under, and its path without sides and wrappers."""
    parts = {folder: tuple(filter(None, folder.split("/"))) for folder in set(map(_folder, photos))}
    parts = _without_wrappers(_without_dates(parts))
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
    inside = {tuple(filterfalse(STORAGE.fullmatch, rest[f])) for f in sides if sides[f] == "train"}
    if len(set(sides.values())) < 2 and len(inside) < 2:
        return {}, parts
    return sides, _without_wrappers(rest)


def folder_sides(photos: list[str]) -> dict[str, str]:
    """The side of each photo that lies under a train, validation or test folder."""
    sides = side_folders(photos)[0]
    return {photo: sides[_folder(photo)] for photo in photos if _folder(photo) in sides}


def from_paths(photos: list[str], pattern: str | None) -> Manifest:
    if pattern is not None:
        labels = by_pattern(_placed(photos), pattern)
        found = Manifest(f"classes from the pattern {pattern}", labels)
        return _completed(found, photos, "no label: its name does not match data.pattern")
    return from_folders(photos) or _from_names(photos)


def from_folders(photos: list[str]) -> Manifest | None:
    """None if there are no two class folders."""
    parts = side_folders(photos)[1]
    parts = {f: path for f, path in parts.items() if not any(map(_UNLABELLED.fullmatch, path))}
    sizes = Counter(map(_folder, photos))
    parts = _inside_container(_without_storage(parts), sizes)
    if len({path[0] for path in parts.values() if path}) < 2:
        return None
    parts = _without_subjects(parts)
    _refuse_two_readings(parts, sizes)
    classes = {f: path[0] for f, path in parts.items() if path and not _IMAGES.fullmatch(path[0])}
    figures = {folder for folder, name in classes.items() if _FIGURES.fullmatch(name)}
    if sum(sizes[folder] for folder in figures) < 0.02 * len(photos):
        classes = {folder: name for folder, name in classes.items() if folder not in figures}
    if len(set(classes.values())) < 2:
        return None
    labels = {photo: classes[_folder(photo)] for photo in photos if _folder(photo) in classes}
    _refuse_sittings(labels)
    found = Manifest("a folder for each class", labels)
    return _completed(found, photos, "no label: in no class folder")


def from_known_classes(photos: list[str], classes: set[str], root_name: str) -> Manifest | None:
    """A batch beside other photos may hold one class, in a folder or in its files' names."""
    known = {name.casefold(): name for name in classes}
    labels = {}
    for photo in photos:
        *folders, name = PurePosixPath(root_name, photo).with_suffix("").parts
        words = [*reversed(folders), re.sub(r"[\W\d_]+$", "", name)]
        if word := next((word for word in words if word.casefold() in known), None):
            labels[photo] = word if word in classes else known[word.casefold()]
    if 2 * len(labels) <= len(photos):
        return None
    found = Manifest("the other folders' classes, in the paths", labels)
    return _completed(found, photos, "no label: no class in its path")


def from_one_folder(photos: list[str]) -> Manifest | None:
    """A batch beside other photos may bring one new class, as `new/heron` does."""
    (name, *others) = {_folder(photo) for photo in photos}
    is_storage = STORAGE.fullmatch(name) or _CONTAINER.fullmatch(name) or side_named(name)
    if others or not name or "/" in name or is_storage or _UNLABELLED.fullmatch(name):
        return None
    if DEVICE_WORDS.fullmatch(name.lower()):
        return None
    return Manifest(f"one class folder, {name}", dict.fromkeys(photos, name))


def _from_names(photos: list[str]) -> Manifest:
    sides = folder_sides(photos)
    placed = [p for p in _placed(photos) if not any(map(_UNLABELLED.fullmatch, p.split("/")))]
    # Kaggle's test photos are unlabelled, so the training names decide the rule.
    telling = [photo for photo in placed if sides.get(photo) != "test"] or placed
    if not (labels := by_names(placed, telling)):
        folders = sorted({_folder(photo) for photo in telling} - {""})
        stored = f" If {listing(folders, 3)} are classes, say {BY_FOLDER}." * (len(folders) > 1)
        raise NoClasses(
            "Found no two classes: there are no two class folders, and names like"
            f" {listing(telling or photos, 3)} do not tell them. {_WAYS}{stored}"
        )
    found = Manifest("classes from the file names", labels)
    return _completed(found, photos, "no label: no class in its name")


def _placed(photos: list[str]) -> list[str]:
    """All the photos, or those under the train, validation and test folders if there are such."""
    parts = side_folders(photos)[1]
    return [photo for photo in photos if _folder(photo) in parts]


def _completed(found: Manifest, photos: list[str], reason: str) -> Manifest:
    found.sides = folder_sides(photos)
    for photo in photos:
        if photo not in found.labels:
            is_outside = found.sides and photo not in found.sides
            outside = "outside the train, validation and test folders"
            found.skipped[photo] = outside if is_outside else reason
    return found


def _folder(photo: str) -> str:
    return photo.rpartition("/")[0]


def _without_dates(parts: Parts) -> Parts:
    """Drop `2024/01` and `2024/01/15`, unless other names lie beside them, as `13` would."""
    inside = defaultdict(set)
    for path in parts.values():
        for n, name in enumerate(path):
            inside[path[:n]].add(name)
    years = [path for path in inside if path and _YEAR.fullmatch(path[-1])]
    dated = {year for year in years if all(map(_MONTH_FOLDER.fullmatch, inside[year]))}
    with_days = {
        month
        for month, names in inside.items()
        if month[:-1] in dated and all(map(_DAY.fullmatch, names))
    }

    def undated(path: tuple[str, ...]) -> tuple[str, ...]:
        for n in range(len(path)):
            if path[: n + 1] in dated:
                end = n + 3 if path[: n + 2] in with_days else n + 2
                return path[:n] + path[end:]
        return path

    return {folder: undated(path) for folder, path in parts.items()}


def _without_wrappers(parts: Parts) -> Parts:
    """Drop the leading folders that all share. A stray photo beside a wrapper does not keep it."""
    while len({path[0] for path in parts.values() if path}) == 1:
        parts = {folder: path[1:] for folder, path in parts.items()}
    return parts


def _without_storage(parts: Parts) -> Parts:
    """Drop the top levels that are only folds, batches, cameras or dates."""
    while True:
        parts = _without_wrappers(parts)
        tops = {path[0] for path in parts.values() if path}
        if not tops or not all(STORAGE.fullmatch(top) or _IMAGES.fullmatch(top) for top in tops):
            return parts
        parts = {folder: path[1:] for folder, path in parts.items()}


def _inside_container(parts: Parts, sizes: Counter[str]) -> Parts:
    """In a repository, `Dataset` holds the classes, and the pictures beside it are examples."""
    inside = {f: path[1:] for f, path in parts.items() if path and _CONTAINER.fullmatch(path[0])}
    is_one = len({parts[folder][0] for folder in inside}) == 1
    holds_most = sum(sizes[f] for f in inside) > 0.8 * sum(sizes[f] for f in parts)
    return _without_storage(inside) if is_one and holds_most and any(inside.values()) else parts


def _without_subjects(parts: Parts) -> Parts:
    """Leave out folders such as `patient_07` and `rotated`, unless only they can be the classes."""

    def may_be_class(name: str) -> bool:
        return not (is_subject_folder(name) or _COPY_FOLDER.fullmatch(name))

    rest = _without_wrappers({f: tuple(filter(may_be_class, path)) for f, path in parts.items()})
    keeps_all = all(rest[folder] for folder, path in parts.items() if path)
    return rest if keeps_all else parts


def _refuse_two_readings(parts: Parts, folder_sizes: Counter[str]) -> None:
    """Subfolders look like classes if their names recur, or if their parent holds nearly all."""
    sizes: Counter[str] = Counter()
    parents = defaultdict(set)
    for folder, path in parts.items():
        if path:
            sizes[path[0]] += folder_sizes[folder]
        if len(path) > 1 and not (STORAGE.fullmatch(path[1]) or _IMAGES.fullmatch(path[1])):
            parents[path[1]].add(path[0])
    main = {t for t, size in sizes.items() if size > 0.97 * sizes.total() or _IMAGES.fullmatch(t)}
    if len(rest := {top for top in sizes if not _FIGURES.fullmatch(top)}) == 1:
        main |= rest
    repeated = sorted(
        name for name, above in parents.items() if len(above) > 1 or name in sizes or above & main
    )
    if len(repeated) > 1:
        tops = sorted(sizes)
        holders = sorted(set().union(*parents.values()))
        raise UserError(
            f"Either the folders {listing(tops, 5)} or their subfolders {listing(repeated, 5)}"
            f" could be the classes. Say which: data.pattern='{_level(parts, 0, tops)}' for the"
            f" folders, or data.pattern='{_level(parts, 1, holders)}' for the subfolders."
        )


def _refuse_sittings(labels: dict[str, str]) -> None:
    """Folders such as `session_1` may be the classes, unless the same names recur in each."""
    folders = sorted(set(labels.values()))
    if not all(is_subject_folder(name) or _SITTING.fullmatch(name) for name in folders):
        return
    named = by_names(list(labels), list(labels))
    names = set(named.values())
    if len({(name, labels[photo]) for photo, name in named.items()}) > 1.5 * len(names):
        either = "|".join(re.sub(r"[^\w -]", ".", n) for n in sorted(names, key=len, reverse=True))
        raise UserError(
            f"Either the folders {listing(folders, 4)} or the names {listing(sorted(names), 4)}"
            f" could be the classes. Say which: {BY_FOLDER} for the folders, or"
            f" data.pattern='({either})' for the names."
        )


def _level(parts: Parts, level: int, tops: list[str]) -> str:
    """A pattern for the folders at one level, under the given top folders."""
    names = {folder: folder.split("/") for folder, path in parts.items() if len(path) > level}
    depths = {names[folder].index(parts[folder][level]) for folder in names}
    if len(depths) == 1 and len(tops) > 1:
        return f"^{'[^/]+/' * depths.pop()}([^/]+)/"
    either = "|".join(re.sub(r"[^\w -]", ".", top) for top in tops)
    return f"(?:^|/)(?:{either})/([^/]+)/" if level else f"(?:^|/)({either})/"
