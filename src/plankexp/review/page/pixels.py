"""The pictures that the page shows: tiles of a photo, and thumbnails of its objects."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock
from typing import NamedTuple

from plankexp.data.images import encode_image
from plankexp.data.images.scans import Scan
from plankexp.errors import InputError
from plankexp.geometry import Box, intersect
from plankexp.instances import READING_BAND
from plankexp.review.job import Job, Photo
from plankexp.review.outlines import Outline

TILE_SIDE = 512  # pixels; photo.js has the same number
OPEN_PIXELS = 400e6  # of all the photos that are kept open, at three bytes each
OPEN_PHOTOS = 64
THUMBNAIL_SIDE = 224  # pixels, at most
THUMBNAIL_WINDOW = 1.3  # times the object's longer side
LEAST_WINDOW = 32  # pixels


class Thumbnail(NamedTuple):
    box: Box  # the part of the photo that it shows
    jpeg: bytes


class PhotoPixels:
    """Keeps the photos open that were used last. One thread at a time reads them."""

    def __init__(self) -> None:
        self._open: OrderedDict[Photo, tuple[Scan, ExitStack]] = OrderedDict()
        self._thumbnails: dict[str, Thumbnail] = {}  # by the outline's id
        self._lock = RLock()

    @contextmanager
    def scan(self, job: Job, photo: Photo) -> Iterator[Scan]:
        """The photo stays open during the block."""
        with self._lock:
            yield self.open(job, photo)

    def open(self, job: Job, photo: Photo) -> Scan:
        with self._lock:
            same_pixels = (one for one in self._open if _pixels_key(one) == _pixels_key(photo))
            photo = next(same_pixels, photo)  # learning makes new `Photo`s of the same files
            if photo not in self._open:
                self._make_room(photo)
                closer = ExitStack()
                self._open[photo] = closer.enter_context(job.open(photo)), closer
            self._open.move_to_end(photo)
            return self._open[photo][0]

    def tile(self, job: Job, photo: Photo, level: int, column: int, row: int) -> bytes:
        """A JPEG. At level L, the photo is reduced 2**L times."""
        height, width = photo.size
        reduction = 2 ** min(level, max(photo.size).bit_length())
        side = TILE_SIDE * reduction
        box = intersect(
            (column * side, row * side, (column + 1) * side, (row + 1) * side), (0, 0, width, height)
        )
        if not box:
            raise InputError(f"{photo.name} has no such tile")
        with self.scan(job, photo) as scan:
            return _jpeg(scan, box, 1 / reduction)

    def thumbnail(self, job: Job, outline: Outline) -> Thumbnail:
        """If not all the job's photos can stay open, a photo's thumbnails are all cut at once."""
        if outline.id not in self._thumbnails:
            photo = job.photo_by_digest[outline.photo]
            outlines = [outline]
            if sum(map(_pixel_count, job.photos)) > OPEN_PIXELS:
                outlines += [one.outline for one in photo.found if one.outline.id not in self._thumbnails]
            with self.scan(job, photo) as scan:
                for one in sorted(outlines, key=reading_place):
                    self._thumbnails[one.id] = _thumbnail(scan, one.box)
        return self._thumbnails[outline.id]

    def _make_room(self, photo: Photo) -> None:
        while self._open:
            pixels = _pixel_count(photo) + sum(map(_pixel_count, self._open))
            if pixels <= OPEN_PIXELS and len(self._open) < OPEN_PHOTOS:
                return
            _, (_, closer) = self._open.popitem(last=False)
            closer.close()


def reading_place(outline: Outline) -> tuple[str, int, int]:
    """In this order, each photo is opened once, and a file read in windows is decoded about once."""
    x0, y0 = outline.box[:2]
    return outline.photo, y0 // READING_BAND, x0


def _pixels_key(photo: Photo) -> tuple[str, float]:
    return photo.digest, photo.conditions.white.level


def _pixel_count(photo: Photo) -> int:
    return photo.size[0] * photo.size[1]


def _thumbnail(scan: Scan, box: Box) -> Thumbnail:
    """A square around the box, which is shifted or cut where it would leave the photo."""
    x0, y0, x1, y1 = box
    height, width = scan.size
    side = max(LEAST_WINDOW, round(THUMBNAIL_WINDOW * max(x1 - x0, y1 - y0)))
    left = max(0, min((x0 + x1 - side) // 2, width - side))
    top = max(0, min((y0 + y1 - side) // 2, height - side))
    window = (left, top, min(left + side, width), min(top + side, height))
    return Thumbnail(window, _jpeg(scan, window, min(1, THUMBNAIL_SIDE / side)))


def _jpeg(scan: Scan, window: Box, scale: float) -> bytes:
    """The window is read block by block, so it may be larger than the memory."""
    left, top, right, bottom = window
    part = Scan(
        (bottom - top, right - left),
        lambda box: scan.read((box[0] + left, box[1] + top, box[2] + left, box[3] + top)),
    )
    return encode_image(part.overview(scale), ".jpeg")
