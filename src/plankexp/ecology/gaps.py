"""A mask's holes filled and its gaps bridged, so that a body can be traced from end to end."""

from itertools import compress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from plankexp._utils.compiled import compiled
from plankexp._utils.typing import Array
from plankexp.ecology.packed import PackedMasks
from plankexp.geometry import Mask, thickness

SPECK_BELOW = 0.01  # of the mask's area
COMPACT_ABOVE = 0.9  # share of its convex hull that an outline fills
PINHOLE = 5  # pixels across
PINHOLE_AREA = 40  # pixels; a hole no larger than this is never the eye of a coil

Contour = NDArray[Any]


def solid_masks(masks: PackedMasks) -> PackedMasks:
    """A copy without holes and gaps. Nearly all masks need at most their pinholes filled, which is quick."""
    solid = PackedMasks(masks.boxes, masks.pixels.copy())
    is_solid = _fill_all_pinholes(solid.pixels, solid.starts, solid.boxes)
    for index in np.flatnonzero(~is_solid).tolist():
        mask = solid[index].mask
        mask[:] = _repaired(mask)
    return solid


@compiled
def _fill_all_pinholes(pixels: Array, starts: Array, boxes: Array) -> Array:
    """Returns for each mask whether it is now one part without holes."""
    is_solid = np.empty(len(boxes), np.bool_)
    for index in range(len(boxes)):
        height = boxes[index, 3] - boxes[index, 1]
        mask = pixels[starts[index] : starts[index + 1]].reshape(height, -1)
        is_solid[index] = _is_solid(mask)
        if not is_solid[index]:
            _fill_pinholes(mask)
            is_solid[index] = _is_solid(mask)
    return is_solid


@compiled
def _runs(mask: Mask, value: bool) -> Array:
    """(N, 3): the row, start and stop of each stretch of pixels that have `value`."""
    height, width = mask.shape
    runs = np.empty((height * (width // 2 + 1), 3), np.int32)
    edges = np.empty(width + 2, np.int32)
    count = 0
    for y in range(height):
        found = 0
        before = not value
        for x in range(width):
            # Each pixel is written down, but only one at an edge is kept. That spares a slow branch.
            edges[np.uintp(found)] = x
            found += 1 if mask[y, x] != before else 0
            before = mask[y, x]
        edges[found] = width
        for edge in range(0, found, 2):
            runs[count, 0] = y
            runs[count, 1] = edges[edge]
            runs[count, 2] = edges[edge + 1]
            count += 1
    return runs[:count]


@compiled
def link_runs(runs: Array, slack: int) -> tuple[Array, int]:
    """For each run, the first run of its part; and how many links there are between runs.

    Runs in neighbouring rows are linked if they share a column. With a `slack` of 1, a corner is enough.
    """
    parents = np.arange(len(runs))
    links = 0
    above = 0
    for run in range(len(runs)):
        row_above = runs[run, 0] - 1
        start = runs[run, 1] - slack
        stop = runs[run, 2] + slack
        while runs[above, 0] < row_above or (runs[above, 0] == row_above and runs[above, 2] <= start):
            above += 1
        other = above
        while runs[other, 0] == row_above and runs[other, 1] < stop:
            first = _root(parents, other)
            second = _root(parents, run)
            parents[max(first, second)] = min(first, second)
            links += 1
            other += 1
    for run in range(len(runs)):
        parents[run] = parents[parents[run]]
    return parents, links


@compiled
def _root(parents: Array, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@compiled
def _is_solid(mask: Mask) -> bool:
    """Whether it is one part without holes. Its runs are then linked as a tree, with no loop."""
    runs = _runs(mask, True)
    parts, links = link_runs(runs, 1)
    return links == len(runs) - 1 and parts.max() == 0


@compiled
def _fill_pinholes(mask: Mask) -> None:
    height, width = mask.shape
    water = _runs(mask, False)
    pools, _ = link_runs(water, 0)
    areas = np.zeros(len(water), np.int64)
    for run in range(len(water)):
        y, start, stop = water[run]
        is_outside = y == 0 or y == height - 1 or start == 0 or stop == width
        areas[pools[run]] += PINHOLE_AREA + 1 if is_outside else stop - start
    for run in range(len(water)):
        if areas[pools[run]] <= PINHOLE_AREA:
            y, start, stop = water[run]
            mask[y, start:stop] = True


def _repaired(mask: Mask) -> Mask:
    outlines, holes = _contours(mask)
    if len(outlines) > 1:
        mask = _bridged(mask)
        outlines, holes = _contours(mask)
    return _filled(mask, outlines, holes) if holes else mask


def _bridged(mask: Mask) -> Mask:
    """The parts join the largest one, nearest first. A part further away than it is long is left out."""
    _, numbered, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    labels = np.asarray(numbered, np.int32)
    areas = stats[1:, cv2.CC_STAT_AREA]
    lengths = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1)
    largest = int(areas.argmax()) + 1
    waiting = [False, *(areas >= SPECK_BELOW * areas.sum())]  # by label
    waiting[largest] = False
    body = labels == largest
    while any(waiting):
        from_body = _distances(body)
        candidates = np.where(np.array(waiting)[labels], from_body, np.inf)
        label = labels.flat[candidates.argmin()]
        gap = candidates.min()
        waiting[label] = False
        if gap <= lengths[label]:
            part = labels == label
            reach = gap + 1.5 + thickness(part) / 4  # far enough to take in a rounded end
            end_of_part = part & (from_body <= reach)
            end_of_body = body & (_distances(part) <= reach)
            facing = cv2.findNonZero((end_of_part | end_of_body).view(np.uint8))
            body = _painted(body | part, [cv2.convexHull(facing)])
    return body


def _filled(mask: Mask, outlines: list[Contour], holes: list[Contour]) -> Mask:
    """Only the eye of a coil stays open: it is wider than the body around it."""
    areas = np.array([cv2.contourArea(hole) for hole in holes])
    widths = 4 * areas / [cv2.arcLength(hole, True) for hole in holes]  # of a round hole, its diameter
    outline = max(outlines, key=cv2.contourArea)
    whole_area = cv2.contourArea(outline)
    is_compact = whole_area >= COMPACT_ABOVE * cv2.contourArea(cv2.convexHull(outline))
    if widths.max() <= PINHOLE or (is_compact and areas.sum() < whole_area / 2):
        return _painted(mask, holes)
    # Small holes make the body seem thin, so filling them may show larger ones to be holes too.
    is_open = np.ones(len(holes), bool)
    while is_open.any():
        body_width = 2 * thickness(mask[::2, ::2])  # near enough, in a quarter of the time
        narrow = is_open & (widths <= body_width)
        if not narrow.any():
            break
        mask = _painted(mask, list(compress(holes, narrow)))
        is_open &= ~narrow
    return mask


def _contours(mask: Mask) -> tuple[list[Contour], list[Contour]]:
    """The contours around its parts, and those around its holes."""
    contours, links = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    is_hole = links[0, :, 3] >= 0
    return list(compress(contours, ~is_hole)), list(compress(contours, is_hole))


def _painted(mask: Mask, contours: list[Contour]) -> Mask:
    """A copy of the mask in which the contours are filled."""
    canvas = mask.copy()
    cv2.fillPoly(canvas.view(np.uint8), contours, (1,))
    return canvas


def _distances(targets: Mask) -> NDArray[np.float32]:
    """From each pixel to the nearest true one."""
    return np.asarray(cv2.distanceTransform((~targets).view(np.uint8), cv2.DIST_L2, 5), np.float32)
