"""Several seeds find each animal. The best one's mask is kept, averaged with its close duplicates."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from plankexp.models.seeded.windows import covered, into_windows, move, sides

SAME_ABOVE = 0.4  # IoU at which two masks are one animal
VOTE_ABOVE = 0.6  # IoU at which a duplicate is close enough to refine the outline
ALIKE_ABOVE, NEARBY = 0.8, 24  # IoU, and pixels between seeds
NEAR = 0.6  # of a window's half sides; a duplicate's centre lies within this
COMPARED = (16, 32)  # samples on which two masks are compared
LOGIT_LIMIT = 8  # on one mask's say in a vote


def merge_duplicates(
    logits: Tensor, windows: Tensor, scores: Tensor, tiles: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Of N masks whose scores descend: which M are kept, their logits, and the votes (M, N) behind each."""
    logits = logits.clamp(-LOGIT_LIMIT, LOGIT_LIMIT)
    iou = _overlaps(logits, windows, tiles)
    kept = _survivors(iou > SAME_ABOVE, logits.amax((1, 2)) > 0)
    votes = F.normalize((iou[kept] > VOTE_ABOVE) * scores, p=1, dim=1)
    winner, voter = votes.nonzero().T
    seen = move(logits, windows, windows[kept[winner]], logits.shape[1:], -LOGIT_LIMIT, voter)
    ballots = F.one_hot(winner, max(len(kept), 1)).T[: len(kept)] * votes[winner, voter]
    return kept, (ballots @ seen.flatten(1)).unflatten(1, logits.shape[1:]), votes


def distinct(logits: Tensor, windows: Tensor, seeds: Tensor, tiles: Tensor) -> Tensor:
    """Of N masks, best first, those worth another look: not the same as a better one from a seed nearby.

    A far seed may yet find that its mask is two cells of a chain.
    """
    near = torch.cdist(seeds, seeds, compute_mode="donot_use_mm_for_euclid_dist") < NEARBY
    return _survivors((_overlaps(logits, windows, tiles) > ALIKE_ABOVE) & near, torch.ones_like(near[0]))


def _survivors(same: Tensor, candidates: Tensor) -> Tensor:
    pairs, alive = same.cpu().numpy(), candidates.cpu().numpy()
    for index in range(len(alive)):
        if alive[index]:
            alive[index + 1 :] &= ~pairs[index, index + 1 :]
    return torch.from_numpy(np.flatnonzero(alive)).to(same.device)


def _overlaps(logits: Tensor, windows: Tensor, tiles: Tensor) -> Tensor:
    """(N, N): each mask's IoU with itself and the later ones near it in its tile."""
    iou = logits.new_zeros(len(logits), len(logits))
    if (windows == windows[:1]).all():
        for tile in tiles.unique():
            own = (tiles == tile).nonzero()[:, 0]
            masks = covered(logits.index_select(0, own).flatten(1))
            shared = masks @ masks.T
            iou[own[:, None], own] = shared / (shared.diagonal()[:, None] + shared.diagonal() - shared).clamp(
                min=1
            )
        return iou
    near = (into_windows(windows, windows[None, :, :, 2]).abs().amax(-1) < NEAR) & (tiles[:, None] == tiles)
    first, second = near.triu().fill_diagonal_(True).nonzero().T
    seen = covered(move(logits, windows, windows[first], COMPARED, -1, second))
    inside, window_areas = seen[first == second], sides(windows).prod(1)
    areas = inside.mean((1, 2)) * window_areas
    shared = (seen * inside.index_select(0, first)).mean((1, 2)) * window_areas[first]
    iou[first, second] = shared / (areas[first] + areas[second] - shared).clamp(min=1)
    return iou.fill_diagonal_(1)
