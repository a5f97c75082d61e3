"""The ready model with no training, on real sets that it never saw.

`--data` has the sets of the `field` benchmark, `lakewater`, and `crops/zooscan.zip`. The cases are:

    SPLIT found NAME    recall, objects for each true one, and AP50 where the truth has outlines
    SPLIT boxes NAME    the mean IoU of the outlines that true boxes give
    SPLIT single zooscan    the share of crops of one animal that give one object

SPLIT is `test`, or `val` for the photos that settings may be chosen on.
"""

import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import Case, Setup
from plankexp.data.annotations.coco import CocoImage
from plankexp.data.annotations.splits import Photo, photos_of
from plankexp.data.annotations.truth import read_truth
from plankexp.data.debris import is_debris_name
from plankexp.data.images import read_image
from plankexp.errors import InputError
from plankexp.evaluation.pairing import pair_objects
from plankexp.evaluation.scores import score
from plankexp.inference.predictor import Predictor
from plankexp.instances import shared_area

FOUND = ("worms", "algae", "cultures", "darkfield", "lakewater")
OUTLINED = ("worms", "diatoms")
MOST_VALIDATION_PHOTOS = 20
CROPS_PER_TAXON = 5
NOT_ONE_ANIMAL = ("multiple_", "part_", "tail_", "comb_", "empty_", "chain")
FOOTER = 31  # rows of a ZooScan crop that hold its scale bar


def run(setup: Setup) -> Iterator[Case]:
    if not setup.data:
        raise InputError("ready needs --data, a folder with the sets that docs/general.md names")
    predictor = Predictor.load("general")
    cases = [("found", name, _found) for name in FOUND] + [("boxes", name, _boxes) for name in OUTLINED]
    for split in ("val", "test"):
        for kind, name, measure in cases:
            case = f"{split} {kind} {name}"
            if setup.only in case and (setup.data / name).is_dir():
                yield {"case": case, **measure(predictor, _photos(setup.data / name, split))}
        case = f"{split} single zooscan"
        if setup.only in case and (setup.data / "crops/zooscan.zip").exists():
            yield {"case": case, **_single(predictor, setup.data / "crops/zooscan.zip", split)}


def _photos(folder: Path, split: str) -> list[Photo]:
    if split == "test":
        return photos_of(read_truth(folder / "test.json"))
    listing = folder / "val.json" if (folder / "val.json").exists() else folder / "train.json"
    photos = photos_of(read_truth(listing))
    return photos[:: max(1, len(photos) // MOST_VALIDATION_PHOTOS)]


def _found(predictor: Predictor, photos: list[Photo]) -> Case:
    threshold = predictor.card.threshold
    images = (photo.read() for photo in photos)
    started = time.process_time()
    found = [predictor(image, min_score=0) for image in images]
    seconds = time.process_time() - started
    encoded = [CocoImage.of("", each) for each in found]
    true_count = sum(len(photo.truth.annotations) for photo in photos)
    pairs = sum(len(pair_objects(photo.truth, each, threshold)) for photo, each in zip(photos, encoded))
    counted = sum(len(each.above(threshold)) for each in found)
    case = {
        "recall": pairs / true_count,
        "objects_per_true": counted / true_count,
        "cpu_seconds_a_photo": seconds / len(photos),
    }
    if all(photo.truth.is_outlined for photo in photos):
        case["AP50"] = score([(photo.truth, each) for photo, each in zip(photos, encoded)])["AP50"]
    return case


def _boxes(predictor: Predictor, photos: list[Photo]) -> Case:
    ious = []
    seconds = 0.0
    for photo in photos:
        image = photo.read()
        animals = photo.truth.instances()
        started = time.process_time()
        outlines = predictor.outline_boxes(image, [animal.box for animal in animals])
        seconds += time.process_time() - started
        for animal, outline in zip(animals, outlines):
            shared = shared_area(animal, outline) if outline else 0
            ious.append(shared / (animal.area + outline.area - shared) if shared else 0)
    return {"IoU": float(np.mean(ious)), "boxes": len(ious), "cpu_seconds_a_photo": seconds / len(photos)}


def _single(predictor: Predictor, archive: Path, split: str) -> Case:
    """The first crops of each taxon are for validation, and the next ones for the test."""
    first = 0 if split == "val" else CROPS_PER_TAXON
    counts = []
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive) as crops:
        crops.extractall(folder)
        for taxon in sorted(Path(folder).iterdir()):
            if is_debris_name(taxon.name) or taxon.name.startswith(NOT_ONE_ANIMAL):
                continue
            for path in sorted(taxon.iterdir())[first : first + CROPS_PER_TAXON]:
                image = read_image(path)
                found = predictor(image)
                counts.append(sum(item.y < len(image) - FOOTER for item in found))
    return {
        "one_object": counts.count(1) / len(counts),
        "none": counts.count(0) / len(counts),
        "crops": len(counts),
    }
