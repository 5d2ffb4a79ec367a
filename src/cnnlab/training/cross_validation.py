"""`folds=`: an answer for every image, from a model that learnt nothing of its group."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from cnnlab.config.schema import TrainConfig
from cnnlab.console import console, quietly
from cnnlab.data.features import FeatureSet
from cnnlab.data.folds import NEVER_HELD_OUT, folds_of, for_fold, has_thin_test_set, pool_of
from cnnlab.data.images import Splits
from cnnlab.devices.ranks import barrier
from cnnlab.errors import UserError
from cnnlab.evaluation.assessment import CrossValidation
from cnnlab.evaluation.kernel_ridge import fit_kernel_head
from cnnlab.evaluation.predicting import predict_set
from cnnlab.inference.ensemble import Ensemble
from cnnlab.models.kernel_head import KernelHead
from cnnlab.models.plain import PlainClassifier
from cnnlab.runs.checkpoint import save_content
from cnnlab.training.features import Features
from cnnlab.training.heads import answers_of, kernel_head_of
from cnnlab.training.inner_runs import discard, inner_folder, train_inner
from cnnlab.training.state import Run

_USUAL_FOLDS = 5


def count_folds(config: TrainConfig, splits: Splits) -> int:
    """0 for none. Unasked, there are folds only where they cost next to nothing."""
    if config.folds != "auto":
        return int(config.folds)
    is_needed = config.final or (needs_only_heads(config) and has_thin_test_set(splits))
    return _USUAL_FOLDS if is_needed else 0


def training_runs(run: Run) -> float:
    """How many times the work of one run it comes to, with its folds."""
    count = 0 if needs_only_heads(run.config) else count_folds(run.config, run.as_read)
    share = len(run.data.splits.train) / len(pool_of(run.data.splits)[0])
    return 1 + max(0, count - 1) * (1 - _val_fraction(run)) / share


def cross_validate(
    run: Run, classifier: PlainClassifier, features: Features
) -> CrossValidation | None:
    """Each fold's answers are stored as they come, for a run that is resumed."""
    if not (count := count_folds(run.config, run.as_read)):
        return None
    pool, positions = pool_of(run.data.splits)
    file = run.folder.path / ".cnnlab" / "folds.pt"
    stored = torch.load(file, weights_only=True) if file.exists() else {}
    if stored.get("fingerprint") != run.record.fingerprint:
        if run.resumed and run.config.folds == "auto" and not run.config.final:
            return None  # It began without, as a trial of a search does.
        if run.resumed:
            raise UserError(
                f"{file} is missing, so the run cannot go on. Repeat it with"
                f" config={run.folder.path / 'config.yaml'}"
            )
        folds = torch.from_numpy(folds_of(pool, count, run.data.split_seed))
        stored = {"fingerprint": run.record.fingerprint, "folds": folds}
    schedule = repr([run.config.epochs, run.config.callbacks, run.config.trainer.extra])
    if stored.get("schedule") != schedule:  # Resumed for more epochs, it is another model.
        stored |= {"schedule": schedule, "answers": {}}
    folds, answers = stored["folds"].numpy(), stored["answers"]
    is_scored = folds != NEVER_HELD_OUT
    if not is_scored.any():
        raise UserError("The source has learnt from every photo, so none is left for the folds.")

    task, heads = pool.task, list[nn.Module]()
    answer: Callable[[np.ndarray], Tensor] = partial(_by_inner_run, run)
    if features and needs_only_heads(run.config) and (head := kernel_head_of(classifier)):
        answer = partial(
            _by_head, head, heads, FeatureSet.joined(list(features.values()))[positions]
        )
    numbers, logits = (
        np.unique(folds[is_scored]).tolist(),
        torch.zeros(len(pool), len(run.data.splits.classes)),
    )
    for done, fold in enumerate(numbers, 1):
        if fold not in answers:
            answers[fold] = answer(folds == fold)
            hits = task.hits(task.likeliest(answers[fold]).numpy(), pool.targets[folds == fold])
            console.print(f"Fold {done}/{len(numbers)}: {hits.mean():.2%} of {len(hits):,} images")
            barrier()
            if run.hardware.is_leader:
                save_content(file, stored)
        logits[folds == fold] = answers[fold]
    images, logits = pool[is_scored], logits[is_scored]
    if not logits.isfinite().all():
        raise run.diverged(run.epochs, float(getattr(classifier, "lr", 0)))
    temperature = task.fit_temperature(logits, torch.from_numpy(images.targets))
    unfitted = task.log_probs(logits / temperature)
    task, log_probs = task.fitted(unfitted, images.targets)
    ranks = np.searchsorted(numbers, folds[is_scored])
    return CrossValidation(
        images,
        log_probs,
        ranks,
        task,
        temperature,
        int((~is_scored).sum()),
        heads if len(heads) == len(numbers) else [],
        unfitted,
    )


def needs_only_heads(config: TrainConfig) -> bool:
    """Whether a fold's model is just a fit on the run's own features."""
    is_gentle = config.lr != "auto" and config.lr <= 1e-3 and not config.optimizer
    has_more = config.finetune or config.partner or config.tta
    return config.is_closed_form and is_gentle and not has_more


def _by_head(
    head: KernelHead, fitted: list[nn.Module], pool: FeatureSet, is_held_out: np.ndarray
) -> Tensor:
    head = copy.deepcopy(head).cpu()
    fit_kernel_head(head, pool[~is_held_out])
    fitted.append(head.requires_grad_(False))
    return answers_of(head, pool[is_held_out])


def _by_inner_run(run: Run, is_held_out: np.ndarray) -> Tensor:
    folder = inner_folder(run.config, "fold")
    splits = for_fold(run.as_read, is_held_out, _val_fraction(run), run.data.split_seed)
    with quietly():
        inner, model = train_inner(run.config, folder, splits, run.hardware)
    answers = predict_set(Ensemble([model]), inner.data.splits.test, run.hardware).final
    discard(folder, run.hardware)
    return model.task.logits(answers)


def _val_fraction(run: Run) -> float:
    """A fold's model is made as the run's own is, so that the score is true of that."""
    return (run.data.val_fraction or 0.1) if len(run.as_read.val) else 0
