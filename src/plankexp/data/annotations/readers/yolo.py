"""YOLO's text files: boxes, oriented boxes and polygons, in shares of the image's sides."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray

from plankexp.data.annotations import marks, rle
from plankexp.data.annotations.marks import BOX, OUTLINE, Size
from plankexp.data.annotations.readers.collector import Label, Mark
from plankexp.data.text import read_text
from plankexp.errors import InputError

CLASS_LISTS = ("data.yaml", "dataset.yaml", "classes.txt", "obj.names", "classes.names", "_darknet.labels")
SLACK = 1.5  # pixels by which rounding may move the corners of a rectangle


class YoloClasses(NamedTuple):
    names: Mapping[int, str] = {}
    has_keypoints: bool = False  # then each line is a box and its keypoints, which look like a polygon
    file: Path | None = None


def is_yolo(path: Path) -> bool:
    """Whether a text file starts with a class and four numbers, unlike a list of classes or photos."""
    return bool(re.match(r"\s*\d[\d.]*([ \t]+[-\d.e]+){4}", read_text(path)))


def read_classes(folders: Iterable[Path]) -> YoloClasses:
    """Read the first list of classes in `folders`."""
    for path in (folder / name for folder in folders for name in CLASS_LISTS):
        if not path.is_file():
            continue
        try:
            text = read_text(path)
            content = yaml.safe_load(text) if path.suffix == ".yaml" else {"names": text.splitlines()}
            names = content["names"]
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            by_number = {int(key): str(name).strip() for key, name in pairs}
            return YoloClasses(by_number, has_keypoints="kpt_shape" in content, file=path)
        except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} does not list the classes' names") from error
    return YoloClasses()


def read_yolo(path: Path, size: Size, classes: YoloClasses) -> list[Mark]:
    found = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            values = [float(word) for word in line.split()]
            if values:
                class_number, *coordinates = values
                if classes.has_keypoints:
                    coordinates = coordinates[:4]
                label = Label(classes.names.get(int(class_number), f"class {class_number:g}"))
                kind, mask = _shape(np.array(coordinates), size)
                found.append(Mark(label, mask, kind))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error
    return found


def _shape(values: NDArray[Any], size: Size) -> tuple[str, rle.Rle]:
    if len(values) == 5:  # a box with a score or a track's id
        values = values[:4]
    is_near_image = ((values > -0.5) & (values < 1.5)).all()
    if len(values) < 4 or len(values) % 2 or not is_near_image:
        raise ValueError("it is not a class and then a box or a polygon, in numbers from 0 to 1")
    points = values.reshape(-1, 2) * size[::-1]
    if len(points) == 2:
        (x, y), (width, height) = points
        return BOX, marks.box_mask(x - width / 2, y - height / 2, x + width / 2, y + height / 2, size)
    corners = points[:-1] if (points[0] == points[-1]).all() else points
    if len(corners) == 4 and _is_box(corners, size):
        return BOX, marks.turned_box_mask(corners, size)
    return OUTLINE, rle.from_segmentation([points.ravel().tolist()], size)


def _is_box(corners: NDArray[Any], size: Size) -> bool:
    """An oriented box is written as a polygon. Resizing may have sheared it, and the border cut it."""
    is_parallelogram = np.abs(corners[0] + corners[2] - corners[1] - corners[3]).max() <= 2 * SLACK
    is_cut = (corners <= 0).any() or (corners >= size[::-1]).any()
    return bool(is_parallelogram or is_cut)
