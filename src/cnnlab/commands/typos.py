"""Mistyped names and paths, refused before the seconds that importing PyTorch takes."""

from pathlib import Path

from cnnlab.commands.config import Config, flatten, paths_in
from cnnlab.errors import UserError
from cnnlab.models.catalog import check_network
from cnnlab.names import NAMES, check_name


def refuse_typos(config: Config, resume: bool = False) -> None:
    values = flatten({"trainer": config["trainer"]})
    for group in ("data", "model"):
        # The keys of a user's own class mean whatever that class says.
        if str(config[group].get("_target_")).startswith("cnnlab."):
            values |= flatten({group: config[group]})
    for key in NAMES:
        if key in values:
            check_name(key, values[key])
    if "model.network" in values:
        check_network(str(values["model.network"]))
    # The digits have their own message for any path, and a resumed run has its own weights.
    is_read = {"data.path": config["choices"]["data"] != "digits", "model.weights": not resume}
    is_read["data.corrections"] = True
    for key in is_read:
        for path in paths_in(values.get(key)) if is_read[key] else []:
            if not Path(path).exists():
                raise UserError(f"{key}: {path} does not exist.")
    if len(paths_in(values.get("data.path"))) > 1 and "data.corrections" not in values:
        raise UserError("Only data=photos takes several folders in data.path.")
