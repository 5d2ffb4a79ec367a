"""Where a run starts from: its checkpoint if it has one, its data, and its record."""

from dataclasses import dataclass, replace

from cnnlab.config.plain import to_plain
from cnnlab.config.schema import TrainConfig
from cnnlab.config.stored import with_defaults
from cnnlab.data.build import build_augment, build_data
from cnnlab.data.folds import for_final
from cnnlab.data.images import Splits
from cnnlab.data.module import ImageData
from cnnlab.data.photos.provenance import Provenance
from cnnlab.devices.hardware import Hardware
from cnnlab.errors import UserError
from cnnlab.evaluation.thresholds import to_find
from cnnlab.evaluation.unseen import unknown_overlap
from cnnlab.models.input_size import with_input_size
from cnnlab.runs.checkpoint import Checkpoint
from cnnlab.runs.folder import RunFolder
from cnnlab.runs.record import RunRecord
from cnnlab.training.adapting import leave_out_harmful_augmentations, meet_source
from cnnlab.training.lineage import ancestors_of
from cnnlab.training.state import Run


@dataclass
class SplitsCache:
    """The data that was read last, for the next trial of a search."""

    key: str = ""
    splits: Splits | None = None


def prepare_run(
    config: TrainConfig,
    folder: RunFolder,
    hardware: Hardware,
    started: float,
    cache: SplitsCache | None = None,
    splits: Splits | None = None,
) -> Run:
    """With `splits`, the data is not read: they stand in for it."""
    resumed = _last_checkpoint(folder)
    source = Checkpoint.open(config.finetune) if config.finetune and not resumed else None
    earlier = resumed or source
    data = read_data(config, earlier, cache or SplitsCache(), splits)
    if config.final:
        data.splits = for_final(data.splits)
    if config.final and config.robustness and not len(data.splits.test):
        raise UserError("robustness=true needs a test set, and final=true leaves none.")
    as_read = data.splits
    record = resumed.record if resumed else _new_record(data, source)
    lineage: list[Splits] = []
    spared: list[int] = []
    if config.finetune and earlier:
        lineage, spared = meet_source(config, data, record, earlier, is_new=not resumed)
    _check_threshold(config, data.splits)
    fingerprint = data.splits.fingerprint()
    if resumed and record.fingerprint != fingerprint:
        raise UserError(
            "The data has changed since this run began. Start a new run with"
            f" finetune={folder.path}"
        )
    leave_out_harmful_augmentations(data, record, is_new=not resumed)
    is_done = folder.state in ("finished", "trained") and not _has_more_to_do(record, config)
    record.config, record.fingerprint = to_plain(config), fingerprint
    return Run(
        config=config,
        folder=folder,
        hardware=hardware,
        data=data,
        as_read=as_read,
        record=record,
        resumed=resumed,
        source=source,
        lineage=lineage,
        spared_classes=spared,
        is_done=is_done,
        started=started - record.seconds,
    )


def _check_threshold(config: TrainConfig, splits: Splits) -> None:
    """Before training, and not after."""
    if not to_find(config, splits.task, splits.classes):
        return
    has_folds = config.final or config.folds not in ("auto", False) or config.is_closed_form
    if not (len(splits.val) or has_folds):
        raise UserError("A threshold is chosen on validation images. Raise data.val_fraction.")


def _last_checkpoint(folder: RunFolder) -> Checkpoint | None:
    if folder.last.exists():
        return Checkpoint.open(folder.last)
    # Only a kill between the first epoch's two saves leaves a best.ckpt that may be replaced.
    if folder.best.exists() and (
        folder.state == "finished" or len(Checkpoint.open(folder.best).record.history) > 1
    ):
        raise UserError(
            f"{folder.last} is missing, so the run cannot go on. To start from its best weights,"
            f" use finetune={folder.path}"
        )
    return None


def read_data(
    config: TrainConfig, earlier: Checkpoint | None, cache: SplitsCache, given: Splits | None = None
) -> ImageData:
    config = with_input_size(config)
    data = build_data(
        config,
        [earlier] if earlier else [],
        batch_size=config.batch_size,
        seed=config.seed,
        augment=build_augment(config.augment),
    )
    if given:
        data.splits = given
        return data
    key = repr((config.data, data.location, earlier and earlier.path))
    if cache.splits is None or cache.key != key:
        cache.splits = None  # Freed before the next is read.
        caveats = data.splits.caveats + unknown_overlap(data.seen)
        cache.key, cache.splits = key, replace(data.splits, caveats=caveats)
    data.splits = cache.splits
    return data


def _new_record(data: ImageData, source: Checkpoint | None) -> RunRecord:
    inherited = source.record if source else RunRecord()
    provenance = data.seen[0] if data.seen else Provenance()
    return RunRecord(
        corrupted=inherited.corrupted or data.splits.train.corruptions is not None,
        provenance=provenance.after_training_on(data.splits, data.sources).to_stored(),
        ancestors=ancestors_of(inherited),
        left_out=dict(inherited.left_out),
    )


def _has_more_to_do(record: RunRecord, config: TrainConfig) -> bool:
    """A run that a callback or a limit ended early goes on only if these change."""
    if record.config is None:
        return True
    before, now = with_defaults(record.config), to_plain(config)
    return any(before[key] != now[key] for key in ("epochs", "trainer", "callbacks", "stop_step"))
