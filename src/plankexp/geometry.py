"""Boxes and masks: how they overlap, grow and form groups. Coordinates are pixels from the top left."""

import cv2
import numpy as np
from numpy.typing import NDArray

from plankexp._utils.typing import Array

Mask = NDArray[np.bool_]
Box = tuple[int, int, int, int]  # x0, y0, x1, y1 in pixels, half-open

BORDER_PX = 1  # annotation tools stop outlines up to a pixel short of the border


def intersect(first: Box, second: Box) -> Box | None:
    x0, y0 = max(first[0], second[0]), max(first[1], second[1])
    x1, y1 = min(first[2], second[2]), min(first[3], second[3])
    return (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None


def enclosing(boxes: Array) -> Box:
    """The smallest box around (N, 4) `boxes`."""
    x0, y0 = boxes[:, :2].min(0).tolist()
    x1, y1 = boxes[:, 2:].max(0).tolist()
    return x0, y0, x1, y1


def grow(box: Box, margin: int, size: tuple[int, ...]) -> Box:
    """`box` with a margin all round, as far as an image of `size` (height, width) goes."""
    x0, y0, x1, y1 = box
    height, width = size[:2]
    return max(x0 - margin, 0), max(y0 - margin, 0), min(x1 + margin, width), min(y1 + margin, height)


def slices(box: Box, frame: Box = (0, 0, 0, 0)) -> tuple[slice, slice]:
    """Rows and columns of `box` in an array that covers `frame`."""
    x0, y0, x1, y1 = box
    left, top = frame[:2]
    return slice(y0 - top, y1 - top), slice(x0 - left, x1 - left)


def width_height(image: Array) -> tuple[int, int]:
    """An image's size in the order that OpenCV takes."""
    return image.shape[1], image.shape[0]


def border_pixels(image: Array) -> Array:
    """The pixels of an image's four sides, in one row. Each corner is there twice."""
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def touches_border(box: Box, size: tuple[int, int]) -> bool:
    x0, y0, x1, y1 = box
    height, width = size[:2]
    return min(x0, y0, width - x1, height - y1) <= BORDER_PX


def overlapping_pairs(boxes: Array) -> list[tuple[int, int]]:
    """Index pairs (i < j) of boxes that overlap, in order."""
    first, second = overlapping(boxes)
    return sorted(zip(first.tolist(), second.tolist()))


def overlapping(boxes: Array) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The indices i < j of the boxes that overlap, as two arrays in no particular order.

    The image is divided into bands of rows, and each band is swept along x. That takes near-linear time.
    """
    if len(boxes) < 2:
        return np.zeros(0, int), np.zeros(0, int)
    x0, y0, x1, y1 = boxes.T
    widths = x1 - x0
    band_height = max(16, 4 * np.mean(y1 - y0))
    top_band = (y0 // band_height).astype(int)
    bottom_band = (y1 // band_height).astype(int)

    # A box is listed once for each band that it reaches. The bands are laid end to end, to sort them at once.
    index, band = _ranges(top_band, bottom_band + 1)
    band_length = x1.max() - x0.min() + 1
    start = band * band_length + x0[index]
    order = np.argsort(start)
    index = index[order]
    band = band[order]
    start = start[order]

    # Along x, a box overlaps the later ones that start before it ends.
    first_beyond = np.searchsorted(start, start + widths[index])
    earlier, later = _ranges(np.arange(len(start)) + 1, first_beyond)
    i, j = np.sort([index[earlier], index[later]], axis=0)
    shares_rows = np.maximum(y0[i], y0[j]) < np.minimum(y1[i], y1[j])
    has_width = widths[index[later]] > 0
    is_first_shared_band = band[earlier] == np.maximum(top_band[i], top_band[j])  # so a pair is listed once
    kept = shares_rows & has_width & is_first_shared_band
    return i[kept], j[kept]


def overlapping_between(boxes: Array, others: Array) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each of `boxes` (N, 4) and each of `others` (M, 4) that overlap: their two indices, in order."""
    first, second = overlapping(np.concatenate([boxes, others]))
    is_mixed = (first < len(boxes)) & (second >= len(boxes))
    indices = first[is_mixed]
    other_indices = second[is_mixed] - len(boxes)
    order = np.lexsort((other_indices, indices))
    return indices[order], other_indices[order]


def _ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """For every number in each range: which range it is, and the number."""
    lengths = (stops - starts).clip(min=0)
    owners = np.repeat(np.arange(len(starts)), lengths)
    numbers_before = np.cumsum(lengths) - lengths
    return owners, np.arange(len(owners)) + (starts - numbers_before)[owners]


def linked_groups(count: int, first: Array, second: Array) -> Array:
    """A group number for each of `count` things, where thing `first[k]` is linked to thing `second[k]`.

    Groups are numbered from 0, in the order of their first members.
    """
    from scipy.sparse import coo_array  # SciPy is slow to import, and most commands never get here
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def group_members(groups: Array) -> list[list[int]]:
    """The indices in each group of `linked_groups`, in order."""
    members: dict[int, list[int]] = {}
    for index, group in enumerate(groups.tolist()):
        members.setdefault(group, []).append(index)
    return list(members.values())


def thickness(mask: Mask) -> float:
    """Pixels across the widest part of the body."""
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5)
    return 2 * float(depth.max())


def dilate(mask: Mask, radius: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    return cv2.dilate(np.ascontiguousarray(mask).view(np.uint8), disc) > 0
