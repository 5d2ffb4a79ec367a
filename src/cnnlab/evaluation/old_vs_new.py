"""Two runs' answers on the photos that neither learnt from, under the newer run's labels."""

from dataclasses import replace
from itertools import compress

import numpy as np

from cnnlab.classes import match_classes
from cnnlab.config.schema import EvaluateConfig
from cnnlab.data.build import build_data
from cnnlab.data.images import ImageSet
from cnnlab.data.photos.module import Photos
from cnnlab.data.photos.provenance import Provenance
from cnnlab.data.photos.store import decode_photos
from cnnlab.data.rendering import Rendering
from cnnlab.devices.ranks import own_hardware
from cnnlab.errors import UserError, listing, plural
from cnnlab.evaluation.predicting import predict_set
from cnnlab.evaluation.unseen import unseen_test_set
from cnnlab.inference.ensemble import open_ensemble
from cnnlab.report.changes import Changes
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.sign_test import sign_test
from cnnlab.spreadsheet import read_csv
from cnnlab.tasks.naming import task_of
from cnnlab.tasks.task import Task

_Paired = tuple[ImageSet, list[str], list[np.ndarray], list[str]]  # Classes, answers, caveats.


def compare_runs(old: RunFolder, new: RunFolder, config: EvaluateConfig) -> Changes:
    """`config` evaluates the new run on its own data."""
    checkpoints = [Checkpoint.open(folder.best) for folder in (old, new)]
    if len({each.blueprint.task for each in checkpoints}) > 1:
        raise UserError("One run answers with classes, and the other with tags.")
    seen = [Provenance.from_stored(each.record.provenance) for each in reversed(checkpoints)]
    data = build_data(config, checkpoints[1:], seen=seen)
    assert isinstance(data, Photos)
    is_out_of_fold = not all(len(each.tested) for each in seen)
    if is_out_of_fold and all(folder.read_metrics().cv for folder in (old, new)):
        images, classes, answers, caveats = _out_of_fold(data, old, new)
        basis = "that both cross-validated, each answered by models that had not learnt it"
    else:
        images, classes, answers, caveats = _on_unseen(data, checkpoints, config)
        basis = "that neither learnt from"
    task, known = images.task, [each.blueprint.classes for each in checkpoints]
    is_shared = np.min([match_classes(classes, own) for own in known], 0) >= 0
    shared = list(compress(classes, is_shared))
    as_shared, is_known = images.relabelled(classes, shared)
    if not is_known.any():
        raise UserError(f"The runs have no {task.noun} in common.")
    if not is_known.all():
        right = (answers[1] == images.spelled(classes))[~is_known]
        caveats.append(
            f"That leaves out {plural(len(right), 'photo')} of classes that only the new run has"
            f" ({listing(compress(classes, ~is_shared), 5)}), of which it gets"
            f" {right.sum():,} right."
        )
    elif others := sorted({name for own in known for name in own} - set(shared)):
        caveats.append(f"Only one of the runs knows {listing(others, 5)}.")
    labels = as_shared.spelled(shared)
    before, after = (_among(task, *each, shared) for each in zip(answers, known, strict=True))
    changes = Changes(
        old.path.name,
        new.path.name,
        images[is_known],
        labels[is_known],
        before[is_known],
        after[is_known],
        data.photos.rendering,
    )
    return replace(changes, verdicts=[*_verdicts(changes, basis), *caveats])


def _among(task: Task, answers: np.ndarray, own: list[str], shared: list[str]) -> np.ndarray:
    """Spelled as the shared classes are. Other tags are dropped, and another class is wrong."""
    numbers = np.array(match_classes(own, shared))
    targets, is_known = task.renumber(task.encode(answers.tolist(), own), numbers, len(shared))
    return np.where(is_known, task.spell(targets, shared), answers)


def _on_unseen(data: Photos, checkpoints: list[Checkpoint], config: EvaluateConfig) -> _Paired:
    if not len(data.seen[0].tested):
        raise UserError("The new run learnt from every photo, and the old one has no folds.")
    splits = unseen_test_set(
        data, task_of(newer := checkpoints[1].blueprint), newer.classes, own=True
    )
    if not len(images := splits.test[~splits.overlapping]):
        raise UserError(
            "One of the runs learnt from each of the new run's test photos, or from its original or"
            " subject."
        )
    answers, files = [], [data.manifest.file_of(photo) for photo in images.ids]
    for checkpoint in checkpoints:  # Each sees the photos as it would in use.
        model = open_ensemble([checkpoint], config.trust, tta=None)
        rendering = Rendering.shared_by([checkpoint.blueprint])
        store, rows, _ = decode_photos(data.manifest.root, files, model.image_shape, rendering)
        own = replace(images, pixels=store.pixels, rows=np.array([rows[file] for file in files]))
        log_probs = predict_set(model, own, own_hardware(config.trainer)).final
        answers.append(model.task.spell(model.task.answers(log_probs), model.classes))
    return images, splits.classes, answers, splits.caveats


def _out_of_fold(data: Photos, *runs: RunFolder) -> _Paired:
    """A run with final=true has no other answers. Its sheet knows a photo only by name."""
    sheets = [
        {row["image"]: row["predicted"] for row in read_csv(run.path / "cv_predictions.csv")}
        for run in runs
    ]
    images = data.photos.images
    images = images[data.seen[1].sides_of(images.content_digests()) != ""]
    # Beside a second folder, a photo's name gains that of its own folder.
    columns = [
        np.array([s.get(name) or s.get(name.partition("/")[2], "") for name in images.ids], object)
        for s in sheets
    ]
    if not (in_both := (columns[0] != "") & (columns[1] != "")).any():
        raise UserError("The runs have cross-validated no photo in common.")
    answers = [column[in_both] for column in columns]
    caveats = data.photos.caveats + data.manifest.review_caveats(images.ids[in_both])
    return images[in_both], data.photos.classes, answers, caveats


def _verdicts(changes: Changes, basis: str) -> list[str]:
    fixed, broken = changes.fixed, changes.broken
    test = sign_test(fixed.astype(int) - broken, changes.images.groups)
    judgement = "The difference could be noise"
    if not (fixed.any() or broken.any()):
        judgement = "There is no difference"
    elif test.p < 0.05:
        word = "better" if test.wins > test.losses else "worse"
        judgement = f"The new run is {word}, by more than noise"
    once = ", counting copies and photos of one subject once" if test.is_grouped else ""
    return [
        f"On {plural(len(fixed), 'photo')} {basis}, under the labels of {changes.new_name}:"
        f" {changes.old_name} scores {changes.old_accuracy:.1%}, and {changes.new_name}"
        f" {changes.new_accuracy:.1%}. It fixed {fixed.sum():,} and broke {broken.sum():,}.",
        f"{judgement} (paired sign test{once}, p = {test.p:.2g}).",
    ]
