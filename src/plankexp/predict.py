"""A model applied to files and folders: `plankexp predict` as a function."""

import json
import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from plankexp.data.coco import write_coco
from plankexp.data.images import list_images, read_image
from plankexp.ecology.objects import write_objects
from plankexp.errors import InputError
from plankexp.hardware import keep_freed_memory
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instances
from plankexp.progress import track
from plankexp.reports.html import MAX_FIGURES, Figure, write_report
from plankexp.reports.pictures import outlined

INSTANCES, OBJECTS, REPORT = "instances.json", "objects.csv", "report.html"


@dataclass
class Findings:
    images: dict[str, Instances] = field(default_factory=dict)  # by the name used in the files written
    failures: list[str] = field(default_factory=list)  # one line for each file that could not be read


def predict(
    model: Path | str,
    images: Sequence[Path | str],
    out: Path | str,
    min_score: float | None = None,
    um_per_px: float | None = None,
) -> Findings:
    """Write `objects.csv`, `instances.json` and `report.html` to `out`, carrying on past unreadable files."""
    out = Path(out)
    _check(out, min_score, um_per_px)
    named = name_images([Path(path) for path in images])
    predictor = Predictor.load(model)
    card = predictor.card
    min_score = card.threshold if min_score is None else min_score
    out.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()

    findings = Findings()
    figures: list[Figure] = []
    for name, path in track(list(named.items()), "Segmenting"):
        try:
            image = read_image(path, card.camera)
        except InputError as error:
            findings.failures.append(str(error))
            continue
        found = findings.images[name] = predictor(image, min_score, progress=True)
        if len(figures) < MAX_FIGURES:
            figures.append(Figure.of(outlined(image, found), f"{name}: {len(found)} found"))
    if not findings.images:
        raise InputError(findings.failures[0])

    info = {"min_score": min_score, "count_threshold": max(card.threshold, min_score)}
    write_coco(out / INSTANCES, findings.images.items(), card.classes, info)
    write_objects(out / OBJECTS, findings.images.items(), card.classes, um_per_px)
    write_report(
        out / REPORT,
        "found.html",
        card=card,
        min_score=min_score,
        taxa=Counter(card.classes[animal.label] for found in findings.images.values() for animal in found),
        counts={name: len(found) for name, found in findings.images.items()},
        figures=figures,
        failures=findings.failures,
    )
    return findings


def _check(out: Path, min_score: float | None, um_per_px: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"--min-score must lie between 0 and 1, not {min_score}")
    if um_per_px is not None and not 0 < um_per_px < math.inf:
        raise InputError(f"--um-per-px must be above 0, not {um_per_px}")
    # Only an earlier prediction may be replaced, never a run's report or someone's annotations.
    present = [name for name in (INSTANCES, OBJECTS, REPORT) if (out / name).exists()]
    if present and not (INSTANCES in present and _is_prediction(out / INSTANCES)):
        raise InputError(f"{out / present[0]} is not from predict, and would be lost; choose another --out")


def _is_prediction(path: Path) -> bool:
    try:
        return "count_threshold" in json.loads(path.read_bytes())["info"]
    except (ValueError, KeyError, TypeError):
        return False


def name_images(paths: Sequence[Path]) -> dict[str, Path]:
    """Each image once, by its path inside the folder given. If two names clash, all get more folders."""
    names: dict[Path, str] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"there is no file or folder {path}")
        files = list_images(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} holds no images")
        for file in files:
            name = file.relative_to(path).as_posix() if path.is_dir() else file.name
            names.setdefault(file.parent.resolve() / file.name, name)
    if len(set(names.values())) < len(names):
        shared = os.path.commonpath(list(names))
        names = {file: file.relative_to(shared).as_posix() for file in names}
    return {name: file for file, name in names.items()}
