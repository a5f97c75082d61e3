"""The seeded segmenter: how it is trained, and how it finds objects.

A seed is one cell of the stride-4 map, and stands for the animal that lies under it. In the shapes
below, B counts tiles, K the slots for true animals, Q the seeds of a tile, and N those of all tiles.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from plankexp.models.backbone import Backbone
from plankexp.models.layers import full_precision
from plankexp.models.seeded.duplicates import distinct, merge_duplicates
from plankexp.models.seeded.loss import mask_iou, mask_loss, sole_cover, targets_in_windows, training_seeds
from plankexp.models.seeded.outliner import LOGIT_LIMIT, WINDOW, Outliner, Subjects
from plankexp.models.seeded.pixels import SEED_STRIDE, Features, SeededPixelDecoder
from plankexp.models.seeded.queries import SeededQueryDecoder
from plankexp.models.seeded.windows import fit_windows, move, whole_tile
from plankexp.models.segmenter import MIN_SCORE, Detections, Segmenter
from plankexp.settings import SeededSettings

PEAK_ABOVE = -1.0  # the logit that a peak of the seed map must exceed
SEEDS_AT_ONCE = 256  # of each tile
SEEDS_IN_REGION = 10
UNUSED = -1  # pads the seeds of a tile that has fewer than another


class SeedCandidates(NamedTuple):
    """N objects, one for each seed, before duplicates are merged."""

    tiles: Tensor  # (N,) indices in the batch
    first_logits: Tensor  # (N, S / 2, S / 2) the query decoder's masks, over the whole tile
    logits: Tensor  # (N, h, w) the final masks, each in its window
    windows: Tensor  # (N, 2, 3)
    quality: Tensor  # (N,) logits of the IoU
    class_logits: Tensor  # (N, classes)


class Seeded(Segmenter):
    merges_batch_norms = True

    def __init__(self, backbone: Backbone, classes: int, settings: SeededSettings) -> None:
        super().__init__()
        self.extra_seeds = settings.extra_seeds
        self.looks = settings.looks
        self.loss_weights = dict(settings.loss)
        self.backbone = backbone
        self.pixels = SeededPixelDecoder(backbone.width, settings)
        self.queries = SeededQueryDecoder(settings.width, settings.layers, classes)
        self.outliner = Outliner(settings.width, settings.outliner_width) if settings.outliner_width else None

    def losses(self, images: Tensor, masks: Tensor, labels: Tensor, valid: Tensor) -> dict[str, Tensor]:
        terms = self._loss_terms(images, masks, labels, valid)
        return {name: self.loss_weights[name] * term for name, term in terms.items()}

    def _loss_terms(self, images: Tensor, masks: Tensor, labels: Tensor, valid: Tensor) -> dict[str, Tensor]:
        """A query's target is the animal under its seed, or nothing. No shape depends on the data."""
        features = self.pixels(self.backbone, images)
        cover2 = F.avg_pool2d(masks.float(), 2)  # (B, K, S / 2, S / 2)
        cover4 = F.avg_pool2d(cover2, 2)  # (B, K, S / 4, S / 4)
        alone = sole_cover(cover4.flatten(2))  # (B, K, cells)
        seed_logits = features.seeds.flatten(1).detach()
        cells, slots, on_animal = training_seeds(seed_logits, alone, valid, self.extra_seeds)  # (B, Q)
        decoded = self.queries(features, cells)

        tiles = torch.arange(len(slots), device=slots.device)[:, None]
        target2 = cover2[tiles, slots]  # (B, Q, S / 2, S / 2)
        target4 = cover4[tiles, slots]
        counted = on_animal.float()  # a seed on water learns only that its quality is 0
        weights = counted / counted.sum().clamp(min=1)

        draft_losses = torch.stack([mask_loss(draft, target4) for draft in decoded.drafts]).mean(0)
        true_quality = mask_iou(decoded.masks.detach(), target2) * counted
        class_logits = decoded.classes.transpose(1, 2)  # (B, classes, Q)
        class_losses = F.cross_entropy(class_logits, labels[tiles, slots], reduction="none")
        seed_target = alone.amax(1)[None]  # (1, B, cells)
        losses = {
            "seeds": mask_loss(features.seeds.transpose(0, 1), seed_target, pooled=True).sum(),
            "drafts": (draft_losses * weights).sum(),
            "masks": (mask_loss(decoded.masks, target2) * weights).sum(),
            "quality": F.binary_cross_entropy_with_logits(decoded.quality, true_quality),
            "classes": (class_losses * weights).sum(),
        }
        if not self.outliner:
            return losses

        detail = self.outliner.detail(features.middle)
        subjects = _subjects(cells, features, decoded.queries)
        first_logits = decoded.masks.detach().flatten(0, 1)
        frame = whole_tile(images.shape[-1], images.device)
        refined = self._refine(images, detail, subjects, first_logits, frame)
        logits, windows, quality = (part.unflatten(0, cells.shape) for part in refined)
        with full_precision(images):
            areas = SEED_STRIDE**2 * target4.sum((2, 3))  # in pixels
            target, iou = targets_in_windows(masks, slots, areas, logits.detach(), windows)
        losses["outlines"] = (mask_loss(logits, target) * weights).sum()
        losses["outline_quality"] = F.binary_cross_entropy_with_logits(quality, iou * counted)
        return losses

    def _refine(
        self, images: Tensor, detail: Tensor, subjects: Subjects, logits: Tensor, frames: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Runs the outliner once on masks (N, h, w) that fill the windows `frames`.

        Returns the refined masks, their new windows, and the logits of their IoU.
        """
        assert self.outliner
        with full_precision(images):
            windows = fit_windows(logits, frames, subjects.seeds)
            first = move(logits, frames, windows, WINDOW, outside=-LOGIT_LIMIT)
            first = first.clamp(-LOGIT_LIMIT, LOGIT_LIMIT)
        second, quality = self.outliner(images, detail, subjects, windows, first)
        return second, windows, quality

    def detect(self, images: Tensor) -> list[Detections]:
        features = self.pixels(self.backbone, images)
        cells = _peak_cells(features.seeds)
        detections = [_no_detections(features, cells)] * len(images)
        occupied = (cells != UNUSED).any(1).nonzero()[:, 0].tolist()  # the tiles that have a seed
        if not occupied:
            return detections
        if len(occupied) < len(images):
            images = images[occupied]
            features = Features._make(part[occupied] for part in features)
        for tile, found in zip(occupied, self._detect_seeds(images, features, cells[occupied])):
            detections[tile] = found
        return detections

    def detect_in(self, images: Tensor, regions: Tensor) -> list[Detections]:
        """Each region gets at least one seed, however unlikely the seed map finds it."""
        features = self.pixels(self.backbone, images)
        return list(self._detect_seeds(images, features, _cells_in(features.seeds, regions)))

    def _detect_seeds(self, images: Tensor, features: Features, cells: Tensor) -> Iterator[Detections]:
        """Yields each tile's objects. All tiles are decoded together, which saves time in Python."""
        groups = [self._decode(images, features, group) for group in cells.split(SEEDS_AT_ONCE, dim=1)]
        found = SeedCandidates._make(torch.cat(parts) for parts in zip(*groups))
        scores, order = found.quality.sigmoid().sort(descending=True, stable=True)
        good_enough = scores >= MIN_SCORE
        scores = scores[good_enough]
        order = order[good_enough]
        with full_precision(images):
            sorted_logits = found.logits.index_select(0, order)
            winners, logits, votes = merge_duplicates(
                sorted_logits, found.windows[order], scores, found.tiles[order]
            )
            class_probabilities = votes @ found.class_logits[order].softmax(1)
            confidences, labels = class_probabilities.max(1)
            scores = scores[winners]
            kept = order[winners]
            windows = found.windows[kept]
            if self.outliner and len(kept):
                logits = _with_detail(logits, windows, found.first_logits, kept)
        for tile in range(len(images)):
            own = (found.tiles[kept] == tile).nonzero()[:, 0]
            own_logits = logits.index_select(0, own)
            yield Detections(own_logits, scores[own], labels[own], confidences[own], windows=windows[own])

    def _decode(self, images: Tensor, features: Features, cells: Tensor) -> SeedCandidates:
        """Makes a mask for each of the seeds (B, Q), and refines those that are distinct."""
        decoded = self.queries(features, cells.clamp(min=0))
        first_logits = decoded.masks.flatten(0, 1)
        class_logits = decoded.classes.flatten(0, 1)
        quality = decoded.quality.masked_fill(cells == UNUSED, -torch.inf).flatten()
        subjects = _subjects(cells, features, decoded.queries)
        logits = first_logits
        windows = whole_tile(images.shape[-1], cells.device).expand(len(logits), 2, 3)
        if not self.outliner:
            return SeedCandidates(subjects.tiles, first_logits, logits, windows, quality, class_logits)

        detail = self.outliner.detail(features.middle)
        remaining = torch.arange(len(logits), device=cells.device)
        for look in range(self.looks):
            # The first masks cover whole tiles. Comparing every other row and column is enough.
            compared = logits[:, ::2, ::2] if look == 0 else logits
            kept = _worth_refining(compared, windows, quality, subjects)
            remaining = remaining[kept]
            subjects = Subjects._make(part[kept] for part in subjects)
            logits = logits.index_select(0, kept)
            logits, windows, quality = self._refine(images, detail, subjects, logits, windows[kept])
        first_logits = first_logits.index_select(0, remaining)
        return SeedCandidates(subjects.tiles, first_logits, logits, windows, quality, class_logits[remaining])


def _peak_cells(seed_logits: Tensor) -> Tensor:
    """The flat positions (B, Q) of the seed map's local maxima, padded with `UNUSED`."""
    highest_nearby = F.max_pool2d(seed_logits, kernel_size=3, stride=1, padding=1)
    peaks = (seed_logits == highest_nearby) & (seed_logits > PEAK_ABOVE)
    cells = [tile.flatten().nonzero()[:, 0] for tile in peaks]
    return pad_sequence(cells, batch_first=True, padding_value=UNUSED)


def _cells_in(seed_logits: Tensor, regions: Tensor) -> Tensor:
    """The flat positions (B, Q) of the highest peaks within each region, padded with `UNUSED`."""
    starts = SEED_STRIDE * torch.arange(seed_logits.shape[-1], device=regions.device)
    x0, y0, x1, y1 = regions.T[..., None]
    columns = (starts + SEED_STRIDE > x0) & (starts < x1)  # (B, cells a side)
    rows = (starts + SEED_STRIDE > y0) & (starts < y1)
    inside = seed_logits.masked_fill(~(rows[:, None, :, None] & columns[:, None, None]), -torch.inf)
    is_peak = inside == F.max_pool2d(inside, kernel_size=3, stride=1, padding=1)
    logits, cells = inside.masked_fill(~is_peak, -torch.inf).flatten(1).topk(SEEDS_IN_REGION)
    is_likely = logits > PEAK_ABOVE
    is_likely[:, 0] = True
    return torch.where(is_likely, cells, UNUSED)


def _no_detections(features: Features, cells: Tensor) -> Detections:
    """Empty tensors with the right shapes, types and device."""
    no_masks = features.fine[0, :0].float()
    no_scores = features.seeds.flatten()[:0]
    no_labels = cells[0, :0]
    return Detections(no_masks, no_scores, no_labels, no_scores)


def _subjects(cells: Tensor, features: Features, queries: Tensor) -> Subjects:
    """One subject for each of the seeds (B, Q), tile after tile."""
    columns = features.seeds.shape[3]
    tiles = torch.arange(len(cells), device=cells.device)[:, None].expand_as(cells)
    positions = torch.stack([cells % columns, cells // columns], dim=-1)  # (B, Q, 2) x, y in cells
    points = positions * SEED_STRIDE + SEED_STRIDE / 2  # their centres, in pixels
    return Subjects(tiles.flatten(0, 1), points.flatten(0, 1), queries.flatten(0, 1))


def _worth_refining(logits: Tensor, windows: Tensor, quality: Tensor, subjects: Subjects) -> Tensor:
    """The indices of the masks that are neither padding nor a copy of a better one, best first."""
    order = quality.argsort(descending=True, stable=True)
    order = order[quality[order] != -torch.inf]
    with full_precision(logits):
        sorted_logits = logits.index_select(0, order)
        kept = distinct(sorted_logits, windows[order], subjects.seeds[order], subjects.tiles[order])
    return order[kept]


def _with_detail(logits: Tensor, windows: Tensor, first_logits: Tensor, source: Tensor) -> Tensor:
    """Doubles the masks' resolution, and adds back what is too fine for a window, such as bristles.

    The detail of mask n comes from `first_logits[source[n]]`.
    """
    doubled = (2 * WINDOW[0], 2 * WINDOW[1])
    frame = whole_tile(2 * first_logits.shape[-1], first_logits.device)
    coarse = move(first_logits, frame, windows, WINDOW, -LOGIT_LIMIT, source)
    fine = move(first_logits, frame, windows, doubled, -LOGIT_LIMIT, source)
    correction = logits - coarse.clamp_(-LOGIT_LIMIT, LOGIT_LIMIT)
    correction = F.interpolate(correction[:, None], doubled, mode="bilinear")[:, 0]
    return fine.clamp_(-LOGIT_LIMIT, LOGIT_LIMIT) + correction
