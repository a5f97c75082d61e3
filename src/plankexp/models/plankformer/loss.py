"""Mask2Former's matcher and point loss, on targets padded to K slots. Call them outside autocast."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from plankexp.models.layers import dice_loss

CLASS_WEIGHT, MASK_WEIGHT, DICE_WEIGHT, NO_OBJECT_WEIGHT = 2.0, 5.0, 5.0, 0.1
OVERSAMPLING, UNCERTAIN_SHARE = 3, 0.75


def random_points(maps: int, count: int, device: torch.device) -> Tensor:
    """(maps, count, 2) as x, y in [0, 1)."""
    return torch.rand(maps, count, 2, device=device)


def sample(maps: Tensor, points: Tensor) -> Tensor:
    """Values (N, C, P) of maps (N, C, h, w) at points (N, P, 2)."""
    return F.grid_sample(maps.float(), 2 * points[:, None] - 1, align_corners=False)[:, :, 0]


@torch.no_grad()
def matching_costs(
    class_logits: Tensor, mask_logits: Tensor, masks: Tensor, labels: Tensor, points: int
) -> Tensor:
    """(B, Q, K), on uniform points shared within each image."""
    where = random_points(len(masks), points, masks.device)
    logits, target = sample(mask_logits, where), sample(masks, where).transpose(1, 2)
    probabilities = logits.sigmoid()
    # The cross-entropy of logit x and target t is softplus(x) - x * t.
    # Softplus is had from the sigmoid that is at hand.
    softplus = logits.relu().sum(2, keepdim=True) - torch.maximum(
        probabilities, 1 - probabilities
    ).log_().sum(2, keepdim=True)
    entropy = (softplus - logits @ target) / points
    dice = dice_loss(probabilities @ target, probabilities.sum(2, keepdim=True) + target.sum(1, keepdim=True))
    chance = class_logits.float().softmax(-1).take_along_dim(labels[:, None], dim=2)
    return MASK_WEIGHT * entropy + DICE_WEIGHT * dice - CLASS_WEIGHT * chance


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


@torch.no_grad()
def uncertain_points(logits: Tensor, count: int) -> Tensor:
    """For maps (N, 1, h, w): mostly the points nearest the outline out of many, the rest uniform."""
    candidates = random_points(len(logits), OVERSAMPLING * count, logits.device)
    nearest = (
        sample(logits, candidates)[:, 0].abs().topk(int(UNCERTAIN_SHARE * count), largest=False, sorted=False)
    )
    chosen = candidates.take_along_dim(nearest.indices[..., None], dim=1)
    return torch.cat([chosen, random_points(len(logits), count - chosen.shape[1], logits.device)], dim=1)


def set_losses(
    class_logits: Sequence[Tensor],
    mask_logits: Sequence[Tensor],
    masks: Tensor,
    labels: Tensor,
    valid: Tensor,
    points: int,
) -> dict[str, Tensor]:
    """The three weighted terms, each summed over the decoder's outputs, which are matched separately."""
    outputs = list(zip(class_logits, mask_logits))
    assigned = assign(torch.stack([matching_costs(*out, masks, labels, points) for out in outputs]), valid)
    animals = _mean_over_ranks(valid.sum().float()).clamp(min=1)
    terms = torch.stack(
        [
            torch.stack(
                [_class_loss(classes, labels, queries), *_mask_losses(logits, masks, queries, points)]
            )
            for (classes, logits), queries in zip(outputs, assigned)
        ]
    ).sum(0)
    return {
        "classes": CLASS_WEIGHT * terms[0],
        "masks": MASK_WEIGHT * terms[1] / animals,
        "dice": DICE_WEIGHT * terms[2] / animals,
    }


def _mean_over_ranks(value: Tensor) -> Tensor:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return value
    torch.distributed.all_reduce(value)
    return value / torch.distributed.get_world_size()


def _class_loss(logits: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
    batch, count, classes = logits.shape
    # Unmatched slots write to a spare column, which is then dropped.
    targets = labels.new_full((batch, count + 1), classes - 1).scatter_(1, queries % (count + 1), labels)
    weights = F.pad(torch.ones(classes - 1, device=logits.device), (0, 1), value=NO_OBJECT_WEIGHT)
    return F.cross_entropy(logits.float().transpose(1, 2), targets[:, :count], weights)


def _mask_losses(logits: Tensor, masks: Tensor, queries: Tensor, points: int) -> tuple[Tensor, Tensor]:
    rows = torch.arange(len(queries), device=queries.device)[:, None]
    chosen, matched = logits[rows, queries].flatten(0, 1)[:, None].float(), queries.flatten() >= 0
    where = uncertain_points(chosen, points)
    predicted, target = sample(chosen, where)[:, 0], sample(masks.flatten(0, 1)[:, None], where)[:, 0]
    probabilities = predicted.sigmoid()
    entropy = F.binary_cross_entropy_with_logits(predicted, target, reduction="none").mean(1)
    dice = dice_loss((probabilities * target).sum(1), probabilities.sum(1) + target.sum(1))
    return (entropy * matched).sum(), (dice * matched).sum()
