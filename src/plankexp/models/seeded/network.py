"""The seeded segmenter: where its seeds come from, and what it learns."""

import torch
from torch import Tensor
from torch.nn import functional as F

from plankexp.models.backbone import Backbone
from plankexp.models.layers import dice_loss, full_precision
from plankexp.models.seeded.duplicates import distinct, merge_duplicates
from plankexp.models.seeded.outliner import LOGIT_LIMIT, WINDOW, Outliner, Subjects, within_tile
from plankexp.models.seeded.pixels import Features, PixelDecoder
from plankexp.models.seeded.queries import QueryDecoder
from plankexp.models.seeded.sampling import window_points
from plankexp.models.seeded.windows import covered, fit_windows, move, on_tile, sides, whole_tile
from plankexp.models.segmenter import MIN_SCORE, Detections, Segmenter
from plankexp.settings import SeededSettings

PEAK_ABOVE = -1.0  # seed logit
SEEDS_AT_ONCE = 256


class Seeded(Segmenter):
    def __init__(self, backbone: Backbone, classes: int, settings: SeededSettings) -> None:
        super().__init__()
        self.backbone, self.extra_seeds = backbone, settings.extra_seeds
        self.pixels = PixelDecoder(backbone.width, settings)
        self.queries = QueryDecoder(settings.width, settings.layers, classes)
        self.outliner = Outliner(settings.width, settings.outliner_width) if settings.outliner_width else None
        self.looks = settings.looks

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
        losses = {
            "seeds": _mask_loss(features.seeds.transpose(0, 1), alone.amax(1)[None], pooled=True).sum(),
            "drafts": (drafts * weights).sum(),
            "masks": 2 * (_mask_loss(decoded.masks, target2) * weights).sum(),
            "quality": F.binary_cross_entropy_with_logits(decoded.quality, quality),
            "classes": 0.25 * (classes * weights).sum(),
        }
        if self.outliner:
            subjects = Subjects(rows.expand_as(cells), _points(cells, features), decoded.queries)
            logits, windows, judged = self._look(
                images,
                self.outliner.detail(features.middle),
                Subjects(*(part.flatten(0, 1) for part in subjects)),
                decoded.masks.detach().flatten(0, 1),
                whole_tile(images.shape[-1], images.device),
            )
            logits, windows, judged = (part.unflatten(0, cells.shape) for part in (logits, windows, judged))
            with full_precision(images):
                target, iou = _in_windows(masks, slots, 16 * target4.sum((2, 3)), logits.detach(), windows)
            losses["outlines"] = 2 * (_mask_loss(logits, target) * weights).sum()
            losses["outline_quality"] = 2 * F.binary_cross_entropy_with_logits(judged, iou * hit)
        return losses

    def _look(
        self, images: Tensor, detail: Tensor, subjects: Subjects, masks: Tensor, frames: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """From masks (N, h, w) that fill `frames`: better ones, their windows, and logits of their IoU."""
        assert self.outliner
        with full_precision(images):
            windows = fit_windows(masks, frames, subjects.seeds)
            first = move(masks, frames, windows, WINDOW, -LOGIT_LIMIT).clamp(-LOGIT_LIMIT, LOGIT_LIMIT)
        second, quality = self.outliner(images, detail, subjects, windows, first)
        return second, windows, quality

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
        detections = []
        for index, tile in enumerate(peaks):
            own = slice(index, index + 1)
            parts = Features(*(part[own] for part in features))
            detections.append(self._detect_tile(images[own], parts, tile.flatten().nonzero().T))
        return detections

    def _detect_tile(self, image: Tensor, features: Features, cells: Tensor) -> Detections:
        if not cells.numel():
            nothing = features.seeds.flatten()[:0]
            return Detections(features.fine[0, :0].float(), nothing, cells[0], nothing)
        parts = [self._decode(image, features, group) for group in cells.split(SEEDS_AT_ONCE, dim=1)]
        dense, logits, windows, quality, classes = map(torch.cat, zip(*parts))
        scores, order = quality.sigmoid().sort(descending=True, stable=True)
        order, scores = order[scores >= MIN_SCORE], scores[scores >= MIN_SCORE]
        with full_precision(image):
            kept, merged, votes = merge_duplicates(logits.index_select(0, order), windows[order], scores)
            confidences, labels = (votes @ classes[order].softmax(1)).max(1)
            if not self.outliner or not len(kept):
                return Detections(merged, scores[kept], labels, confidences)
            merged = _with_detail(merged, windows[order[kept]], dense, order[kept])
        return Detections(merged, scores[kept], labels, confidences, windows=windows[order[kept]])

    def _decode(self, image: Tensor, features: Features, cells: Tensor) -> tuple[Tensor, ...]:
        """For the seeds that are kept: first masks, last ones and their windows, quality and classes."""
        decoded, alive = self.queries(features, cells), torch.arange(cells.shape[1], device=cells.device)
        logits, quality = decoded.masks[0], decoded.quality[0]
        windows = whole_tile(image.shape[-1], image.device).expand(len(alive), 2, 3)
        if not self.outliner:
            return logits, logits, windows, quality, decoded.classes[0]
        detail = self.outliner.detail(features.middle)
        subjects = Subjects(torch.zeros_like(alive), _points(cells[0], features), decoded.queries[0])
        for look in range(self.looks):
            order = quality.argsort(descending=True, stable=True)
            with full_precision(image):
                compared = logits if look else logits[:, ::2, ::2]  # whole tiles, at a quarter of the work
                kept = order[distinct(compared.index_select(0, order), windows[order], subjects.seeds[order])]
            alive, subjects = alive[kept], Subjects(*(part[kept] for part in subjects))
            logits, windows, quality = self._look(
                image, detail, subjects, logits.index_select(0, kept), windows[kept]
            )
        return decoded.masks[0].index_select(0, alive), logits, windows, quality, decoded.classes[0, alive]


def _points(cells: Tensor, features: Features) -> Tensor:
    """The x, y of seeds, in the tile's pixels."""
    columns = features.seeds.shape[3]
    return torch.stack([cells % columns, cells // columns], dim=-1) * 4 + 2.0


def _with_detail(logits: Tensor, windows: Tensor, dense: Tensor, source: Tensor) -> Tensor:
    """At twice the samples, with what the first masks hold between them, such as a copepod's bristles."""
    shape, tile = (2 * WINDOW[0], 2 * WINDOW[1]), whole_tile(2 * dense.shape[-1], dense.device)
    coarse, fine = (
        move(dense, tile, windows, one, -LOGIT_LIMIT, source).clamp_(-LOGIT_LIMIT, LOGIT_LIMIT)
        for one in (WINDOW, shape)
    )
    return fine + F.interpolate((logits - coarse)[:, None], shape, mode="bilinear")[:, 0]


def _in_windows(
    masks: Tensor, slots: Tensor, areas: Tensor, logits: Tensor, windows: Tensor
) -> tuple[Tensor, Tensor]:
    """The true masks of `slots` in the windows, and the IoU of `logits` with the whole animals of `areas`."""
    size, points = masks.shape[-1], window_points(windows, WINDOW)
    x, y = points.long().clamp_(0, size - 1).unbind(-1)
    inside = within_tile(on_tile(windows, size).flatten(0, 1)).view_as(logits)
    target = masks.flatten(1).gather(1, (slots[..., None, None] * size**2 + y * size + x).flatten(1))
    target, predicted = target.view_as(inside) * inside, covered(logits) * inside
    # Counted in samples. The 0.95 lets the count inside the window stand, unless the animal runs out of it.
    true = torch.maximum(0.95 * areas * WINDOW[0] * WINDOW[1] / sides(windows).prod(-1), target.sum((2, 3)))
    shared = (predicted * target).sum((2, 3))
    return target, shared / (true + predicted.sum((2, 3)) - shared).clamp(min=1)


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
    predicted, true = covered(logits), (target + 0.5).floor_()
    shared = (predicted * true).sum((2, 3))
    return shared / (predicted.sum((2, 3)) + true.sum((2, 3)) - shared).clamp(min=1)
