"""From Hydra's configuration to checked settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from omegaconf import DictConfig, OmegaConf

from plankexp.errors import InputError
from plankexp.ready import GENERAL
from plankexp.runs.limits import lift_preset_limits, limits_set_in_files
from plankexp.settings import Settings
from plankexp.train.adopting import adopt_architecture, suits_ready_model
from plankexp.train.arguments import for_hydra, parse_overrides
from plankexp.train.errors import plain_errors

PACKAGE = Path(__file__).parents[1]
HOME = PACKAGE if (PACKAGE / "conf").is_dir() else PACKAGE.parents[1]  # installed, or a checkout
CONF = str(HOME / "conf")
HYDRA_VERSION = "1.3"
REPEATS = "repeats_a_run"  # a key that marks the settings of a recorded run


def compose(overrides: Sequence[str] = ()) -> Settings:
    """The settings that a command line with these overrides comes to."""
    with plain_errors(overrides), hydra.initialize_config_dir(CONF, version_base=HYDRA_VERSION):
        given = for_hydra(overrides)
        return settings_of(hydra.compose("config", given), given)


def settings_of(config: DictConfig, overrides: Sequence[str]) -> Settings:
    """`overrides` are those that `config` was composed with."""
    values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    # These three keys only serve the files of conf/.
    values.pop("when", None)
    study = values.pop("study", None)
    row_of = values.pop("row_of", None)
    if row_of not in (None, study):
        raise InputError(f"this row belongs to +experiment={row_of}; use that, or leave out +row")
    typed_names = {override.key_or_group for override in parse_overrides(overrides)}
    lift_preset_limits(values, typed_names)  # first, because a typed length wins over a file's
    unresolved: Any = OmegaConf.to_container(config.trainer)
    lift_preset_limits(values, typed_names | limits_set_in_files(unresolved))
    is_settled = values.pop(REPEATS, False) and "init" not in typed_names
    if values["init"] is None:  # Hydra's own word for nothing
        values["init"] = "none"
    is_presets_start = values["init"] == GENERAL and OmegaConf.is_interpolation(config, "init")
    if is_presets_start and not suits_ready_model(values):
        values["init"] = "none"
    if values["init"] != "none" and not is_settled:
        adopt_architecture(values, typed_names)
    return Settings.checked(values)
