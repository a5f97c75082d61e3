"""The report of a prediction. Its pictures are gathered image by image, within a fixed budget."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import sqrt
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from plankexp._utils.threads import in_threads
from plankexp.data.annotations.polygons import polygons
from plankexp.data.images.scans import Scan
from plankexp.ecology.abundance import TOTAL, size_classes, size_spectrum
from plankexp.ecology.conditions import describe_conditions
from plankexp.ecology.objects import ObjectRow
from plankexp.ecology.spectrum import Spectrum
from plankexp.ecology.tallies import TableRow, Tallies
from plankexp.ecology.writer import MeasuredImage, Outline, ResultWriter
from plankexp.geometry import grow
from plankexp.instances import Instance, Instances
from plankexp.reports.html import Figure, write_report
from plankexp.reports.pictures import thumbnail
from plankexp.reports.spectrum_plot import spectrum_plot

MAX_OVERVIEWS = 200
OVERVIEW_PIXELS = 36e6  # for one image
ALL_OVERVIEW_PIXELS = 100e6  # for the whole page
MAX_OVERVIEW_SIDE = 16_000  # browsers refuse larger pictures
MAX_THUMBNAILS = 12_000  # of counted objects
OTHER_THUMBNAILS = 600  # for each verdict
THUMBNAIL_SIDE = 88  # pixels
MAX_OTHER_OUTLINES = 20_000
NAME_COLUMNS: tuple[str, ...] = ("taxon", "verdict", "nearest_taxon")  # each row has only some of them
VOLUME_UNITS = {"ul": "µL", "ml": "mL", "l": "L", "m3": "m³", None: ""}


class GalleryKey(NamedTuple):
    is_counted: bool  # the name alone is not enough, because a taxon may be called `debris` too
    name: str  # a taxon, or the verdict on objects that are not counted


@dataclass(eq=False)
class ReportObject:
    """An object that the page may show.

    Each draws a random number. A gallery keeps the objects with the highest, which are a fair sample.
    """

    row: ObjectRow
    random_number: float
    picture: str | None = None
    outline: Outline | None = None
    overview: int | None = None  # the index of the overview that it is outlined on

    def __lt__(self, other: "ReportObject") -> bool:
        return self.random_number < other.random_number

    @property
    def gallery(self) -> GalleryKey:
        if "verdict" in self.row:
            return GalleryKey(False, self.row["verdict"])
        return GalleryKey(True, self.row["taxon"])


class ImagePictures(NamedTuple):
    """What the page may show of one image."""

    overview: dict[str, Any] | None
    objects: list[ReportObject]


class PredictionReport:
    """`draw` and `add` each image, then `write` the page."""

    def __init__(self, images: int, taxa: int) -> None:
        shown_images = min(max(images, 1), MAX_OVERVIEWS)
        self.overview_pixels = min(OVERVIEW_PIXELS, ALL_OVERVIEW_PIXELS / shown_images)
        self.other_outlines_per_image = MAX_OTHER_OUTLINES // shown_images
        self.thumbnails_per_taxon = max(1, MAX_THUMBNAILS // taxa)
        self.random = Random(0)
        self.overviews: list[dict[str, Any]] = []
        self.outlined: list[ReportObject] = []
        self.galleries: dict[GalleryKey, list[ReportObject]] = {}  # heaps, with the lowest number first

    def draw(self, scan: Scan, image: MeasuredImage) -> ImagePictures:
        """Make the pictures of an image. They are not yet part of the report."""
        entries = [ReportObject(row, self.random.random()) for row in image.rows]
        picture = None
        if len(self.overviews) < MAX_OVERVIEWS:
            picture = overview(image.name, scan, self.overview_pixels)
            self._add_outlines(image, entries)
        self._add_thumbnails(scan, image.objects, entries)
        return ImagePictures(picture, entries)

    def _add_outlines(self, image: MeasuredImage, entries: Sequence[ReportObject]) -> None:
        """Outline every counted animal, and the clearest of the other objects."""
        for entry, outline in zip(entries, image.outlines):
            entry.outline = outline
        objects = image.objects
        others = range(len(image.animals), len(objects))
        clearest = heapq.nlargest(
            self.other_outlines_per_image, others, key=lambda index: _clarity(objects[index])
        )
        for index in clearest:
            entries[index].outline = polygons(objects[index])

    def _add_thumbnails(self, scan: Scan, objects: Instances, entries: Sequence[ReportObject]) -> None:
        candidates = self._gallery_candidates(entries)
        indices = [index for index in objects.reading_order() if entries[index] in candidates]
        addresses = in_threads(partial(portrait, scan), [objects[index] for index in indices])
        for index, address in zip(indices, addresses, strict=True):
            entries[index].picture = address

    def _gallery_candidates(self, entries: Sequence[ReportObject]) -> set[ReportObject]:
        """The objects whose numbers are high enough for their galleries. Only these need a thumbnail."""
        by_gallery: dict[GalleryKey, list[ReportObject]] = {}
        for entry in entries:
            kept = self.galleries.get(entry.gallery, [])
            if len(kept) < self._capacity(entry.gallery) or kept[0] < entry:
                by_gallery.setdefault(entry.gallery, []).append(entry)
        candidates = set()
        for gallery, group in by_gallery.items():
            candidates.update(heapq.nlargest(self._capacity(gallery), group))
        return candidates

    def _capacity(self, gallery: GalleryKey) -> int:
        return self.thumbnails_per_taxon if gallery.is_counted else OTHER_THUMBNAILS

    def add(self, pictures: ImagePictures) -> None:
        for entry in pictures.objects:
            if entry.outline is not None:
                entry.overview = len(self.overviews)
                self.outlined.append(entry)
            if entry.picture:
                kept = self.galleries.setdefault(entry.gallery, [])
                heapq.heappush(kept, entry)
                if len(kept) > self._capacity(entry.gallery):
                    dropped = heapq.heappop(kept)
                    dropped.picture = None
        if pictures.overview:
            self.overviews.append(pictures.overview)

    def write(self, path: Path, results: ResultWriter, tallies: Tallies, **values: Any) -> None:
        """`results` must be written already, which numbers their objects. `values` go to the template."""
        rows = results.animal_rows + results.other_rows
        calibrated = bool(rows) and all("um_per_px" in row for row in rows)
        unit = "um" if calibrated else "px"
        diameters = [row[f"equivalent_diameter_{unit}"] for row in results.animal_rows]
        totals = Counter(row["taxon"] for row in results.animal_rows)
        verdicts = Counter(row["verdict"] for row in results.other_rows)
        objects = self._shown_objects(unit)
        others = [one for one in objects if "verdict" in one]
        script_data = {
            "overviews": self.overviews,
            "objects": [one for one in objects if "verdict" not in one],
            "taxa": totals.most_common(),
            "others": others,
            "verdicts": verdicts.most_common(),
        }
        write_report(
            path,
            "found.html",
            data=script_data,
            counts=tallies.counts,
            totals=totals,
            min_score=results.min_score,
            warnings=results.warnings,
            sources=describe_conditions(results.conditions, results.samples),
            total_rows={row["taxon"]: row for row in tallies.totals},
            validated_count=sum(row["validated"] for row in rows),
            concentrations=[row for row in tallies.concentrations if _is_worth_a_row(row)],
            has_biovolume=results.calibrated,
            length_weights=results.length_weights,
            normalised=spectrum_plot(Spectrum.of(tallies, results.calibrated)),
            volume_unit=VOLUME_UNITS[results.samples.unit],
            unit="µm" if calibrated else "px",
            spectrum=size_spectrum(size_classes(diameters)),
            other_count=len(results.other_rows),
            outlined_others=len([one for one in others if one["outline"] is not None]),
            **values,
        )

    def _shown_objects(self, unit: str) -> list[dict[str, Any]]:
        """All that have an outline or a thumbnail, in the order of their ids."""
        entries = set(self.outlined)
        for gallery in self.galleries.values():
            entries.update(gallery)
        ordered = sorted(entries, key=lambda entry: entry.row["object_id"])
        return [shown(entry.row, unit, entry.picture, entry.overview, entry.outline) for entry in ordered]


def _is_worth_a_row(concentration: TableRow) -> bool:
    """Taxa that a sample does not have are only in the CSV file."""
    return bool(concentration["animals"] or concentration.get("corrected")) or concentration["taxon"] == TOTAL


def _clarity(other: Instance) -> float:
    """Clear debris and near misses are worth more of the page than faint guesses."""
    return other.score + other.debris


def overview(name: str, scan: Scan, pixels: float) -> dict[str, Any]:
    """A whole image for the page's script, reduced to at most that many pixels."""
    height, width = scan.size
    scale = min(1, sqrt(pixels / (height * width)), MAX_OVERVIEW_SIDE / max(scan.size))
    address = Figure.of(scan.overview(scale), name).address
    return {"name": name, "width": width, "height": height, "address": address}


def portrait(scan: Scan, animal: Instance) -> str:
    """The animal's thumbnail, as a data URL."""
    margin = 4 + max(animal.mask.shape) // 12
    window = grow(animal.box, margin, scan.size)
    picture = thumbnail(scan.read(window), animal.within(window), THUMBNAIL_SIDE)
    return Figure.of(picture, "").address


def shown(
    row: ObjectRow,
    unit: str,
    picture: str | None,
    overview: int | None = None,
    outline: Outline | None = None,
) -> dict[str, Any]:
    """An object as the page's script takes it."""
    names = {column: row[column] for column in NAME_COLUMNS if column in row}
    return {
        "id": row["object_id"],
        **names,
        "score": row.get("score"),
        "validated": bool(row.get("validated")),
        "length": row[f"length_{unit}"],
        "image": row["image"],
        "box": [row["x0_px"], row["y0_px"], row["x1_px"], row["y1_px"]],
        "overview": overview,
        "outline": outline,
        "picture": picture,
    }
