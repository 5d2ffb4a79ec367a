"""What pages and tables call a run's data."""

from pathlib import Path

from cnnlab.config.schema import DataConfig
from cnnlab.config.setting import as_list


def data_title(config: DataConfig) -> str:
    """The data set's name, or for the user's own photos, that of their folders."""
    name, paths = config.choices["data"], as_list(config.data.get("path"))
    return " and ".join(Path(path).name for path in paths) if name == "photos" and paths else name
