"""The one type for a set of objects in an image."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Box = tuple[int, int, int, int]  # x0, y0, x1, y1 in pixels, half-open


@dataclass(frozen=True, eq=False)
class Instance:
    """One object. `mask` is cropped to its box, whose top left pixel is column `x`, row `y`."""

    x: int
    y: int
    mask: Mask
    score: float = 1.0
    label: int = 0
    confidence: float = 1.0  # in the label

    @classmethod
    def trimmed(
        cls, mask: Mask, x: int = 0, y: int = 0, score: float = 1.0, label: int = 0, confidence: float = 1.0
    ) -> "Instance":
        """Crop `mask`, which lies at (x, y), to its pixels. An empty mask gives an area of 0."""
        rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
        if not len(rows):
            return cls(x, y, np.zeros((0, 0), bool), score, label, confidence)
        cropped = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
        return cls(x + int(columns[0]), y + int(rows[0]), cropped, score, label, confidence)

    @property
    def box(self) -> Box:
        return self.x, self.y, self.x + self.mask.shape[1], self.y + self.mask.shape[0]

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    def within(self, window: Box) -> Mask:
        """The mask as seen through `window`, at the window's size."""
        view = np.zeros((window[3] - window[1], window[2] - window[0]), bool)
        if shared := intersect(self.box, window):
            view[slices(shared, window)] = self.mask[slices(shared, self.box)]
        return view


@dataclass(frozen=True, eq=False)
class Instances:
    """The objects of one image of `size` (height, width). They may overlap, and none is empty."""

    size: tuple[int, int]
    objects: tuple[Instance, ...] = ()

    @classmethod
    def of(cls, size: tuple[int, ...], objects: Iterable[Instance]) -> "Instances":
        return cls((size[0], size[1]), tuple(item for item in objects if item.mask.size))

    def __len__(self) -> int:
        return len(self.objects)

    def __iter__(self) -> Iterator[Instance]:
        return iter(self.objects)

    def __getitem__(self, index: int) -> Instance:
        return self.objects[index]

    @property
    def boxes(self) -> NDArray[np.int64]:
        """(N, 4), as `Box`."""
        return np.array([item.box for item in self], np.int64).reshape(-1, 4)

    def reading_order(self) -> list[int]:
        """Indices by band, then from left to right, so that a file read in windows is decoded about once."""
        return sorted(range(len(self)), key=lambda index: (self[index].y // 256, self[index].x))

    def above(self, min_score: float) -> "Instances":
        return Instances.of(self.size, (item for item in self if item.score >= min_score))


def intersect(first: Box, second: Box) -> Box | None:
    x0, y0 = max(first[0], second[0]), max(first[1], second[1])
    x1, y1 = min(first[2], second[2]), min(first[3], second[3])
    return (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None


def grow(box: Box, margin: int, size: tuple[int, ...]) -> Box:
    """`box` with a margin all round, as far as an image of `size` (height, width) goes."""
    x0, y0, x1, y1 = box
    return max(x0 - margin, 0), max(y0 - margin, 0), min(x1 + margin, size[1]), min(y1 + margin, size[0])


def slices(box: Box, frame: Box = (0, 0, 0, 0)) -> tuple[slice, slice]:
    """Rows and columns of `box` in an array that covers `frame`."""
    return slice(box[1] - frame[1], box[3] - frame[1]), slice(box[0] - frame[0], box[2] - frame[0])


def overlapping_pairs(boxes: NDArray[np.int64]) -> list[tuple[int, int]]:
    """Index pairs (i < j) of boxes that share a pixel, found through a grid in near-linear time."""
    if len(boxes) < 2:
        return []
    cell = max(16, int(2 * np.median((boxes[:, 2:] - boxes[:, :2]).max(1))))
    listed = boxes.tolist()
    occupants: dict[tuple[int, int], list[int]] = {}
    for index, (x0, y0, x1, y1) in enumerate(listed):
        for row in range(y0 // cell, (y1 - 1) // cell + 1):
            for column in range(x0 // cell, (x1 - 1) // cell + 1):
                occupants.setdefault((row, column), []).append(index)
    nearby = {pair for indices in occupants.values() for pair in combinations(indices, 2)}
    return sorted((i, j) for i, j in nearby if intersect(listed[i], listed[j]))
