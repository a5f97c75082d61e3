"""An animal's length along its body, however it bends, and without its antennae."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.graph import MCP_Geometric

from plankexp.data.images import resize
from plankexp.instances import Mask

LIMB_BELOW = 0.3  # of the body's width
STRAIGHT_ABOVE = 0.9  # share of its convex hull that the body fills
TRACED_RADIUS = 6  # pixels; a thicker body is traced on a reduced copy

Points = NDArray[np.float64]  # (N, 2) x, y


def length_and_width(mask: Mask) -> tuple[float, float]:
    """In pixels. The length follows the midline to the outline; the width is that of the widest part."""
    mask = np.pad(mask, 1)
    depth = _depth(mask)
    radius = float(depth.max())
    width = 2 * radius - 0.25  # depths run between pixel centres
    body = _body(depth, radius)
    line = _axis(body) if _is_straight(body) else _midline(body, radius)
    along = float(np.linalg.norm(np.diff(line, axis=0), axis=1).sum())
    length = along + _reach(mask, line[1], line[0]) + _reach(mask, line[-2], line[-1])
    # A closed coil has no ends to trace, but is still as long as its area needs.
    length = max(length, np.count_nonzero(body) / width)
    return max(length, width), min(length, width)


def _depth(mask: Mask) -> NDArray[Any]:
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _body(depth: NDArray[Any], radius: float) -> Mask:
    """The part around the deepest point that is left once the limbs are opened away."""
    limb = LIMB_BELOW * radius
    opened = (_depth(depth <= limb) <= limb) & (depth > 0)
    parts = cv2.connectedComponents(opened.view(np.uint8))[1]
    return parts == parts.flat[depth.argmax()]


def _is_straight(body: Mask) -> bool:
    hull = cv2.convexHull(cv2.findNonZero(body.view(np.uint8)))
    return np.count_nonzero(body) >= STRAIGHT_ABOVE * (cv2.contourArea(hull) + cv2.arcLength(hull, True) / 2)


def _axis(body: Mask) -> Points:
    """Two points on the principal axis, well inside the body."""
    points = np.argwhere(body)[:, ::-1].astype(float)
    centre = points.mean(0)
    spreads, directions = np.linalg.eigh((points - centre).T @ (points - centre) / len(points))
    return centre + np.outer([-1, 1], directions[:, 1]) * max(np.sqrt(spreads[1]), 1e-3)


def _midline(body: Mask, radius: float) -> Points:
    """The centres of slices across the body, from one end to the other."""
    small = resize(body.astype(np.float32), min(1, TRACED_RADIUS / radius)) > 0.3
    stretch = np.divide(body.shape, small.shape)[::-1]
    paths = MCP_Geometric(np.where(small, 1.0, -1.0))
    pixels = np.argwhere(small)

    def distances(start: Any) -> NDArray[Any]:
        return np.nan_to_num(paths.find_costs([pixels[start]])[0][small], posinf=-1)

    from_head = distances(distances(_depth(small)[small].argmax()).argmax())
    reached = from_head >= 0
    position = (from_head - distances(from_head.argmax()))[reached] / 2
    count = max(2, round(np.ptp(position) / max(1.5 * radius / stretch.mean(), 4)))
    part = ((position - position.min()) * count / (np.ptp(position) + 1e-6)).astype(int)
    sizes = np.bincount(part)
    sums = np.stack([np.bincount(part, along) for along in pixels[reached].T[::-1]], axis=1)
    line = (sums[sizes > 0] / sizes[sizes > 0, None] + 0.5) * stretch - 0.5
    return line if len(line) > 1 else _axis(body)


def _reach(mask: Mask, inner: NDArray[Any], end: NDArray[Any]) -> float:
    """How far the mask goes on past `end`, coming from `inner`."""
    direction = (end - inner) / max(float(np.linalg.norm(end - inner)), 1e-9)
    steps = np.arange(0.125, np.hypot(*mask.shape), 0.25)
    columns, rows = (end + steps[:, None] * direction).round().clip(0, np.subtract(mask.shape, 1)[::-1]).T
    return 0.25 * int(mask[rows.astype(int), columns.astype(int)].argmin())
