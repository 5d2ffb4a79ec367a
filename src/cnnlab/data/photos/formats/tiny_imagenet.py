"""Tiny ImageNet: train/<class>/images, val/images with val_annotations.txt, and test/images."""

import re

from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.manifest import Manifest
from cnnlab.data.text import read_text

_ANNOTATIONS = "val/val_annotations.txt"


def read(folder: Folder) -> Manifest | None:
    sheets = [file for file in folder.others if f"/{file}".endswith(f"/{_ANNOTATIONS}")]
    if len(sheets) != 1:
        return None
    top = sheets[0].removesuffix(_ANNOTATIONS)
    rule = re.compile(re.escape(top) + r"(train|val)/(?!images/[^/]+$)([^/]+)/(images/)?[^/]+")
    placed = {photo: match for photo in folder.photos if (match := rule.fullmatch(photo))}
    if not placed:
        return None
    # Each line has a file's name, its class and a box.
    lines = map(str.split, read_text(folder.file(sheets[0]), folder.encoding).splitlines())
    listed = {f"{top}val/images/{words[0]}": words[1] for words in lines if len(words) > 1}
    layout = f"Tiny ImageNet: a folder for each class, and columns 1 and 2 of {sheets[0]}"
    found = Manifest(layout, sides=dict(folder.sides))
    for photo in folder.photos:
        if photo in placed or photo in listed:
            found.labels[photo] = placed[photo][2] if photo in placed else listed[photo]
            found.sides[photo] = placed[photo][1] if photo in placed else "val"
        else:
            found.skipped[photo] = f"no label: in no class folder, and not in {sheets[0]}"
    found.used.add(sheets[0])
    return found
