"""Deep pixels brought to 8 bits. Cameras put 10 to 14 bits in 16-bit files without saying so.

Where no file or dataset states the white level, it follows the pixels smoothly: a little more light never
makes a much darker picture.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Raw = NDArray[Any]  # grey or RGB, at the file's depth

SAMPLED_PIXELS = 1e6
GLINT_PIXELS = 2000  # the most pixels of an image that may be glints,
GLINT_SHARE = 0.02  # and the largest share of them
HOT_SHARE = 1e-4  # of the pixels
CLEAR_OF_NOISE = 6  # standard deviations
HEADROOM = 1.11  # white over the brightest water, which then has a grey level of 230
BLANK_WHITE = 4095  # at least, for a frame that shows nothing and so tells nothing of its camera
FROM_FILE = "the file"
FROM_CAMERA = "the images of the model or the job"
FROM_PIXELS = "the image's own pixels"


class WhiteLevel(NamedTuple):
    level: float  # the stored value that becomes 255
    source: str


EIGHT_BITS = WhiteLevel(255, FROM_FILE)


@dataclass(frozen=True)
class Brightness:
    """How bright one deep image is, in its stored values."""

    water: float  # the lower quartile
    bulk: float  # the brightest, glints aside
    top: float  # the brightest, hot and saturated pixels aside
    has_shadows: bool  # things darker than the water, as in bright field
    has_lights: bool  # things far brighter than the water, as in dark field
    least_white: float  # 1 for floats and 255 for integers
    most_white: float  # what the file states, or else the largest value of its type
    is_stated: bool

    @classmethod
    def of(cls, raw: Raw, stated: float | None = None) -> "Brightness":
        pixel_count = raw.shape[0] * raw.shape[1]
        sample = _sampled(raw)
        is_float = raw.dtype.kind == "f"
        largest = np.inf if is_float else float(np.iinfo(raw.dtype).max)
        if raw.dtype == np.uint16 and not (sample % 257).any():
            stated = largest  # 8-bit values, spread over 16 bits
        brightest_channel = sample.max(2) if sample.ndim == 3 else sample
        values = brightest_channel.ravel().astype(np.float32)
        values = values[np.isfinite(values)]
        if len(values) < 2:
            values = np.resize(values, 2)
        glints = np.clip(GLINT_PIXELS / pixel_count, HOT_SHARE, GLINT_SHARE)
        low, median, bulk = np.quantile(values, [10 * HOT_SHARE, 0.5, 1 - glints]).tolist()
        unsaturated = np.where(values < largest, values, bulk)
        top = float(np.quantile(unsaturated, 1 - HOT_SHARE))
        least_noise = 0 if is_float else 1
        noise = max(float(np.median(np.abs(np.diff(values)))), least_noise)
        if stated and bulk > stated:
            stated = None  # the pixels contradict it
        return cls(
            water=max(float(np.nanquantile(sample, 0.25)), 1e-3),
            bulk=bulk,
            top=top,
            has_shadows=median - low > max(CLEAR_OF_NOISE * noise, 0.1 * median),
            has_lights=top - median > max(CLEAR_OF_NOISE * noise, 0.5 * median),
            least_white=1 if is_float else 255,
            most_white=stated or largest,
            is_stated=stated is not None,
        )

    @property
    def is_blank(self) -> bool:
        return not self.has_shadows and not self.has_lights

    @property
    def peak(self) -> float:
        """What must not clip. A bright speck is a glint in bright field, and an animal in dark field."""
        return self.bulk if self.has_shadows else self.top


@dataclass(frozen=True)
class Camera:
    """What the deep images of a dataset or a job are like, so that all are read with one white level.

    Going by its own pixels alone, an empty dark-field photo would be brightened many times over.
    """

    white: float
    water: float  # the lower quartile of the pixels, as a share of white

    @classmethod
    def of(cls, images: Iterable[Brightness], trained: "Camera | None" = None) -> "Camera | None":
        """`trained` is a model's camera. It is the answer if these images fit it, or if none is deep."""
        levels = list(images)
        if not levels:
            return trained
        telling = [one for one in levels if not one.is_blank] or levels
        bright_field = [one for one in telling if one.has_shadows]
        if 2 * len(bright_field) >= len(telling):  # the others are empty fields with a glint
            telling = bright_field
        brightest = max(telling, key=lambda one: one.peak)
        white = white_of(brightest, trained).level
        if trained and white == trained.white:
            return trained
        waters = [one.water for one in telling if 2 * one.peak >= brightest.peak] or [brightest.water]
        return cls(white, float(np.median(waters)) / white)


def black_level(raw: Raw) -> float:
    """The stored value that becomes 0. Signed pixels may lie below zero; dead ones are ignored."""
    if raw.dtype.kind not in "if":
        return 0
    sample = _sampled(raw)
    finite = sample[np.isfinite(sample)]
    return min(0, float(np.quantile(finite, HOT_SHARE, method="lower"))) if finite.size else 0


def above_black(raw: Raw, black: float) -> Raw:
    """The values counted from `black`. Integers become unsigned, so that their whole range fits."""
    if not black:
        return raw
    if raw.dtype.kind == "f":
        return raw - raw.dtype.type(black)
    difference = raw.clip(int(black)) - raw.dtype.type(black)  # what wraps round is right again as unsigned
    return difference.view(f"u{raw.itemsize}")


def _sampled(raw: Raw) -> Raw:
    step = max(1, round((raw.shape[0] * raw.shape[1] / SAMPLED_PIXELS) ** 0.5))
    return raw[::step, ::step]


def white_level(raw: Raw, camera: Camera | None = None, stated: float | None = None) -> WhiteLevel:
    """`stated` is the white level that the file gives, if any."""
    return EIGHT_BITS if raw.dtype == np.uint8 else white_of(Brightness.of(raw, stated), camera)


def white_of(levels: Brightness, camera: Camera | None) -> WhiteLevel:
    if levels.is_stated and (camera is None or levels.most_white <= camera.white):
        return WhiteLevel(levels.most_white, FROM_FILE)
    white = _own_white(levels) if camera is None else _white_for_camera(levels, camera)
    if camera and white == camera.white:
        return WhiteLevel(white, FROM_CAMERA)
    return WhiteLevel(min(white, levels.most_white), FROM_PIXELS)


def _own_white(levels: Brightness) -> float:
    is_float = levels.least_white == 1
    least = BLANK_WHITE if levels.is_blank and not is_float else levels.least_white
    return _widened(least, levels.peak, HEADROOM * levels.peak)


def _white_for_camera(levels: Brightness, camera: Camera) -> float:
    """The camera's white, unless the image is too bright for it, or so dim that it must have fewer bits."""
    matching = max(levels.water / camera.water, levels.peak)  # makes its water like the camera's
    if levels.peak > camera.white:
        return _widened(camera.white, levels.peak, min(matching, 2 * levels.peak))
    dimmer = camera.white / matching
    if levels.is_blank or dimmer <= 2:
        return camera.white
    # From half to a quarter of the usual light, the white level slides from the camera's to the matching one.
    return max(matching, camera.white * (2 / dimmer) ** 2)


def _widened(white: float, peak: float, wanted: float) -> float:
    """`white` while it holds `peak`. Past that it rises to `wanted`, without a step."""
    return max(white, min(wanted, peak * peak / white)) if peak > white else white


def to_rgb8(raw: Raw, camera: Camera | None = None) -> Raw:
    return scaled_to_rgb8(raw, white_level(raw, camera).level)


def scaled_to_rgb8(raw: Raw, white: float) -> Raw:
    if raw.dtype != np.uint8:
        positive = raw if raw.dtype == np.uint16 else raw.clip(0).astype("f4")
        raw = cv2.convertScaleAbs(positive, alpha=255 / white)
    return cv2.cvtColor(raw, cv2.COLOR_GRAY2RGB) if raw.ndim == 2 else np.ascontiguousarray(raw)
