"""The one image reader. Whatever the file holds, the rest of the package sees 8-bit RGB."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pi_heif
import tifffile
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageOps

from plankexp._utils.files import atomic
from plankexp.data.images import jpeg, tiff, tiff_tags
from plankexp.data.images.bit_depth import Brightness, Camera, WhiteLevel, scaled_to_rgb8, white_level
from plankexp.data.images.folders import PICTURES, is_avif, is_heic, survey_folder
from plankexp.errors import InputError, is_out_of_memory
from plankexp.geometry import Mask

Image = NDArray[Any]  # (height, width, 3) uint8 RGB unless said otherwise

SUFFIXES = PICTURES
MAX_PIXELS = 2**30  # OpenCV's limit too
CAMERA_FILES = 64  # looked at to learn the white level
PNG_DEPTH_BYTE = 24  # the position of the bit depth in a PNG file
HALF_OPAQUE = 128  # alpha
ALWAYS_8_BITS = (".jpg", ".jpeg", ".bmp", ".webp", ".gif", ".heic", ".avif", ".mask.png")

# A failed decode is reported as an InputError; the decoders' own logs would only repeat it.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class DecodedImage(NamedTuple):
    raw: Image  # grey, RGB or RGBA, at the file's depth
    stated_white: float | None = None


# Stands for an 8-bit file, which need not be decoded to know its white level.
NOT_DEEP = DecodedImage(np.zeros((1, 1), np.uint8))


def list_images(folder: Path) -> list[Path]:
    """The pictures at any depth, in a fixed order. `survey_folder` also tells what else is there."""
    return survey_folder(folder).pictures


def read_image(path: Path | str, camera: Camera | None = None) -> Image:
    """The image, upright by its orientation tag. `camera` helps to tell a deep image's white level."""
    return read_with_white(Path(path), camera)[0]


def read_with_white(path: Path, camera: Camera | None) -> tuple[Image, WhiteLevel]:
    raw, stated = _read(path, alpha=False)
    white = white_level(raw, camera, stated)
    return scaled_to_rgb8(raw, white.level), white


def camera_of(groups: Sequence[Sequence[Path]], trained: Camera | None = None) -> Camera | None:
    """One white level for all these images, from files spread over each group.

    For a job, pass `camera_of([paths], model_camera)` to `open_scan`: grey levels are then comparable
    between its images. The model's camera is kept if they fit it. An unreadable file is left for its reader.
    """

    def samples() -> Iterator[Brightness]:
        for group in groups:
            paths = [path for path in group if not path.name.lower().endswith(ALWAYS_8_BITS)]
            step = 1 + len(paths) // CAMERA_FILES
            for path in paths[::step]:
                with suppress(InputError), reading(path):
                    raw, stated = _sample(path)
                    if raw.dtype != np.uint8:
                        yield Brightness.of(raw, stated)

    return Camera.of(samples(), trained)


def _sample(path: Path) -> DecodedImage:
    if is_tiff(path):
        with tifffile.TiffFile(path) as file:
            page = tiff.only_page(file, path)
            if page.dtype == np.uint8:
                return NOT_DEEP
            if tiff.has_windows(page):
                return DecodedImage(tiff.Segments(page).sample(), tiff_tags.stated_white(file))
    else:
        with path.open("rb") as file:
            head = file.read(PNG_DEPTH_BYTE + 1)
        if head.startswith(b"\x89PNG") and head[PNG_DEPTH_BYTE] <= 8:
            return NOT_DEEP
    return _read(path, alpha=False)


def is_tiff(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        return file.read(4) in tiff.MAGIC


def as_image(source: Path | Image, camera: Camera | None) -> Image:
    return read_image(source, camera) if isinstance(source, Path) else source


def read_raw(path: Path, alpha: bool = False) -> Image:
    """Grey or RGB pixels at the file's depth. With `alpha`, RGBA if the file has it, in any orientation."""
    return _read(path, alpha).raw


def _read(path: Path, alpha: bool) -> DecodedImage:
    with reading(path):
        content = path.read_bytes()
        stated_white = None
        if content.startswith(tiff.MAGIC):  # OpenCV misreads some 16-bit TIFFs without an error
            raw, stated_white = _decode_tiff(path, content)
        elif is_heic(content):
            raw = _decode_heic(path, content)
        elif is_avif(content):
            raw = _decode_avif(path, content)
        else:
            raw = _decode(path, content, alpha)
    if raw.ndim == 3 and not alpha:
        raw = raw[..., :3]
    return DecodedImage(raw, stated_white)


@contextmanager
def reading(path: Path | BytesIO) -> Iterator[None]:
    """Turns any failure into one line that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each codec has errors of its own
        reason = getattr(error, "strerror", None) or "it is damaged, not an image, or too large"
        if is_out_of_memory(error):
            reason = "out of memory; save it as a tiled TIFF"
        raise InputError(f"cannot read {path}: {reason}") from error


def _decode(path: Path, content: bytes, alpha: bool) -> Image:
    flags = cv2.IMREAD_UNCHANGED if alpha else cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    _, pages = cv2.imdecodemulti(np.frombuffer(content, np.uint8), flags, range=(0, 2))
    if len(pages) > 1:
        raise tiff.several_pages(path)
    raw = pages[0]
    if content.startswith(jpeg.MAGIC) and jpeg.lacks_data(content, raw):
        raise InputError(f"cannot read {path}: a part of its picture is missing; copy it again")
    if raw.ndim == 2:
        return raw
    conversion = cv2.COLOR_BGRA2RGBA if raw.shape[2] == 4 else cv2.COLOR_BGR2RGB
    return cv2.cvtColor(raw, conversion, dst=raw)


def _decode_heic(path: Path, content: bytes) -> Image:
    """At 8 bits. libheif turns the picture upright."""
    file = pi_heif.open_heif(BytesIO(content))
    if len(file) > 1:
        raise tiff.several_pages(path)
    _check_size(path, *file.size)
    return np.array(file)


def _decode_avif(path: Path, content: bytes) -> Image:
    """At 8 bits. OpenCV would not turn the picture upright."""
    with Pillow.open(BytesIO(content)) as file:
        if getattr(file, "n_frames", 1) > 1:
            raise tiff.several_pages(path)
        return np.array(ImageOps.exif_transpose(file))


def _decode_tiff(path: Path, content: bytes, read: Callable[[Any], Image] = tiff.whole) -> DecodedImage:
    with tifffile.TiffFile(BytesIO(content)) as file:
        page = tiff.only_page(file, path)
        _check_size(path, page.imagewidth, page.imagelength)
        return DecodedImage(read(page), tiff_tags.stated_white(file))


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{path} has more than {MAX_PIXELS:,} pixels")


def read_labels(source: Path | BytesIO) -> NDArray[Any]:
    """(height, width) numbers. Palette files count by index, colour ones by colour; see-through is 0."""
    with reading(source):
        if isinstance(source, Path) and is_tiff(source):  # Pillow reads no 64-bit integers
            values = _decode_tiff(source, source.read_bytes(), tiff.numbers).raw
        else:
            with Pillow.open(source) as file:
                if getattr(file, "n_frames", 1) > 1:
                    raise tiff.several_pages(source)
                values = np.asarray(ImageOps.exif_transpose(file))
    if values.ndim == 2:
        return values
    has_alpha = values.shape[2] in (2, 4)
    colours = values[..., :-1] if has_alpha else values
    place_values = 256 ** np.arange(colours.shape[2], dtype=np.int32)
    numbers = colours @ place_values
    if has_alpha and values[..., -1].min() < HALF_OPAQUE:
        return np.where(values[..., -1] >= HALF_OPAQUE, numbers + 1, 0)  # opaque black is an object too
    return numbers


def read_mask(path: Path) -> Mask:
    return read_labels(path) > 0


def encode_image(image: Image, suffix: str) -> bytes:
    """Grey, RGB or RGBA pixels as the bytes of a file."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGBA2BGRA if image.shape[2] == 4 else cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, image)[1].tobytes()


def write_image(path: Path, image: Image) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(encode_image(image, path.suffix))


def resize(image: Image, scale: float) -> Image:
    """Scaled, without aliasing, to at least one pixel a side."""
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=interpolation)


def resize_mask(mask: Mask, scale: float) -> Mask:
    """As `resize`. Even an animal that becomes thinner than a pixel keeps its best covered pixels."""
    cover = resize(mask.astype(np.float32), scale)
    return cover >= cover.max() / 2
