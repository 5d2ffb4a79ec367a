"""Refusing a path that leads nowhere, before the seconds that importing PyTorch takes."""

from pathlib import Path

from cnnlab.config.schema import DataConfig, TrainConfig
from cnnlab.config.setting import as_list
from cnnlab.errors import UserError


def check_input_files(config: DataConfig) -> None:
    data, wanted = config.data, {}
    # The keys of a user's own class mean whatever it says, and the digits have their own message.
    if str(data.get("_target_")).startswith("cnnlab.") and config.choices["data"] != "digits":
        wanted = {"data.path": data["path"], "data.corrections": data.get("corrections")}
        if len(as_list(data["path"])) > 1 and "corrections" not in data:
            raise UserError("Only data=photos takes several folders in data.path.")
    is_new = isinstance(config, TrainConfig) and not config.resume
    if isinstance(config, TrainConfig) and is_new and config.model["network"] == "pretrained":
        wanted["model.weights"] = config.model["weights"]
    for key, paths in wanted.items():
        for path in as_list(paths):
            if path and not Path(path).exists():
                raise UserError(f"{key}: {path} does not exist.")
