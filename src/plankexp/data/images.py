"""The one image reader. Whatever the file holds, the rest of the package sees 8-bit RGB."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageOps

from plankexp.errors import InputError
from plankexp.files import atomic
from plankexp.instances import Mask

Image = NDArray[Any]  # (height, width, 3) uint8 RGB unless said otherwise

SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"}

# A failed decode is reported as an InputError; OpenCV's own log would only repeat it.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def list_images(folder: Path) -> list[Path]:
    """Image files at any depth, in a fixed order, without hidden files and folders."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def read_image(path: Path, min_white: float = 0) -> Image:
    """The image upright (by its EXIF tag). `min_white` is as in `to_rgb8`."""
    return to_rgb8(read_raw(path), min_white)


def read_raw(path: Path, alpha: bool = False) -> Image:
    """Grey or BGR pixels at the file's depth. With `alpha`, BGRA if the file has it, and no EXIF turn."""
    flags = cv2.IMREAD_UNCHANGED if alpha else cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    try:
        decoded, pages = cv2.imdecodemulti(np.frombuffer(path.read_bytes(), np.uint8), flags, None, (0, 2))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except cv2.error:
        decoded = False
    if not decoded:
        raise InputError(f"cannot read {path}: it is damaged, not an image, or above 2^30 pixels")
    # A smaller second page is a thumbnail or a pyramid level.
    if len(pages) > 1 and pages[1].size >= pages[0].size:
        raise InputError(f"{path} has several pages; save each as an image of its own")
    return pages[0]


def white_level(raw: Image) -> float:
    """The value that stands for white.

    Cameras put 10 to 14 bits in 16-bit files without saying so, hence the smallest power of two
    that holds the pixels, a few hot ones aside.
    """
    if raw.dtype == np.uint8:
        return 255
    step = max(1, round((raw.size / 1e6) ** 0.5))
    brightest = float(np.nanquantile(raw[::step, ::step], 0.9999))
    if raw.dtype.kind == "f" and brightest < 2:
        return 1
    return 2 ** max(8, int(brightest).bit_length()) - 1


def to_rgb8(raw: Image, min_white: float = 0) -> Image:
    """`min_white` keeps an empty, dark, deep image from being brightened beyond its companions."""
    if raw.dtype != np.uint8:
        raw = cv2.convertScaleAbs(raw, alpha=255 / max(white_level(raw), min_white))
    return cv2.cvtColor(raw, cv2.COLOR_GRAY2RGB if raw.ndim == 2 else cv2.COLOR_BGR2RGB)


def read_mask(path: Path) -> Mask:
    """True where a mask file is not 0. Palette files count by index, see-through ones by alpha."""
    try:
        with Pillow.open(path) as file:
            values = np.asarray(ImageOps.exif_transpose(file))
    except (OSError, ValueError, Pillow.DecompressionBombError) as error:
        raise InputError(f"cannot read {path}: it is damaged or not an image") from error
    if values.ndim == 2:
        return values > 0
    if values.shape[2] in (2, 4):
        if values[..., -1].min() < 128:
            return values[..., -1] >= 128
        values = values[..., :-1]
    return values.max(2) > 0


def encode_image(image: Image, suffix: str) -> bytes:
    """RGB or RGBA pixels as the bytes of a file."""
    order = cv2.COLOR_RGBA2BGRA if image.shape[2] == 4 else cv2.COLOR_RGB2BGR
    return cv2.imencode(suffix, cv2.cvtColor(image, order))[1].tobytes()


def write_image(path: Path, image: Image) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(encode_image(image, path.suffix))


def resize(image: Image, scale: float) -> Image:
    """Scaled, without aliasing, to at least one pixel a side."""
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
