"""The one image reader. Whatever the file holds, the rest of the package sees 8-bit RGB."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageOps

from plankexp.data import tiff
from plankexp.data.depth import Camera, to_rgb8
from plankexp.errors import InputError, is_out_of_memory
from plankexp.files import atomic
from plankexp.instances import Mask

Image = NDArray[Any]  # (height, width, 3) uint8 RGB unless said otherwise

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".btf", ".bmp", ".webp", ".pgm")
HIDDEN = (".", "__MACOSX")
MAX_PIXELS = 2**30  # OpenCV's limit too
CAMERA_FILES = 64  # looked at to learn the bit depth

# A failed decode is reported as an InputError; the decoders' own logs would only repeat it.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def list_images(folder: Path) -> list[Path]:
    """Image files at any depth, in a fixed order, without hidden files and folders."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(HIDDEN)]
        base = Path(parent)
        found += [
            base / name for name in names if name.lower().endswith(SUFFIXES) and not name.startswith(HIDDEN)
        ]
    return sorted(found, key=lambda path: path.parts)


def read_image(path: Path, camera: Camera | None = None) -> Image:
    """The image, upright by its orientation tag. `camera` helps to tell a deep image's white level."""
    return to_rgb8(read_raw(path), camera)


def camera_of(groups: Sequence[Sequence[Path]]) -> Camera | None:
    """From files spread over each group. An unreadable one is left for its reader to report."""

    def samples() -> Iterator[Image]:
        for group in groups:
            deep = [path for path in group if re.search(r"(?<!\.mask)\.(png|tiff?)$", path.name.lower())]
            for path in deep[:: 1 + len(deep) // CAMERA_FILES]:
                with suppress(InputError):
                    yield _sample(path)

    return Camera.of(samples())


def _sample(path: Path) -> Image:
    if is_tiff(path):
        with reading(path), tifffile.TiffFile(path) as file:
            if tiff.has_windows(page := tiff.only_page(file, path)):
                return tiff.Segments(page).sample()
    return read_raw(path)


def is_tiff(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        return file.read(2) in tiff.MAGIC


def as_image(source: Path | Image, camera: Camera | None) -> Image:
    return read_image(source, camera) if isinstance(source, Path) else source


def read_raw(path: Path, alpha: bool = False) -> Image:
    """Grey or RGB pixels at the file's depth. With `alpha`, RGBA if the file has it, in any orientation."""
    with reading(path):
        content = path.read_bytes()
        # OpenCV misreads some 16-bit TIFFs without an error.
        raw = _decode_tiff(path, content) if content[:2] in tiff.MAGIC else _decode(path, content, alpha)
    return raw[..., :3] if raw.ndim == 3 and not alpha else raw


@contextmanager
def reading(path: Path | BytesIO) -> Iterator[None]:
    """Turns any failure into one line that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each codec has errors of its own
        reason = getattr(error, "strerror", None) or "it is damaged, not an image, or too large"
        reason = "out of memory; save it as a tiled TIFF" if is_out_of_memory(error) else reason
        raise InputError(f"cannot read {path}: {reason}") from error


def _decode(path: Path, content: bytes, alpha: bool) -> Image:
    flags = cv2.IMREAD_UNCHANGED if alpha else cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    raw, *others = cv2.imdecodemulti(np.frombuffer(content, np.uint8), flags, range=(0, 2))[1]
    if others:
        raise tiff.several_pages(path)
    if raw.ndim == 2:
        return raw
    return cv2.cvtColor(raw, cv2.COLOR_BGRA2RGBA if raw.shape[2] == 4 else cv2.COLOR_BGR2RGB, raw)


def _decode_tiff(path: Path, content: bytes, read: Callable[[Any], Image] = tiff.whole) -> Image:
    with tifffile.TiffFile(BytesIO(content)) as file:
        page = tiff.only_page(file, path)
        if page.imagelength * page.imagewidth > MAX_PIXELS:
            raise InputError(f"{path} has more than {MAX_PIXELS:,} pixels")
        return read(page)


def read_labels(source: Path | BytesIO) -> NDArray[Any]:
    """(height, width) numbers. Palette files count by index, colour ones by colour; see-through is 0."""
    with reading(source):
        if isinstance(source, Path) and is_tiff(source):  # Pillow reads no 64-bit integers
            values = _decode_tiff(source, source.read_bytes(), tiff.numbers)
        else:
            with Pillow.open(source) as file:
                if getattr(file, "n_frames", 1) > 1:
                    raise tiff.several_pages(source)
                values = np.asarray(ImageOps.exif_transpose(file))
    if values.ndim == 2:
        return values
    has_alpha = values.shape[2] in (2, 4)
    colours = values[..., : values.shape[2] - has_alpha]
    numbers = colours @ 256 ** np.arange(colours.shape[2], dtype=np.int32)
    return (numbers + 1) * (values[..., -1] >= 128) if has_alpha and values[..., -1].min() < 128 else numbers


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
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
