"""What each part of the default recipe adds: short runs without it, scored on validation photos.

    python scripts/studies/recipe.py DATASET OUT [ROW ...]

Without val.json, 11 photos are held out of train.json, more than a run would. Test sets are not read.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np

from plankexp._utils.files import write_json
from plankexp.data.annotations.coco import CocoImage
from plankexp.data.annotations.splits import Photo
from plankexp.data.dataset import load_dataset
from plankexp.evaluation.bootstrap import resampled_scores
from plankexp.evaluation.scores import score
from plankexp.inference.predictor import Predictor
from plankexp.runs.job import run_job
from plankexp.train import compose

HELD_OUT = 11
SHORT = [
    "preset=laptop",
    "init=none",
    "trainer.max_steps=300",
    "trainer.max_time=null",
    "validations=1",
    "naming=false",
    "wandb.mode=disabled",
]
ROWS = {
    "default": [],
    "no-outliner": ["model.outliner_width=null"],
    "no-touching": ["pci.touching=0"],
    "no-groups": ["pci.groups=0"],
    "adamw": ["model.optim.algorithm=adamw", "model.optim.lr=2e-3", "model.optim.backbone_lr_scale=0.1"],
    "no-stretch": ["pci.stretch=0"],
    "linear-light": ["model.log_light=false"],
    "photos": ["pci.photos=0.3"],
    "seed-1": ["seed=1"],
}


def without_tests(source: Path, target: Path) -> None:
    shutil.copytree(
        source, target, ignore=shutil.ignore_patterns("test*.json"), copy_function=shutil.copyfile
    )
    target.chmod(0o755)
    if not (target / "val.json").exists():
        hold_out_validation(target)


def hold_out_validation(root: Path) -> None:
    coco = json.loads((root / "train.json").read_bytes())
    held_out = np.random.default_rng(0).permutation(len(coco["images"]))[:HELD_OUT]
    splits = {"train": [], "val": []}
    for index, image in enumerate(coco["images"]):
        splits["val" if index in held_out else "train"].append(image)
    for name, images in splits.items():
        ids = {image["id"] for image in images}
        annotations = [one for one in coco["annotations"] if one["image_id"] in ids]
        write_json(root / f"{name}.json", coco | {"images": images, "annotations": annotations})


def summary(run: Path, photos: list[Photo]) -> str:
    """The run's mAP and AP50 on `photos`, the 95 % interval of its mAP, and its training time."""
    predictor = Predictor.load(run / "model.safetensors")
    pairs = [(photo.truth, CocoImage.of("", predictor(photo.read(), min_score=0))) for photo in photos]
    scores = score(pairs)
    low, high = np.quantile(resampled_scores(pairs)[:, 0], [0.025, 0.975])
    seconds = json.loads((run / "effort.json").read_bytes())["seconds"]
    return f"{scores['mAP']:.3f} / {scores['AP50']:.3f} ({low:.2f} to {high:.2f}), {seconds:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    given = parser.parse_args()
    root = given.out / "data"
    if not root.exists():
        without_tests(given.dataset, root)
    photos = load_dataset(root).validation
    for row in given.rows:
        run = run_job(compose([*SHORT, f"data.root={root}", f"out={given.out / row}", *ROWS[row]]))
        print(f"{row}: {summary(run, photos)}", flush=True)


if __name__ == "__main__":
    main()
