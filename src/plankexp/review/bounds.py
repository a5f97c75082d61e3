"""Where, and between which sizes, objects are counted on one photo."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from skimage.measure import points_in_poly

from plankexp._utils.typing import Array
from plankexp.review.decisions import Area, SizeLimits
from plankexp.review.job import Photo
from plankexp.review.outlines import Outline

OUTSIDE = "outside the counting region"
IGNORED = "in an ignored area"
TOO_SMALL = "below the size limit"
TOO_LARGE = "above the size limit"
SHARE_GRID = 1000  # points along each side of a photo, from which the counted share is found


@dataclass(frozen=True)
class Bounds:
    region: Area | None = None  # with none, the whole photo is counted
    ignored: tuple[Area, ...] = ()
    sizes: SizeLimits = field(default_factory=SizeLimits)

    @classmethod
    def of(cls, photo: Photo, areas: Sequence[Area], sizes: SizeLimits) -> "Bounds":
        region = None
        ignored: tuple[Area, ...] = ()
        for area in areas:
            if area.photo not in (None, photo.digest):
                continue
            if area.purpose == "count":
                region = area if area.corners else None
            else:
                ignored = (*ignored, area) if area.corners else ()
        return cls(region, ignored, sizes)

    @property
    def areas(self) -> tuple[Area, ...]:
        return (self.region, *self.ignored) if self.region else self.ignored

    def holds(self, points: Array) -> Array:
        """Whether each of the (N, 2) points x, y lies where objects are counted."""
        return self._in_region(points) & ~self._in_ignored_area(points)

    def share(self, size: tuple[int, int]) -> float:
        """The share of a photo of `size` (height, width) in which objects are counted."""
        if not self.areas:
            return 1.0
        height, width = size
        steps = (np.arange(SHARE_GRID) + 0.5) / SHARE_GRID
        grid = np.stack(np.meshgrid(steps * width, steps * height), axis=-1)
        return float(self.holds(grid.reshape(-1, 2)).mean())

    def exclusions(self, outlines: Sequence[Outline], um_per_px: float | None) -> list[str]:
        """For each outline, why it is not counted, or an empty text. The middle of its box decides."""
        reasons = np.full(len(outlines), "", object)
        if self == Bounds() or not outlines:
            return reasons.tolist()
        pixel_size = um_per_px if self.sizes.unit == "um" else 1
        if pixel_size:
            areas = np.array([outline.area for outline in outlines])
            diameters = 2 * np.sqrt(areas / np.pi) * pixel_size
            reasons[diameters < (self.sizes.smallest or 0)] = TOO_SMALL
            reasons[diameters > (self.sizes.largest or np.inf)] = TOO_LARGE
        centres = np.array([outline.centre for outline in outlines]).reshape(-1, 2)
        reasons[self._in_ignored_area(centres)] = IGNORED
        reasons[~self._in_region(centres)] = OUTSIDE
        return reasons.tolist()

    def _in_region(self, points: Array) -> Array:
        return points_in_poly(points, self.region.corners) if self.region else np.ones(len(points), bool)

    def _in_ignored_area(self, points: Array) -> Array:
        inside = np.zeros(len(points), bool)
        for area in self.ignored:
            inside |= points_in_poly(points, area.corners)
        return inside
