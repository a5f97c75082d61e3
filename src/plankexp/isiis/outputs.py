"""A job's files. They grow in its ledger, and take their names only when the stream has ended."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plankexp.data.taxonomy import UNNAMED
from plankexp.ecology.abundance import rates
from plankexp.files import atomic, write_csv
from plankexp.isiis.catalogue import Entry, Place, csv_bytes, iso_times
from plankexp.isiis.ledger import Ledger
from plankexp.isiis.options import Options
from plankexp.isiis.workers import IMAGES

OBJECTS, IMAGE_TABLE, PROFILE = "objects.csv", "images.csv", "profile.csv"
INSTANCES, REPORT, ECOTAXA = "instances.json", "report.html", "ecotaxa"
OUTPUTS = (OBJECTS, IMAGE_TABLE, PROFILE, INSTANCES, REPORT, ECOTAXA, IMAGES)
GLIMPSES, COCO_IMAGES, COCO_OBJECTS = "glimpses.jsonl", "images.jsonl", "annotations.jsonl"
CROSS_SECTION = 0.105 * 0.5  # m² of water in the light path: the sensor's field by the depth of field
USUAL_SPEED = 2.058  # m/s: four knots, which gives the paper's 108 L/s


@dataclass
class Totals:
    """Keys are text, as in JSON."""

    objects: int = 0
    sizes: Counter[str] = field(default_factory=Counter)
    objects_at: Counter[str] = field(default_factory=Counter)  # by metre of depth
    volume_at: dict[str, float] = field(default_factory=dict)  # m³

    def __post_init__(self) -> None:
        self.sizes, self.objects_at = Counter(self.sizes), Counter(self.objects_at)

    def profile(self) -> list[dict[str, Any]]:
        rows = []
        for depth in sorted(self.volume_at, key=int):
            count, volume = self.objects_at[depth], self.volume_at[depth]
            names = ("examined_m3", "concentration_per_m3", "low95_per_m3", "high95_per_m3")
            rows.append(
                {"depth0_m": int(depth), "depth1_m": int(depth) + 1, "count": count}
                | dict(zip(names, rates(count, volume)))
            )
        return rows


def record_objects(ledger: Ledger, totals: Totals, entry: Entry, spool: str) -> None:
    if OBJECTS not in ledger.lengths:
        ledger.append(OBJECTS, csv_bytes([entry.header]))
    parts = {
        OBJECTS: entry.table,
        spool: entry.crops,
        COCO_OBJECTS: entry.annotations,
        GLIMPSES: entry.glimpse,
    }
    for name, content in parts.items():
        if content:
            ledger.append(name, content)
    totals.objects += entry.count
    totals.sizes.update({str(size): count for size, count in entry.sizes.items()})
    if depth := _metre(entry.place):
        totals.objects_at[depth] += entry.count


def record_image(
    ledger: Ledger, totals: Totals, place: Place, joined: bool, width: int, options: Options
) -> None:
    speed = place.environment.get("speed_m_per_s") or 0
    volume = CROSS_SECTION * (speed if 0.2 <= speed <= 5 else USUAL_SPEED) * place.lines / options.line_rate
    row = {
        "image": place.name,
        "line0": place.line,
        "line1": place.line + place.lines,
        "time": iso_times([place.time])[0],
        "after_gap": int(place.number > 0 and not joined),
        "examined_m3": float(f"{volume:.6g}"),
        **place.environment,
    }
    ledger.append(IMAGE_TABLE, csv_bytes([row.values()] if place.number else [row.keys(), row.values()]))
    if options.coco:
        image = {
            "id": place.number + 1,
            "file_name": f"{place.name}.png",
            "height": place.lines,
            "width": width,
        }
        ledger.append(COCO_IMAGES, json.dumps(image).encode() + b"\n")
    if depth := _metre(place):
        totals.volume_at[depth] = totals.volume_at.get(depth, 0) + volume


def _metre(place: Place) -> str | None:
    depth = place.environment.get("depth_m")
    return None if depth is None else str(int(depth // 1))


def write_profile(out: Path, totals: Totals) -> None:
    if rows := totals.profile():
        write_csv(out / PROFILE, list(rows[0]), rows)


def write_instances(out: Path, ledger: Ledger, info: dict[str, Any]) -> None:
    """A line at a time: a cruise has more objects than memory holds."""
    start = json.dumps({"info": info, "licenses": [], "categories": [{"id": 1, "name": UNNAMED}]})
    with atomic(out / INSTANCES) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(start.removesuffix("}"))
        for key, name in (("images", COCO_IMAGES), ("annotations", COCO_OBJECTS)):
            file.write(f', "{key}": [')
            for number, line in enumerate(ledger.lines(name), 1):
                file.write("," * (number > 1) + json.dumps({"id": number} | json.loads(line)))
            file.write("]")
        file.write("}\n")
