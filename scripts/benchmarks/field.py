"""What users do, on real labelled sets: the walk-through's commands, scored on the test photos.

Each folder of `--data` has `images/`, `test.json`, and `train.json` or `crops/`. The cases are:

    NAME crops      up to 30 crops a taxon, the training photos without labels, and nothing else
    NAME light      that model's counts of some test photos in other light, and of empty frames
    NAME scale      that model's warnings about some test photos at other magnifications
    NAME snow       how much of the marine snow that model counts, where the scenes are synthetic
    NAME labels     train.json and any val.json, and no crops
    NAME threshold  the peer: a threshold-and-label script, tuned on val.json, or else on train.json

A finished step is not repeated. `errors.html` in each case's folder shows the false and the missed objects.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.field_light import counts_in_other_light, warnings_at_other_scales
from benchmarks.field_sets import copy_photos, write_crops
from benchmarks.field_snow import snow_counts
from benchmarks.thresholding import tuned_scores
from benchmarks.timing import Case, Setup, seconds
from plankexp._utils.files import write_json
from plankexp.data.annotations.splits import photos_of
from plankexp.data.annotations.truth import read_truth
from plankexp.data.debris import is_debris_name
from plankexp.data.images import list_images
from plankexp.errors import InputError

SETS = ("algae", "cultures", "darkfield", "worms", "diatoms")
SNOW_ON_BLACK = ("darkfield",)
MODEL = "runs/my-lake/model.safetensors"
KEPT = ("f1", "precision", "recall", "total_count_error", "taxon_accuracy", "mAP", "AP50", "threshold")
COUNTS = ("predicted_count", "true_count", "unwanted_count", "unwanted_counted")


def run(setup: Setup) -> Iterator[Case]:
    if not setup.data:
        raise InputError(f"field needs --data, a folder with any of the sets {', '.join(SETS)}")
    for labelled in (setup.data.resolve() / name for name in SETS if (setup.data / name).is_dir()):
        kinds = {
            "crops": from_crops,
            "light": _in_other_light,
            "scale": _at_other_scales,
            "threshold": _by_threshold,
        }
        if labelled.name in SNOW_ON_BLACK:
            kinds["snow"] = _snow
        if (labelled / "train.json").exists():
            kinds["labels"] = _from_labels
        for kind, measure in kinds.items():
            case = f"{labelled.name} {kind}"
            if setup.only in case:
                yield {
                    "case": case,
                    **measure(labelled, setup.scratch / "field" / labelled.name / kind, setup),
                }


def from_crops(labelled: Path, folder: Path, setup: Setup) -> Case:
    if not (folder / "my-crops").exists():
        write_crops(labelled, folder / "my-crops")
    scans = ["--scans", "my-scans"] if copy_photos(labelled, "train", folder / "my-scans") else []
    _step(folder, "prepare", "--crops", "my-crops", *scans, "--out", "my-lake")
    return _train_and_score(labelled, folder, setup)


def _trained_from_crops(labelled: Path, folder: Path, setup: Setup) -> Path:
    """The folder of the case `crops`, which is run first if need be."""
    trained = folder.with_name("crops")
    if not (trained / "found").exists():
        from_crops(labelled, trained, setup)
    return trained


def _in_other_light(labelled: Path, folder: Path, setup: Setup) -> Case:
    trained = _trained_from_crops(labelled, folder, setup)
    return counts_in_other_light(trained / MODEL, list_images(trained / "test-photos"))


def _at_other_scales(labelled: Path, folder: Path, setup: Setup) -> Case:
    trained = _trained_from_crops(labelled, folder, setup)
    return warnings_at_other_scales(trained / MODEL, list_images(trained / "test-photos"))


def _snow(labelled: Path, folder: Path, setup: Setup) -> Case:
    return snow_counts(labelled, _trained_from_crops(labelled, folder, setup) / "found/instances.json")


def _from_labels(labelled: Path, folder: Path, setup: Setup) -> Case:
    for split in ("train", "val"):
        if copy_photos(labelled, split, folder / "my-lake/images"):
            shutil.copyfile(labelled / f"{split}.json", folder / f"my-lake/{split}.json")
    return _train_and_score(labelled, folder, setup)


def _train_and_score(labelled: Path, folder: Path, setup: Setup) -> Case:
    settings = ["preset=smoke"] if setup.quick else []
    _step(folder, "train", "data.root=my-lake", "out=runs/my-lake", *settings, *setup.settings)
    copy_photos(labelled, "test", folder / "test-photos")
    _step(folder, "predict", MODEL, "test-photos", "--out", "found")
    (folder / "errors.html").unlink(missing_ok=True)
    given = [str(labelled / "test.json"), "found/instances.json", "--json", "--report", "errors.html"]
    scores = json.loads(_plankexp(folder, "evaluate", *given))
    return {
        **{name: scores[name] for name in (*KEPT, *COUNTS)},
        "steps": json.loads((folder / "runs/my-lake/effort.json").read_bytes())["steps"],
        "seconds": json.loads((folder / "seconds.json").read_bytes()),
        "errors": str(folder / "errors.html"),
    }


def _by_threshold(labelled: Path, folder: Path, setup: Setup) -> Case:
    tuning = read_truth(labelled / ("val.json" if (labelled / "val.json").exists() else "train.json"))
    test = read_truth(labelled / "test.json")
    taught = [str(one["name"]) for one in test.categories]
    if (labelled / "crops").is_dir():
        taught = [path.name for path in (labelled / "crops").iterdir() if not is_debris_name(path.name)]
    return tuned_scores(photos_of(tuning), photos_of(test), test.categories, taught)


def _step(folder: Path, command: str, *arguments: str) -> None:
    record = folder / "seconds.json"
    times = json.loads(record.read_bytes()) if record.exists() else {}
    if command not in times:
        times[command] = round(seconds(lambda: _plankexp(folder, command, *arguments)))
        write_json(record, times)


def _plankexp(folder: Path, *arguments: str) -> bytes:
    command = [sys.executable, "-m", "plankexp", *arguments]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
