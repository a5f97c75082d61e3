"""A U-Net that says which pixels are animal; its connected components are the objects."""

from typing import Any

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch import Tensor
from torch.nn import functional as F

from plankexp.models.baselines.resnet import Normalise, checked_name, load_imagenet
from plankexp.models.layers import dice_loss
from plankexp.models.segmenter import Detections, Segmenter
from plankexp.settings import ResNetSettings, UnetSettings

MIN_PIXELS = 4


class Unet(Segmenter):
    def __init__(self, resnet: ResNetSettings, classes: int, settings: UnetSettings) -> None:
        super().__init__()
        self.normalise = Normalise()
        widths = [settings.width // 2**level for level in range(5)]
        name = f"tu-{checked_name(resnet)}"
        self.model: Any = smp.Unet(name, encoder_weights=None, decoder_channels=widths, classes=1 + classes)

    @property
    def backbone(self) -> Any:  # type: ignore[override]
        return self.model.encoder.model

    def load_published(self, resnet: ResNetSettings) -> None:
        """ImageNet's, also when the other baselines start from COCO: there is no COCO U-Net."""
        load_imagenet(self.backbone, resnet)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (B, S, S) of being animal, and (B, classes, S, S) of which."""
        logits = self.model(self.normalise(images)).float()
        return logits[:, 0], logits[:, 1:]

    def losses(self, images: Tensor, masks: Tensor, labels: Tensor, valid: Tensor) -> dict[str, Tensor]:
        logits, classes = self(images)
        covered, slots = masks.byte().max(1)
        target, probabilities = covered.float(), logits.sigmoid()
        naming = F.cross_entropy(classes, labels.gather(1, slots.flatten(1)).view_as(slots), reduction="none")
        return {
            "masks": F.binary_cross_entropy_with_logits(logits, target),
            "dice": dice_loss((probabilities * target).sum(), probabilities.sum() + target.sum()),
            "classes": 0.25 * (naming * target).sum() / target.sum().clamp(min=1),
        }

    def detect(self, images: Tensor) -> list[Detections]:
        return [_components(*tile) for tile in zip(*self(images))]


def _components(logits: Tensor, classes: Tensor) -> Detections:
    _, parts, stats, _ = cv2.connectedComponentsWithStats((logits > 0).byte().cpu().numpy())
    numbers = 1 + np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= MIN_PIXELS)
    masks = torch.from_numpy(parts == numbers[:, None, None]).to(logits.device)
    with torch.autocast(logits.device.type, enabled=False):
        values = torch.cat([logits.sigmoid()[None], classes.softmax(0)]).flatten(1)
        means = F.normalize(masks.flatten(1).float(), p=1, dim=1) @ values.T
    confidences, labels = means[:, 1:].max(1)
    return Detections(
        torch.where(masks, logits, -logits.abs()), means[:, 0].clamp(max=1), labels, confidences
    )
