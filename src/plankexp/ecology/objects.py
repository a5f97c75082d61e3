"""The table of objects: one row each, with the unit in every column's name."""

import csv
from collections.abc import Iterable, Sequence
from math import pi, sqrt
from pathlib import Path

import numpy as np

from plankexp.files import atomic, spreadsheet_text
from plankexp.instances import Instance, Instances

PIXEL_COLUMNS = ("x_px", "y_px", "x0_px", "y0_px", "x1_px", "y1_px", "area_px", "equivalent_diameter_px")
PHYSICAL_COLUMNS = ("area_um2", "equivalent_diameter_um")


def measure(animal: Instance, um_per_px: float | None = None) -> dict[str, float]:
    """The centroid counts from the image's top left corner, so the first pixel's centre is (0.5, 0.5)."""
    rows, columns = np.nonzero(animal.mask)
    area = len(rows)
    diameter = 2 * sqrt(area / pi)
    centroid = (
        round(float(corner + 0.5 + along.mean()), 2)
        for corner, along in ((animal.x, columns), (animal.y, rows))
    )
    values: dict[str, float] = dict(zip(PIXEL_COLUMNS, (*centroid, *animal.box, area, round(diameter, 2))))
    if um_per_px:
        physical = (area * um_per_px**2, diameter * um_per_px)
        values |= {name: float(f"{value:.6g}") for name, value in zip(PHYSICAL_COLUMNS, physical)}
    return values


def write_objects(
    path: Path,
    images: Iterable[tuple[str, Instances]],
    classes: Sequence[str],
    um_per_px: float | None = None,
) -> None:
    """`object_id` is the annotation's id in the COCO file of the same images."""
    columns = [
        "image",
        "object_id",
        "taxon",
        "score",
        *PIXEL_COLUMNS,
        *(PHYSICAL_COLUMNS if um_per_px else ()),
    ]
    animals = ((name, animal) for name, found in images for animal in found)
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for number, (name, animal) in enumerate(animals, 1):
            labels = (
                spreadsheet_text(name),
                number,
                spreadsheet_text(classes[animal.label]),
                round(animal.score, 4),
            )
            writer.writerow([*labels, *measure(animal, um_per_px).values()])
