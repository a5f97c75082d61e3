"""Mask2Former's matcher and point loss, on targets padded to K slots. Call them outside autocast.

A mask's logits are its query's embedding times the pixels' features. The L outputs of the decoder come as
embeddings, so that only the matched masks are ever computed in full. An image's masks share their
random points.
"""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from plankexp.models.layers import dice_loss, tokens
from plankexp.settings.models import Mask2FormerLossWeights

OVERSAMPLING = 3  # candidates drawn for each point of the mask loss
UNCERTAIN_SHARE = 0.75  # of the points, taken from the least certain candidates
LOGIT_LIMIT = 80  # in matching; below -87, a sigmoid underflows in float32
HUGE_COST = 1e9
UNMATCHED = -1


def mask_logits(embeddings: Tensor, pixels: Tensor) -> Tensor:
    """(B, Q, h, w) from embeddings (B, Q, C) and features (B, C, h, w)."""
    return (embeddings @ pixels.flatten(2)).unflatten(2, pixels.shape[2:])


def random_points(maps: int, count: int, device: torch.device) -> Tensor:
    """(maps, count, 2) as x, y in [0, 1)."""
    return torch.rand(maps, count, 2, device=device)


def sample(maps: Tensor, points: Tensor) -> Tensor:
    """Values (N, C, P) of maps (N, C, h, w) at points (N, P, 2)."""
    grid = 2 * points[:, None] - 1  # (N, 1, P, 2)
    return F.grid_sample(maps.float(), grid, align_corners=False)[:, :, 0]


def sample_many(maps: Tensor, points: Tensor) -> Tensor:
    """The same as `sample`. It is quicker for many channels, because it reads all of a cell's at once."""
    batch, channels, rows, columns = maps.shape
    x = points[..., 0, None] * columns - 0.5
    y = points[..., 1, None] * rows - 0.5
    corners = torch.arange(4, device=maps.device)
    column = x.floor() + corners % 2  # (N, P, 4)
    row = y.floor() + corners // 2
    shares = (1 - (x - column).abs()) * (1 - (y - row).abs())
    on_map = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
    shares = torch.where(on_map, shares, 0).flatten(0, 1).to(maps.dtype)

    table = tokens(maps).reshape(-1, channels).contiguous()  # a row for each cell of each map
    map_starts = rows * columns * torch.arange(batch, device=maps.device)[:, None, None]
    cells = (row * columns + column).long().clamp_(0, rows * columns - 1) + map_starts
    values = F.embedding_bag(cells.flatten(0, 1), table, mode="sum", per_sample_weights=shares)
    return values.view(batch, -1, channels).mT


@torch.no_grad()
def matching_costs(
    class_logits: Tensor,
    embeddings: Tensor,
    pixels: Tensor,
    masks: Tensor,
    labels: Tensor,
    points: int,
    weights: Mask2FormerLossWeights,
) -> Tensor:
    """The cost (L, B, Q, K) of giving each query each slot, measured at uniform random points.

    `embeddings` are (L, B, Q, C) and `pixels` (B, C, h, w).
    """
    where = random_points(len(masks), points, masks.device)
    features = sample_many(pixels, where)  # (B, C, P)
    target = sample(masks, where)  # (B, K, P)
    water = 1 - target
    areas = target.sum(2)[:, None]
    costs = []
    for layer in embeddings:
        logits = (layer @ features).float().clamp_(-LOGIT_LIMIT, LOGIT_LIMIT)  # (B, Q, P)
        # The cross-entropy of logit x and target t is x (1 - t) - log sigmoid(x).
        logits_on_water = (water @ logits.mT).mT  # (B, Q, K)
        probabilities = logits.sigmoid_()
        overlap = (target @ probabilities.mT).mT
        dice = dice_loss(overlap, probabilities.sum(2, keepdim=True) + areas)
        entropy = (logits_on_water - probabilities.log_().sum(2, keepdim=True)) / points
        costs.append(weights.masks * entropy + weights.dice * dice)
    right_class = class_logits.float().softmax(-1).take_along_dim(labels[None, :, None], dim=3)
    return torch.stack(costs) - weights.classes * right_class


def assign(costs: Tensor, valid: Tensor) -> Tensor:
    """The query (L, B, K) of each slot, or `UNMATCHED`. The costs (L, B, Q, K) leave the device only once."""
    layers, batch, _, slot_count = costs.shape
    # A diverged network must reach the check on the loss, not fail in the solver.
    finite = costs.nan_to_num(nan=HUGE_COST, posinf=HUGE_COST, neginf=-HUGE_COST)
    # NaN marks the empty slots, so that `valid` needs no transfer of its own.
    on_host = finite.masked_fill(~valid[:, None], float("nan")).cpu().numpy()
    queries = np.full((layers, batch, slot_count), UNMATCHED)
    for layer, image in np.ndindex(layers, batch):
        own_costs = on_host[layer, image]
        slots = np.flatnonzero(~np.isnan(own_costs[0]))
        rows, columns = linear_sum_assignment(own_costs[:, slots])
        queries[layer, image, slots[columns]] = rows
    return torch.from_numpy(queries).to(costs.device, non_blocking=True)


def set_losses(
    class_logits: Tensor,
    embeddings: Tensor,
    pixels: Tensor,
    masks: Tensor,
    labels: Tensor,
    valid: Tensor,
    points: int,
    weights: Mask2FormerLossWeights,
) -> dict[str, Tensor]:
    """The three weighted terms, each summed over the decoder's outputs, which are matched separately."""
    costs = matching_costs(class_logits, embeddings, pixels, masks, labels, points, weights)
    queries = assign(costs, valid)
    matched = embeddings.take_along_dim(queries.clamp(min=0)[..., None], dim=2)  # (L, B, K, C)
    shares = _shares((queries != UNMATCHED).transpose(0, 1), valid)
    return {
        "classes": weights.classes * _class_loss(class_logits, labels, queries, weights.no_object),
        **_mask_terms(matched, pixels, masks, shares, points, weights),
    }


def pilot_losses(
    class_logits: Tensor,
    embeddings: Tensor,
    pixels: Tensor,
    masks: Tensor,
    labels: Tensor,
    valid: Tensor,
    points: int,
    weights: Mask2FormerLossWeights,
) -> dict[str, Tensor]:
    """The same terms for outputs (L, B, K, ...) in which query k belongs to slot k, and needs no matching."""
    shares = _shares(valid[:, None], valid)
    by_class = class_logits.float().permute(1, 3, 0, 2)  # (B, classes + 1, L, K)
    targets = labels[:, None].expand(-1, len(class_logits), -1)
    class_entropy = F.cross_entropy(by_class, targets, reduction="none")
    terms = {
        "classes": weights.classes * (class_entropy * shares).sum(),
        **_mask_terms(embeddings, pixels, masks, shares, points, weights),
    }
    return {f"pilot_{name}": term for name, term in terms.items()}


def _shares(counted: Tensor, valid: Tensor) -> Tensor:
    """Weights (B, L, K) on the `counted` outputs, which average each layer's loss over all ranks' animals."""
    return counted.float() / _mean_over_ranks(valid.sum().float()).clamp(min=1)


def _mask_terms(
    embeddings: Tensor,
    pixels: Tensor,
    masks: Tensor,
    shares: Tensor,
    points: int,
    weights: Mask2FormerLossWeights,
) -> dict[str, Tensor]:
    entropy, dice = _mask_losses(embeddings, pixels, masks, points)
    return {"masks": weights.masks * (entropy * shares).sum(), "dice": weights.dice * (dice * shares).sum()}


def _mean_over_ranks(value: Tensor) -> Tensor:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return value
    torch.distributed.all_reduce(value)
    return value / torch.distributed.get_world_size()


def _class_loss(logits: Tensor, labels: Tensor, queries: Tensor, no_object_weight: float) -> Tensor:
    layers, batch, count, classes = logits.shape
    no_object = classes - 1
    # Unmatched slots write to a spare column, which is then dropped.
    columns = torch.where(queries == UNMATCHED, count, queries)
    targets = labels.new_full((layers, batch, count + 1), no_object)
    targets = targets.scatter_(2, columns, labels.expand_as(queries))[..., :count]
    weights = torch.where(targets == no_object, no_object_weight, 1.0)
    entropy = F.cross_entropy(logits.float().movedim(3, 1), targets, reduction="none")
    return ((entropy * weights).sum((1, 2)) / weights.sum((1, 2))).sum()


def _mask_losses(embeddings: Tensor, pixels: Tensor, masks: Tensor, points: int) -> tuple[Tensor, Tensor]:
    """Cross-entropy and Dice loss (B, L, K) of embeddings (L, B, K, C), mostly at points near the outline."""
    logits = mask_logits(embeddings.transpose(0, 1).flatten(1, 2), pixels)  # (B, L * K, h, w)
    batch, slots = masks.shape[:2]
    candidates = OVERSAMPLING * points
    uncertain_count = int(UNCERTAIN_SHARE * points)
    candidate_points = random_points(batch, candidates, masks.device)
    uniform_points = random_points(batch, points - uncertain_count, masks.device)
    where = torch.cat([candidate_points, uniform_points], dim=1)
    predicted = sample_many(logits.float(), where).unflatten(1, (-1, slots))  # (B, L, K, all points)

    certainty = predicted.detach()[..., :candidates].abs()
    uncertain = certainty.topk(uncertain_count, largest=False, sorted=False).indices
    uniform = torch.arange(candidates, where.shape[1], device=masks.device).expand(*uncertain.shape[:3], -1)
    chosen = torch.cat([uncertain, uniform], dim=3)  # (B, L, K, points)

    target = sample(masks, where)[:, None].expand_as(predicted).gather(3, chosen)
    predicted = predicted.gather(3, chosen)
    probabilities = predicted.sigmoid()
    entropy = F.binary_cross_entropy_with_logits(predicted, target, reduction="none").mean(3)
    overlap = (probabilities * target).sum(3)
    return entropy, dice_loss(overlap, probabilities.sum(3) + target.sum(3))
