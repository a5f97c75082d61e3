"""Which objects touch the image's border or one another, for thousands of objects at once."""

import numpy as np

from plankexp._utils.compiled import compiled
from plankexp._utils.typing import Array
from plankexp.ecology.packed import PackedMasks
from plankexp.geometry import BORDER_PX, Mask, dilate, overlapping, overlapping_between
from plankexp.instances import TOUCH_PX

# (N, 2): the rows and columns from a pixel to those that touch it.
NEAR = np.argwhere(dilate(np.pad([[True]], TOUCH_PX), TOUCH_PX)) - TOUCH_PX


def touch_border(boxes: Array, size: tuple[int, ...]) -> Array:
    x0, y0, x1, y1 = boxes.T
    return np.min([x0, y0, size[1] - x1, size[0] - y1], axis=0) <= BORDER_PX


def touch_others(masks: PackedMasks, others: PackedMasks | None = None) -> Array:
    """For each mask, whether it comes within `TOUCH_PX` of one of `others`, or else of another mask."""
    both = masks if others is None else masks + others
    reaches = both.boxes + np.array([0, 0, TOUCH_PX, TOUCH_PX])
    if others is None:
        first, second = overlapping(reaches)
    else:
        first, second = overlapping_between(reaches[: len(masks)], reaches[len(masks) :])
        second = second + len(masks)
    return _touching(both.pixels, both.starts, both.boxes, first, second, NEAR)[: len(masks)]


@compiled
def _touching(pixels: Array, starts: Array, boxes: Array, first: Array, second: Array, near: Array) -> Array:
    """For each mask, whether it touches the other one in any of the pairs `first[k]`, `second[k]`."""
    touching = np.zeros(len(boxes), np.bool_)
    for one, other in zip(first, second):
        mask = pixels[starts[one] : starts[one + 1]].reshape(boxes[one, 3] - boxes[one, 1], -1)
        other_mask = pixels[starts[other] : starts[other + 1]].reshape(boxes[other, 3] - boxes[other, 1], -1)
        down = boxes[one, 1] - boxes[other, 1]
        right = boxes[one, 0] - boxes[other, 0]
        for step in range(len(near)):
            if _overlap(mask, other_mask, down + near[step, 0], right + near[step, 1]):
                touching[one] = touching[other] = True
                break
    return touching


@compiled
def _overlap(mask: Mask, other: Mask, down: int, right: int) -> bool:
    """Whether they share a pixel, when the first mask's corner lies at (`right`, `down`) in the other."""
    for y in range(max(0, -down), min(mask.shape[0], other.shape[0] - down)):
        shared = False
        for x in range(max(0, -right), min(mask.shape[1], other.shape[1] - right)):
            shared |= mask[y, np.uintp(x)] & other[y + down, np.uintp(x + right)]
        if shared:
            return True
    return False
