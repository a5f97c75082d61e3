"""A large file to objects.csv, beside SAHI with the same Mask R-CNN weights; then our default model."""

import csv
import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction

from benchmarks.inputs import made_scan, overrides
from benchmarks.timing import Case, Setup, compared, seconds
from plankexp import hardware
from plankexp.evaluation.files import evaluate
from plankexp.files import write_text
from plankexp.inference.predictor import Predictor
from plankexp.models.store import load_model
from plankexp.predict import predict
from plankexp.runs.job import run_job
from plankexp.train import compose

SAME = "the same Mask R-CNN"
PAPER_TILES = ["tiling.tile=1000", "tiling.overlap=200", "tiling.sizes=[384,384]"]
MASK_RCNN = [
    "model=maskrcnn",
    "resnet.init=imagenet",
    "pci.batch_size=1",
    "model.proposals=300",
    "model.detections=100",
]


def trained(setup: Setup, name: str, *given: str) -> Path:
    """Briefly, on the demo. Untrained weights would find nothing, and leave nothing to merge."""
    brief = ["validations=1", "trainer.max_time=null", "trainer.max_steps=300"]
    given = (*overrides(setup, "laptop"), *(given[:1] if setup.quick else (*given, *brief)))
    return run_job(compose([*given, f"out={setup.scratch / name}"])) / "model.safetensors"


def with_sahi(model: Path, image: Path, out: Path) -> list[dict[str, Any]]:
    """Without its extra pass over the whole image, which is slower and finds nothing at this scale."""
    (network, card), device = load_model(model), hardware.best_device()
    tiling = card.tiling
    detector = AutoDetectionModel.from_pretrained(
        "torchvision",
        model=network.model.to(memory_format=torch.channels_last),
        device=str(device),
        confidence_threshold=card.threshold,
        image_size=tiling.size,
        category_mapping={str(number): name for number, name in enumerate(["water", *card.classes])},
    )
    share = tiling.overlap / tiling.tile
    with torch.inference_mode(), hardware.autocast(device):
        found = get_sliced_prediction(
            str(image),
            detector,
            tiling.tile,
            tiling.tile,
            share,
            share,
            False,
            postprocess_class_agnostic=True,
            verbose=0,
        ).to_coco_predictions(image_id=1)
    out.mkdir()
    with (out / "objects.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [one["category_name"], one["score"], one["area"], *one["bbox"]] for one in found
        )
    return found


def with_ours(model: Path, image: Path, truth: Path, out: Path) -> Case:
    """It also measures each animal, and writes the report and two COCO files."""
    detect, inside = Predictor._detect, []

    def timed(self: Predictor, views: Any) -> Any:
        start = time.perf_counter()
        found = detect(self, views)
        inside.append(time.perf_counter() - start)
        return found

    threads = torch.get_num_threads() if hardware.best_device().type == "cpu" else 1
    with patch.object(Predictor, "_detect", timed):
        taken = seconds(lambda: predict(model, [image], out))
    return {
        "seconds": taken,
        "outside_network": 1 - sum(inside) / threads / taken,
        **_accuracy(truth, out / "instances.json"),
    }


def _accuracy(truth: Path, found: Path) -> Case:
    scores = evaluate(truth, found)
    return {name: scores[name] for name in ("AP50", "predicted_count")}


def one_scan(setup: Setup, models: dict[str, Path], size: tuple[int, int], count: int) -> Iterator[Case]:
    (image, truth), out, found = made_scan(setup, size, count), setup.scratch / "found", []
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    peer = seconds(lambda: found.extend(with_sahi(models[SAME], image, out / "sahi")))
    write_text(out / "sahi.json", json.dumps([one for one in found if one["segmentation"]], default=float))
    peer_accuracy = _accuracy(truth, out / "sahi.json")
    for name, model in models.items():
        ours = with_ours(model, image, truth, out / name)
        times = {"ours": ours.pop("seconds"), "SAHI": peer}
        yield compared(f"{count} animals, {name}", times, **ours, peer_accuracy=peer_accuracy)


def run(setup: Setup) -> Iterator[Case]:
    """Each side is timed once: a scan is 130 tiles or more, and a repeat would take minutes."""
    models = {
        SAME: trained(setup, "maskrcnn", *MASK_RCNN, *PAPER_TILES),
        "seeded on the same tiles": trained(setup, "seeded-paper-tiles", "model=seeded", *PAPER_TILES),
        "the default model, on its own finer tiles": trained(setup, "seeded", "model=seeded"),
    }
    small = (300, 300) if setup.quick else (1000, 1800)
    warm = list(one_scan(setup, models, small, 3 if setup.quick else 40))
    if setup.quick:
        yield from warm
    for count in () if setup.quick else (5000, 200):
        if setup.only in f"{count} animals":
            yield from one_scan(setup, models, (8000, 10_000), count)
