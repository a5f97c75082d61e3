"""Rectangles that are turned and stretched to fit masks, and sampling through them.

A window is a map (..., 2, 3) from the (-1, 1) square to a tile's pixels; its x runs along the animal.
Half precision cannot hold positions, so all of this is called outside autocast.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from plankexp.models.layers import cell_centres, monomials

REACH, MARGIN = 3.0, 7.0  # a window's half side: standard deviations of its mask, plus pixels


def whole_tile(size: int, device: torch.device) -> Tensor:
    return F.pad(torch.eye(2, device=device), (0, 1), value=1) * size / 2


def fit_windows(logits: Tensor, frames: Tensor, seeds: Tensor) -> Tensor:
    """Windows around masks (..., h, w) that fill the windows `frames`. A seed stands in for an empty mask."""
    sums = (logits > 0).flatten(-2).float() @ monomials(unit_points(logits.shape[-2:], logits.device))
    sums = sums + monomials(into_windows(frames, seeds[..., None, :])[..., 0, :])
    means = sums / sums[..., 5:]
    centre, linear = means[..., 3:5, None], frames[..., :2]
    spread = torch.stack([means[..., 0:2], means[..., 1:3]], dim=-1) - centre * centre.mT
    xx, xy, _, yy = (linear @ spread @ linear.mT).flatten(-2).unbind(-1)
    x, y = ((linear @ centre)[..., 0] + frames[..., 2]).unbind(-1)
    angle, mean, excess = torch.atan2(2 * xy, xx - yy) / 2, (xx + yy) / 2, torch.hypot((xx - yy) / 2, xy)
    along, across = (REACH * (mean + sign * excess).clamp(min=0).sqrt() + MARGIN for sign in (1, -1))
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([along * cos, -across * sin, x, along * sin, across * cos, y], -1).unflatten(
        -1, (2, 3)
    )


def unit_points(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """(rows * columns, 2): the x, y of a window's samples, in its own coordinates."""
    return 2 * cell_centres(shape[0], shape[1], device) - 1


def window_points(windows: Tensor, shape: tuple[int, ...]) -> Tensor:
    """(..., rows, columns, 2): the same in the tile's pixels."""
    y, x = ((2 * torch.arange(count, device=windows.device) + 1) / count - 1 for count in shape)
    along, across, centre = windows[..., None, :, :].unbind(-1)
    return (along * x[:, None] + centre)[..., None, :, :] + (across * y[:, None])[..., None, :]


def into_windows(windows: Tensor, points: Tensor) -> Tensor:
    """A tile's points (..., P, 2) in their window's coordinates."""
    axes = windows[..., :2] / windows[..., :2].square().sum(-2, keepdim=True)  # they are at right angles
    return (points - windows[..., None, :, 2]) @ axes


def sides(windows: Tensor) -> Tensor:
    """(..., 2) in pixels: along and across."""
    return 2 * windows[..., :2].norm(dim=-2)


def sample_tile(maps: Tensor, points: Tensor, size: int) -> Tensor:
    """(B * Q, C, h, w) of maps (B, C, H, W) that cover a tile of `size`, at points (B, Q, h, w, 2)."""
    grid = points.flatten(1, 2) * (2 / size) - 1
    values = F.grid_sample(maps.float(), grid, padding_mode="border", align_corners=False)
    return values.permute(0, 2, 3, 1).reshape(-1, *points.shape[2:4], maps.shape[1]).permute(0, 3, 1, 2)


def move(logits: Tensor, frames: Tensor, windows: Tensor, shape: tuple[int, ...], outside: float) -> Tensor:
    """Masks (..., h, w) that fill the windows `frames`, as seen through `windows` with `shape` samples."""
    linear = into_windows(F.pad(frames[..., :2], (0, 1)), windows[..., :2].mT).mT
    offset = into_windows(frames, windows[..., None, :, 2]).mT
    grid = window_points(torch.cat([linear, offset], dim=-1), shape)
    masks = logits.reshape(-1, 1, *logits.shape[-2:])
    moved = F.grid_sample(masks, grid.reshape(-1, *shape, 2), padding_mode="border", align_corners=False)
    return moved.view(grid.shape[:-1]).masked_fill_(torch.maximum(*grid.abs().unbind(-1)) > 1, outside)
