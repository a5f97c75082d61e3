"""The seeded segmenter: where its seeds come from, what it learns, and how duplicates are removed."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from plankexp.models.backbone import Backbone
from plankexp.models.layers import dice_loss
from plankexp.models.seeded.pixels import Features, PixelDecoder
from plankexp.models.seeded.queries import QueryDecoder
from plankexp.models.segmenter import MIN_SCORE, Detections, Segmenter
from plankexp.settings import SeededSettings

PEAK_ABOVE = -1.0  # seed logit
SAME_ABOVE = 0.4  # IoU at which two masks are one animal
VOTE_ABOVE = 0.6  # IoU at which a duplicate is close enough to refine the outline
SEEDS_AT_ONCE = 256


class Seeded(Segmenter):
    def __init__(self, backbone: Backbone, classes: int, settings: SeededSettings) -> None:
        super().__init__()
        self.backbone, self.extra_seeds = backbone, settings.extra_seeds
        self.pixels = PixelDecoder(backbone.width, settings.width)
        self.queries = QueryDecoder(settings.width, settings.layers, classes)

    def losses(self, images: Tensor, masks: Tensor, labels: Tensor, valid: Tensor) -> dict[str, Tensor]:
        """A query's target is the animal under its seed, or nothing. Every shape is static."""
        features = self.pixels(self.backbone, images)
        cover2 = F.avg_pool2d(masks.float(), 2)
        cover4 = F.avg_pool2d(cover2, 2)
        alone = _sole_cover(cover4.flatten(2))
        seed_logits = features.seeds.flatten(1)
        cells, slots, hit = self._training_seeds(seed_logits.detach(), alone, valid)
        decoded = self.queries(features, cells)

        rows = torch.arange(len(slots), device=slots.device)[:, None]
        weights = hit / hit.sum().clamp(min=1)
        target2, target4 = cover2[rows, slots], cover4[rows, slots]
        drafts = torch.stack([_mask_loss(draft, target4) for draft in decoded.drafts]).mean(0)
        quality = _iou(decoded.masks.detach(), target2) * hit
        classes = F.cross_entropy(decoded.classes.transpose(1, 2), labels[rows, slots], reduction="none")
        return {
            "seeds": _mask_loss(features.seeds.transpose(0, 1), alone.amax(1)[None], pooled=True).sum(),
            "drafts": (drafts * weights).sum(),
            "masks": 2 * (_mask_loss(decoded.masks, target2) * weights).sum(),
            "quality": F.binary_cross_entropy_with_logits(decoded.quality, quality),
            "classes": 0.25 * (classes * weights).sum(),
        }

    def _training_seeds(self, logits: Tensor, alone: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One seed inside each animal, and more drawn from the predicted map, mistakes included.

        Returns each seed's cell, the slot of the animal under it, and whether there is one: all (B, Q).
        """
        noise = torch.rand_like(logits).clamp_(1e-9, 1 - 1e-7)
        inside = (alone * (1 + noise[:, None])).argmax(2)
        # The top of log-weights plus Gumbel noise is a weighted draw without replacement.
        drawn = (2 * F.logsigmoid(logits) - (-noise.log()).log()).topk(self.extra_seeds, dim=1).indices
        cells = torch.cat([inside, drawn], dim=1)
        cover, slots = alone.take_along_dim(cells[:, None], dim=2).max(1)
        return cells, slots, (cover > 0.2) & valid.gather(1, slots)

    def detect(self, images: Tensor) -> list[Detections]:
        features = self.pixels(self.backbone, images)
        peaks = (features.seeds == F.max_pool2d(features.seeds, 3, 1, 1)) & (features.seeds > PEAK_ABOVE)
        return [
            self._detect_tile(Features(*(part[index : index + 1] for part in features)), tile.flatten())
            for index, tile in enumerate(peaks)
        ]

    def _detect_tile(self, features: Features, peaks: Tensor) -> Detections:
        cells = peaks.nonzero().T
        if not cells.numel():
            nothing = features.seeds.flatten()[:0]
            return Detections(features.fine[0, :0].float(), nothing, cells[0], nothing)
        parts = [self.queries(features, group)[1:] for group in cells.split(SEEDS_AT_ONCE, dim=1)]
        logits, quality, classes = (torch.cat(column, dim=1)[0] for column in zip(*parts))
        scores, order = quality.sigmoid().sort(descending=True, stable=True)
        order, scores = order[scores >= MIN_SCORE], scores[scores >= MIN_SCORE]
        with torch.autocast(logits.device.type, enabled=False):
            return _merge_duplicates(logits[order], scores, classes[order])


def _sole_cover(cover: Tensor) -> Tensor:
    """(B, K, cells): how far each animal alone fills each cell, with 1 at its best, however small."""
    alone = (2 * cover - cover.sum(1, keepdim=True)).clamp(min=0) + 1e-2 * cover
    return alone / alone.amax(2, keepdim=True).clamp(min=1e-6)


def _mask_loss(logits: Tensor, target: Tensor, pooled: bool = False) -> Tensor:
    """Dice plus cross-entropy for each (B, Q) mask. The latter is per pixel of animal, not of image."""
    start = 1 if pooled else 2
    logits, target = logits.flatten(start), target.flatten(start)
    probabilities, area = logits.sigmoid(), target.sum(-1)
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none").sum(-1)
    overlap = (probabilities * target).sum(-1)
    return dice_loss(overlap, probabilities.sum(-1) + area) + 0.5 * entropy / (area + 32)


def _iou(logits: Tensor, target: Tensor) -> Tensor:
    predicted, true = logits.flatten(2) > 0, target.flatten(2) >= 0.5
    return (predicted & true).sum(-1, dtype=torch.int32) / (predicted | true).sum(
        -1, dtype=torch.int32
    ).clamp(min=1)


def _merge_duplicates(logits: Tensor, scores: Tensor, classes: Tensor) -> Detections:
    """Keep the best of each set of like masks, averaged with its close duplicates. Scores descend."""
    masks = (logits.flatten(1) > 0).float()
    shared = masks @ masks.T
    areas = shared.diagonal()
    iou = shared / (areas[:, None] + areas - shared).clamp(min=1)
    same, alive = (iou > SAME_ABOVE).cpu().numpy(), (areas > 0).cpu().numpy()
    for index in range(len(alive)):
        if alive[index]:
            alive[index + 1 :] &= ~same[index, index + 1 :]
    kept = torch.from_numpy(np.flatnonzero(alive)).to(logits.device)
    votes = F.normalize((iou[kept] > VOTE_ABOVE) * scores, p=1, dim=1)
    averaged = (votes @ logits.flatten(1).clamp(-8, 8)).unflatten(1, logits.shape[1:])
    confidences, labels = (votes @ classes.softmax(1)).max(1)
    return Detections(averaged, scores[kept], labels, confidences)
