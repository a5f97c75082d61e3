"""Measures each image's objects and writes the tables, COCO files and EcoTaxa archive of a prediction."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

from plankexp._utils.files import write_csv
from plankexp.data.annotations.coco import CocoWriter
from plankexp.data.annotations.polygons import polygons
from plankexp.data.images.scans import Scan
from plankexp.data.taxonomy import Taxon
from plankexp.ecology.assignment import SampleAssignment
from plankexp.ecology.biomass import LengthWeights
from plankexp.ecology.conditions import ImageConditions, write_conditions
from plankexp.ecology.corrected import MeasuredError
from plankexp.ecology.ecotaxa import EcotaxaArchive, ecotaxa_archive, sample_columns
from plankexp.ecology.measures import measure
from plankexp.ecology.objects import ListedObject, ObjectRow, object_row, write_animals, write_others
from plankexp.ecology.spectrum import Spectrum
from plankexp.ecology.tallies import CONCENTRATION_COLUMNS, COUNT_COLUMNS, TOTAL_COLUMNS, Tallies
from plankexp.instances import Instances

INSTANCES = "instances.json"
POLYGONS = "polygons.json"
ECOTAXA = "ecotaxa.zip"
OBJECTS = "objects.csv"
OTHERS = "others.csv"
COUNTS = "counts.csv"
TOTALS = "totals.csv"
CONCENTRATIONS = "concentrations.csv"
SPECTRUM = "spectrum.csv"
IMAGES = "images.csv"

Outline = list[list[float]]  # COCO polygons


class MeasuredImage(NamedTuple):
    """One image's objects, with a table row for each."""

    name: str
    conditions: ImageConditions
    animals: Instances  # the counted objects
    others: Instances
    animal_rows: list[ObjectRow]
    other_rows: list[ObjectRow]
    outlines: list[Outline]  # of the animals

    @property
    def objects(self) -> Instances:
        """The animals, then the others."""
        return Instances(self.animals.size, self.animals.objects + self.others.objects)

    @property
    def rows(self) -> list[ObjectRow]:
        """In the order of `objects`."""
        return self.animal_rows + self.other_rows


class ResultWriter(ExitStack):
    """Use it as a context: `measure` and `add` each image, then `write`. It keeps no image's pixels."""

    def __init__(
        self,
        out: Path,
        taxa: Sequence[Taxon],
        min_score: float,
        samples: SampleAssignment,
        ecotaxa: bool = False,
        length_weights: LengthWeights | None = None,
    ) -> None:
        super().__init__()
        self.out = out
        self.taxa = taxa
        self.min_score = min_score
        self.samples = samples
        self.ecotaxa = ecotaxa
        self.length_weights = length_weights
        self.archive: EcotaxaArchive | None = None
        self.animals: dict[str, list[ObjectRow]] = {}  # by image
        self.other_rows: list[ObjectRow] = []
        self.conditions: dict[str, ImageConditions] = {}
        self.warnings: dict[str, Sequence[str]] = {}
        self.masks = CocoWriter(taxa)
        self.outlines = CocoWriter(taxa)

    def __enter__(self) -> Self:
        if self.ecotaxa:
            self.archive = self.enter_context(ecotaxa_archive(self.out / ECOTAXA))
        return self

    @property
    def animal_rows(self) -> list[ObjectRow]:
        return [row for rows in self.animals.values() for row in rows]

    @property
    def calibrated(self) -> bool:
        """Whether any image's pixel size is known."""
        return any(one.um_per_px for one in self.conditions.values())

    def measure(
        self, name: str, scan: Scan, objects: Sequence[ListedObject], conditions: ImageConditions
    ) -> MeasuredImage:
        """Measure every outlined object of an image. Nothing is stored yet."""
        counted = [one for one in objects if one.is_counted]
        uncounted = [one for one in objects if not one.is_counted]
        animals = Instances(scan.size, tuple(one.instance for one in counted))
        others = Instances(scan.size, tuple(one.instance for one in uncounted))
        animal_measures = zip(counted, measure(scan, animals, conditions.um_per_px))
        other_measures = zip(uncounted, measure(scan, others, conditions.um_per_px, counted=animals))
        return MeasuredImage(
            name,
            conditions,
            animals,
            others,
            animal_rows=[object_row(name, one, sizes, self.length_weights) for one, sizes in animal_measures],
            other_rows=[object_row(name, one, sizes) for one, sizes in other_measures],
            outlines=[polygons(animal) for animal in animals],
        )

    def add(self, scan: Scan, image: MeasuredImage, warnings: Sequence[str] = ()) -> None:
        """Pixels are read first, so that nothing of the image is stored if they do not fit in memory."""
        name = image.name
        um_per_px = image.conditions.um_per_px
        if self.archive:
            sample_row = self.samples.of_image.get(name)
            sample = sample_row.sample if sample_row else name
            self.archive.add(scan, image.objects, image.rows, sample)
        self.masks.add(name, image.animals, um_per_px=um_per_px, others=image.others)
        self.outlines.add(name, image.animals, image.outlines, um_per_px)
        self.animals[name] = image.animal_rows
        self.other_rows += image.other_rows
        self.conditions[name] = image.conditions
        if warnings:
            self.warnings[name] = warnings

    def write(self, error: MeasuredError | None = None) -> Tallies:
        """Give every row its `object_id`, write the files, and return what they say of the counts."""
        tallies = Tallies(self.animals, [taxon.name for taxon in self.taxa], self.samples, error)
        self._write_objects()
        write_csv(self.out / COUNTS, COUNT_COLUMNS, tallies.by_image(self.warnings))
        write_csv(self.out / TOTALS, TOTAL_COLUMNS, tallies.totals)
        Spectrum.of(tallies, self.calibrated).write(self.out / SPECTRUM)
        write_conditions(self.out / IMAGES, self.conditions, self.samples)
        if self.samples.unit:
            self._write_concentrations(tallies)
        if self.archive:
            self.archive.describe(sample_columns(self.samples))
        return tallies

    def _write_objects(self) -> None:
        self._match_annotations()
        info = {"min_score": self.min_score, "count_threshold": self.min_score}
        self.masks.write(self.out / INSTANCES, info)
        self.outlines.write(self.out / POLYGONS)
        write_animals(self.out / OBJECTS, self.animal_rows, self.calibrated, bool(self.length_weights))
        write_others(self.out / OTHERS, self.other_rows, self.calibrated)

    def _write_concentrations(self, tallies: Tallies) -> None:
        headings = {key: text.format(self.samples.unit) for key, text in CONCENTRATION_COLUMNS.items()}
        if not self.calibrated:
            del headings["biovolume"]
        if not self.length_weights:
            del headings["biomass"]
        rows = []
        for row in tallies.concentrations:
            rows.append({heading: row.get(key, "") for key, heading in headings.items()})
        write_csv(self.out / CONCENTRATIONS, list(headings.values()), rows)

    def _match_annotations(self) -> None:
        """The others follow the counted objects, in the tables as in instances.json."""
        rows = self.animal_rows + self.other_rows
        annotations = self.masks.annotations + self.masks.others
        for number, (row, annotation) in enumerate(zip(rows, annotations, strict=True), start=1):
            row["object_id"] = number
            annotation["id"] = number
            if row["validated"]:
                annotation["validated"] = True
            if row.get("excluded"):
                annotation["score"] = 0.0  # `evaluate` tells by the score what was counted
