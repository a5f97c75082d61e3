"""The thin stretches of a body that are no limbs: a waist between two thick parts, and a long tail.

A body is traced without its thin parts, so it would end at such a stretch. These are widened first.
"""

from math import cos, radians

import cv2
import numpy as np

from plankexp._utils.typing import Array
from plankexp.geometry import Mask

LOBE_ABOVE = 0.6  # of the body's width; the tuft at the tip of an antenna is thinner
MISSED_ABOVE = 0.05  # share of a mask's thick parts; less cannot hold a lobe that matters
TAILED_ABOVE = 1.5  # length over width; what hangs from a rounder body is a tentacle
TAIL_ABOVE = 1.0  # of the body's length
ROOM_ABOVE = 1.2  # a box's diagonal over the length that was traced in it
TAIL_WITHIN = radians(30)  # of the body's axis

Pixel = tuple[int, int]  # row, column


def may_have_necks(boxes: Array, lengths: Array, widths: Array, missed: Array) -> Array:
    """A quick test for each traced mask. `missed` is the share of its thick parts that was not traced."""
    diagonals = np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T)
    is_slender = (lengths >= TAILED_ABOVE * widths) & (diagonals > (1 + TAIL_ABOVE) * TAILED_ABOVE * widths)
    has_room_for_tail = is_slender & (diagonals > ROOM_ABOVE * lengths)
    return has_room_for_tail | (missed > MISSED_ABOVE)


def with_wide_necks(mask: Mask, limb_share: float) -> Mask | None:
    """A padded copy in which waists and tails are too wide to be limbs, or None if there are none.

    A limb is thinner than `limb_share` of the body's width.
    """
    mask = np.pad(mask, 1)
    depths = np.asarray(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5))
    limb = limb_share * float(depths.max())  # a radius
    count, cores = cv2.connectedComponents((depths > limb).view(np.uint8))
    start = _deepest(depths)
    ends = _lobes(depths, cores, count, start)
    ends += _tail_tips(mask, cores == cores[start], limb, width=2 * float(depths[start]))
    if not ends:
        return None
    radius = int(limb) + 2
    widened = np.pad(mask, radius)
    for path in _paths(depths, start, ends):
        corners = path[:-radius, ::-1] + radius  # the line's round end makes up for the pixels left off
        cv2.polylines(widened.view(np.uint8), [corners.astype(np.int32)], False, (1,), 2 * radius)
    return widened


def _deepest(depths: Array) -> Pixel:
    return divmod(int(depths.argmax()), depths.shape[1])


def _lobes(depths: Array, cores: Array, count: int, start: Pixel) -> list[Pixel]:
    """A pixel in each thick part, except for the part that holds `start`."""
    if count <= 2:  # the water and one core
        return []
    rows, columns = np.nonzero(depths >= LOBE_ABOVE * depths[start])
    labels, firsts = np.unique(cores[rows, columns], return_index=True)
    others = firsts[labels != cores[start]]
    return list(zip(rows[others].tolist(), columns[others].tolist()))


def _tail_tips(mask: Mask, core: Mask, limb: float, width: float) -> list[Pixel]:
    """At each end of the body, the furthest pixel, if it lies along the axis and a body's length away."""
    inside = np.argwhere(core)
    _, axes = np.linalg.eigh(np.cov(inside.T, bias=True))
    length = np.ptp(inside @ axes[:, 1]) + 2 * limb  # the core lies that far inside the outline
    if length < TAILED_ABOVE * width:
        return []
    pixels = np.argwhere(mask)
    offsets = pixels - inside.mean(0)
    tips = []
    for direction in (axes[:, 1], -axes[:, 1]):
        along = offsets @ direction
        tip = along.argmax()
        is_long = along[tip] > (0.5 + TAIL_ABOVE) * length
        is_in_line = along[tip] > cos(TAIL_WITHIN) * np.linalg.norm(offsets[tip])
        if is_long and is_in_line:
            row, column = pixels[tip].tolist()
            tips.append((row, column))
    return tips


def _paths(depths: Array, start: Pixel, ends: list[Pixel]) -> list[Array]:
    """For each end that the mask joins to `start`, the pixels (N, 2) of a path along its middle."""
    from skimage.graph import MCP_Geometric  # slow to import, and few masks need it

    costs = np.where(depths > 0, 1 / depths.clip(min=1), np.inf)
    search = MCP_Geometric(costs)
    totals, _ = search.find_costs([start], ends)
    return [np.array(search.traceback(end)) for end in ends if np.isfinite(totals[end])]
