"""An object's place on a photo, which identifies it whatever model outlined it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plankexp.data.annotations import rle
from plankexp.geometry import Box
from plankexp.instances import Instance

ID_LENGTH = 16  # hexadecimal digits


@dataclass(frozen=True)
class Outline:
    """A mask in its stored form. It is decoded only when its pixels are needed."""

    photo: str  # the digest of the photo's file
    size: tuple[int, int]  # the photo's height and width
    box: Box
    area: int
    counts: str  # COCO's compressed run lengths

    @classmethod
    def of(cls, item: Instance, photo: str, size: tuple[int, int]) -> "Outline":
        x0, y0, x1, y1 = (int(edge) for edge in item.box)
        return cls(photo, size, (x0, y0, x1, y1), item.area, rle.encode(item, size)["counts"])

    @cached_property
    def id(self) -> str:
        """The same pixels of the same photo always have the same id."""
        return hashlib.sha256(f"{self.photo} {self.counts}".encode()).hexdigest()[:ID_LENGTH]

    @cached_property
    def centre(self) -> tuple[float, float]:
        """The x and y of the middle of its box."""
        x0, y0, x1, y1 = self.box
        return (x0 + x1) / 2, (y0 + y1) / 2

    @property
    def encoded(self) -> rle.Rle:
        return {"size": list(self.size), "counts": self.counts}

    def instance(self) -> Instance:
        """Its pixels, with no score or label."""
        return rle.decode(self.encoded)


class OutlineIndex:
    """Finds which of one photo's outlines lie near a box, without going through them all."""

    def __init__(self, outlines: Sequence[Outline]) -> None:
        boxes = np.array([outline.box for outline in outlines], np.int64).reshape(-1, 4)
        self.order = np.argsort(boxes[:, 0])
        self.boxes = boxes[self.order]
        self.lefts = self.boxes[:, 0].copy()
        self.widest = int((boxes[:, 2] - boxes[:, 0]).max(initial=0))

    def overlapping(self, box: Box) -> list[int]:
        """The indices of the outlines whose boxes overlap `box`."""
        x0, y0, x1, y1 = box
        start, stop = np.searchsorted(self.lefts, [x0 - self.widest, x1])
        near = self.boxes[start:stop]
        overlaps = (near[:, 2] > x0) & (near[:, 1] < y1) & (near[:, 3] > y0)
        return sorted(self.order[start:stop][overlaps].tolist())
