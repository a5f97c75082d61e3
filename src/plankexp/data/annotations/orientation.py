"""Outlines that were drawn on a photo as it is stored, brought to the photo as it is shown."""

from dataclasses import replace
from pathlib import Path
from warnings import catch_warnings

import tifffile
from PIL import ExifTags
from PIL import Image as Pillow

from plankexp.data.annotations import rle
from plankexp.data.annotations.coco import CocoImage
from plankexp.data.annotations.marks import Size
from plankexp.data.images import is_tiff, reading
from plankexp.data.images.tiff import FLIPPED_AXES, swaps_axes, upright
from plankexp.errors import InputError


def orientation_of(path: Path) -> int:
    return _stored_photo(path)[0]


def has_stored_size(path: Path, size: Size) -> bool:
    """Whether `size` is that of the photo as it is stored, and not as it is shown."""
    try:
        orientation, stored_size = _stored_photo(path)
    except InputError:  # reading its pixels reports that, if they are needed
        return False
    return swaps_axes(orientation) and size == stored_size != stored_size[::-1]


def _stored_photo(path: Path) -> tuple[int, Size]:
    """Its orientation tag and its size, from the file's header."""
    with reading(path):
        if is_tiff(path):
            with tifffile.TiffFile(path) as file:
                page = file.pages.first
                return int(page.tags.valueof("Orientation", 1)), (page.imagelength, page.imagewidth)
        size_warning = Pillow.DecompressionBombWarning
        with catch_warnings(action="ignore", category=size_warning), Pillow.open(path) as picture:
            # Pillow would decode a whole PNG in search of a tag.
            has_no_tags = picture.format == "PNG" and "exif" not in picture.info
            tags = {} if has_no_tags else picture.getexif()
            return int(tags.get(ExifTags.Base.Orientation, 1)), (picture.height, picture.width)


def turn_upright(image: CocoImage, orientation: int) -> None:
    """Change the size and the annotations of `image` as its orientation tag changes its pixels."""
    height, width = image.size
    if swaps_axes(orientation):
        height, width = width, height
    flipped = FLIPPED_AXES.get(orientation, ())
    for position, entry in enumerate(image.annotations):
        stored = rle.decode(entry.mask)
        mask = upright(stored.mask, orientation)
        x, y = (stored.y, stored.x) if swaps_axes(orientation) else (stored.x, stored.y)
        if 0 in flipped:
            y = height - y - mask.shape[0]
        if 1 in flipped:
            x = width - x - mask.shape[1]
        turned = replace(stored, x=x, y=y, mask=mask)
        image.annotations[position] = entry._replace(mask=rle.encode(turned, (height, width)))
    image.size = (height, width)
