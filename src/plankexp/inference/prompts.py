"""Outlining the one object that a user points at, or draws a box around."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plankexp.data.images.scans import Scan
from plankexp.geometry import Box, grow, intersect
from plankexp.instances import Instance
from plankexp.tiling import Tiling

BOX_VIEW = 256  # pixels a side, as the network sees a box with its surroundings
BOX_FILL = 0.65  # of that side, that the box spans
MAX_ENLARGEMENT = 2.5
BOX_SLACK = 0.02  # of a box's longer side: how far an outline may reach out of it
POINT_ZOOMS = (1.0, 0.4, 0.16)  # on the model's usual scale, as the object's size is unknown
COARSER_COSTS = 0.1  # of the score, for each step; from afar, a clump looks like one object
POINT_SLACK = 3  # pixels of the network's input by which a click may miss its object
CUT_WITHIN = 2  # pixels of the network's input, from the edge of a view
CUT_COSTS = 0.5


class View(NamedTuple):
    """A window of the photo, in which only `region` is searched for seeds."""

    window: Box
    tiling: Tiling
    region: Box


Search = Callable[[Sequence[View]], Iterator[list[Instance]]]  # gives the objects of each view


def outline_boxes(
    scan: Scan, boxes: Sequence[Box], tiling: Tiling | None, search: Search
) -> list[Instance | None]:
    """The object that best fills each box. Without a `tiling`, each box is seen at a scale of its own."""
    views = [_view_of_box(box, scan.size, tiling) for box in boxes]
    return [_best_in_box(found, box, scan.size) for box, found in zip(boxes, search(views))]


def _view_of_box(box: Box, size: tuple[int, int], tiling: Tiling | None) -> View:
    x0, y0, x1, y1 = box
    side = round(max(x1 - x0, y1 - y0) / BOX_FILL)
    if tiling:
        own = replace(tiling, tile=max(side, tiling.tile))
    else:
        own = Tiling(max(side, round(BOX_VIEW / MAX_ENLARGEMENT)), 0, BOX_VIEW)
    return View(_window_around(box, own.tile, size), own, box)


def _window_around(box: Box, side: int, size: tuple[int, int]) -> Box:
    """A square around the middle of `box`, moved and cut to lie on an image of `size`."""
    height, width = size
    x0, y0, x1, y1 = box
    left = max(min((x0 + x1 - side) // 2, width - side), 0)
    top = max(min((y0 + y1 - side) // 2, height - side), 0)
    return left, top, min(left + side, width), min(top + side, height)


def _best_in_box(found: Sequence[Instance], box: Box, size: tuple[int, int]) -> Instance | None:
    x0, y0, x1, y1 = box
    bounds = grow(box, round(BOX_SLACK * max(x1 - x0, y1 - y0)), size)
    best = None
    best_fit = 0.0
    for item in found:
        inside = Instance.trimmed(item.within(bounds), *bounds[:2], item.score, item.label, item.confidence)
        fit = _box_iou(inside.box, box) * inside.area / item.area * item.score**0.5
        if inside.area and fit > best_fit:
            best = inside
            best_fit = fit
    return best


def _box_iou(first: Box, second: Box) -> float:
    shared = intersect(first, second)
    if not shared:
        return 0.0
    return _area(shared) / (_area(first) + _area(second) - _area(shared))


def _area(box: Box) -> int:
    x0, y0, x1, y1 = box
    return (x1 - x0) * (y1 - y0)


def outline_at(scan: Scan, x: int, y: int, tiling: Tiling, search: Search) -> Instance | None:
    """The object under the pixel, from the scale at which the network is surest of it."""
    views = []
    for zoom in POINT_ZOOMS:
        own = replace(tiling, tile=round(tiling.tile / zoom))
        region = grow((x, y, x + 1, y + 1), round(POINT_SLACK / own.scale), scan.size)
        views.append(View(_window_around(region, own.tile, scan.size), own, region))
        if own.tile >= max(scan.size):
            break
    rated = []
    for step, (view, found) in enumerate(zip(views, search(views))):
        for item in found:
            cut_cost = CUT_COSTS if _is_cut(item, view, scan.size) else 0
            if item.within(views[0].region).any():
                rated.append((item.score - COARSER_COSTS * step - cut_cost, item))
    return max(rated, key=lambda pair: pair[0])[1] if rated else None


def _is_cut(item: Instance, view: View, size: tuple[int, int]) -> bool:
    """Whether the object may go on past the view, into more of the photo."""
    reach = grow(item.box, int(np.ceil(CUT_WITHIN / view.tiling.scale)), size)
    return intersect(reach, view.window) != reach
