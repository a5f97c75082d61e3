"""What the planner needs to know of each sprite, without its pixels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from plankexp._utils.typing import Array
from plankexp.geometry import thickness
from plankexp.pci.sprites import Sprite

OUTLINE_POINTS = 96


class Shapes(NamedTuple):
    """N sprites, in their own pixels."""

    corner: Array  # (N, 2) in the crop that it came from
    centre: Array  # (N, 2) of the mask
    axis: Array  # (N, 2) unit vector along the body
    thickness: Array  # (N,)
    area: Array  # (N,)
    outline: Array  # (N, P, 2) evenly spaced
    tangent: Array  # (N, P, 2) of the smoothed outline; all run the same way round
    along: Array  # (N, P) from -1 at one end of the body to 1 at the other
    to_bounds: Array  # (N, 2, 3) takes the smallest rectangle around the sprite to the (-1, 1) square

    @classmethod
    def of(cls, sprites: Sequence[Sprite]) -> "Shapes":
        return cls(*(np.array(column) for column in zip(*map(_shape, sprites))))


def _shape(sprite: Sprite) -> tuple[Any, ...]:
    """The fields of `Shapes` for one sprite."""
    mask = sprite.pixels[..., 3] > 0.5
    body = np.argwhere(mask)[:, ::-1] + 0.5
    centre = body.mean(0)
    width = thickness(mask)
    scatter = (body - centre).T @ (body - centre)
    axis = np.linalg.eigh(scatter).eigenvectors[:, -1]

    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    points = max(contours, key=len)[:, 0] + 0.5
    smoothing = min(width, len(points) / 16) + 0.5
    tangents = gaussian_filter1d(points, smoothing, axis=0, order=1, mode="wrap")
    chosen = np.arange(OUTLINE_POINTS) * len(points) // OUTLINE_POINTS
    outline = points[chosen]

    along = outline @ axis
    along = 2 * (along - along.min()) / max(np.ptp(along), 1e-6) - 1
    return sprite.corner, centre, axis, width, len(body), outline, tangents[chosen], along, _to_bounds(sprite)


def _to_bounds(sprite: Sprite) -> Array:
    support = np.asarray(sprite.pixels.any(2), np.uint8)
    centre, sides, degrees = cv2.minAreaRect(cv2.findNonZero(support))
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    half_sides = np.array(sides)[:, None] / 2 + 1.5  # with room for interpolation
    linear = np.array([[cos, sin], [-sin, cos]]) / half_sides
    return np.column_stack([linear, -linear @ (np.array(centre) + 0.5)])
