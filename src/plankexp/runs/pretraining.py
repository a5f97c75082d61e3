"""Pre-training as a cached stage, shared by every job with the same crops and pre-training settings."""

import shutil
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from math import ceil
from typing import Any

from filelock import FileLock
from lightning import LightningDataModule
from safetensors.torch import load_file

from plankexp.data.augment import AugmentedCrops
from plankexp.data.images import read_image
from plankexp.data.stream import StreamDataModule
from plankexp.files import digest, digest_file
from plankexp.models.backbone import Backbone
from plankexp.models.mae import MaskedAutoencoder
from plankexp.models.store import save_weights
from plankexp.progress import console
from plankexp.runs.fitting import Stage, count_devices
from plankexp.runs.journal import Journal
from plankexp.runs.materials import Materials
from plankexp.settings import MaeSettings
from plankexp.tasks.base import Task
from plankexp.tasks.mae import MaeTask

# Limits and intervals under `trainer` are the segmenter's; only these describe the machine.
SHARED_ARGUMENTS = ("accelerator", "devices", "strategy", "precision", "deterministic", "benchmark")
WATCHING_ARGUMENTS = ("log_every_n_steps", "enable_progress_bar")


def pretrain(
    backbone: Backbone, materials: Materials, mae: MaeSettings, trainer: Mapping[str, Any], run: Any
) -> Journal:
    """Give `backbone` pre-trained weights, from the cache if they are there. Returns that stage's journal."""
    settings = materials.settings
    arguments = {name: trainer[name] for name in SHARED_ARGUMENTS + WATCHING_ARGUMENTS if name in trainer}
    devices = count_devices(arguments)
    steps = ceil(mae.epochs * len(materials.dataset.crops) / (mae.batch_size * devices))
    arguments["max_steps"] = min(steps, mae.max_steps or steps)
    start = settings.backbone.model_dump() | {
        "weights": settings.backbone.weights and digest_file(settings.backbone.weights)
    }
    key = [
        mae.model_dump(),
        start,
        materials.dataset.fingerprint,
        settings.seed,
        devices,
        trainer["precision"],
    ]
    folder = settings.cache_folder / f"mae-{digest(key)}"
    folder.mkdir(parents=True, exist_ok=True)
    journal, encoder = Journal("mae", folder, run), folder / "encoder.safetensors"
    with FileLock(folder / ".lock"):  # a job that comes second waits, then reuses
        if encoder.exists():
            console.print(f"Reusing the pre-training in {folder}")
            journal.send_picture("reconstructions", read_image(journal.picture_path("reconstructions")), 0)
        else:
            stage = Stage(
                "Pre-training", partial(_build, backbone, materials, mae), arguments, journal, settings.seed
            )
            stage.run()
            network = MaskedAutoencoder(backbone, mae)
            network.load_state_dict(load_file(stage.result))
            save_weights(encoder, network.backbone)
            shutil.rmtree(stage.checkpoint.parent)
    backbone.load_state_dict(load_file(encoder))  # strict: no weight is missing or left over
    return journal


def _build(backbone: Backbone, materials: Materials, mae: MaeSettings) -> tuple[Task, LightningDataModule]:
    settings = materials.settings
    crops = AugmentedCrops(materials.dataset.crops, mae.size, settings.seed)
    task = MaeTask(MaskedAutoencoder(deepcopy(backbone), mae), settings.seed)
    return task, StreamDataModule(crops, mae.batch_size, settings.data.workers)
