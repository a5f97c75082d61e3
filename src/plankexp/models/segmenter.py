"""What training and prediction ask of any segmentation network."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from torch import Tensor, nn

from plankexp.settings import ResNetSettings

MIN_SCORE = 0.05  # networks report nothing below this; AP gains nothing from less


class Detections(NamedTuple):
    """The N objects of one tile."""

    logits: Tensor  # (N, h, w); each covers the tile, or its window. The mask is where they exceed 0.
    scores: Tensor  # (N,)
    labels: Tensor  # (N,)
    confidences: Tensor  # (N,) the probability of each label
    saturated: bool = False  # whether the network's limit on objects was nearly reached
    # (N, 2, 3) affine maps from the (-1, 1) square that the logits fill to the tile's pixels
    windows: Tensor | None = None


class Segmenter(nn.Module, ABC):
    """Images are (B, 3, S, S) RGB in [0, 1], with S a multiple of 32."""

    backbone: Any  # the ViT or a ResNet; it learns at its own rate
    skips_parameters = False  # whether a step can leave a weight without a gradient
    # Whether prediction may merge each BatchNorm2d into a Conv2d that is registered directly before it.
    merges_batch_norms = False

    def load_published(self, resnet: ResNetSettings) -> None:
        """Start a ResNet model from COCO or ImageNet weights. A ViT comes with its own."""

    @abstractmethod
    def losses(self, images: Tensor, masks: Tensor, labels: Tensor, valid: Tensor) -> dict[str, Tensor]:
        """The loss terms by name, already weighted. The arguments are those of `pci.painter.TileBatch`."""

    @abstractmethod
    def detect(self, images: Tensor) -> list[Detections]:
        """The objects of each tile."""

    def detect_in(self, images: Tensor, regions: Tensor) -> list[Detections]:
        """The objects of each tile, with the most care for its region (B, 4): x0, y0, x1, y1 in pixels."""
        return self.detect(images)
