"""What training and prediction ask of any segmentation network."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from plankexp.models.backbone import Backbone

MIN_SCORE = 0.05  # networks report nothing below this; AP gains nothing from less


class Detections(NamedTuple):
    """The N objects of one tile."""

    logits: Tensor  # (N, h, w) covering the tile; the mask is where they exceed 0
    scores: Tensor  # (N,)
    labels: Tensor  # (N,)
    saturated: bool = False  # a limit on objects was nearly reached


class Segmenter(nn.Module, ABC):
    """Images are (B, 3, S, S) RGB in [0, 1], with S a multiple of 32."""

    backbone: Backbone

    @abstractmethod
    def losses(self, images: Tensor, masks: Tensor, labels: Tensor, valid: Tensor) -> dict[str, Tensor]:
        """Named, weighted terms to be summed. Targets are as in `pci.painter.Batch`."""

    @abstractmethod
    def detect(self, images: Tensor) -> list[Detections]: ...
