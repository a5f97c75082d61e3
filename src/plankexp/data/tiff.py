"""What is particular to TIFF: pages, colour models, resolution tags, and reading a part at a time."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from math import ceil, isclose
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from plankexp.data.depth import Raw, white_level
from plankexp.errors import InputError
from plankexp.instances import Box, intersect, slices

MAGIC = (b"II", b"MM")
WINDOWED_ABOVE = 2**24  # pixels
CACHED_PIXELS = 2**26
TRUSTED_DPI = 1000  # cameras and editors write 72 to 600, whatever the magnification
MICROMETRES = {"nm": 1e-3, "um": 1, "µm": 1, "\\u00B5m": 1, "micron": 1, "microns": 1, "mm": 1e3}

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a failed decode is reported as an InputError


def several_pages(path: object) -> InputError:
    return InputError(f"{path} has several pages; save each as an image of its own")


def only_page(file: TiffFile, path: Path) -> TiffPage:
    page = file.pages.first
    if file.series[0].size > page.size or not all(
        _is_preview(one, page) for one in islice(file.pages, 1, 16)
    ):
        raise several_pages(path)
    kind = PHOTOMETRIC(page.photometric).name
    decodes_to_rgb = kind == "YCBCR" and page.compression == COMPRESSION.JPEG
    if kind not in ("MINISBLACK", "MINISWHITE", "PALETTE", "RGB") and not decodes_to_rgb:
        raise InputError(f"{path} has {kind} colours; save it as grey or RGB")
    return page


def _is_preview(later: Any, first: TiffPage) -> bool:
    """A thumbnail or a pyramid level: marked so, or the same shape at half the size or less."""
    page = later.keyframe
    zoom = page.imagewidth / first.imagewidth
    return bool(page.is_reduced or (zoom < 0.51 and abs(page.imagelength - zoom * first.imagelength) <= 2))


def colours(page: TiffPage, stored: Raw, white: float | None = None) -> Raw:
    """Grey, RGB or RGBA from stored values, whose samples come last. `white` is their white level."""
    raw = stored * np.uint8(255) if stored.dtype == bool else stored
    if page.photometric == PHOTOMETRIC.PALETTE:
        raw = np.moveaxis(np.asarray(page.colormap)[:, raw], 0, -1)
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        raw = ((white or white_level(raw)) - raw.astype(np.float32)).clip(0).astype(raw.dtype)
    return raw[..., [0, 0, 0, 1]] if raw.ndim == 3 and raw.shape[2] == 2 else raw


def numbers(page: TiffPage) -> Raw:
    """The stored values, upright and with their samples last."""
    stored = page.asarray()
    return upright(
        np.moveaxis(stored, 0, -1) if page.axes[0] == "S" else stored, page.tags.valueof("Orientation", 1)
    )


def whole(page: TiffPage) -> Raw:
    return np.ascontiguousarray(colours(page, numbers(page)))


def upright(stored: Raw, orientation: int) -> Raw:
    transposed, flips = divmod(orientation - 1, 4)
    return np.flip(stored.swapaxes(0, 1) if transposed else stored, ((), (1,), (0, 1), (0,))[flips % 4])


def pixel_size(file: TiffFile) -> float | None:
    """Micrometres, if the pixels are square and a microscope or scanner is likely to have said so."""
    with suppress(KeyError, ValueError, ZeroDivisionError, ElementTree.ParseError):
        x, y = _stated_sizes(file)
        return x if x > 0 and isclose(x, y, rel_tol=0.01) else None
    return None


def _stated_sizes(file: TiffFile) -> list[float]:
    if ome := file.ome_metadata:
        pixels = ElementTree.fromstring(ome).find(".//{*}Pixels")
        stated = {} if pixels is None else pixels.attrib
        names = ("PhysicalSizeX", "PhysicalSizeY")
        return [float(stated[name]) * MICROMETRES[stated.get(f"{name}Unit", "µm")] for name in names]
    tags = file.pages.first.tags
    sides = [
        length / count for count, length in (tags[name].value for name in ("XResolution", "YResolution"))
    ]
    if (unit := (file.imagej_metadata or {}).get("unit")) in MICROMETRES:
        return [side * MICROMETRES[unit] for side in sides]
    unit = {2: 25_400, 3: 10_000}[tags.valueof("ResolutionUnit", 2)]  # inches and centimetres
    return [side * unit if side * unit <= 25_400 / TRUSTED_DPI else 0 for side in sides]


def has_windows(page: TiffPage) -> bool:
    """Whether the page is large, and stored upright in parts that are not."""
    height, width = Segments.shape(page)
    upright = page.tags.valueof("Orientation", 1) == 1
    return upright and height * width <= WINDOWED_ABOVE < page.imagelength * page.imagewidth


class Segments:
    """The tiles or strips of a page, decoded as they are needed. The last ones used are kept."""

    def __init__(self, page: TiffPage) -> None:
        self.page, self.planes = page, page.shaped[0]
        self.height, self.width = self.shape(page)
        self.rows, self.columns = ceil(page.imagelength / self.height), ceil(page.imagewidth / self.width)
        self.segment = lru_cache(max(4, CACHED_PIXELS // (self.height * self.width)))(self._segment)
        self.white = white_level(np.concatenate(list(self._stored_sample())))

    @staticmethod
    def shape(page: TiffPage) -> tuple[int, int]:
        return (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)

    def read(self, box: Box) -> Raw:
        samples = self.page.samplesperpixel
        stored = np.zeros((box[3] - box[1], box[2] - box[0], samples), self.page.dtype)
        for row in range(box[1] // self.height, ceil(box[3] / self.height)):
            for column in range(box[0] // self.width, ceil(box[2] / self.width)):
                frame = self._frame(row, column)
                if shared := intersect(box, frame):
                    stored[slices(shared, box)] = self.segment(row, column)[slices(shared, frame)]
        return self._colours(stored)

    def sample(self) -> Raw:
        """A column of pixels from all over the page, to learn its bit depth from."""
        return self._colours(np.concatenate(list(self._stored_sample())))

    def _colours(self, stored: Raw) -> Raw:
        raw = colours(self.page, stored[..., 0] if stored.shape[2] == 1 else stored, self.white)
        return raw[..., :3] if raw.ndim == 3 else raw

    def _stored_sample(self) -> Iterator[Raw]:
        for index in np.random.default_rng(0).permutation(self.rows * self.columns)[:128].tolist():
            segment = self.segment(*divmod(index, self.columns))
            pixels = segment.reshape(-1, 1, segment.shape[2])
            yield pixels[:: 1 + len(pixels) // 5000].copy()

    def _frame(self, row: int, column: int) -> Box:
        x, y = column * self.width, row * self.height
        return x, y, min(x + self.width, self.page.imagewidth), min(y + self.height, self.page.imagelength)

    def _segment(self, row: int, column: int) -> Raw:
        """(height, width, samples), without the padding past the page's edge."""
        page: Any = self.page
        x0, y0, x1, y1 = self._frame(row, column)
        planes = []
        for plane in range(self.planes):
            index = (plane * self.rows + row) * self.columns + column
            page.parent.filehandle.seek(page.dataoffsets[index])
            content = page.parent.filehandle.read(page.databytecounts[index])
            if len(content) < page.databytecounts[index]:
                raise ValueError("the file is cut short")
            values, _, shape = page.decode(content or None, index, jpegtables=page.jpegtables)
            planes.append(
                (np.zeros(shape, page.dtype) if values is None else values)[0, : y1 - y0, : x1 - x0]
            )
        return np.concatenate(planes, axis=2)
