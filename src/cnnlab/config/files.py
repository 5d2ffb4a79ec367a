"""Refusing a path that leads nowhere, before the seconds that importing PyTorch takes."""

from collections.abc import Collection, Iterator
from pathlib import Path

from cnnlab.config.schema import DataConfig, EvaluateConfig, TrainConfig
from cnnlab.config.setting import as_list
from cnnlab.errors import UserError


def check_input_files(config: DataConfig) -> None:
    if isinstance(config, EvaluateConfig) and config.own_test_set:
        others = (
            ", or data=photos data.path=FOLDER for labelled photos of your own. cnnlab inspect"
            " checkpoint=... shows the score that it had"
        )
        return check_stored_data(config, (), others)
    wanted = list(_data_paths(config))
    is_new = isinstance(config, TrainConfig) and not config.resume
    if isinstance(config, TrainConfig) and is_new and config.model["network"] == "pretrained":
        wanted += [("model.weights", path) for path in as_list(config.model["weights"])]
    for key, path in wanted:
        if path and not Path(path).exists():
            raise UserError(f"{key}: {path} does not exist.")


def check_stored_data(config: DataConfig, typed: Collection[str], others: str = "") -> None:
    """For data that a checkpoint names, whose paths the user may never have seen."""
    for key, path in _data_paths(config):
        if path and not Path(path).exists():
            raise UserError(
                f"{key}: {path} does not exist."
                if key in typed
                else f"The checkpoint was trained with {key}={path}, which does not exist here."
                f" Give {key}= with its present place{others}."
            )


def _data_paths(config: DataConfig) -> Iterator[tuple[str, str]]:
    data = config.data
    # The keys of a user's own class mean whatever it says, and the digits have their own message.
    if str(data.get("_target_")).startswith("cnnlab.") and config.choices["data"] != "digits":
        if len(as_list(data["path"])) > 1 and "corrections" not in data:
            raise UserError("Only data=photos takes several folders in data.path.")
        for name in ("path", "corrections"):
            yield from ((f"data.{name}", path) for path in as_list(data.get(name)))
