"""The folder that a sweep or a search belongs in. It imports no PyTorch."""

import hashlib
from pathlib import Path

from cnnlab.config.keys import setting_for
from cnnlab.config.overrides import key_of
from cnnlab.config.request import Request
from cnnlab.config.setting import Affects
from cnnlab.errors import UserError
from cnnlab.runs.folder import logs_folder


def sweep_folder(request: Request, kind: str = "sweep") -> Path:
    """The same command leads to the same folder, and so continues where it stopped."""
    identity = sorted(
        each
        for each in request.overrides
        if not key_of(each).startswith("hydra")
        and setting_for(key_of(each)).affects != Affects.NOTHING
    )
    usual = logs_folder(request.value("data.path")) / f"{kind}_{short_hash(identity)}"
    home = Path(request.value("run_dir") or usual).expanduser().absolute()
    if (home / "config.yaml").exists():
        raise UserError(f"{home} already holds a run. A {kind} needs a run_dir of its own.")
    return home


def short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:6]
