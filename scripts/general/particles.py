"""One form for every particle, real or drawn: the share of the light that it absorbs, and its mask."""

from typing import NamedTuple

import cv2
import numpy as np

from plankexp.data.cutouts import Individual
from plankexp.data.taxonomy import Taxon
from plankexp.pci.sprites import contrast_of, water_behind

WATER = 200  # the grey level on which particles are stored
FAINTEST = 0.35  # share of the light that the darker parts of a particle absorb
OBJECT = Taxon("object")
# How much each absorbs of red, green and blue.
PIGMENTS = (
    (1, 1, 1),
    (1, 1, 1),
    (0.7, 1, 1.5),
    (0.95, 0.6, 1.5),
    (0.4, 0.6, 1.8),
    (1.4, 0.8, 0.9),
    (0.6, 1.3, 1.1),
)


class Particle(NamedTuple):
    absorbed: np.ndarray  # (height, width, 3); below 0 where it is brighter than the water
    mask: np.ndarray

    @classmethod
    def of(cls, individual):
        water = water_behind(individual, np.median(individual.pixels[~individual.mask], axis=0))
        return cls(-contrast_of(individual, water), individual.mask)

    def individual(self):
        pixels = (WATER * (1 - self.absorbed)).round().clip(0, 255).astype(np.uint8)
        return Individual(pixels, self.mask, OBJECT)

    def resized(self, across, down):
        size = np.maximum(np.multiply(self.mask.shape[::-1], (across, down)).round().astype(int), 1)
        method = cv2.INTER_AREA if max(across, down) < 1 else cv2.INTER_LINEAR
        cover = cv2.resize(self.mask.astype(np.float32), size, interpolation=method)
        return Particle(cv2.resize(self.absorbed, size, interpolation=method), cover >= 0.5)

    def clearly_seen(self):
        """`pci.optics` makes particles fainter, and one that starts faint would be labelled but invisible."""
        darkest = np.quantile(self.absorbed[self.mask], 0.9)
        return self._replace(absorbed=self.absorbed * np.clip(FAINTEST / max(darkest, 0.01), 1, 4))

    def stained(self, pigment):
        return self._replace(absorbed=self.absorbed * np.asarray(pigment, np.float32))


def log_uniform(rng, least, most):
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def smooth_noise(rng, shape, grain):
    """Noise with a standard deviation near 1, whose blotches are about `grain` pixels wide."""
    knots = [int(side / grain) + 2 for side in shape]
    return cv2.resize(rng.standard_normal(knots, np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)
