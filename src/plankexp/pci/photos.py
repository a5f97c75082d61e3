"""Annotated photos in the place of PCIs: resized and flipped, but nothing is pasted."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from plankexp.data.dataset import Photo
from plankexp.data.order import shuffled
from plankexp.pci.painter import MIN_AREA, Batch
from plankexp.tiling import Tiling


@dataclass
class PhotoBatches:
    """Each photo is one tile of one class. Sample `number` depends on `seed` and `number` alone."""

    photos: Sequence[Photo]
    zooms: tuple[float, float]  # of the size at which the network sees tiles when it predicts
    tiling: Tiling
    seed: int

    def __post_init__(self) -> None:
        self.slots = max(len(photo.truth.annotations) for photo in self.photos)

    def __call__(self, numbers: Sequence[int]) -> Batch:
        images, masks = (torch.from_numpy(np.stack(part)) for part in zip(*map(self._sample, numbers)))
        valid = masks.flatten(2).sum(2) >= MIN_AREA
        labels = torch.zeros(valid.shape, dtype=torch.long)
        return Batch(images.permute(0, 3, 1, 2) / 255, masks & valid[..., None, None], labels, valid)

    def _sample(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        photo, size = self.photos[shuffled(number, len(self.photos), self.seed)], self.tiling.size
        rng, pixels = np.random.default_rng([self.seed, number]), photo.read()
        linear = np.diag([rng.choice([-1, 1]), 1]) * rng.uniform(*self.zooms) * self.tiling.scale
        centre = (np.array(pixels.shape[1::-1]) - 1) / 2
        warp = np.column_stack([linear, (size - 1) / 2 - linear @ centre])
        masks = np.zeros((self.slots, size, size), bool)
        for slot, animal in enumerate(photo.truth.instances()):
            whole = animal.within((0, 0, pixels.shape[1], len(pixels))).astype(np.float32)
            masks[slot] = cv2.warpAffine(whole, warp, (size, size)) > 0.5
        return cv2.warpAffine(pixels, warp, (size, size), borderValue=cv2.mean(pixels)), masks
