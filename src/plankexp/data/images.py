"""The one image reader. Whatever the file holds, the rest of the package sees 8-bit RGB."""

import logging
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageOps

from plankexp.data.depth import Camera, to_rgb8, white_level
from plankexp.errors import InputError
from plankexp.files import atomic
from plankexp.instances import Mask

Image = NDArray[Any]  # (height, width, 3) uint8 RGB unless said otherwise

SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"}
MAX_PIXELS = 2**30  # OpenCV's limit too

# A failed decode is reported as an InputError; the decoders' own logs would only repeat it.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def list_images(folder: Path) -> list[Path]:
    """Image files at any depth, in a fixed order, without hidden files and folders."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def read_image(path: Path, camera: Camera | None = None) -> Image:
    """The image, upright by its orientation tag. `camera` helps to tell a deep image's white level."""
    return to_rgb8(read_raw(path), camera)


def as_image(source: Path | Image, camera: Camera | None) -> Image:
    return read_image(source, camera) if isinstance(source, Path) else source


def read_raw(path: Path, alpha: bool = False) -> Image:
    """Grey or RGB pixels at the file's depth. With `alpha`, RGBA if the file has it, in any orientation."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    try:
        # OpenCV misreads some 16-bit TIFFs without an error.
        raw = _decode_tiff(path, content) if content[:2] in (b"II", b"MM") else _decode(content, alpha)
    except InputError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise InputError(f"cannot read {path}: it is damaged, not an image, or too large") from error
    return raw[..., :3] if raw.ndim == 3 and not alpha else raw


def _decode(content: bytes, alpha: bool) -> Image:
    flags = cv2.IMREAD_UNCHANGED if alpha else cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    raw = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if raw is None:
        raise ValueError("no decoder took it")
    if raw.ndim == 2:
        return raw
    return cv2.cvtColor(raw, cv2.COLOR_BGRA2RGBA if raw.shape[2] == 4 else cv2.COLOR_BGR2RGB)


def _decode_tiff(path: Path, content: bytes) -> Image:
    with tifffile.TiffFile(BytesIO(content)) as file:
        page = file.pages.first
        # A smaller second page is a thumbnail or a pyramid level.
        if file.series[0].size > page.size or (len(file.pages) > 1 and file.pages[1].size >= page.size):
            raise InputError(f"{path} has several pages; save each as an image of its own")
        if page.imagelength * page.imagewidth > MAX_PIXELS:
            raise InputError(f"{path} has more than {MAX_PIXELS:,} pixels")
        raw, kind = page.asarray(), tifffile.PHOTOMETRIC(page.photometric).name
        raw = np.moveaxis(raw, 0, -1) if page.axes[0] == "S" else raw
        raw = raw * np.uint8(255) if raw.dtype == bool else raw
        if kind == "PALETTE":
            raw = np.moveaxis(np.asarray(page.colormap)[:, raw], 0, -1)
        elif kind == "MINISWHITE":
            raw = (white_level(raw) - raw.astype(np.float32)).clip(0).astype(raw.dtype)
        elif kind not in ("MINISBLACK", "RGB") and (kind, page.compression) != ("YCBCR", 7):  # 7: JPEG
            raise InputError(f"{path} has {kind} colours; save it as grey or RGB")
        if raw.ndim == 3 and raw.shape[2] == 2:
            raw = raw[..., [0, 0, 0, 1]]
        return np.ascontiguousarray(_upright(raw, page.tags.valueof("Orientation", 1)))


def _upright(raw: Image, orientation: int) -> Image:
    transposed, flips = divmod(orientation - 1, 4)
    return np.flip(raw.swapaxes(0, 1) if transposed else raw, ((), (1,), (0, 1), (0,))[flips % 4])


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
