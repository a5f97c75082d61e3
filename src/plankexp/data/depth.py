"""Deep pixels brought to 8 bits. Cameras put 10 to 14 bits in 16-bit files without saying so."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Raw = NDArray[Any]  # grey or RGB, at the file's depth


@dataclass(frozen=True)
class Camera:
    """What a dataset's deep images are like.

    Going by its own pixels alone, an empty dark-field photo would pass for one of fewer bits, and be
    brightened many times over.
    """

    white: float
    water: float  # the lower quartile of the pixels, as a share of white

    @classmethod
    def of(cls, images: Iterable[Raw]) -> "Camera | None":
        levels = [(white_level(raw), _water_level(raw)) for raw in images if raw.dtype != np.uint8]
        if not levels:
            return None
        white = max(white for white, _ in levels)
        return cls(white, float(np.median([water for own, water in levels if own == white])) / white)


def white_level(raw: Raw) -> float:
    """The smallest power of two that holds the pixels, a few hot ones aside."""
    if raw.dtype == np.uint8:
        return 255
    brightest = _quantile(raw, 0.9999)
    if raw.dtype.kind == "f" and brightest < 2:
        return 1
    return 2 ** max(8, int(brightest).bit_length()) - 1


def camera_white(raw: Raw, camera: Camera | None) -> float:
    white = white_level(raw)
    if raw.dtype != np.uint8 and camera and camera.white > white:
        # A dark image from that camera, or one with fewer bits?
        expected = _water_level(raw) / camera.water
        return min(camera.white, white, key=lambda level: abs(log(level / expected)))
    return white


def to_rgb8(raw: Raw, camera: Camera | None = None) -> Raw:
    return scaled_to_rgb8(raw, camera_white(raw, camera))


def scaled_to_rgb8(raw: Raw, white: float) -> Raw:
    if raw.dtype != np.uint8:
        positive = raw if raw.dtype == np.uint16 else raw.clip(0).astype("f4")
        raw = cv2.convertScaleAbs(positive, alpha=255 / white)
    return cv2.cvtColor(raw, cv2.COLOR_GRAY2RGB) if raw.ndim == 2 else np.ascontiguousarray(raw)


def _water_level(raw: Raw) -> float:
    return max(_quantile(raw, 0.25), 1e-3)


def _quantile(raw: Raw, share: float) -> float:
    step = max(1, round((raw.size / 1e6) ** 0.5))
    return float(np.nanquantile(raw[::step, ::step], share))
