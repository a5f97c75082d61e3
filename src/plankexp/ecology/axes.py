"""The axes of an object's ellipse, and its Feret diameter. docs/predicting.md defines them."""

from math import sqrt

import cv2
import numpy as np

from plankexp._utils.typing import Array
from plankexp.ecology.measures import Measures, six_digits
from plankexp.geometry import Mask

AXES = ("major_axis", "minor_axis", "feret")
AXIS_COLUMNS = tuple(f"{name}_px" for name in AXES)
PHYSICAL_AXIS_COLUMNS = tuple(f"{name}_um" for name in AXES)
# From a pixel's centre to the middles of its sides, through which the outline runs.
PIXEL_SIDES = np.array([[0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]], np.float32)


def measure_axes(mask: Mask, um_per_px: float | None = None) -> Measures:
    """`AXIS_COLUMNS` and, with a calibration, `PHYSICAL_AXIS_COLUMNS`."""
    pixels = np.ascontiguousarray(mask).view(np.uint8)
    sizes = (*_ellipse_axes(pixels), _feret_diameter(pixels))
    measures = {name: round(size, 2) for name, size in zip(AXIS_COLUMNS, sizes)}
    if um_per_px:
        measures |= {name: six_digits(size * um_per_px) for name, size in zip(PHYSICAL_AXIS_COLUMNS, sizes)}
    return measures


def _ellipse_axes(pixels: Array) -> tuple[float, float]:
    """The full axes of the ellipse that has the same second moments as the mask."""
    moments = cv2.moments(pixels, binaryImage=True)
    area = moments["m00"]
    mean_variance = (moments["mu20"] + moments["mu02"]) / (2 * area)
    half_difference = sqrt((moments["mu20"] - moments["mu02"]) ** 2 + 4 * moments["mu11"] ** 2) / (2 * area)
    along = mean_variance + half_difference
    across = max(mean_variance - half_difference, 0)
    return 4 * sqrt(along), 4 * sqrt(across)


def _feret_diameter(pixels: Array) -> float:
    """The longest distance between two points of the outline."""
    contours, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outer_pixels = cv2.convexHull(np.concatenate(contours)).astype(np.float32)  # (N, 1, 2)
    corners = cv2.convexHull((outer_pixels + PIXEL_SIDES).reshape(-1, 2))  # (M, 1, 2)
    offsets = corners - corners.transpose(1, 0, 2)
    return sqrt(np.square(offsets).sum(axis=2).max())
