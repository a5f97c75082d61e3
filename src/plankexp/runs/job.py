"""One job from start to finish: check, pre-train, train, choose the threshold, test, report."""

import shutil
import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import torch
from lightning import LightningDataModule
from safetensors.torch import load_file

from plankexp.data.dataset import Photo
from plankexp.files import digest, write_json
from plankexp.hardware import best_device
from plankexp.inference.predictor import Predictor
from plankexp.models.backbone import Backbone
from plankexp.models.store import ModelCard, build_segmenter, save_model
from plankexp.pci.datamodule import PciDataModule
from plankexp.pci.export import paint
from plankexp.pci.painter import Painter
from plankexp.progress import console
from plankexp.reports.pictures import pci_sheet
from plankexp.runs import folder as run_folder
from plankexp.runs.fitting import Stage, checked_arguments, count_devices
from plankexp.runs.journal import Journal, wandb_run
from plankexp.runs.materials import Materials
from plankexp.runs.pretraining import pretrain
from plankexp.runs.scoring import choose_threshold, test_and_report
from plankexp.settings import MaeSettings, Settings
from plankexp.tasks.base import Task
from plankexp.tasks.segmentation import SegmentationTask

EPOCH_PCIS = 4800  # what `trainer.max_epochs` counts in, on the endless stream


def run_job(settings: Settings, subfolder: str = "") -> Path:
    """Returns the run's folder. All input is checked before that folder is made."""
    arguments = checked_arguments(settings.trainer)
    materials = Materials.gather(settings)
    config = settings.model_dump(mode="json")
    config["data"]["fingerprint"] = materials.dataset.fingerprint
    if settings.out:
        folder = Path(settings.out).expanduser() / subfolder
    else:
        folder = Path(
            "runs",
            f"{materials.dataset.name}-{settings.model.name}-{digest(run_folder.identity(config))[:8]}",
        )
    if run_folder.is_finished(folder, config):
        console.print(f"{folder} is already finished")
        return folder

    torch.manual_seed(settings.seed)
    backbone = Backbone(settings.backbone)
    config["machine"] = {name: arguments[name] for name in ("accelerator", "precision")}
    _announce(materials, arguments, folder)
    with run_folder.claimed(folder, config), wandb_run(settings.wandb, folder, config) as run:
        started, journals = time.monotonic(), [Journal("train", folder, run)]
        if isinstance(settings.pretrain, MaeSettings):
            journals.append(pretrain(backbone, materials, settings.pretrain, arguments, run))
        validation = materials.validation()
        predictor = _train(backbone, materials, validation, arguments, journals[0])
        seconds = time.monotonic() - started
        validation_scores = choose_threshold(predictor, validation, journals[0])
        save_model(folder / run_folder.MODEL, predictor.network, predictor.card)
        metrics = test_and_report(predictor, materials, validation_scores, journals, config, seconds)
        write_json(folder / run_folder.METRICS, metrics, indent=2)  # last: it marks the run as finished
        shutil.rmtree(folder / "checkpoints")
    console.print(f"Finished: open {folder / run_folder.REPORT}")
    return folder


def _announce(materials: Materials, arguments: Mapping[str, Any], folder: Path) -> None:
    data, tiling = materials.dataset, materials.tiling
    machine = f"{arguments['accelerator']} ({arguments['precision']})"
    console.print(
        f"preset={materials.settings.preset} on {machine}, into {folder}\n"
        f"{data.name}{' (made data)' if data.made else ''}: {len(data.individuals)} individuals, "
        f"{len(materials.classes)} taxa, {len(data.backgrounds)} backgrounds; "
        f"validation on {data.validation_origin}\n"
        f"Tiles of {tiling.tile} px, overlapping by {tiling.overlap}, seen at {tiling.size} px"
    )


def _train(
    backbone: Backbone,
    materials: Materials,
    validation: Sequence[Photo],
    arguments: Mapping[str, Any],
    journal: Journal,
) -> Predictor:
    settings = materials.settings
    card = ModelCard(
        backbone=settings.backbone,
        model=settings.model,
        classes=materials.classes,
        tiling=materials.tiling,
        made_data=materials.dataset.made,
    )
    painter = materials.painter()
    journal.log_picture("pcis", pci_sheet(paint(painter, number) for number in range(8)), 0)
    build = partial(_build, backbone, card, painter, validation, settings)
    stage = Stage(
        "Training", build, _with_schedule(arguments, settings, card.tiling.size), journal, settings.seed
    )
    stage.run()
    network = build_segmenter(card, backbone)
    network.load_state_dict(load_file(stage.result))
    return Predictor(network.eval().to("cpu" if arguments["accelerator"] == "cpu" else best_device()), card)


def _build(
    backbone: Backbone, card: ModelCard, painter: Painter, validation: Sequence[Photo], settings: Settings
) -> tuple[Task, LightningDataModule]:
    # A copy, because spawned ranks share the memory of the tensors that they are handed.
    task = SegmentationTask(build_segmenter(card, deepcopy(backbone)), card, validation, settings.seed)
    return task, PciDataModule(painter, len(validation), settings.data.workers)


def _with_schedule(arguments: Mapping[str, Any], settings: Settings, size: int) -> dict[str, Any]:
    """Epochs as steps, and validations spread over the run. The last one follows the training."""
    arguments = dict(arguments)
    accumulated = arguments.get("accumulate_grad_batches", 1)
    batches = (settings.pci.fixed or EPOCH_PCIS) / (settings.pci.batch_for(size) * count_devices(arguments))
    limit = arguments.pop("limit_train_batches", 1.0)
    batches = limit if isinstance(limit, int) else limit * batches
    if (epochs := arguments.pop("max_epochs", -1)) > 0:
        arguments["max_steps"] = min(arguments["max_steps"], max(1, ceil(epochs * batches / accumulated)))
    interval = accumulated * (arguments["max_steps"] // settings.validations + 1)
    return {"val_check_interval": interval, "check_val_every_n_epoch": None, **arguments}
