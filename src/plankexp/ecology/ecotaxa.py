"""An archive for EcoTaxa's import: one table, and a crop with a scale bar for each object."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.metadata import version
from itertools import repeat
from math import floor, log10
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import cv2
import numpy as np

from plankexp._utils.files import atomic, digest, spreadsheet_text
from plankexp.data.images import Image, encode_image
from plankexp.data.images.scans import Scan
from plankexp.data.taxonomy import UNNAMED
from plankexp.ecology.assignment import SampleAssignment
from plankexp.ecology.objects import BIOMASS, ObjectRow, measure_names
from plankexp.ecology.sample_columns import CUBIC_METRES
from plankexp.ecology.stations import Station
from plankexp.geometry import dilate, grow
from plankexp.instances import DEBRIS, Instance, Instances

TABLE = "ecotaxa_plankexp.tsv"
MAX_TEXT = 250  # characters that the server takes in a cell
TEXTS = ("lineage", "verdict", "nearest_taxon")
CHANCES = ("score", "taxon_confidence", "verdict_confidence")
NUMBERS = (*CHANCES, *measure_names(calibrated=True), BIOMASS, "validated")
TEXT_TYPE = "[t]"  # the table's second line gives each column's type
NUMBER_TYPE = "[f]"
BAR_HEIGHT = 26  # pixels
MIN_WIDTH = 64  # pixels, to fit the bar's label
MAX_BAR_SHARE = 0.6  # of the crop's width


class EcotaxaArchive:
    """Crops go into the zip file as they are added. The table is written last."""

    def __init__(self, file: ZipFile) -> None:
        self.file = file
        self.software = f"plankexp {version('plankexp')}"
        self.parts: list[dict[str, Sequence[Any]]] = []  # each image's part of the table, by column
        self.images: list[str] = []  # the name of each part's image
        self.types = {"img_file_name": TEXT_TYPE, "object_id": TEXT_TYPE}

    def add(self, scan: Scan, objects: Instances, rows: Sequence[ObjectRow], sample: str) -> None:
        """Add one image. `rows` are its rows of objects.csv and others.csv, in the order of `objects`.

        Objects outside the counting region or the size limits are left out, or EcoTaxa would count them.
        """
        order = [index for index in objects.reading_order() if not rows[index].get("excluded")]
        if not order:
            return
        image = rows[0]["image"]
        listed = [rows[index] for index in order]
        texts = {
            "object_id": [f"{image}_{index + 1}" for index in order],
            "object_annotation_category": list(map(_category, listed)),
            "object_annotation_status": list(map(_status, listed)),
        }
        texts |= _object_columns(listed, TEXTS)
        present = [name for name in NUMBERS if any(name in row for row in listed)]
        numbers = _object_columns(listed, present)
        crops = {}
        for number, index in enumerate(order, start=len(self.file.filelist) + 1):
            crop = with_scale_bar(vignette(scan, objects[index]), rows[index].get("um_per_px"))
            crops[number] = encode_image(crop, ".png")
        self.add_encoded(crops, texts, numbers, image, sample)

    def add_encoded(
        self,
        crops: Mapping[Any, bytes],
        texts: Mapping[str, Sequence[str]],
        numbers: Mapping[str, Sequence[Any]],
        image: str,
        sample: str,
    ) -> None:
        """Add one image's objects, given as PNG files by name and as columns under EcoTaxa's names."""
        names = [f"images/{name}.png" for name in crops]
        for name, content in zip(names, crops.values()):
            self.file.writestr(ZipInfo(name), content)
        # An acquisition may belong to one sample only.
        shared = {
            "sample_id": sample,
            "acq_id": image,
            "process_id": image,
            "process_software": self.software,
        }
        cleaned = {name: list(map(cell_text, column)) for name, column in texts.items()}
        cleaned |= {name: [cell_text(value)] * len(names) for name, value in shared.items()}
        numbers = {"img_rank": [0] * len(names), **numbers}
        self.types |= dict.fromkeys(cleaned, TEXT_TYPE)
        self.types |= dict.fromkeys(numbers, NUMBER_TYPE)
        self.parts.append({"img_file_name": names, **cleaned, **numbers})
        self.images.append(image)

    def describe(self, columns: Mapping[str, Station]) -> None:
        """Add columns that have one value for all the objects of an image. `columns` is by image."""
        for image, part in zip(self.images, self.parts):
            objects = len(part["object_id"])
            for name, value in columns.get(image, {}).items():
                if isinstance(value, str):
                    self.types[name] = TEXT_TYPE
                    part[name] = [cell_text(value)] * objects
                else:
                    self.types[name] = NUMBER_TYPE
                    part[name] = [value] * objects

    def write_table(self) -> None:
        table = io.StringIO()
        writer = csv.writer(table, delimiter="\t", lineterminator="\n")
        writer.writerows([self.types.keys(), self.types.values()])
        for part in self.parts:
            columns = [part.get(name, repeat("")) for name in self.types]
            writer.writerows(zip(*columns))
        # The server takes a table without a byte-order mark for Latin-1.
        text = table.getvalue()
        content = text.encode("ascii" if text.isascii() else "utf-8-sig")
        self.file.writestr(ZipInfo(TABLE), content, ZIP_DEFLATED, compresslevel=1)


@contextmanager
def ecotaxa_archive(path: Path) -> Iterator[EcotaxaArchive]:
    with atomic(path) as scratch, ZipFile(scratch, "w") as file:
        archive = EcotaxaArchive(file)
        yield archive
        archive.write_table()


def sample_columns(samples: SampleAssignment) -> dict[str, Station]:
    """What the sample table says of each image, under the names that ZooProcess gives EcoTaxa.

    EcoTaxa adds up count * acq_sub_part / sample_tot_vol over a sample's images, so `acq_sub_part` is that
    of all of them together. An image that is left out of the concentrations has none.
    """
    columns = {image: dict(row.station) for image, row in samples.of_image.items()}
    volumes = samples.volumes()
    for image, part in samples.complete_parts().items():
        whole, examined = volumes[part.sample]
        cubic_metres = whole * CUBIC_METRES[samples.unit or ""]
        columns[image]["sample_tot_vol"] = _nine_digits(cubic_metres)
        columns[image]["acq_sub_part"] = _nine_digits(whole / examined)
    return columns


def _nine_digits(value: float) -> float:
    return float(f"{value:.9g}")


def _object_columns(rows: Sequence[ObjectRow], names: Sequence[str]) -> dict[str, list[Any]]:
    return {f"object_{name}": [row.get(name, "") for row in rows] for name in names}


def _category(row: ObjectRow) -> str:
    """The object's name in EcoTaxa. It is empty if the object has none."""
    if "verdict" in row:
        return "detritus" if row["verdict"] == DEBRIS else ""
    return "" if row["taxon"] in (UNNAMED, "object") else row["taxon"]


def _status(row: ObjectRow) -> str:
    """The server takes no status without a category."""
    if not _category(row):
        return ""
    return "validated" if row["validated"] else "predicted"


@lru_cache(256)
def cell_text(value: str) -> str:
    """Fit text into a cell. Text that had to be changed ends in its hash, so that ids stay distinct."""
    text = spreadsheet_text(" ".join(value.split()))
    if len(text) <= MAX_TEXT and text.lstrip("'") == value:
        return text
    ending = f"~{digest(value)}"
    return text[: MAX_TEXT - len(ending)] + ending


def vignette(scan: Scan, animal: Instance) -> Image:
    """Crop the animal and fade its surroundings, so that it is clear which of a crowd is meant."""
    margin = max(6, max(animal.mask.shape) // 10)
    window = grow(animal.box, margin, scan.size)
    pixels = scan.read(window)
    is_near = dilate(animal.within(window), 3)
    if is_near.all():
        return pixels
    surroundings = pixels[~is_near][::7]  # a sample is enough for their colour
    water = np.median(surroundings, axis=0).astype(np.uint8)
    faded = pixels // 2 + water // 2
    return np.where(is_near[..., None], pixels, faded)


def with_scale_bar(crop: Image, um_per_px: float | None) -> Image:
    """Add a white strip with a scale bar below a grey or RGB crop. Without a calibration it shows pixels."""
    height, width, *channels = crop.shape
    full_width = max(width, MIN_WIDTH)
    picture = np.full((height + BAR_HEIGHT, full_width, *channels), 255, np.uint8)
    picture[:height, :width] = crop
    strip = _scale_bar(full_width, um_per_px)
    picture[height:] = strip[..., None] if channels else strip
    return picture


@lru_cache(256)
def _scale_bar(width: int, um_per_px: float | None) -> Image:
    units_per_px = um_per_px or 1
    length = _round_down(MAX_BAR_SHARE * width * units_per_px)
    if not um_per_px:
        label = f"{length:g} px"
    elif length < 1000:
        label = f"{length:g} um"
    else:
        label = f"{length / 1000:g} mm"
    left = 4
    strip = np.full((BAR_HEIGHT, width), 255, np.uint8)
    strip[-6:-3, left : left + round(length / units_per_px)] = 0
    cv2.putText(strip, label, (left, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (0, 0, 0), 1, cv2.LINE_AA)
    return strip


def _round_down(length: float) -> float:
    """The largest of 1, 2, 5, 10, 20 and so on that is at most `length`."""
    decade = 10.0 ** floor(log10(length))
    limit = length * (1 + 1e-9)  # allows for rounding errors
    return max(step * decade for step in (1, 2, 5) if step * decade <= limit)
