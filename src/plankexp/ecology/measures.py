"""The size, shape and shade of each animal. docs/predicting.md defines them."""

from collections.abc import Mapping
from math import pi, sqrt

import cv2
import numpy as np
from skimage.measure import perimeter_crofton

from plankexp.data.cutouts import dilate, touches_border
from plankexp.data.scans import Scan
from plankexp.ecology.body import length_and_width
from plankexp.instances import Instance, Instances, grow, intersect, overlapping_pairs

Measures = dict[str, float]

# Each size in pixels, its physical twin, and the power of length in it.
SIZES = (
    ("area_px", "area_um2", 2),
    ("length_px", "length_um", 1),
    ("width_px", "width_um", 1),
    ("equivalent_diameter_px", "equivalent_diameter_um", 1),
    ("perimeter_px", "perimeter_um", 1),
    ("biovolume_px3", "biovolume_um3", 3),
)
PLACE = ("x_px", "y_px", "x0_px", "y0_px", "x1_px", "y1_px")
GREY = ("grey_mean_8bit", "grey_sd_8bit", "grey_min_8bit", "grey_median_8bit", "grey_max_8bit")
CONTACTS = ("touches_border", "touches_animal")
COLUMNS = (*PLACE, *(name for name, _, _ in SIZES), *GREY, *CONTACTS)
PHYSICAL_COLUMNS = ("um_per_px", *(name for _, name, _ in SIZES))


def measure(scan: Scan, animals: Instances, um_per_px: float | None = None) -> list[Measures]:
    """`COLUMNS` for each animal and, with a calibration, `PHYSICAL_COLUMNS`."""
    touching = _touching(animals)
    rows: list[Measures] = [{} for _ in animals]
    for index in animals.reading_order():
        animal = animals[index]
        sizes = _sizes(animal)
        contacts = (int(touches_border(animal.box, animals.size)), int(index in touching))
        row = _place(animal) | sizes | _grey(scan, animal)
        rows[index] = {name: round(value, 2) for name, value in row.items()} | dict(zip(CONTACTS, contacts))
        if um_per_px:
            rows[index] |= _physical(sizes, um_per_px)
    return rows


def _place(animal: Instance) -> Measures:
    """The centroid counts from the image's top left corner, so the first pixel's centre is (0.5, 0.5)."""
    sums = cv2.moments(animal.mask.view(np.uint8))
    centroid = (animal.x + 0.5 + sums["m10"] / sums["m00"], animal.y + 0.5 + sums["m01"] / sums["m00"])
    return dict(zip(PLACE, (*centroid, *animal.box)))


def _sizes(animal: Instance) -> Measures:
    area, (length, width) = animal.area, length_and_width(animal.mask)
    perimeter = float(perimeter_crofton(animal.mask))
    values = (area, length, width, 2 * sqrt(area / pi), perimeter, pi / 6 * length * width**2)
    return {name: value for (name, _, _), value in zip(SIZES, values)}


def _grey(scan: Scan, animal: Instance) -> Measures:
    grey = cv2.cvtColor(scan.read(animal.box), cv2.COLOR_RGB2GRAY)[animal.mask]
    return dict(zip(GREY, map(float, (grey.mean(), grey.std(), grey.min(), np.median(grey), grey.max()))))


def _physical(sizes: Mapping[str, float], um_per_px: float) -> Measures:
    values = {"um_per_px": um_per_px} | {name: sizes[own] * um_per_px**power for own, name, power in SIZES}
    return {name: float(f"{value:.6g}") for name, value in values.items()}


def _touching(animals: Instances) -> set[int]:
    """Those that overlap another, or share a side of a pixel with it."""
    reach = [grow(animal.box, 1, animals.size) for animal in animals]
    touching: set[int] = set()
    for i, j in overlapping_pairs(np.array(reach).reshape(-1, 4)):
        window = intersect(reach[i], reach[j])
        if window and (dilate(animals[i].within(window), 1) & animals[j].within(window)).any():
            touching |= {i, j}
    return touching
