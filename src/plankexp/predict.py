"""A model applied to files and folders: `plankexp predict` as a function."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from plankexp.allocator import keep_freed_memory
from plankexp.data.images import list_images
from plankexp.data.scans import open_scan
from plankexp.ecology.samples import Samples, read_samples
from plankexp.errors import InputError, check_positive, check_share
from plankexp.files import exclusive, staged
from plankexp.inference.memory import RememberingPredictor
from plankexp.progress import console, track
from plankexp.reports.results import INSTANCES, OUTPUTS, Results

PROGRESS = ".progress"


@dataclass
class Findings:
    counts: dict[str, Counter[str]] = field(default_factory=dict)  # by image, then taxon
    failures: list[str] = field(default_factory=list)  # one line for each file that could not be read


def predict(
    model: Path | str,
    images: Sequence[Path | str],
    out: Path | str,
    min_score: float | None = None,
    um_per_px: float | None = None,
    samples: Path | str | None = None,
    ecotaxa: bool = False,
) -> Findings:
    """Write the files of docs/predicting.md to `out`, carrying on past unreadable images."""
    out = Path(out)
    _check(out, min_score, um_per_px)
    named = name_images([Path(path) for path in images])
    table = read_samples(Path(samples), named) if samples else Samples(None, {})
    finder = RememberingPredictor(Path(model), out / PROGRESS)
    card = finder.predictor.card
    finder.predictor.tiling(um_per_px)  # refuses an impossible magnification before anything is written
    min_score = card.threshold if min_score is None else min_score
    keep_freed_memory()

    failures = []
    with (
        exclusive(out, [PROGRESS]),
        staged(out, OUTPUTS) as scratch,
        Results(scratch, card, len(named), table, ecotaxa) as results,
    ):
        for name, path in track(list(named.items()), "Segmenting"):
            stated = table.of_image[name].um_per_px if samples else None
            try:
                with open_scan(path, card.camera) as scan:
                    scale = stated or um_per_px or scan.um_per_px
                    results.add(name, scan, finder(path, scan, scale, min_score), scale)
            except InputError as error:
                failures.append(str(error) if str(path) in str(error) else f"{path}: {error}")
        if not results.counts:
            raise InputError(failures[0])
        for note in results.write(min_score, failures):
            console.print(note)
        finder.forget_others()
    if finder.reused:
        console.print(f"{finder.reused} of {len(named)} images had been segmented before")
    return Findings(results.counts, failures)


def _check(out: Path, min_score: float | None, um_per_px: float | None) -> None:
    check_share("--min-score", min_score)
    check_positive("--um-per-px", um_per_px)
    # Only an earlier prediction may be replaced, never a run's report or someone's annotations.
    present = [name for name in OUTPUTS if (out / name).exists()]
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
