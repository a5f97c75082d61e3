"""Mask2Former's matcher and point loss, on targets padded to K slots. Call them outside autocast.

A mask's logits are its query's embedding times the pixels' features. The L outputs of the decoder come as
embeddings, so that only matched masks are ever made whole. An image's masks share their random points.
"""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from plankexp.models.layers import dice_loss, tokens

CLASS_WEIGHT, MASK_WEIGHT, DICE_WEIGHT, NO_OBJECT_WEIGHT = 2.0, 5.0, 5.0, 0.1
OVERSAMPLING, UNCERTAIN_SHARE = 3, 0.75
LOGIT_LIMIT = 80  # in matching; float32 holds the sigmoid of no less than -87


def mask_logits(embeddings: Tensor, pixels: Tensor) -> Tensor:
    """(B, Q, h, w) from embeddings (B, Q, C) and features (B, C, h, w)."""
    return (embeddings @ pixels.flatten(2)).unflatten(2, pixels.shape[2:])


def random_points(maps: int, count: int, device: torch.device) -> Tensor:
    """(maps, count, 2) as x, y in [0, 1)."""
    return torch.rand(maps, count, 2, device=device)


def sample(maps: Tensor, points: Tensor) -> Tensor:
    """Values (N, C, P) of maps (N, C, h, w) at points (N, P, 2)."""
    return F.grid_sample(maps.float(), 2 * points[:, None] - 1, align_corners=False)[:, :, 0]


def sample_many(maps: Tensor, points: Tensor) -> Tensor:
    """The same, for maps of many channels: it reads all of a cell's at once."""
    batch, channels, rows, columns = maps.shape
    corners = torch.arange(4, device=maps.device)
    x, y = (points[..., axis, None] * side - 0.5 for axis, side in enumerate((columns, rows)))
    column, row = x.floor() + corners % 2, y.floor() + corners // 2
    shares = (1 - (x - column).abs()) * (1 - (y - row).abs())
    shares *= (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
    first = rows * columns * torch.arange(batch, device=maps.device)[:, None, None]
    cells = (row * columns + column).long().clamp_(0, rows * columns - 1) + first
    table = tokens(maps).reshape(-1, channels).contiguous()
    values = F.embedding_bag(
        cells.flatten(0, 1), table, mode="sum", per_sample_weights=shares.flatten(0, 1).to(maps.dtype)
    )
    return values.view(batch, -1, channels).mT


@torch.no_grad()
def matching_costs(
    class_logits: Tensor, embeddings: Tensor, pixels: Tensor, masks: Tensor, labels: Tensor, points: int
) -> Tensor:
    """(L, B, Q, K), on uniform points. `embeddings` are (L, B, Q, C) and `pixels` (B, C, h, w)."""
    where = random_points(len(masks), points, masks.device)
    features, target = sample_many(pixels, where), sample(masks, where)
    water, areas, costs = 1 - target, target.sum(2)[:, None], []
    for layer in embeddings:
        logits = (layer @ features).float().clamp_(-LOGIT_LIMIT, LOGIT_LIMIT)
        # The cross-entropy of logit x and target t is x (1 - t) - log sigmoid(x).
        entropy = (water @ logits.mT).mT
        chances = logits.sigmoid_()
        dice = dice_loss((target @ chances.mT).mT, chances.sum(2, keepdim=True) + areas)
        entropy = (entropy - chances.log_().sum(2, keepdim=True)) / points
        costs.append(MASK_WEIGHT * entropy + DICE_WEIGHT * dice)
    right_class = class_logits.float().softmax(-1).take_along_dim(labels[None, :, None], dim=3)
    return torch.stack(costs) - CLASS_WEIGHT * right_class


def assign(costs: Tensor, valid: Tensor) -> Tensor:
    """The query (L, B, K) of each slot, or -1, from every layer's costs (L, B, Q, K) in one host transfer."""
    # A diverged network must reach the check on the loss, not fail in the solver.
    finite = costs.nan_to_num(1e9, 1e9, -1e9)
    on_host = finite.masked_fill(~valid[:, None], float("nan")).cpu().numpy()
    queries = np.full((*costs.shape[:2], costs.shape[3]), -1)
    for index in np.ndindex(*costs.shape[:2]):
        slots = np.flatnonzero(~np.isnan(on_host[index][0]))
        rows, columns = linear_sum_assignment(on_host[index][:, slots])
        queries[index][slots[columns]] = rows
    return torch.from_numpy(queries).to(costs.device, non_blocking=True)


def set_losses(
    class_logits: Tensor,
    embeddings: Tensor,
    pixels: Tensor,
    masks: Tensor,
    labels: Tensor,
    valid: Tensor,
    points: int,
) -> dict[str, Tensor]:
    """The three weighted terms, each summed over the decoder's outputs, which are matched separately."""
    queries = assign(matching_costs(class_logits, embeddings, pixels, masks, labels, points), valid)
    matched = embeddings.take_along_dim(queries.clamp(min=0)[..., None], dim=2).transpose(0, 1)
    entropy, dice = _mask_losses(mask_logits(matched.flatten(1, 2), pixels), masks, points)
    weights = (queries >= 0).transpose(0, 1) / _mean_over_ranks(valid.sum().float()).clamp(min=1)
    return {
        "classes": CLASS_WEIGHT * _class_loss(class_logits, labels, queries),
        "masks": MASK_WEIGHT * (entropy * weights).sum(),
        "dice": DICE_WEIGHT * (dice * weights).sum(),
    }


def _mean_over_ranks(value: Tensor) -> Tensor:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return value
    torch.distributed.all_reduce(value)
    return value / torch.distributed.get_world_size()


def _class_loss(logits: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
    layers, batch, count, classes = logits.shape
    # Unmatched slots write to a spare column, which is then dropped.
    targets = labels.new_full((layers, batch, count + 1), classes - 1)
    targets = targets.scatter_(2, queries % (count + 1), labels.expand_as(queries))[..., :count]
    weights = torch.where(targets == classes - 1, NO_OBJECT_WEIGHT, 1.0)
    entropy = F.cross_entropy(logits.float().movedim(3, 1), targets, reduction="none")
    return ((entropy * weights).sum((1, 2)) / weights.sum((1, 2))).sum()


def _mask_losses(logits: Tensor, masks: Tensor, points: int) -> tuple[Tensor, Tensor]:
    """(B, L, K) from logits (B, L * K, h, w): mostly at the points nearest the outline, out of many."""
    many, nearest = OVERSAMPLING * points, int(UNCERTAIN_SHARE * points)
    where = torch.cat([random_points(len(masks), n, masks.device) for n in (many, points - nearest)], dim=1)
    predicted = sample_many(logits.float(), where).unflatten(1, (-1, masks.shape[1]))
    chosen = predicted.detach()[..., :many].abs().topk(nearest, largest=False, sorted=False).indices
    uniform = torch.arange(many, where.shape[1], device=masks.device).expand(*chosen.shape[:3], -1)
    chosen = torch.cat([chosen, uniform], dim=3)
    target = sample(masks, where)[:, None].expand_as(predicted).gather(3, chosen)
    predicted = predicted.gather(3, chosen)
    chances = predicted.sigmoid()
    entropy = F.binary_cross_entropy_with_logits(predicted, target, reduction="none").mean(3)
    return entropy, dice_loss((chances * target).sum(3), chances.sum(3) + target.sum(3))
