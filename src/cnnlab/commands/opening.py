"""The model of `predict` and `serve`."""

from cnnlab.config.schema import AnswerConfig
from cnnlab.devices.process import starting_up
from cnnlab.inference.opening import open_predictor
from cnnlab.inference.predictor import Predictor


def predictor_for(config: AnswerConfig) -> Predictor:
    with starting_up():
        return open_predictor(
            config.checkpoint,
            trust=config.trust,
            tta=config.tta,
            trainer=config.trainer,
            min_confidence=config.min_confidence,
            unknown=config.unknown,
        )
