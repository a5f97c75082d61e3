"""The normalised size spectrum: the biovolume in each size class, divided by the width of the class."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log2
from pathlib import Path
from typing import NamedTuple

from plankexp._utils.files import write_csv
from plankexp.ecology.abundance import TOTAL
from plankexp.ecology.measures import six_digits
from plankexp.ecology.tallies import Tallies


class SizeClass(NamedTuple):
    """The animals of one sample whose biovolume is at least `low`, and below twice that."""

    low: float
    high: float
    animals: int
    biovolume: float  # their sum
    normalised: float  # that sum over the width of the class, and over the examined volume if it is known


@dataclass
class Spectrum:
    by_sample: dict[str, list[SizeClass]]  # without volumes of water, all images are one sample, `TOTAL`
    size_unit: str  # um3 or px3
    volume_unit: str | None

    @classmethod
    def of(cls, tallies: Tallies, calibrated: bool) -> "Spectrum":
        """If any image is `calibrated`, a sample with animals that are not has no spectrum."""
        size_unit = "um3" if calibrated else "px3"
        column = f"biovolume_{size_unit}"
        samples = tallies.samples
        if not samples.unit:
            sizes = [row[column] for row in tallies.animals_in(tallies.animals) if column in row]
            return cls({TOTAL: octave_classes(sizes)}, size_unit, None)
        volumes = samples.volumes()
        by_sample = {}
        for sample, images in samples.images_by_sample().items():
            animals = tallies.animals_in(images)
            if all(column in row for row in animals):
                by_sample[sample] = octave_classes([row[column] for row in animals], volumes[sample].examined)
        return cls(by_sample, size_unit, samples.unit)

    def write(self, path: Path) -> None:
        unit = self.size_unit
        normalised = "normalised_biovolume"
        if self.volume_unit:
            normalised += f"_per_{self.volume_unit}"
        columns = [
            "sample",
            f"class_low_{unit}",
            f"class_high_{unit}",
            "count",
            f"biovolume_{unit}",
            normalised,
        ]
        rows = []
        for sample, classes in self.by_sample.items():
            rows += [dict(zip(columns, (sample, *one))) for one in classes]
        write_csv(path, columns, rows)


def octave_classes(biovolumes: Sequence[float], examined: float = 1.0) -> list[SizeClass]:
    """The classes from that of the smallest animal to that of the largest. Their limits are powers of two."""
    members: dict[int, list[float]] = {}
    for biovolume in biovolumes:
        members.setdefault(floor(log2(biovolume)), []).append(biovolume)
    if not members:
        return []
    classes = []
    for octave in range(min(members), max(members) + 1):
        low = 2.0**octave
        width = low
        sizes = members.get(octave, [])
        normalised = sum(sizes) / width / examined
        classes.append(SizeClass(low, 2 * low, len(sizes), six_digits(sum(sizes)), six_digits(normalised)))
    return classes
