"""An archive for EcoTaxa's import: one table, and a crop with a scale bar for each object."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from math import floor, log10
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import cv2
import numpy as np

from plankexp.data.cutouts import dilate
from plankexp.data.images import Image, encode_image
from plankexp.data.scans import Scan
from plankexp.data.taxonomy import UNNAMED
from plankexp.ecology.measures import COLUMNS, PHYSICAL_COLUMNS
from plankexp.ecology.objects import Row
from plankexp.files import atomic, digest, spreadsheet_text
from plankexp.instances import Instance, Instances, grow

TABLE = "ecotaxa_plankexp.tsv"
MAX_TEXT = 250  # characters that the server takes in a cell
NUMBERS = ("score", "taxon_confidence", *COLUMNS, *PHYSICAL_COLUMNS)
BAR_HEIGHT, MIN_WIDTH = 26, 64  # pixels


class Archive:
    def __init__(self, file: ZipFile) -> None:
        self.file, self.software = file, f"plankexp {version('plankexp')}"
        self.rows: list[Row] = []

    def add(self, scan: Scan, animals: Instances, rows: Sequence[Row], sample: str) -> None:
        """`rows` are those of objects.csv for one image."""
        for index in animals.reading_order():
            row = rows[index]
            name = f"images/{row['object_id']}.png"
            crop = with_scale_bar(vignette(scan, animals[index]), row.get("um_per_px"))
            self.file.writestr(name, encode_image(crop, ".png"))
            self.rows.append(self._row(row, name, f"{row['image']}_{index + 1}", sample))

    def _row(self, row: Row, crop: str, identity: str, sample: str) -> Row:
        named = row["taxon"] != UNNAMED
        texts = {
            "img_file_name": crop,
            "object_id": identity,
            "object_annotation_category": row["taxon"] if named else "",
            "object_annotation_status": "predicted" if named else "",
            "object_lineage": row["lineage"],
            "sample_id": sample,
            "acq_id": row["image"],  # an acquisition may belong to one sample only
            "process_id": row["image"],
            "process_software": self.software,
        }
        numbers = {f"object_{name}": row[name] for name in NUMBERS if name in row}
        return {name: _text(value) for name, value in texts.items()} | {"img_rank": 0} | numbers

    def write_table(self) -> None:
        first: Row = {"img_file_name": "", "object_id": ""}
        examples = first | {name: value for row in self.rows for name, value in row.items()}
        table = io.StringIO()
        writer = csv.DictWriter(table, list(examples), delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerow(
            {name: "[t]" if isinstance(value, str) else "[f]" for name, value in examples.items()}
        )
        writer.writerows(self.rows)
        # The server takes a table without a byte-order mark for Latin-1.
        text = table.getvalue()
        self.file.writestr(TABLE, text.encode("ascii" if text.isascii() else "utf-8-sig"), ZIP_DEFLATED)


@contextmanager
def ecotaxa_archive(path: Path) -> Iterator[Archive]:
    with atomic(path) as scratch, ZipFile(scratch, "w") as file:
        archive = Archive(file)
        yield archive
        archive.write_table()


def _text(value: str) -> str:
    """One short line. Text that had to be changed ends in its hash, so that ids stay distinct."""
    text = spreadsheet_text(" ".join(value.split()))
    if len(text) <= MAX_TEXT and text.lstrip("'") == value:
        return text
    return f"{text[: MAX_TEXT - 13]}~{digest(value)}"


def vignette(scan: Scan, animal: Instance) -> Image:
    """The animal with its surroundings faded, so that it is clear which of a crowd is meant."""
    window = grow(animal.box, max(6, max(animal.mask.shape) // 10), scan.size)
    pixels, near = scan.read(window), dilate(animal.within(window), 3)
    if near.all():
        return pixels
    water = np.median(pixels[~near][::7], axis=0).astype(np.uint8)
    return np.where(near[..., None], pixels, pixels // 2 + water // 2)


def with_scale_bar(crop: Image, um_per_px: float | None) -> Image:
    """A white strip below the crop, with a bar of a round length: in pixels if there is no calibration."""
    width = max(crop.shape[1], MIN_WIDTH)
    longest = 0.6 * width * (um_per_px or 1)
    decade = 10.0 ** floor(log10(longest))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= longest * (1 + 1e-9))
    label = (
        f"{length / 1000:g} mm"
        if um_per_px and length >= 1000
        else f"{length:g} {'um' if um_per_px else 'px'}"
    )
    strip = np.full((BAR_HEIGHT, width, 3), 255, np.uint8)
    strip[-6:-3, 4 : 4 + round(length / (um_per_px or 1))] = 0
    cv2.putText(strip, label, (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (0, 0, 0), 1, cv2.LINE_AA)
    return np.vstack([np.pad(crop, ((0, 0), (0, width - crop.shape[1]), (0, 0)), constant_values=255), strip])
