"""An animal's length along its body, however it bends, and without its antennae."""

from math import atan2, cos, hypot, sin, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plankexp.compiled import compiled
from plankexp.instances import Mask

LIMB_BELOW = 0.3  # of the body's width
STRAIGHT_ABOVE = 0.9  # share of its convex hull that the body fills

Array = NDArray[Any]
Points = NDArray[np.float64]  # (N, 2) x, y


@compiled
def length_and_width(mask: Mask) -> tuple[float, float]:
    """In pixels. The length follows the midline to the outline; the width is that of the widest part."""
    padded = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), np.bool_)
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            padded[y + 1, x + 1] = mask[y, x]
    depths = _squared_depths(padded)
    deepest = depths.argmax()
    radius = sqrt(depths.ravel()[deepest])
    width = 2 * radius - 0.25  # depths run between pixel centres
    body = _part_around(_without_limbs(padded, depths, (LIMB_BELOW * radius) ** 2), deepest)
    line = _axis(body, padded) if _is_straight(body, padded) else _midline(body, padded, radius)
    length = _reach(padded, line[1], line[0]) + _reach(padded, line[-2], line[-1])
    for at in range(1, len(line)):
        length += hypot(line[at, 0] - line[at - 1, 0], line[at, 1] - line[at - 1, 1])
    # A closed coil has no ends to trace, but is still as long as its area needs.
    length = max(length, len(body) / width)
    return max(length, width), min(length, width)


@compiled
def _squared_depths(mask: Mask) -> Array:
    """To the nearest false pixel of a mask with a false frame: down the columns, then along the rows."""
    height, width = mask.shape
    upright, depths = np.zeros((height, width), np.int32), np.zeros((height, width), np.int32)
    for y in range(1, height):
        for x in range(width):
            upright[y, x] = (upright[y - 1, x] + 1) * mask[y, x]
    for y in range(height - 2, 0, -1):
        for x in range(width):
            upright[y, x] = min(upright[y, x], upright[y + 1, x] + 1)
        for x in range(width):
            best, step = upright[y, x] ** 2, 1
            while step * step < best:
                best = min(best, step * step + min(upright[y, x - step], upright[y, x + step]) ** 2)
                step += 1
            depths[y, x] = best
    return depths


@compiled
def _without_limbs(mask: Mask, depths: Array, limb: float) -> Mask:
    """An opening by a disc whose squared radius is `limb`."""
    opened, reach = depths > limb, int(sqrt(limb))
    for y in range(1, mask.shape[0] - 1):
        for x in range(1, mask.shape[1] - 1):
            rim = limb < depths[y, x] <= (sqrt(limb) + 1) ** 2
            for down in range(-reach, reach + 1 if rim else -reach):
                half = int(sqrt(limb - down * down))
                for across in range(x - half, x + half + 1):
                    opened[y + down, across] = True
    return opened


@compiled
def _part_around(mask: Mask, start: int) -> Array:
    """Flat indices of the pixels joined to `start`, the nearest first. It clears them in `mask`."""
    unseen, width = mask.ravel(), mask.shape[1]
    found, count, done = np.empty(mask.size, np.int64), 1, 0
    found[0], unseen[start] = start, False
    while done < count:
        for step in (-1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1):
            found[count] = other = found[done] + step
            count += unseen[other]
            unseen[other] = False
        done += 1
    return found[:count]


@compiled
def _is_straight(body: Array, frame: Mask) -> bool:
    height, width = frame.shape
    ends = np.full((2, height), -width)  # each row's rightmost pixel, and its leftmost one mirrored
    for pixel in body:
        y, x = divmod(np.uint32(pixel), np.uint32(width))
        ends[0, y], ends[1, y] = max(ends[0, y], x), max(ends[1, y], -np.int64(x))
    hull, rows = 0.0, np.empty(height, np.int64)  # the area, with half a pixel around
    for side in ends:
        count = 0
        for y in range(height):
            if side[y] > -width:
                while count > 1:
                    a, b = rows[count - 2], rows[count - 1]
                    if (side[b] - side[a]) * (y - a) > (side[y] - side[a]) * (b - a):
                        break
                    count -= 1
                rows[count], count = y, count + 1
        for at in range(1, count):
            a, b = rows[at - 1], rows[at]
            hull += ((side[a] + side[b]) * (b - a) + hypot(side[b] - side[a], b - a)) / 2
        hull += (side[rows[0]] + side[rows[count - 1]]) / 2
    return len(body) >= STRAIGHT_ABOVE * hull


@compiled
def _axis(body: Array, frame: Mask) -> Points:
    """Two points on the principal axis, well inside the body."""
    mean_x = mean_y = xx = xy = yy = 0.0
    for pixel in body:
        y, x = divmod(np.uint32(pixel), np.uint32(frame.shape[1]))
        mean_x, mean_y, xx, xy, yy = mean_x + x, mean_y + y, xx + x * x, xy + x * y, yy + y * y
    count = len(body)
    mean_x, mean_y = mean_x / count, mean_y / count
    xx, xy, yy = xx / count - mean_x**2, xy / count - mean_x * mean_y, yy / count - mean_y**2
    angle, spread = atan2(2 * xy, xx - yy) / 2, sqrt(max((xx + yy + hypot(2 * xy, xx - yy)) / 2, 1e-6))
    right, down = spread * cos(angle), spread * sin(angle)
    return np.array(((mean_x - right, mean_y - down), (mean_x + right, mean_y + down)))


@compiled
def _distances(body: Array, frame: Mask, start: int) -> Array:
    """From the body's pixel number `start` to each of its pixels, by paths inside it."""
    width, found = frame.shape[1], np.full(frame.size, -1.0)
    for pixel in body:
        found[pixel] = np.inf
    waiting, queue = np.zeros(frame.size, np.bool_), np.empty(len(body) + 1, np.int64)
    queue[0], found[body[start]], first, last = body[start], 0, 0, 1
    while first != last:
        pixel, first = queue[first], first + 1 if first < len(body) else 0
        waiting[pixel] = False
        for way, step in enumerate((-1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1)):
            other, distance = pixel + step, found[pixel] + (1 if way < 4 else sqrt(2))
            if distance < found[other] - 1e-6:
                found[other] = distance
                if not waiting[other]:
                    waiting[other], queue[last], last = True, other, last + 1 if last < len(body) else 0
    return found[body]


@compiled
def _midline(body: Array, frame: Mask, radius: float) -> Points:
    """The centres of slices across the body, from one end to the other."""
    from_head = _distances(body, frame, len(body) - 1)
    position = (from_head - _distances(body, frame, from_head.argmax())) / 2
    start, span = position.min(), position.max() - position.min()
    sums = np.zeros((max(2, round(span / max(1.5 * radius, 4))), 3))
    for at, pixel in enumerate(body):
        y, x = divmod(np.uint32(pixel), np.uint32(frame.shape[1]))
        part = int((position[at] - start) * len(sums) / (span + 1e-6))
        sums[part, 0], sums[part, 1], sums[part, 2] = sums[part, 0] + x, sums[part, 1] + y, sums[part, 2] + 1
    line, count = np.empty((len(sums), 2)), 0
    for part in range(len(sums)):
        if sums[part, 2]:
            line[count, 0], line[count, 1] = sums[part, 0] / sums[part, 2], sums[part, 1] / sums[part, 2]
            count += 1
    if count > 1:
        return line[:count]
    return _axis(body, frame)


@compiled
def _reach(mask: Mask, inner: Array, end: Array) -> float:
    """How far the mask goes on past `end`, coming from `inner`."""
    right, down, reach = end[0] - inner[0], end[1] - inner[1], 0.0
    norm = hypot(right, down)
    if norm < 1e-9:
        return 0
    while True:
        x, y = end[0] + (reach + 0.125) * right / norm, end[1] + (reach + 0.125) * down / norm
        if not (0 < x < mask.shape[1] - 1 and 0 < y < mask.shape[0] - 1 and mask[round(y), round(x)]):
            return reach
        reach += 0.25
