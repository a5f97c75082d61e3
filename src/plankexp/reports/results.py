"""From each image's animals to the files of a prediction, whichever segmenter found them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from plankexp.data.coco import CocoWriter
from plankexp.data.polygons import polygons
from plankexp.data.scans import Scan
from plankexp.ecology.abundance import concentrations, write_concentrations, write_counts
from plankexp.ecology.ecotaxa import ecotaxa_archive
from plankexp.ecology.measures import measure
from plankexp.ecology.objects import Row, object_rows, write_objects
from plankexp.ecology.samples import Samples
from plankexp.instances import Instances
from plankexp.models.store import ModelCard
from plankexp.reports.found import FoundReport

INSTANCES, POLYGONS, REPORT, ECOTAXA = "instances.json", "polygons.json", "report.html", "ecotaxa.zip"
OBJECTS, COUNTS, CONCENTRATIONS = "objects.csv", "counts.csv", "concentrations.csv"
OUTPUTS = (
    INSTANCES,
    POLYGONS,
    REPORT,
    ECOTAXA,
    OBJECTS,
    COUNTS,
    CONCENTRATIONS,
)  # the first marks the folder as ours


class Results(ExitStack):
    """Use it as a context. It keeps no mask or pixel of an image once that has been added."""

    def __init__(self, out: Path, card: ModelCard, images: int, samples: Samples, ecotaxa: bool) -> None:
        super().__init__()
        self.out, self.card, self.samples, self.ecotaxa = out, card, samples, ecotaxa
        self.rows: list[Row] = []
        self.counts: dict[str, Counter[str]] = {}
        self.scales: set[float | None] = set()
        self.masks, self.outlines = CocoWriter(card.taxa), CocoWriter(card.taxa)
        self.report = FoundReport(images, len(card.classes))

    def __enter__(self) -> Self:
        self.archive = self.enter_context(ecotaxa_archive(self.out / ECOTAXA)) if self.ecotaxa else None
        return self

    def add(self, name: str, scan: Scan, animals: Instances, um_per_px: float | None) -> None:
        measures = measure(scan, animals, um_per_px)
        rows = object_rows(name, animals, measures, self.card.taxa, first_id=len(self.rows) + 1)
        outlines = [polygons(animal) for animal in animals]
        self.rows += rows
        self.counts[name] = Counter(row["taxon"] for row in rows)
        self.scales.add(um_per_px)
        self.masks.add(name, animals, um_per_px=um_per_px)
        self.outlines.add(name, animals, outlines, um_per_px)
        self.report.add(name, scan, animals, rows, outlines)
        if self.archive:
            part = self.samples.of_image.get(name)
            self.archive.add(scan, animals, rows, part.sample if part else name)

    def write(self, min_score: float, failures: Sequence[str]) -> list[str]:
        """Returns what the user should know about the results."""
        out, card, unit, notes = self.out, self.card, self.samples.unit, self._notes(min_score)
        threshold = {"min_score": min_score, "count_threshold": max(card.threshold, min_score)}
        self.masks.write(out / INSTANCES, threshold)
        self.outlines.write(out / POLYGONS)
        write_objects(out / OBJECTS, self.rows, calibrated=any(self.scales))
        write_counts(out / COUNTS, self.counts, card.classes)
        rates = concentrations(self.counts, card.classes, self.samples)
        if unit:
            write_concentrations(out / CONCENTRATIONS, rates, unit)
        self.report.write(
            out / REPORT,
            self.rows,
            self.counts,
            card=card,
            min_score=min_score,
            failures=failures,
            notes=notes,
            concentrations=rates,
            volume_unit={"ul": "µL", "ml": "mL", "l": "L", "m3": "m³", None: ""}[unit],
        )
        return notes

    def _notes(self, min_score: float) -> list[str]:
        notes = []
        if min_score < self.card.threshold:
            notes.append(
                f"Counts include doubtful objects: the model counts best from {self.card.threshold}."
            )
        if any(self.scales) and not self.card.um_per_px:
            notes.append(
                "The model has no calibration, so the images were not rescaled: "
                "they must be at the magnification that it was trained on."
            )
        if any(self.scales) and None in self.scales:
            notes.append("Some images have no calibration, and their objects no sizes in micrometres.")
        return notes
