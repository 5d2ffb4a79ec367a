"""Label Studio's exports: JSON, JSON-MIN, CSV and TSV."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from cnnlab.data.photos.folder import Folder
from cnnlab.data.photos.listing import PHOTO_SUFFIXES
from cnnlab.data.photos.sheets.cells import Table, records_as_rows

_KIND = "a Label Studio export"
_BOOKKEEPING = {
    *("id", "annotation_id", "annotator", "lead_time", "created_at", "updated_at", "agreement"),
}
_UPLOAD = re.compile(r"(?:.*/)?upload/(?:\d+/)?([^/]+)")
_PREFIX = re.compile(r"[0-9a-f]{8}-")


def read_tasks(file: str, content: Any) -> Table | None:
    """The full JSON export as the flat one: a row for each annotation of each task."""
    tasks = content if isinstance(content, list) else [content]
    if not tasks or not all(map(_is_task, tasks)):
        return None
    records = []
    questions: dict[str, None] = {}
    for task in tasks:
        done = task.get("annotations") or task.get("completions") or []
        done = [each for each in done if isinstance(each, dict) and not each.get("was_cancelled")]
        for annotation in [each for each in done if each.get("ground_truth")] or done or [{}]:
            answers = _answers(annotation)
            questions |= dict.fromkeys(answers)
            records.append(task["data"] | answers | {"annotator": annotation.get("completed_by")})
    return Table(file, records_as_rows(records), kind=_KIND, labels=tuple(questions))


def recognise(table: Table, folder: Folder) -> Table | None:
    header = table.header
    if table.kind != _KIND and len((_BOOKKEEPING - {"id"}).intersection(header)) < 2:
        return None
    if table.kind != _KIND and not {"annotation_id", "annotator"}.intersection(header):
        return None
    rows = [row[: len(header)] + [""] * (len(header) - len(row)) for row in table.rows[1:]]
    links = [sum(_is_link(row[n]) for row in rows) for n in range(len(header))]
    if not any(links):
        return None
    image = links.index(max(links))
    uploaded = defaultdict(list)
    for photo in folder.photos:
        uploaded[_as_uploaded(photo.rpartition("/")[2])].append(photo)
    kept = [n for n, name in enumerate(header) if name not in _BOOKKEEPING - {"annotator"}]
    rows = [
        [_photo(row[n], folder, uploaded) if n == image else _choices(row[n]) for n in kept]
        for row in rows
    ]
    header, image_header = [header[n] for n in kept], header[image]
    rest = [name for name in header if name not in (image_header, "annotator")]
    labels = table.labels or (tuple(rest) if len(rest) == 1 else ())
    return replace(table, rows=[header, *rows], kind=_KIND, image=image_header, labels=labels)


def _is_task(task: Any) -> bool:
    has_data = isinstance(task, dict) and isinstance(task.get("data"), dict)
    return has_data and ("annotations" in task or "completions" in task)


def _answers(annotation: dict[str, Any]) -> dict[str, list[str]]:
    answers: dict[str, list[str]] = {}
    for result in annotation.get("result") or []:
        value = result.get("value") or {}
        # A taxonomy's answer is the path to a class.
        chosen = [*value.get("choices", []), *(path[-1] for path in value.get("taxonomy", []))]
        if chosen:
            answers.setdefault(result.get("from_name", "choice"), []).extend(chosen)
    return answers


def _choices(cell: str) -> str:
    """Several choices are written as {"choices": [...]}."""
    try:
        return json.dumps(json.loads(cell)["choices"]) if cell.startswith('{"choices"') else cell
    except ValueError, KeyError:
        return cell


def _is_link(cell: str) -> bool:
    return cell.partition("?")[0].lower().endswith(PHOTO_SUFFIXES) or "?d=" in cell


def _photo(link: str, folder: Folder, uploaded: dict[str, list[str]]) -> str:
    """The path that a link means. An upload gains a prefix, and loses its spaces and brackets."""
    if "?d=" in link:  # /data/local-files/?d=birds/1.jpg
        return unquote(link.partition("?d=")[2])
    upload = _UPLOAD.fullmatch(unquote(link.partition("?")[0]))
    name = upload[1] if upload else unquote(link.partition("?")[0].rpartition("/")[2])
    if not upload and folder.index.find(link):
        return link
    if folder.index.find(name) or not _PREFIX.match(name):
        return name if upload else link
    name = name[9:]
    photos = folder.index.find(name) or uploaded.get(_as_uploaded(name), [])
    return photos[0] if len(photos) == 1 else name


def _as_uploaded(name: str) -> str:
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_")).casefold()
