"""The report of a prediction. Its pictures are gathered image by image, within a fixed budget."""

import heapq
from collections import Counter
from collections.abc import Sequence
from functools import partial
from math import sqrt
from pathlib import Path
from random import Random
from typing import Any

from plankexp.data.scans import Scan
from plankexp.ecology.abundance import Counts, size_classes, size_spectrum
from plankexp.ecology.objects import Row
from plankexp.instances import Instance, Instances, grow
from plankexp.reports.html import Figure, write_report
from plankexp.reports.pictures import thumbnail
from plankexp.threads import in_threads

MAX_OVERVIEWS = 200
OVERVIEW_PIXELS, ALL_OVERVIEW_PIXELS = 36e6, 100e6
MAX_OVERVIEW_SIDE = 16_000  # browsers refuse larger pictures
MAX_THUMBNAILS, THUMBNAIL_SIDE = 12_000, 88

Outline = list[list[float]]


class FoundReport:
    def __init__(self, images: int, taxa: int) -> None:
        self.pixels = min(OVERVIEW_PIXELS, ALL_OVERVIEW_PIXELS / min(images, MAX_OVERVIEWS))
        self.overviews: list[dict[str, Any]] = []
        self.outlines: dict[int, tuple[int, Outline]] = {}  # the overview and the polygons, by object id
        self.per_taxon, self.random = max(1, MAX_THUMBNAILS // taxa), Random(0)
        self.lots: dict[str, list[tuple[float, int]]] = {}  # heaps of lot and object id, by taxon
        self.pictures: dict[int, str] = {}

    def add(
        self, name: str, scan: Scan, animals: Instances, rows: Sequence[Row], outlines: Sequence[Outline]
    ) -> None:
        if len(self.overviews) < MAX_OVERVIEWS:
            self.outlines |= {
                row["object_id"]: (len(self.overviews), one) for row, one in zip(rows, outlines)
            }
            self.overviews.append(overview(name, scan, self.pixels))
        drawn: dict[int, Instance] = {}
        for index in animals.reading_order():
            # Keeping the highest lots gives a fair sample of a taxon that has too many to show.
            kept, number = self.lots.setdefault(rows[index]["taxon"], []), rows[index]["object_id"]
            drawn[number] = animals[index]
            heapq.heappush(kept, (self.random.random(), number))
            if len(kept) > self.per_taxon:
                _, lost = heapq.heappop(kept)
                del (drawn if lost in drawn else self.pictures)[lost]
        self.pictures.update(zip(drawn, in_threads(partial(portrait, scan), drawn.values()), strict=True))

    def write(self, path: Path, rows: Sequence[Row], counts: Counts, **values: Any) -> None:
        unit = "um" if rows and all("um_per_px" in row for row in rows) else "px"
        totals = Counter(row["taxon"] for row in rows)
        objects = [
            shown(row, unit, self.pictures.get(row["object_id"]), *self.outlines.get(row["object_id"], ()))
            for row in rows
            if row["object_id"] in self.pictures or row["object_id"] in self.outlines
        ]
        write_report(
            path,
            "found.html",
            counts=counts,
            totals=totals,
            unit=unit.replace("u", "µ"),
            spectrum=size_spectrum(size_classes([row[f"equivalent_diameter_{unit}"] for row in rows])),
            data={"overviews": self.overviews, "objects": objects, "taxa": totals.most_common()},
            **values,
        )


def overview(name: str, scan: Scan, pixels: float) -> dict[str, Any]:
    height, width = scan.size
    scale = min(1, sqrt(pixels / (height * width)), MAX_OVERVIEW_SIDE / max(scan.size))
    address = Figure.of(scan.overview(scale), name).address
    return {"name": name, "width": width, "height": height, "address": address}


def portrait(scan: Scan, animal: Instance) -> str:
    window = grow(animal.box, 4 + max(animal.mask.shape) // 12, scan.size)
    return Figure.of(thumbnail(scan.read(window), animal.within(window), THUMBNAIL_SIDE), "").address


def shown(
    row: Row, unit: str, picture: str | None, overview: int | None = None, outline: Outline | None = None
) -> dict[str, Any]:
    """An object as the page's script takes it."""
    return {
        "id": row["object_id"],
        "taxon": row["taxon"],
        "score": row.get("score"),
        "length": row[f"length_{unit}"],
        "image": row["image"],
        "box": [row[f"{corner}_px"] for corner in ("x0", "y0", "x1", "y1")],
        "overview": overview,
        "outline": outline,
        "picture": picture,
    }
