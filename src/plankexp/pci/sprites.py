"""An individual in the form that is warped and pasted: three colour channels and its mask, all 0 outside."""

import cv2
import numpy as np

from plankexp.data.cutouts import Individual, dilate, fill_smoothly, halo_width
from plankexp.data.images import Image


def opaque_sprite(individual: Individual) -> Image:
    """Colour multiplied by the mask, so that warping leaves no dark fringe."""
    mask = individual.mask[..., None].astype(np.float32)
    return np.dstack([individual.pixels * mask / 255, mask])


def translucent_sprite(individual: Individual, water: Image) -> Image:
    """The animal's effect on the light, halo included.

    Below 0, the share of light that it absorbs; above 0, the light that it adds. A plain ratio to the
    water would blow up in dark field.
    """
    pixels = individual.pixels.astype(np.float32)
    contrast = (pixels - water) / np.where(pixels < water, np.maximum(water, 1), 255)
    distance = cv2.distanceTransform((~individual.mask).view(np.uint8), cv2.DIST_L2, 5)
    reach = halo_width(individual.thickness) + 1 if _shows_water(individual) else 1e-3
    fade = np.clip(2 * (1 - distance / reach), 0, 1)
    return np.dstack([contrast * fade[..., None], individual.mask]).astype(np.float32)


def water_behind(individual: Individual, typical: Image) -> Image:
    """What the crop would show without its animal; the `typical` colour if its water was blanked out."""
    if not _shows_water(individual):
        return np.broadcast_to(typical, individual.pixels.shape)
    hole = dilate(individual.mask, halo_width(individual.thickness))
    hole = individual.mask if hole.mean() > 0.95 else hole
    # A well's wall or debris beside the animal is not its water. Water is what resembles the half of
    # the surround that is nearest to the typical level.
    level = individual.pixels.mean(2)
    oddness = np.abs(level[~hole] - typical.mean())
    reference = np.quantile(level[~hole][oddness <= np.median(oddness)], 0.5, method="lower")
    return fill_smoothly(individual.pixels, hole | (np.abs(level - reference) > 0.3 * reference + 5))


def _shows_water(individual: Individual) -> bool:
    outside = individual.pixels[~dilate(individual.mask, 1)]
    return bool(len(outside)) and not any((outside == blank).all() for blank in (0, 255))
