"""Each epoch's confusion matrix on the validation images, for the loggers."""

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer

from cnnlab.models.classifier import Classifier
from cnnlab.report.heat_map import confusion_png
from cnnlab.report.loggers import log_figure, log_table
from cnnlab.report.tables import confusion_table

_NAME = "val/confusion_matrix"
_MOST_IN_A_TABLE = 20


class ConfusionLog(Callback):
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, Classifier)
        is_wanted = trainer.is_global_zero and trainer.loggers and not trainer.sanity_checking
        if not is_wanted or pl_module.confusion_matrix is None:
            return
        matrix: np.ndarray = pl_module.confusion_matrix.cpu().numpy()
        classes, epoch = pl_module.blueprint.classes, trainer.current_epoch + 1
        png = confusion_png(matrix)
        for logger in trainer.loggers:
            log_figure(logger, _NAME, png, epoch)
            if len(classes) <= _MOST_IN_A_TABLE:
                log_table(logger, _NAME, confusion_table(matrix.tolist(), classes), epoch)
