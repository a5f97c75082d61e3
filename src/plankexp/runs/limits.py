"""How long a stage trains: a length that the user asks for is not cut short by the preset's limits."""

from collections.abc import Collection, Mapping
from typing import Any

ENDLESS = 10**9  # steps or epochs: a limit that is never reached

# For each section: the settings that ask for a length, and for each limit the value that lifts it.
LENGTHS = {"trainer": ("max_steps", "max_epochs"), "pretrain": ("max_steps", "epochs")}
LIFTED: dict[str, dict[str, int | None]] = {
    "trainer": {"max_steps": None, "max_epochs": None, "max_time": None},
    "pretrain": {"max_steps": None, "epochs": ENDLESS},
}


def limits_set_in_files(trainer: Mapping[str, Any]) -> set[str]:
    """The dotted names of the limits that an experiment's file has set over a preset with a time limit.

    `trainer` is not yet resolved. That preset's own limits depend on the data, so they are interpolations.
    """
    if not _is_interpolation(trainer["max_time"]):
        return set()
    given = [name for name in LENGTHS["trainer"] if trainer[name] is not None]
    return {f"trainer.{name}" for name in given if not _is_interpolation(trainer[name])}


def _is_interpolation(value: object) -> bool:
    return isinstance(value, str) and value.startswith("${")


def lift_preset_limits(config: dict[str, Any], typed: Collection[str]) -> None:
    """Changes `config`. `typed` has the dotted names of the settings that the user gave."""
    for section, lengths in LENGTHS.items():
        values = config[section]
        asked = [values.get(name) for name in lengths if f"{section}.{name}" in typed]
        if not any(isinstance(length, int) and length > 0 for length in asked):
            continue
        for name, lifted in LIFTED[section].items():
            if name in values and f"{section}.{name}" not in typed:
                values[name] = lifted
