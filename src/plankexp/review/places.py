"""Which of a model's objects stand in the place of an outline that it did not make itself."""

from functools import lru_cache
from typing import NamedTuple

from plankexp.instances import shared_area
from plankexp.review.job import Found, Photo
from plankexp.review.outlines import Outline

SAME_OBJECT_IOU = 0.5
REMEMBERED_OUTLINES = 2**17


class Overlap(NamedTuple):
    found: Found
    share: float  # of the found object's pixels that lie in the outline
    iou: float


@lru_cache(maxsize=REMEMBERED_OUTLINES)
def overlaps(photo: Photo, outline: Outline) -> tuple[Overlap, ...]:
    """The model's objects that share pixels with `outline`, the most alike first."""
    pixels = outline.instance()
    results = []
    for index in photo.index.overlapping(outline.box):
        found = photo.found[index]
        if shared := shared_area(pixels, found.outline.instance()):
            union = outline.area + found.outline.area - shared
            results.append(Overlap(found, shared / found.outline.area, shared / union))
    return tuple(sorted(results, key=lambda overlap: -overlap.iou))


def counterpart(photo: Photo, outline: Outline) -> Found | None:
    """The model's outline of the same object, if it has one."""
    near = overlaps(photo, outline)
    return near[0].found if near and near[0].iou >= SAME_OBJECT_IOU else None
