"""How much of the marine snow is counted, in scenes where things lie apart on black and snow has no box."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from plankexp.data.annotations.coco import CocoImage
from plankexp.data.images import Image, read_image
from plankexp.evaluation.files import match_files
from plankexp.geometry import dilate, slices
from plankexp.instances import Instance, shared_areas

BLACK_UP_TO = 24  # grey levels; JPEG leaves some light around a bright object
GAP = 12  # pixels; parts that are less than twice this apart are one flake
LEAST_AREA = 100  # pixels; anything smaller is an animal's tip that reaches past its box


def snow_counts(labelled: Path, predictions: Path) -> dict[str, Any]:
    """A flake is counted if any counted object lies on it."""
    matched = match_files(labelled / "test.json", predictions)
    flakes = 0
    counted = 0
    for truth, found in matched.pairs:
        snow = snow_in(read_image(labelled / "images" / truth.name), truth)
        animals = found.instances().above(matched.threshold)
        flakes += len(snow)
        counted += len({flake for flake, _ in shared_areas(snow, animals.objects)})
    return {"snow": flakes, "snow_counted": counted}


def snow_in(image: Image, truth: CocoImage) -> list[Instance]:
    """Whatever is not black and lies outside every true box. No model takes part in finding it."""
    is_snow = image.max(axis=2) > BLACK_UP_TO
    for animal in truth.instances():
        is_snow[slices(animal.box)] = False
    count, flake_of_pixel = cv2.connectedComponents(dilate(is_snow, GAP).view(np.uint8))
    flakes = [Instance.trimmed(is_snow & (flake_of_pixel == number)) for number in range(1, count)]
    return [flake for flake in flakes if flake.area >= LEAST_AREA]
