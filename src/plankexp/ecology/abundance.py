"""Counts, concentrations and the size spectrum."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from plankexp.ecology.assignment import SampleAssignment
from plankexp.ecology.measures import six_digits

Counts = Mapping[str, Counter[str]]  # by image, then taxon

TOTAL = "(all)"  # the name of the row for all taxa together
BINS_PER_OCTAVE = 3  # of diameter, which makes each an octave of volume


class Concentration(NamedTuple):
    """One taxon in one sample. Volumes are in the sample table's unit."""

    sample: str
    taxon: str
    animals: int
    examined: float  # the volume
    estimate: float  # animals per unit of volume
    low: float  # the limits of its 95 % interval
    high: float


def poisson_interval(count: float) -> tuple[float, float]:
    """Return the exact (Garwood) 95 % interval for the mean of a Poisson count."""
    from scipy.special import gammaincinv  # slow to import

    low = float(gammaincinv(count, 0.025)) if count else 0
    high = float(gammaincinv(count + 1, 0.975))
    return low, high


def rates(count: int, volume: float) -> list[float]:
    """Return the volume, the concentration and its lower and upper limit, each to six digits."""
    low, high = poisson_interval(count)
    values = (volume, count / volume, low / volume, high / volume)
    return [six_digits(value) for value in values]


def pooled(counts: Counts, images: Iterable[str]) -> Counter[str]:
    """The counts of these images together, with their sum under `TOTAL`."""
    found: Counter[str] = Counter()
    for image in images:
        found.update(counts[image])
    found[TOTAL] = found.total()
    return found


def concentrations(counts: Counts, taxa: Sequence[str], samples: SampleAssignment) -> list[Concentration]:
    """Pool each sample's images. A subsample that lacks an image is left out, together with its volume."""
    volumes = samples.volumes()
    rows = []
    for sample, images in samples.images_by_sample().items():
        found = pooled(counts, images)
        volume = volumes[sample].examined
        for taxon in (*taxa, TOTAL):
            rows.append(Concentration(sample, taxon, found[taxon], *rates(found[taxon], volume)))
    return rows


def size_classes(diameters: Sequence[float]) -> Counter[int]:
    """Count the diameters in each size class. Class 0 starts at a diameter of 1."""
    classes = np.floor(BINS_PER_OCTAVE * np.log2(diameters))
    return Counter(classes.astype(int).tolist())


def size_spectrum(classes: Counter[int]) -> list[tuple[float, float, int]]:
    """The lower limit, upper limit and count of each size class, from the smallest animal to the largest."""
    if not classes:
        return []
    spectrum = []
    for index in range(min(classes), max(classes) + 1):
        lower = 2 ** (index / BINS_PER_OCTAVE)
        upper = 2 ** ((index + 1) / BINS_PER_OCTAVE)
        spectrum.append((lower, upper, classes[index]))
    return spectrum
