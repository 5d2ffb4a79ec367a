"""Every declared setting by its dotted key, and what follows from their traits."""

from functools import cache

from cnnlab.config.augment import AugmentSettings
from cnnlab.config.data import SETTINGS_BY_TARGET
from cnnlab.config.model import PretrainedSettings
from cnnlab.config.recipe import Recipe
from cnnlab.config.schema import CONFIGS
from cnnlab.config.setting import Setting, Settings
from cnnlab.config.trainer import TrainerSettings

_USERS_OWN = Setting("a key from the user's own config files")


@cache
def all_settings() -> dict[str, Setting]:
    classes: list[type[Settings]] = [*reversed(CONFIGS.values()), *SETTINGS_BY_TARGET.values()]
    classes += [PretrainedSettings, Recipe, AugmentSettings, TrainerSettings]
    return {each.prefix + name: s for each in classes for name, s in each.declared().items()}


def setting_for(key: str) -> Setting:
    """A key that is not declared, such as `logger.csv.name`, has the traits of its group."""
    settings, key = all_settings(), key.removeprefix("choices.")
    return settings.get(key) or settings.get(key.partition(".")[0], _USERS_OWN)


def keys_of_kind(*kinds: str) -> list[str]:
    return [key for key, each in all_settings().items() if each.kind in kinds]


def keys_under(group: str) -> list[str]:
    return [key for key in all_settings() if key.startswith(f"{group}.")]
