"""The one type for a set of objects in an image."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from plankexp.geometry import Box, Mask, dilate, intersect, overlapping_between, overlapping_pairs, slices

TOUCH_PX = 2  # outlines this close touch
PIECE_ABOVE = 0.8  # share of an uncounted object that counted animals cover
READING_BAND = 256  # rows
DEBRIS = "debris"
UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class Instance:
    """One object. `mask` is cropped to its box, whose top left pixel is column `x`, row `y`."""

    x: int
    y: int
    mask: Mask
    score: float = 1.0
    label: int = 0
    confidence: float = 1.0  # in the label
    debris: float = 0.0  # the chance that it is debris. `score` is the chance that it is a wanted animal

    @classmethod
    def trimmed(
        cls, mask: Mask, x: int = 0, y: int = 0, score: float = 1.0, label: int = 0, confidence: float = 1.0
    ) -> "Instance":
        """Crop `mask`, which lies at (x, y), to its pixels. An empty mask gives an area of 0."""
        rows = np.flatnonzero(mask.any(1))
        columns = np.flatnonzero(mask.any(0))
        if not len(rows):
            return cls(x, y, np.zeros((0, 0), bool), score, label, confidence)
        cropped = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
        return cls(x + int(columns[0]), y + int(rows[0]), cropped, score, label, confidence)

    @cached_property
    def box(self) -> Box:
        return self.x, self.y, self.x + self.mask.shape[1], self.y + self.mask.shape[0]

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def verdict(self) -> tuple[str, float]:
        """What it is called if it is not counted, `DEBRIS` or `UNKNOWN`, and the chance of that."""
        unknown = max(0.0, 1 - self.score - self.debris)
        return (DEBRIS, self.debris) if self.debris > unknown else (UNKNOWN, unknown)

    def clipped(self, size: tuple[int, int]) -> "Instance":
        """What lies on an image of `size` (height, width)."""
        height, width = size[:2]
        window = intersect(self.box, (0, 0, width, height)) or (0, 0, 0, 0)
        x, y = window[:2]
        return Instance.trimmed(self.within(window), x, y, self.score, self.label, self.confidence)

    def within(self, window: Box) -> Mask:
        """The mask as seen through `window`, at the window's size."""
        x0, y0, x1, y1 = window
        view = np.zeros((y1 - y0, x1 - x0), bool)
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
        return _boxes_of(self.objects)

    def reading_order(self) -> list[int]:
        """Indices by band, then from left to right, so that a file read in windows is decoded about once."""
        return sorted(range(len(self)), key=lambda index: (self[index].y // READING_BAND, self[index].x))

    def above(self, min_score: float) -> "Instances":
        return Instances.of(self.size, (item for item in self if item.score >= min_score))

    def below(self, min_score: float) -> "Instances":
        """All that `above` leaves out."""
        return Instances.of(self.size, (item for item in self if item.score < min_score))

    def without_pieces(self, min_score: float) -> "Instances":
        """Leave out what scores below `min_score` and lies on counted animals: it is no further object."""
        animals = self.above(min_score).objects
        others = self.below(min_score).objects
        covered: dict[Instance, Mask] = {}
        for index, animal_index in shared_areas(others, animals):
            other = others[index]
            covered[other] = covered.get(other, np.False_) | animals[animal_index].within(other.box)
        pieces = {one for one, cover in covered.items() if (cover & one.mask).sum() > PIECE_ABOVE * one.area}
        return Instances.of(self.size, (item for item in self if item not in pieces))


def _boxes_of(objects: Sequence[Instance]) -> NDArray[np.int64]:
    return np.array([item.box for item in objects], np.int64).reshape(-1, 4)


def shared_area(first: Instance, second: Instance) -> int:
    window = intersect(first.box, second.box)
    if not window:
        return 0
    first_part = first.mask[slices(window, first.box)]
    second_part = second.mask[slices(window, second.box)]
    return int(np.count_nonzero(first_part & second_part))


def shared_areas(objects: Sequence[Instance], others: Sequence[Instance]) -> dict[tuple[int, int], int]:
    """The pixels that each object shares with each of `others`, by their two indices, where there are any."""
    areas = {}
    indices, other_indices = overlapping_between(_boxes_of(objects), _boxes_of(others))
    for index, other_index in zip(indices.tolist(), other_indices.tolist()):
        area = shared_area(objects[index], others[other_index])
        if area:
            areas[index, other_index] = area
    return areas


def touching_pairs(objects: Sequence[Instance]) -> Iterator[tuple[int, int]]:
    """Index pairs (i < j) of objects within `TOUCH_PX`."""
    boxes = _boxes_of(objects) + np.array([0, 0, TOUCH_PX, TOUCH_PX])
    for i, j in overlapping_pairs(boxes):
        first, second = objects[i].box, objects[j].box
        x0, y0 = max(first[0], second[0]), max(first[1], second[1])
        x1, y1 = min(first[2], second[2]), min(first[3], second[3])
        window = (x0 - TOUCH_PX, y0 - TOUCH_PX, x1 + TOUCH_PX, y1 + TOUCH_PX)  # where they could meet
        reach = dilate(objects[i].within(window), TOUCH_PX)
        if (reach & objects[j].within(window)).any():
            yield i, j
