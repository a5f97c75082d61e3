"""Crops as pre-training sees them, with the paper's augmentation."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from plankexp.data.dataset import as_image
from plankexp.data.images import Image, resize
from plankexp.data.order import shuffled

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for the latest version
import albumentations

AREA = (0.6, 1.4)  # of the square around the crop


class AugmentedCrops:
    """Call it with sample numbers for a (B, 3, size, size) uint8 batch. Files are read as they are needed."""

    def __init__(self, crops: Sequence[Path | Image], size: int, seed: int) -> None:
        self.crops, self.size, self.seed = crops, size, seed
        self.augment = albumentations.Compose(
            [
                albumentations.RandomResizedCrop((size, size), (AREA[0] / AREA[1], 1), (0.8, 1.2)),
                albumentations.HorizontalFlip(),
                albumentations.VerticalFlip(),
                albumentations.ColorJitter(0.2, 0.2, 0.2, 0.05, p=0.8),
            ]
        )

    def __call__(self, numbers: Sequence[int]) -> torch.Tensor:
        return torch.from_numpy(np.stack([self._sample(number) for number in numbers])).permute(0, 3, 1, 2)

    def _sample(self, number: int) -> Image:
        crop = as_image(self.crops[shuffled(number, len(self.crops), self.seed)])
        self.augment.set_random_seed((self.seed << 32) + number)
        return self.augment(image=self._in_water(crop))["image"]

    def _in_water(self, crop: Image) -> Image:
        """Centred on a square of its border's colour, with room for the largest random crop."""
        crop = resize(crop, self.size / max(crop.shape[:2]))
        water = np.median(np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]]), axis=0).tolist()
        rows, columns = ((round(self.size * AREA[1] ** 0.5) - side) // 2 for side in crop.shape[:2])
        return cv2.copyMakeBorder(crop, rows, rows, columns, columns, cv2.BORDER_CONSTANT, value=water)
