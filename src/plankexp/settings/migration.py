"""What model files and run folders of older formats need in order to open.

A file lacks each setting that was added after it was written. The tables below give such a setting the value
that describes what the code did before. These values are history, and never follow the defaults in conf/.
"""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from pydantic import ValidationError

from plankexp.settings.run import Settings, weights_fingerprint

Stored = dict[str, Any]

# Formats 1 and 2 lack these.
ABSENT_FROM_MASK2FORMER: Stored = {
    "pilots": False,
    "loss": {"classes": 2.0, "masks": 5.0, "dice": 5.0, "no_object": 0.1},
}

# Settings of one model, by the model's name. Model files and run folders both hold them.
ABSENT_FROM_MODELS: dict[str, Stored] = {
    "seeded": {
        # Format 1 lacks these.
        "outliner_width": None,
        "looks": 1,
        "log_light": False,
        "vit_zoom": 1.0,
        # Formats 1 and 2 lack these.
        "loss": {
            "seeds": 1.0,
            "drafts": 1.0,
            "masks": 2.0,
            "quality": 1.0,
            "classes": 0.25,
            "outlines": 2.0,
            "outline_quality": 2.0,
        },
    },
    "plankformer": ABSENT_FROM_MASK2FORMER,
    "mask2former_r50": ABSENT_FROM_MASK2FORMER,
}

ABSENT_FROM_BACKBONES: Stored = {"taps": None, "arguments": None}  # in formats 1 and 2

ABSENT_FROM_MODEL_FILES: Stored = {
    # Formats 1 and 2 left out the paths of the starting weights.
    "backbone": {"weights": None, **ABSENT_FROM_BACKBONES},
    "resnet": {"files": {"imagenet": None, "maskrcnn": None, "mask2former_r50": None}},
}

ABSENT_FROM_RUNS: Stored = {
    "format_version": 1,
    # Formats 1 and 2 lack these.
    "naming": False,
    "mining": 0.0,
    "logger": {"_target_": "wandb.init"},
    "wandb": {"tags": [], "log_model": False},
    "backbone": ABSENT_FROM_BACKBONES,
    "init": "none",
    "callbacks": {},
    "total_batch_sizes": False,
    "max_device_batch": None,
    "optimized_metric": "val_mAP",
    "pci": {
        # Format 1 lacks these.
        "touching": 0.0,
        "groups": 0.0,
        "stretch": 0.0,
        "photos": 0.0,
        # Formats 1 and 2 lack these.
        "bend": False,
        "alike": 0.0,
        "max_cover": None,
        "optics": False,
        "augment": [],
        "blur_sigma": [0.0, 2.0],
        "lsj_usual": [0.75, 1.35],
        "lsj_usual_share": 0.0,
    },
    # Formats 1 and 2 recorded these only if the user or the preset set them.
    "trainer": {
        "log_every_n_steps": 20,
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
    },
}

LAST_FORMAT_TO_HASH_UNUSED_WEIGHTS = 2


def upgraded_card(description: Mapping[str, Any]) -> Stored:
    """The description in a model file of any format, as today's code would write it."""
    return _with_model_filled(_filled(description, ABSENT_FROM_MODEL_FILES))


def upgraded_run(config: Mapping[str, Any]) -> Stored:
    """The content of a run's config.yaml of any format, as today's code would write it."""
    upgraded = _with_model_filled(_filled(config, ABSENT_FROM_RUNS))
    if upgraded["format_version"] <= LAST_FORMAT_TO_HASH_UNUSED_WEIGHTS:
        _forget_unused_weights(upgraded)
    return upgraded


def _filled(stored: Mapping[str, Any], absent: Mapping[str, Any]) -> Stored:
    """A copy of `stored` with each value of `absent` that it lacks, at any depth."""
    filled = dict(stored)
    for name, value in absent.items():
        if name not in filled:
            filled[name] = deepcopy(value)
        elif isinstance(value, dict) and isinstance(filled[name], dict):
            filled[name] = _filled(filled[name], value)
    return filled


def _with_model_filled(stored: Stored) -> Stored:
    model = stored.get("model")
    if not isinstance(model, dict):  # the caller's own checks refuse it
        return stored
    return _filled(stored, {"model": ABSENT_FROM_MODELS.get(model.get("name", ""), {})})


def _forget_unused_weights(config: Stored) -> None:
    """Take the files that the run never read out of its fingerprint, if the files are as they were."""
    with suppress(ValidationError):
        settings = Settings.of_run(config)
        named = settings.named_weights()
        used = settings.used_weights()
        if named != used and config.get("weights_fingerprint") == weights_fingerprint(named):
            config["weights_fingerprint"] = weights_fingerprint(used)
