"""From a request to the config of an evaluation. Only opening a checkpoint imports PyTorch."""

from dataclasses import replace

from cnnlab.config.compose import compose
from cnnlab.config.files import check_input_files
from cnnlab.config.overrides import key_of
from cnnlab.config.plain import from_plain
from cnnlab.config.request import Request
from cnnlab.config.schema import EvaluateConfig
from cnnlab.config.stored import amend, forget_old_labels
from cnnlab.config.trust import refuse_foreign_code
from cnnlab.errors import UserError
from cnnlab.runs.opening import open_checkpoints


def evaluation_config(request: Request) -> EvaluateConfig:
    """Without data=, the data is the checkpoint's, and keys such as data.path apply to that."""
    if "data" in request.keys:
        config = from_plain(EvaluateConfig, compose(request))
    else:
        config = _on_stored_data(request)
    check_input_files(config)
    return config


def _on_stored_data(request: Request) -> EvaluateConfig:
    for_data = [each for each in request.overrides if key_of(each).startswith("data.")]
    composed = compose(request.with_only(o for o in request.overrides if o not in for_data))
    config = from_plain(EvaluateConfig, composed)
    first = open_checkpoints(config.checkpoint)[0]
    if not first.record.config:
        raise UserError(f"{first.path} does not record its data. Name it with data=.")
    stored = amend(first.record.config, request.with_only(for_data))
    refuse_foreign_code({"data": first.record.config["data"]}, config.trust, first.path)
    forget_old_labels(stored["data"], request)
    composed["choices"]["data"] = stored["choices"]["data"]
    composed |= {"data": stored["data"], "data_dir": config.data_dir or stored["data_dir"]}
    return replace(from_plain(EvaluateConfig, composed), own_test_set=not for_data)
