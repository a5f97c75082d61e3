"""The rows of counts.csv, totals.csv and concentrations.csv. The report shows the same rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from plankexp.ecology.abundance import TOTAL, Concentration, Counts, concentrations, pooled
from plankexp.ecology.assignment import SampleAssignment
from plankexp.ecology.corrected import MEASURED, UNMEASURED, CorrectedCount, MeasuredError
from plankexp.ecology.measures import six_digits
from plankexp.ecology.objects import BIOMASS, ObjectRow

TableRow = dict[str, Any]  # by column; a value that is not known is absent

CUBIC_MM = 1e-9  # in a cubic micrometre
COUNT_COLUMNS = ("image", "taxon", "count", "warning", "validated", "model_error")
TOTAL_COLUMNS = (
    "taxon",
    "count",
    "validated",
    "model_error",
    "corrected_count",
    "corrected_low95",
    "corrected_high95",
    "with_poisson_low95",
    "with_poisson_high95",
    "answers",
    "answers_to_halve",
)
# Those with `{}` take the sample table's unit of volume.
CONCENTRATION_COLUMNS = {
    "sample": "sample",
    "taxon": "taxon",
    "animals": "count",
    "examined": "examined_{}",
    "estimate": "concentration_per_{}",
    "low": "low95_per_{}",
    "high": "high95_per_{}",
    "validated": "validated",
    "model_error": "model_error",
    "corrected": "corrected_per_{}",
    "corrected_low": "corrected_low95_per_{}",
    "corrected_high": "corrected_high95_per_{}",
    "biovolume": "biovolume_mm3_per_{}",
    "biomass": "biomass_ug_per_{}",
}


@dataclass
class Tallies:
    """What a job has counted. Rows with a count of 0 are kept: an absent row would be dropped from a mean."""

    animals: Mapping[str, Sequence[ObjectRow]]  # by image
    taxa: Sequence[str]
    samples: SampleAssignment
    error: MeasuredError | None = None

    @cached_property
    def counts(self) -> Counts:
        return {image: _by_taxon(rows) for image, rows in self.animals.items()}

    @cached_property
    def validated(self) -> Counts:
        return {
            image: _by_taxon(row for row in rows if row["validated"]) for image, rows in self.animals.items()
        }

    @property
    def model_error(self) -> str:
        return MEASURED if self.error else UNMEASURED

    def by_image(self, warnings: Mapping[str, Sequence[str]]) -> Iterable[TableRow]:
        """The rows of counts.csv."""
        for image, found in self.counts.items():
            warning = " ".join(warnings.get(image, ()))
            for taxon in self.taxa:
                values = (image, taxon, found[taxon], warning, self.validated[image][taxon], self.model_error)
                yield dict(zip(COUNT_COLUMNS, values))

    @cached_property
    def totals(self) -> list[TableRow]:
        """The rows of totals.csv."""
        images = list(self.animals)
        found = pooled(self.counts, images)
        validated = pooled(self.validated, images)
        rows: list[TableRow] = []
        for taxon in (*self.taxa, TOTAL):
            values = (taxon, found[taxon], validated[taxon], self.model_error)
            rows.append(dict(zip(TOTAL_COLUMNS, values)))
        if self.error:
            corrected = self.error.corrected(images)
            to_halve = self.error.answers_to_halve(images)
            for row in rows:
                row |= _corrected_total(corrected[row["taxon"]])
                row |= {"answers": self.error.answers, "answers_to_halve": to_halve[row["taxon"]]}
        return rows

    @cached_property
    def concentrations(self) -> list[TableRow]:
        """The rows of concentrations.csv, under the keys of `CONCENTRATION_COLUMNS`."""
        by_sample: dict[str, list[Concentration]] = {}
        for one in concentrations(self.counts, self.taxa, self.samples):
            by_sample.setdefault(one.sample, []).append(one)
        rows = []
        for sample, images in self.samples.images_by_sample().items():
            rows += self._sample_rows(by_sample[sample], images)
        return rows

    def animals_in(self, images: Iterable[str]) -> list[ObjectRow]:
        return [row for image in images for row in self.animals[image]]

    def _sample_rows(self, counted: Sequence[Concentration], images: Sequence[str]) -> list[TableRow]:
        validated = pooled(self.validated, images)
        corrected = self.error.corrected(images) if self.error else {}
        animals: dict[str, list[ObjectRow]] = {TOTAL: self.animals_in(images)}
        for animal in self.animals_in(images):
            animals.setdefault(animal["taxon"], []).append(animal)
        rows = []
        for one in counted:
            row = one._asdict() | {"validated": validated[one.taxon], "model_error": self.model_error}
            row |= _stocks(animals.get(one.taxon, []), one.examined)
            if corrected:
                limits = corrected[one.taxon].with_poisson()
                per_volume = [six_digits(count / one.examined) for count in limits]
                row |= dict(zip(("corrected", "corrected_low", "corrected_high"), per_volume))
            rows.append(row)
        return rows


def _by_taxon(rows: Iterable[ObjectRow]) -> Counter[str]:
    return Counter(row["taxon"] for row in rows)


def _corrected_total(count: CorrectedCount) -> TableRow:
    widened = count.with_poisson()
    return {
        "corrected_count": round(count.estimate, 1),
        "corrected_low95": int(count.low),
        "corrected_high95": int(count.high),
        "with_poisson_low95": round(widened.low, 1),
        "with_poisson_high95": round(widened.high, 1),
    }


def _stocks(animals: Sequence[ObjectRow], volume: float) -> TableRow:
    """The biovolume and the biomass per volume. A sum that would lack an animal is not given."""
    stocks = {}
    if all("biovolume_um3" in row for row in animals):
        biovolume = CUBIC_MM * sum(row["biovolume_um3"] for row in animals)
        stocks["biovolume"] = six_digits(biovolume / volume)
    if all(BIOMASS in row for row in animals):
        stocks["biomass"] = six_digits(sum(row[BIOMASS] for row in animals) / volume)
    return stocks
