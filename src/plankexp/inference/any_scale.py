"""Choosing the scale for a model that has no magnification of its own, such as the ready model."""

from collections.abc import Callable

import numpy as np

from plankexp.data.images.scans import Scan
from plankexp.geometry import thickness
from plankexp.instances import Instances
from plankexp.tiling import Tiling

FIRST_LOOK = 1024  # pixels along the longer side; a smaller image is first seen as it is
SURE_FROM = 0.5  # score
THIN_BELOW = 5.5  # pixels of the network's input
MOST_THIN = 0.2  # of the objects' summed length
HINTED_LENGTH = 80  # pixels of the network's input, for an animal of the length that the user gives
MAX_ENLARGEMENT = 2.5

Outliner = Callable[[Scan, Tiling], Instances]


def outline_at_best_scale(
    scan: Scan, trained: Tiling, outline: Outliner, animal_length: float | None
) -> tuple[Instances, Tiling]:
    """Starts from afar, and doubles the scale for as long as the objects look thin or none is seen.

    Each look has four times the tiles of the one before, so the earlier ones add about a third to the time.
    """
    if animal_length:
        tiling = _at_scale(trained, min(HINTED_LENGTH / animal_length, MAX_ENLARGEMENT))
        return outline(scan, tiling), tiling
    scale = min(FIRST_LOOK / max(scan.size), 1)
    while True:
        tiling = _at_scale(trained, scale)
        found = outline(scan, tiling)
        if scale == 1 or not _needs_a_closer_look(found.above(SURE_FROM), scale):
            return found, tiling
        scale = min(2 * scale, 1)


def _at_scale(trained: Tiling, scale: float) -> Tiling:
    return Tiling(round(trained.size / scale), round(trained.overlap * trained.scale / scale), trained.size)


def _needs_a_closer_look(found: Instances, scale: float) -> bool:
    """Objects count by their length, so that specks of dust do not decide."""
    if not len(found):
        return True
    lengths = np.array([np.hypot(*item.mask.shape) for item in found])
    is_thin = np.array([scale * thickness(item.mask) < THIN_BELOW for item in found])
    return lengths[is_thin].sum() > MOST_THIN * lengths.sum()
