"""Backgrounds from scans: whatever looks like the individuals is painted out, and the debris stays.

A U-Net learns from PCIs on the raw scans. Their own animals are unlabelled there, but fewer than the
pasted ones that they resemble, so it finds them too. It then learns on from the cleaned scans.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from plankexp._utils.typing import Array
from plankexp.cutting.unet import SmallUnet, UnetBatch
from plankexp.data.cutouts import Individual, erase
from plankexp.data.images import Image, resize
from plankexp.geometry import width_height
from plankexp.instances import Instance
from plankexp.pci.painter import Painter
from plankexp.settings import PciSettings
from plankexp.tiling import Tiling, choose_tiling

SURE_LOGIT = 0.0  # an animal has at least one pixel above this
LIKELY_LOGIT = -2.5  # and extends over the pixels above this
SIDE = 128  # pixels, of a PCI
BATCH_SIZE = 6
MIN_INPUT_SIDE = 72  # pixels; `_contrast` averages 9 blocks of 8
SPECK_BELOW = 0.7  # of the smaller individuals' area; such a find is debris
MAX_ERASED = 0.5  # of a window; beyond this it is more invention than water
PCIS = PciSettings(
    rank="family",
    generated="none",
    per_class=None,
    blur=False,
    blur_sigma=(0, 2),
    count=(2, 6),
    distractors=3,
    scale=(0.7, 1.6),
    lsj=(1, 1),
    lsj_usual=(1, 1),
    lsj_usual_share=0,
    paste="translucent",
    jitter=0.5,
    longest=None,
    touching=0,
    groups=0,
    stretch=0,
    bend=False,
    alike=0,
    max_cover=None,
    optics=False,
    photos=0,
    fixed=None,
    batch_size=None,
    augment=[],
)


def clear_of_animals(
    windows: Sequence[Image], individuals: Sequence[Individual], distractors: Sequence[Individual], steps: int
) -> list[Image | None]:
    """Each window without its animals, or None if they crowd it."""
    lengths = [individual.length for individual in individuals]
    thicknesses = [individual.thickness for individual in individuals]
    scale = choose_tiling(lengths, thicknesses, (128, 256), min_thickness=5).scale
    tiling = Tiling(round(SIDE / scale), 0, SIDE)
    areas = [np.count_nonzero(individual.mask) for individual in individuals]
    smallest = SPECK_BELOW * float(np.quantile(areas, 0.05))
    network = SmallUnet(channels=3)
    numbers = count()
    cleared: list[Image | None] = list(windows)
    for title in ("Learning the animals", "Learning the water"):
        backgrounds = [window for window in cleared if window is not None] or windows
        painter = Painter(individuals, [0] * len(individuals), backgrounds, PCIS, tiling, 0, distractors)
        network.fit(partial(_next_batch, painter, numbers), steps // 2, title, unlabelled=True)
        cleared = [_erase(window, network, tiling, smallest) for window in windows]
    return cleared


def _next_batch(painter: Painter, numbers: Iterator[int]) -> UnetBatch:
    plan = painter.planner.batch([next(numbers) for _ in range(BATCH_SIZE)])
    batch = painter(plan)
    return _contrast(batch.images), batch.masks.any(1).float()


def _contrast(images: Tensor) -> Tensor:
    """Log light without its slow changes, which makes an animal look the same in a dim corner."""
    light = (images + 0.05).log()
    blocks = F.avg_pool2d(light, 8, ceil_mode=True)
    coarse = F.avg_pool2d(blocks, 9, stride=1, padding=4, count_include_pad=False)
    return 5 * (light - F.interpolate(coarse, light.shape[2:], mode="bilinear"))


def _logits(window: Image, network: SmallUnet, scale: float) -> Array:
    """(height, width) logits of `window`, which the network sees at `scale`."""
    small = resize(window, scale)
    height, width = small.shape[:2]
    padding = [(0, max(0, MIN_INPUT_SIDE - height)), (0, max(0, MIN_INPUT_SIDE - width)), (0, 0)]
    padded = np.pad(small, padding, "symmetric")
    images = torch.from_numpy(padded).permute(2, 0, 1)[None] / 255
    inputs = _contrast(images)[0].permute(1, 2, 0).numpy()
    return cv2.resize(network(inputs)[:height, :width], width_height(window))


def _erase(window: Image, network: SmallUnet, tiling: Tiling, smallest: float) -> Image | None:
    logits = _logits(window, network, tiling.scale)
    _, parts, boxes, _ = cv2.connectedComponentsWithStats((logits > LIKELY_LOGIT).view(np.uint8))
    animals = []
    for part in np.unique(parts[logits > SURE_LOGIT]):
        x, y, width, height, area = boxes[part].tolist()
        if area >= smallest:
            animals.append(Instance(x, y, parts[y : y + height, x : x + width] == part))
    is_crowded = sum(animal.area for animal in animals) > MAX_ERASED * parts.size
    return None if is_crowded else erase(window, animals)
