"""Several folders as one, with each folder's name before its files' ids."""

from collections import Counter
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.manifest import Manifest, side_named
from cnnlab.errors import UserError


def short_names(paths: list[Path]) -> list[str]:
    """A name for each path that no other has: its own, or with its parents' before it."""
    whole = [path.resolve() for path in paths]
    for one, other in permutations(whole, 2):
        if one.is_relative_to(other):
            raise UserError(f"data.path would read {one} twice, as it also has {other}.")
    names = [path.name for path in whole]
    for depth in range(2, max(len(path.parts) for path in whole)):
        counts = Counter(names)
        names = [
            name if counts[name] == 1 else "-".join(path.parts[1:][-depth:])
            for name, path in zip(names, whole, strict=True)
        ]
    return [name if names.count(name) == 1 else f"{name}-{n}" for n, name in enumerate(names, 1)]


def join_folders(folders: dict[str, Folder]) -> Folder:
    first = next(iter(folders.values()))
    joined = Folder(first.root, [], encoding=first.encoding, tags=first.tags)
    for name, folder in folders.items():
        joined.photos += [f"{name}/{photo}" for photo in folder.photos]
        joined.others += [f"{name}/{file}" for file in folder.others]
        joined.skipped |= _under(name, folder.skipped)
        joined.notes += [f"In {name}: {note}" for note in folder.notes]
        for file in folder.photos + folder.others:
            joined.elsewhere[f"{name}/{file}"] = str(folder.file(file).absolute())
    return joined


def add_part(whole: Manifest, name: str, part: Manifest, names: list[str]) -> None:
    """Add the manifest of the folder `name`. Folders called train and test are those sides."""
    if "train" in map(side_named, names) and (side := side_named(name)) and not part.sides:
        part = replace(part, sides=dict.fromkeys(part.labels, side))
    whole.layout = "; ".join(filter(None, [whole.layout, f"in {name}, {part.layout}"]))
    whole.share_task_with(part)
    whole.labels |= _under(name, part.labels)
    whole.sides |= _under(name, part.sides)
    whole.skipped = {f: why for f, why in whole.skipped.items() if f not in whole.labels}
    whole.skipped |= _under(name, part.skipped)
    whole.add_columns({header: _under(name, cells) for header, cells in part.columns.items()})
    whole.notes += [f"In {name}: {note}" for note in part.notes]
    whole.used.update(f"{name}/{file}" for file in part.used)
    whole.sides_from_sheet |= part.sides_from_sheet


def _under[T](name: str, by_file: dict[str, T]) -> dict[str, T]:
    return {f"{name}/{file}": value for file, value in by_file.items()}
