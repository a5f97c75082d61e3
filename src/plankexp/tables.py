"""Finished runs compared: `plankexp tables` as a function."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple, assert_never

from pydantic import TypeAdapter, ValidationError

from plankexp._utils.claims import claim
from plankexp._utils.files import read_small, write_text
from plankexp._utils.progress import closing_line, console, counted, track
from plankexp.data.images.folders import survey_folder
from plankexp.errors import InputError
from plankexp.evaluation.bootstrap import resampled_scores
from plankexp.evaluation.comparison import ComparisonTable, PciSet, RunResult, compare
from plankexp.evaluation.files import read_pairs
from plankexp.reports import tables as formats
from plankexp.runs.folder import CONFIG, EFFORT, METRICS, PCI_SET, PREDICTIONS, recorded_config
from plankexp.runs.identity import identity, identity_digest
from plankexp.settings import (
    Mask2FormerR50Settings,
    MaskRcnnSettings,
    ModelSettings,
    PluginSettings,
    UnetSettings,
)

STARTS = {"coco": "COCO", "imagenet": "ImageNet", "random": "random"}
OUTPUTS = ("tables.md", "tables.tex", "tables.csv", "tables.png")


class FinishedRun(NamedTuple):
    folder: Path
    config: dict[str, Any]


class ScoredSet(NamedTuple):
    """Runs share a table if they were scored on the same test set of the same data."""

    data_fingerprint: str
    name: str


def make_tables(runs: Path | str) -> str:
    """Write `tables.md`, `.csv`, `.tex` and `.png` to `runs`. Returns the Markdown."""
    runs = Path(runs)
    finished, left_out = finished_runs(runs)
    if not finished:
        raise InputError(f"{runs} holds no finished run with a test set")
    written_before = all((runs / name).exists() for name in OUTPUTS)
    with claim(runs, "tables", OUTPUTS, inherits=OUTPUTS if written_before else ()) as held:
        tables = compare_runs(finished)
        with held.staged(OUTPUTS) as scratch:
            write_text(scratch / "tables.md", formats.markdown(tables))
            write_text(scratch / "tables.tex", formats.latex(tables))
            write_text(scratch / "tables.csv", formats.as_csv(tables))
            (scratch / "tables.png").write_bytes(formats.plot(tables))
    console.print(closing_line(counted(len(finished), "run"), left_out))
    return formats.markdown(tables)


def compare_runs(finished: list[FinishedRun]) -> list[ComparisonTable]:
    """A table for each test set."""
    results: dict[ScoredSet, list[RunResult]] = {}
    true_counts: dict[ScoredSet, int] = {}
    data_names: dict[str, str] = {}  # by fingerprint
    for run in track(finished, "Resampling"):
        metrics = _read_json(run.folder / METRICS)
        for name, scores in metrics.items():
            test_set = ScoredSet(run.config["data"]["fingerprint"], name)
            results.setdefault(test_set, []).append(_result(run, name, scores))
            true_counts[test_set] = scores["true_count"]
            data_names[test_set.data_fingerprint] = _data_name(run, scores)
    repeats = Counter(data_names.values())
    tables = []
    for test_set, true_count in true_counts.items():
        data = data_names[test_set.data_fingerprint]
        suffix = f" (data {test_set.data_fingerprint})" if repeats[data] > 1 else ""
        title = f"{data}, {test_set.name}: {true_count} animals{suffix}"
        tables.append(ComparisonTable(title, data + suffix, test_set.name, compare(results[test_set])))
    return tables


def _result(run: FinishedRun, test_name: str, scores: dict[str, Any]) -> RunResult:
    predictions = run.folder / PREDICTIONS
    pairs, _ = read_pairs(predictions / f"{test_name}.truth.json", predictions / f"{test_name}.json")
    effort = _read_json(run.folder / EFFORT)
    settings = identity(run.config)
    del settings["seed"]
    settings.pop("resnet.init", None)  # the model's label says it
    settings["model.name"] = _model_label(run.config)
    return RunResult(settings, scores, resampled_scores(pairs), effort, _pci_set(run.folder))


def _read_json(path: Path) -> Any:
    try:
        return json.loads(read_small(path))
    except ValueError as error:
        raise InputError(f"{path} is damaged; copy it again, or move its run away") from error


def _pci_set(folder: Path) -> PciSet | None:
    """A run has none if it pasted nothing, or is from a release before 0.3."""
    path = folder / PCI_SET
    return PciSet(**_read_json(path)) if path.exists() else None


def _data_name(run: FinishedRun, scores: dict[str, Any]) -> str:
    name = Path(run.config["data"]["root"] or "demo").name
    return f"{name} (synthetic data)" if scores["made_data"] else name


def finished_runs(runs: Path) -> tuple[list[FinishedRun], dict[str, str]]:
    """The runs to compare, and why each other one is left out."""
    found: dict[str, FinishedRun] = {}
    left_out = {}
    files = [entry.path for entry in survey_folder(runs).left_out]  # unlike `rglob`, this follows links
    for folder in (path.parent for path in files if path.name == CONFIG):
        config = recorded_config(folder)
        if config is None:
            if (folder / METRICS).exists():
                left_out[str(folder)] = f"its {CONFIG} is not a run's"
            continue
        key = identity_digest(config)
        if not (folder / METRICS).exists():
            left_out[str(folder)] = "not finished"
        elif not _read_json(folder / METRICS):
            left_out[str(folder)] = "no test set"
        elif key in found:  # two sweeps may hold the same run, which is no second sample
            left_out[str(folder)] = f"the same settings and seed as {found[key].folder}"
        else:
            found[key] = FinishedRun(folder, config)
    return list(found.values()), left_out


def _model_label(config: dict[str, Any]) -> str:
    """A baseline's label says what it started from, because the paper's baselines start from COCO."""
    try:
        model: ModelSettings = TypeAdapter(ModelSettings).validate_python(config["model"])
    except ValidationError:  # a newer release's model
        return config["model"]["name"]
    if isinstance(model, PluginSettings) or model.uses_vit is True:
        return model.name
    start = config["resnet"]["init"]
    match model:
        case Mask2FormerR50Settings() | MaskRcnnSettings():
            return f"{model.name} ({STARTS[start]})"
        case UnetSettings():  # it has no COCO weights, and takes ImageNet's instead
            return f"{model.name} ({STARTS['imagenet' if start == 'coco' else start]})"
        case _:
            assert_never(model)
