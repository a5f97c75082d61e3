"""Finished runs compared: `plankexp tables` as a function."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from plankexp.errors import InputError
from plankexp.evaluation.bootstrap import resampled_scores
from plankexp.evaluation.comparison import Result, compare
from plankexp.evaluation.files import read_pairs
from plankexp.files import atomic, write_text
from plankexp.progress import console, track
from plankexp.reports import tables as formats
from plankexp.runs.folder import CONFIG, EFFORT, METRICS, PREDICTIONS, identity, recorded_config

STARTS = {"coco": "COCO", "imagenet": "ImageNet", "random": "random"}


def make_tables(runs: Path | str) -> str:
    """Write `tables.md`, `.csv`, `.tex` and `.png` to `runs`. Returns the Markdown."""
    runs = Path(runs)
    results: dict[tuple[str, str], list[Result]] = {}  # by the data's fingerprint and the test set
    titles: dict[tuple[str, str], str] = {}
    for folder, config in track(_finished(runs), "Resampling"):
        effort = json.loads((folder / EFFORT).read_bytes())
        for name, scores in json.loads((folder / METRICS).read_bytes()).items():
            pairs, _ = read_pairs(
                folder / PREDICTIONS / f"{name}.truth.json", folder / PREDICTIONS / f"{name}.json"
            )
            key = (config["data"]["fingerprint"], name)
            results.setdefault(key, []).append(
                Result(_settings(config), scores, resampled_scores(pairs), effort)
            )
            data = Path(config["data"]["root"] or "demo").name + " (made data)" * scores["made_data"]
            titles[key] = f"{data}, {name}: {scores['true_count']} animals"
    if not results:
        raise InputError(f"{runs} holds no finished run with a test set")
    repeats = Counter(titles.values())
    tables = [
        compare(title + f" (data {key[0]})" * (repeats[title] > 1), results[key])
        for key, title in titles.items()
    ]
    for suffix, render in (("md", formats.markdown), ("tex", formats.latex), ("csv", formats.as_csv)):
        write_text(runs / f"tables.{suffix}", render(tables))
    with atomic(runs / "tables.png") as scratch:
        scratch.write_bytes(formats.plot(tables))
    return formats.markdown(tables)


def _finished(runs: Path) -> list[tuple[Path, dict[str, Any]]]:
    """Each run once: a repeat with the same seed, as two sweeps may hold, is no second sample."""
    found = {}
    for path in sorted(runs.rglob(CONFIG)):
        if config := recorded_config(path.parent):
            if (path.parent / METRICS).exists():
                found[repr(sorted(identity(config).items()))] = (path.parent, config)
            else:
                console.print(f"Left out, as it is not finished: {path.parent}")
    return list(found.values())


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    """A baseline's name says what it started from, as the paper's start from COCO."""
    settings = {
        name: value for name, value in identity(config).items() if name not in ("seed", "resnet.init")
    }
    model, start = settings["model.name"], config["resnet"]["init"]
    if model not in ("seeded", "plankformer"):
        settings["model.name"] = (
            f"{model} ({STARTS['imagenet' if (model, start) == ('unet', 'coco') else start]})"
        )
    return settings
