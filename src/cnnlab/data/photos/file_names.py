"""Classes in the names of files."""

import os
import re
from collections import Counter
from pathlib import PurePosixPath

from cnnlab.data.photos.manifest import DEVICE_WORDS
from cnnlab.errors import UserError, listing

# Ways of storing photos. One such name among ordinary ones, as `part_1` beside `nut`, is a class.
STORAGE = re.compile(
    r"(fold|batch|part|shard|chunk|split|set|cam(era)?|images?|imgs?|photos)([ _-]?\d+|[ _-][a-z])"
    r"|cam(era)?[ _-]\w+|\w+[ _-]cam|\d{3}(canon|nikon|apple|msdcf|media|gopro|_fuji|_pana)"
    r"|(19|20)\d\d([-_.]\d\d){1,2}([ _t-].*)?|20[0-3]\d[01]\d[0-3]\d([ _t-].*)?"
    r"|(\d\d?[-_.]){2}(19|20)\d\d",
    re.IGNORECASE,
)
_NAME_RULES = [
    re.compile(r"^(\D*[^\W\d_]\d?)[_ .-]+\d+$"),  # grade1_004 beside healthy_001
    re.compile(r"^(\D*[^\W\d_])[\W_]*\d+(?:[\W_]+\d+)*$"),  # great_dane_12, rain7, cat.3, cat (2)
    re.compile(r"^\d+(?:[\W_]+\d+)*[\W_]*([^\W\d_]\D*)$"),  # 0012_cat
    re.compile(r"^(.+?)[_ .-]+\(?\d+\)?$"),  # class1_004, 3_17
    re.compile(r"^([^_]+)_"),  # cat_8f3a9c
    re.compile(r"^([^\W_]+)[ .-]"),
]
_COPY_MARK = re.compile(r"( -)? copy( \(?\d+\)?)?$|\.(jpe?g|png)$", re.IGNORECASE)


def by_pattern(photos: list[str], pattern: str) -> dict[str, str]:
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


def by_names(photos: list[str], telling: list[str]) -> dict[str, str]:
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
    return {}


def _is_not_a_class(name: str) -> bool:
    lead = re.sub(r"[\W_]*\d.*", "", name.lower())
    return bool(
        DEVICE_WORDS.fullmatch(lead) or re.match(r"(19|20)\d\d", name) or STORAGE.fullmatch(name)
    )
