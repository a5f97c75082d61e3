"""What is particular to TIFF: pages, colour models, and reading a part at a time."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from plankexp.data.images import tiff_tags
from plankexp.data.images.bit_depth import Raw, above_black, black_level, white_level
from plankexp.errors import InputError
from plankexp.geometry import Box, intersect, slices

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF
WINDOWED_ABOVE = 2**24  # pixels
CACHED_PIXELS = 2**26
PAGES_CHECKED = 16  # to tell further pictures from previews
SAMPLED_SEGMENTS = 128
SAMPLED_PER_SEGMENT = 5000  # pixels

# By the orientation tag: the axes to flip, after rows and columns are swapped for the tags from 5.
FLIPPED_AXES = {1: (), 2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a failed decode is reported as an InputError


def several_pages(path: object) -> InputError:
    return InputError(f"{path} has several pages; save each as an image of its own")


def only_page(file: TiffFile, path: Path) -> TiffPage:
    page = file.pages.first
    others_are_previews = all(_is_preview(other, page) for other in islice(file.pages, 1, PAGES_CHECKED))
    has_more = file.series[0].size > page.size or not others_are_previews
    if has_more and not has_colour_planes(file):
        raise several_pages(path)
    kind = PHOTOMETRIC(page.photometric).name
    decodes_to_rgb = kind == "YCBCR" and page.compression == COMPRESSION.JPEG
    if kind not in ("MINISBLACK", "MINISWHITE", "PALETTE", "RGB") and not decodes_to_rgb:
        raise InputError(f"{path} has {kind} colours; save it as grey or RGB")
    return page


def has_colour_planes(file: TiffFile) -> bool:
    """Whether it is one picture with a page for each of three channels, as ImageJ and OME store colour."""
    series = file.series[0]
    others_are_previews = all(_is_preview(other, file.pages.first) for other in file.series[1:])
    return series.axes == "CYX" and series.shape[0] == 3 and others_are_previews


def _is_preview(later: Any, first: TiffPage) -> bool:
    """A thumbnail or a pyramid level: marked so, or the same shape at half the size or less."""
    page = later.keyframe
    zoom = page.imagewidth / first.imagewidth
    has_same_shape = abs(page.imagelength - zoom * first.imagelength) <= 2
    return bool(page.is_reduced or (zoom < 0.51 and has_same_shape))


def colours(page: TiffPage, stored: Raw, white: float | None = None) -> Raw:
    """Grey, RGB or RGBA from stored values, whose samples come last. `white` is their white level."""
    raw = stored * np.uint8(255) if stored.dtype == bool else stored
    if page.photometric == PHOTOMETRIC.PALETTE:
        raw = np.moveaxis(np.asarray(page.colormap)[:, raw], 0, -1)
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        white = white or white_level(raw, stated=tiff_tags.stated_white(page.parent)).level
        raw = (white - raw.astype(np.float32)).clip(0).astype(raw.dtype)
    is_grey_with_alpha = raw.ndim == 3 and raw.shape[2] == 2
    return raw[..., [0, 0, 0, 1]] if is_grey_with_alpha else raw


def numbers(page: TiffPage) -> Raw:
    """The stored values, upright and with their samples last."""
    if has_colour_planes(page.parent):
        planes = page.parent.series[0].asarray()
        stored = np.moveaxis(planes[tiff_tags.rgb_order(page.parent)], 0, -1)
    elif page.axes[0] == "S":
        stored = np.moveaxis(page.asarray(), 0, -1)
    else:
        stored = page.asarray()
    return upright(stored, page.tags.valueof("Orientation", 1))


def whole(page: TiffPage) -> Raw:
    stored = numbers(page)
    return np.ascontiguousarray(colours(page, above_black(stored, black_level(stored))))


def upright(stored: Raw, orientation: int) -> Raw:
    """A view of the pixels as their orientation tag says to show them. An unknown tag changes nothing."""
    if swaps_axes(orientation):
        stored = stored.swapaxes(0, 1)
    return np.flip(stored, FLIPPED_AXES.get(orientation, ()))


def swaps_axes(orientation: int) -> bool:
    return 5 <= orientation <= 8


def has_windows(page: TiffPage) -> bool:
    """Whether the page is large, but can be read in small parts: it is stored upright, in tiles or strips."""
    segment_height, segment_width = Segments.shape(page)
    is_upright = page.tags.valueof("Orientation", 1) == 1
    is_large = page.imagelength * page.imagewidth > WINDOWED_ABOVE
    has_small_parts = segment_height * segment_width <= WINDOWED_ABOVE
    return is_upright and is_large and has_small_parts and not has_colour_planes(page.parent)


class Segments:
    """The tiles or strips of a page, decoded as they are needed. The last ones used are kept."""

    def __init__(self, page: TiffPage) -> None:
        self.page = page
        self.planes = page.shaped[0]
        self.height, self.width = self.shape(page)
        self.rows = ceil(page.imagelength / self.height)
        self.columns = ceil(page.imagewidth / self.width)
        cached_segments = max(4, CACHED_PIXELS // (self.height * self.width))
        self.segment = lru_cache(cached_segments)(self._segment)
        stored = np.concatenate(list(self._stored_sample()))
        self.black = black_level(stored)
        stored = above_black(stored, self.black)
        self.white = white_level(stored, stated=tiff_tags.stated_white(page.parent)).level

    @staticmethod
    def shape(page: TiffPage) -> tuple[int, int]:
        return (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)

    def read(self, box: Box) -> Raw:
        x0, y0, x1, y1 = box
        stored = np.zeros((y1 - y0, x1 - x0, self.page.samplesperpixel), self.page.dtype)
        for row in range(y0 // self.height, ceil(y1 / self.height)):
            for column in range(x0 // self.width, ceil(x1 / self.width)):
                frame = self._frame(row, column)
                if shared := intersect(box, frame):
                    stored[slices(shared, box)] = self.segment(row, column)[slices(shared, frame)]
        return self._colours(stored)

    def sample(self) -> Raw:
        """A column of pixels from all over the page, to learn its bit depth from."""
        return self._colours(np.concatenate(list(self._stored_sample())))

    def _colours(self, stored: Raw) -> Raw:
        stored = above_black(stored, self.black)
        raw = colours(self.page, stored[..., 0] if stored.shape[2] == 1 else stored, self.white)
        return raw[..., :3] if raw.ndim == 3 else raw

    def _stored_sample(self) -> Iterator[Raw]:
        order = np.random.default_rng(0).permutation(self.rows * self.columns)
        for index in order[:SAMPLED_SEGMENTS].tolist():
            row, column = divmod(index, self.columns)
            segment = self.segment(row, column)
            pixels = segment.reshape(-1, 1, segment.shape[2])
            step = 1 + len(pixels) // SAMPLED_PER_SEGMENT
            yield pixels[::step].copy()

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
            if values is None:  # a file may leave out an empty tile
                values = np.zeros(shape, page.dtype)
            planes.append(values[0, : y1 - y0, : x1 - x0])
        return np.concatenate(planes, axis=2)
