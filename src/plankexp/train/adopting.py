"""With `init=FILE`, the file's architecture takes the place of the one that conf/ gives."""

from collections.abc import Collection, Mapping
from typing import Any

from plankexp.errors import InputError
from plankexp.ready import model_file, ready_description
from plankexp.settings import is_among
from plankexp.settings.run import MODEL_RECIPE

OTHER_STARTS = ("backbone.weights", "backbone.pretrained", "resnet.init", "resnet.files")


def suits_ready_model(config: Mapping[str, Any]) -> bool:
    """Whether the run trains the very network that the ready model has."""
    ready = ready_description()
    network = {name: value for name, value in config["model"].items() if name not in MODEL_RECIPE}
    has_its_network = network.items() <= ready["model"].items() and config["backbone"] == ready["backbone"]
    return has_its_network and config["trainer"].get("max_steps") != 0


def adopt_architecture(config: dict[str, Any], typed: Collection[str]) -> None:
    """Changes `config`. The settings in `typed`, which are those on the command line, keep their values."""
    from plankexp.runs.starting import architecture_of  # the networks take seconds to import

    for name in typed:
        if is_among(name, OTHER_STARTS):
            raise InputError(f"{name}: init gives the starting weights, so leave one of the two out")
    stored = architecture_of(model_file(str(config["init"])))
    if "model" in stored:
        _choose_recipe(stored["model"], config, typed)
    for section, values in stored.items():
        config[section] = _with_typed(values, config[section], typed, f"{section}.")


def _choose_recipe(stored: dict[str, Any], config: Mapping[str, Any], typed: Collection[str]) -> None:
    """The optimiser and the loss of conf/ apply only if they were meant for the file's kind of model."""
    name = stored["name"]
    if name == config["model"]["name"]:
        stored |= {key: value for key, value in config["model"].items() if key in MODEL_RECIPE}
    elif "model" in typed or "row" in typed:
        raise InputError(f"init: {config['init']} is a {name} model; set model={name}, or leave model out")


def _with_typed(
    stored: Mapping[str, Any], composed: Any, typed: Collection[str], prefix: str
) -> dict[str, Any]:
    merged = dict(stored)
    for name, value in composed.items():
        if f"{prefix}{name}" in typed:
            merged[name] = value
        elif isinstance(value, dict) and isinstance(stored.get(name), dict):
            merged[name] = _with_typed(stored[name], value, typed, f"{prefix}{name}.")
    return merged
