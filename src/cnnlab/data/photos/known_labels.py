"""Reading a source's labels as the checkpoint that will see them has learnt them."""

from contextlib import suppress
from dataclasses import replace

from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.photos.sheets.tags import WORDS, TagsInDoubt, tags_in
from cnnlab.data.photos.source import Source, read_source
from cnnlab.errors import UserError
from cnnlab.tasks.naming import TAGS, Naming


def read_for(source: Source, model: Naming | None) -> Manifest:
    """What the user says with `data.tags` outranks the model."""
    if model is None or source.tags != "auto":
        return read_source(source)
    return (_for_tags if model.task == TAGS.name else _for_classes)(source, set(model.classes))


def _for_tags(source: Source, known: set[str]) -> Manifest:
    """A few photos need not show by themselves that their labels are tags."""
    try:
        found = read_source(source)
    except TagsInDoubt:
        return read_source(replace(source, tags="true"))
    for marks in () if found.task is TAGS else ("true", "space", "comma"):
        words = {word for name in found.classes() for word in tags_in(name, WORDS.get(marks, "|;"))}
        if words <= known:
            return read_source(replace(source, tags=marks))
    return found


def _for_classes(source: Source, known: set[str]) -> Manifest:
    """A model may have learnt each combination of tags as a class."""
    try:
        found = read_source(source)
    except TagsInDoubt:
        if whole := _with_whole_cells(source, known):
            return whole
        raise
    if found.task is TAGS:
        return _with_whole_cells(source, known - found.classes()) or found
    return found


def _with_whole_cells(source: Source, telling: set[str]) -> Manifest | None:
    """Each cell as one class, if that gives any of these."""
    with suppress(UserError):
        if (whole := read_source(replace(source, tags="false"))).classes() & telling:
            return whole
    return None
