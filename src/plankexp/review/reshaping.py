"""New masks from a person's strokes: drawn, joined and split."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from plankexp._utils.typing import Array
from plankexp.data.annotations.rle import MAX_BOX_PIXELS
from plankexp.errors import InputError
from plankexp.geometry import Box, Mask, dilate, enclosing
from plankexp.instances import Instance
from plankexp.review.decisions import Point

LEAST_PIECE = 0.03  # of the object's area; a smaller sliver goes to its neighbour


def drawn(corners: Sequence[Point], size: tuple[int, int]) -> Instance:
    """What a closed stroke encloses on a photo of `size` (height, width)."""
    height, width = size
    points = _pixels_of(corners).clip(0, [width - 1, height - 1])
    box = box_around(points)
    canvas = _empty_mask(box).view(np.uint8)
    cv2.fillPoly(canvas, [points], 1, offset=(-box[0], -box[1]))
    if min(canvas.shape) < 2:
        raise InputError("draw all the way around the animal")
    return Instance.trimmed(canvas > 0, box[0], box[1])


def joined(parts: Sequence[Instance]) -> Instance:
    box = enclosing(np.array([part.box for part in parts]))
    mask = _empty_mask(box)
    for part in parts:
        mask |= part.within(box)
    return Instance(box[0], box[1], mask)


def split(whole: Instance, line: Sequence[Point]) -> list[Instance]:
    """The pieces into which the line cuts the mask. Together they have all its pixels.

    Parts that lay apart before stay with their nearest piece, unless the line only runs between them.
    """
    stroke = np.zeros(whole.mask.shape, np.uint8)
    points = _pixels_of(line) - np.array([whole.x, whole.y], np.int32)
    cv2.polylines(stroke, [points], isClosed=False, color=1)
    cut = whole.mask & (stroke > 0)
    _, parts = cv2.connectedComponents((whole.mask & ~cut).view(np.uint8), connectivity=4)
    if cut.any():
        candidates = np.unique(parts[dilate(cut, 1)])
    else:
        candidates = np.unique(parts[stroke.any() & whole.mask])
    areas = np.bincount(parts.ravel())
    pieces = [number for number in candidates if number and areas[number] >= LEAST_PIECE * whole.area]
    if len(pieces) < 2:
        return [whole]
    rows, columns = distance_transform_edt(
        ~np.isin(parts, pieces), return_distances=False, return_indices=True
    )
    nearest = parts[rows, columns]
    return [Instance.trimmed(whole.mask & (nearest == number), whole.x, whole.y) for number in pieces]


def box_around(points: Sequence[Point] | Array) -> Box:
    x, y, width, height = cv2.boundingRect(_pixels_of(points))
    return x, y, x + width, y + height


def _pixels_of(points: Sequence[Point] | Array) -> Array:
    """The column and row of the pixel in which each point lies."""
    return np.floor(points).astype(np.int32)


def _empty_mask(box: Box) -> Mask:
    x0, y0, x1, y1 = box
    if (x1 - x0) * (y1 - y0) > MAX_BOX_PIXELS:
        raise InputError(f"the box around one object may have {MAX_BOX_PIXELS:,} pixels")
    return np.zeros((y1 - y0, x1 - x0), bool)
