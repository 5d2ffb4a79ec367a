"""`lr=auto`."""

from cnnlab.models.classifier import Classifier
from cnnlab.training.state import Run


def settle_lr(run: Run, classifier: Classifier) -> None:
    if run.config.lr == "auto":
        raise NotImplementedError
