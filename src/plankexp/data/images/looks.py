"""How a model's training images looked, so that an image unlike them can be named."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from plankexp._utils.typing import Array
from plankexp.data.images.scans import Scan
from plankexp.geometry import thickness
from plankexp.instances import Instance
from plankexp.settings import Section

SAMPLES_A_SIDE = 4  # an image is judged by a grid of windows, as it may be huge
SAMPLE_SIDE = 256  # pixels, of each window
DARK = 15  # grey levels added before a ratio, since noise rules near black
# How far beyond the training images' range an image may lie without a warning.
LIGHT_WITHIN = 1.6  # a factor
TINT_WITHIN = 1.15  # a factor
NOISE_WITHIN = 2.0  # grey levels


class WaterLook(NamedTuple):
    """How the water of one image looks."""

    light: float  # grey levels, with `DARK`
    red: float  # over green
    blue: float
    noise: float  # grey levels

    @classmethod
    def of(cls, scan: Scan) -> "WaterLook":
        height, width = (min(side, SAMPLE_SIDE) for side in scan.size)
        rows = np.unique(np.linspace(0, scan.size[0] - height, SAMPLES_A_SIDE).astype(int)).tolist()
        columns = np.unique(np.linspace(0, scan.size[1] - width, SAMPLES_A_SIDE).astype(int)).tolist()
        windows = [
            np.ascontiguousarray(scan.read((x, y, x + width, y + height))) for y in rows for x in columns
        ]
        pixels = np.concatenate([window[::4, ::4].reshape(-1, 3) for window in windows])
        red, green, blue = (np.quantile(pixels, 0.75, axis=0) + DARK).tolist()
        grain = [cv2.absdiff(window, cv2.medianBlur(window, 3))[::4, ::4] for window in windows]
        return cls((red + green + blue) / 3, red / green, blue / green, float(np.quantile(grain, 0.7)))


class TrainingLooks(Section):
    least: WaterLook
    most: WaterLook
    thicknesses: dict[str, tuple[float, float]]  # by class, in pixels: the range of the middle 80 %

    @classmethod
    def of(cls, scans: Iterable[Scan], thicknesses: Mapping[str, Sequence[float]]) -> "TrainingLooks":
        looks = np.array([WaterLook.of(scan) for scan in scans])
        ranges = {name: tuple(np.quantile(own, [0.1, 0.9])) for name, own in thicknesses.items()}
        return cls(least=WaterLook(*looks.min(0)), most=WaterLook(*looks.max(0)), thicknesses=ranges)

    def look_warnings(self, scan: Scan) -> list[str]:
        look = WaterLook.of(scan)
        least, most = self.least, self.most
        is_red_usual = least.red / TINT_WITHIN <= look.red <= most.red * TINT_WITHIN
        is_blue_usual = least.blue / TINT_WITHIN <= look.blue <= most.blue * TINT_WITHIN
        differences = {
            "much darker than": look.light < least.light / LIGHT_WITHIN,
            "much brighter than": look.light > most.light * LIGHT_WITHIN,
            "of another colour than": not (is_red_usual and is_blue_usual),
            "noisier than": look.noise > 1.5 * most.noise + NOISE_WITHIN,
        }
        return [f"The image is {how} the training images." for how, holds in differences.items() if holds]

    def thickness_ratios(self, objects: Sequence[Instance], classes: Sequence[str], zoom: float) -> Array:
        """How many times thicker than its class's range each object is, or 1 within that range.

        Thickness tells the scale even of an animal that was outlined in pieces.
        """
        ratios = []
        for item in objects:
            if usual := self.thicknesses.get(classes[item.label]):
                seen = thickness(item.mask) / zoom
                ratios.append(seen / np.clip(seen, *usual))
        return np.array(ratios)
