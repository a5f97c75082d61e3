"""Real particles, cut out of public crops by their contrast. Their masks are model-labelled."""

from collections import defaultdict

import cv2
import numpy as np

from general.particles import Particle
from plankexp.cutting.judging import RoughCut
from plankexp.cutting.shapes import border_contact
from plankexp.data.cutouts import Individual
from plankexp.data.images import list_images, read_image, resize
from plankexp.data.taxonomy import UNNAMED, Taxon
from plankexp.geometry import dilate

MIN_CLARITY = 0.76
MAX_CONTACT = 0.08
MAX_LEFT_OUT = 0.12  # of the crop's strong contrast, that may lie outside the mask
MAX_SIDE = 480  # pixels
DARK_FIELD_BELOW = 60  # grey levels


def cut_taxa(folder, most, rng):
    """Yields the trusted particles of each subfolder, from up to `most` of its crops."""
    by_taxon = defaultdict(list)
    for path in list_images(folder):
        by_taxon[path.parent].append(path)
    for paths in by_taxon.values():
        cuts = [_cut(read_image(path)) for path in rng.permutation(paths)[:most]]
        if particles := [cut for cut in cuts if cut is not None]:
            yield particles


def _cut(crop):
    rough = RoughCut.of(resize(crop, min(1, MAX_SIDE / max(crop.shape))))
    pixels = rough.frame.pixels
    mask = rough.cut.mask
    if rough.cut.clarity < MIN_CLARITY or border_contact(rough.frame.to_crop(mask)) > MAX_CONTACT:
        return None
    water = np.median(pixels[~mask])
    if water < DARK_FIELD_BELOW:
        pixels = 254 - pixels.clip(max=254)  # as a negative, it absorbs light as the others do
        water = 254 - water
    contrast = cv2.blur(water - pixels.mean(2), (3, 3))
    strong = contrast > 0.35 * np.quantile(contrast[mask], 0.75)
    if (strong & ~dilate(mask, 2)).sum() > MAX_LEFT_OUT * strong.sum():
        return None
    return Particle.of(Individual(pixels, mask, Taxon(UNNAMED)))
