"""Individuals and backgrounds, from crops with masks or from annotated community images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from plankexp.data.images import Image
from plankexp.data.taxonomy import Taxon
from plankexp.instances import Box, Instance, Instances, Mask, grow, overlapping_pairs, slices

MAX_SHARED = 0.05  # of an animal's area; beyond this its cut-out would show another animal's body
BORDER_PX = 1  # annotation tools stop outlines up to a pixel short of the border


@dataclass(frozen=True, eq=False)
class Individual:
    """A crop, and the mask of its one animal."""

    pixels: Image
    mask: Mask
    taxon: Taxon

    @cached_property
    def thickness(self) -> float:
        return thickness(self.mask)

    @cached_property
    def length(self) -> float:
        """Pixels across the smallest circle around the animal."""
        return 2 * cv2.minEnclosingCircle(cv2.findNonZero(self.mask.view(np.uint8)))[1] + 1


def thickness(mask: Mask) -> float:
    """Pixels across the widest part of the body."""
    return 2 * float(cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5).max())


def halo_width(body_thickness: float) -> int:
    """Pixels that an animal's blurred edge or phase halo reaches past its outline."""
    return int(np.clip(round(0.4 * body_thickness), 3, 12))


def dilate(mask: Mask, radius: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    return cv2.dilate(np.ascontiguousarray(mask).view(np.uint8), disc) > 0


def fill_smoothly(pixels: Image, hole: Mask) -> Image:
    """Float pixels whose `hole` is interpolated from around it, coarse to fine."""
    known = (~hole).astype(np.float32)[..., None]
    levels = [np.dstack([pixels.astype(np.float32) * known, known])]
    while max(levels[-1].shape[:2]) > 1:
        levels.append(cv2.pyrDown(levels[-1]))
    filled = pixels[~hole].mean(0)[None, None]
    for level in reversed(levels):
        coarse = cv2.resize(filled.astype(np.float32), level.shape[1::-1])
        weight = level[..., 3:]
        trust = np.minimum(2 * weight, 1)
        filled = trust * level[..., :3] / np.maximum(weight, 1e-6) + (1 - trust) * coarse
    return filled


def erase(image: Image, animals: Sequence[Instance]) -> Image:
    """`image` with the animals and their halos replaced by water of the same shade and grain."""
    hole = np.zeros(image.shape[:2], bool)
    windows = []
    for animal in animals:
        halo = halo_width(thickness(animal.mask))
        windows.append(grow(animal.box, 3 * halo, image.shape))
        hole[slices(windows[-1])] |= dilate(animal.within(windows[-1]), halo)
    water = image.copy()
    rng = np.random.default_rng(0)
    for window in windows:
        patch, gap = water[slices(window)], hole[slices(window)]
        if gap.any() and not gap.all():
            filled = fill_smoothly(patch, gap)[gap] + _grain(patch, gap, rng)
            patch[gap] = filled.round().clip(0, 255)
            gap[:] = False
    # An animal with no water around it: only the rest of the image can stand in.
    water[hole] = np.median(image[::4, ::4], axis=(0, 1)) if hole.any() else 0
    return water


def _grain(patch: Image, gap: Mask, rng: np.random.Generator) -> Image:
    """Sensor noise for the gap, drawn from the quieter pixels around it."""
    detail = (patch.astype(np.float32) - cv2.medianBlur(patch, 5))[~gap]
    strength = np.abs(detail).max(1)
    quiet = detail[strength <= np.quantile(strength, 0.9)]
    return quiet[rng.integers(len(quiet), size=int(gap.sum()))]


def touches_border(box: Box, size: tuple[int, int]) -> bool:
    return min(box[0], box[1], size[1] - box[2], size[0] - box[3]) <= BORDER_PX


def cut_out(
    image: Image, water: Image, animals: Instances, crowds: Instances, taxa: Sequence[Taxon]
) -> list[tuple[Individual, bool]]:
    """Each animal clear of the border, its neighbours painted over with `water`, and whether it is clean.

    A clean animal shares next to none of its own pixels with another.
    """
    everything = Instances(animals.size, animals.objects + crowds.objects)
    halos = [halo_width(thickness(item.mask)) for item in everything]
    windows = [grow(item.box, 2 * halo, image.shape) for item, halo in zip(everything, halos)]
    neighbours: list[list[int]] = [[] for _ in everything]
    for i, j in overlapping_pairs(np.array(windows).reshape(-1, 4)):
        neighbours[i].append(j)
        neighbours[j].append(i)
    cuts = []
    for animal, window, nearby in zip(animals, windows, neighbours):
        if touches_border(animal.box, animals.size):
            continue
        mask, pixels = animal.within(window), image[slices(window)].copy()
        shared = np.zeros_like(mask)
        for index in nearby:
            other = everything[index].within(window)
            shared |= other & mask
            covered = other | (dilate(other, halos[index]) & ~dilate(mask, 1))
            pixels[covered & ~mask] = water[slices(window)][covered & ~mask]
        clean = shared.sum() <= MAX_SHARED * mask.sum()
        cuts.append((Individual(pixels, mask, taxa[animal.label]), bool(clean)))
    return cuts
