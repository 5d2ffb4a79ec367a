"""Train CNN image classifiers, and put their checkpoints to work."""

from cnnlab.api import evaluate, load, train
from cnnlab.errors import UserError

__all__ = ["UserError", "evaluate", "load", "train"]
