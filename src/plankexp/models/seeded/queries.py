"""From seeds to masks: masked cross-attention, with an ellipse that tells look-alikes apart."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from plankexp.models.layers import (
    Attention,
    cell_centres,
    full_precision,
    mlp,
    monomials,
    sine_positions,
    tokens,
)
from plankexp.models.seeded.pixels import Features

UNIT = 32  # pixels in the unit that ellipses are measured in
ATTEND_ABOVE = -2.0  # a logit; below 0, so that a mask can grow from one layer to the next


class Decoded(NamedTuple):
    drafts: list[Tensor]  # (B, Q, h, w) mask logits at stride 4, one before each layer
    masks: Tensor  # (B, Q, 2h, 2w) at stride 2
    quality: Tensor  # (B, Q) logit of the mask's IoU with its animal
    classes: Tensor  # (B, Q, classes)
    queries: Tensor  # (B, Q, width)


@lru_cache(16)
@torch.inference_mode(False)  # training may reuse it
def _grid(rows: int, columns: int, stride: int, device: torch.device) -> Tensor:
    """(rows * columns, 6): the monomials of each cell, in `UNIT`s from the tile's centre."""
    extent = torch.tensor([columns, rows], device=device) * (stride / UNIT)
    grid = monomials((cell_centres(rows, columns, device) - 0.5) * extent)
    return grid.T.contiguous().T  # products with it are quicker along the cells


@lru_cache(16)
@torch.inference_mode(False)
def _cell_positions(rows: int, columns: int, width: int, device: torch.device) -> Tensor:
    return sine_positions(3 * _grid(rows, columns, 8, device)[:, 3:5], width, 30)


def _ellipse(parameters: Tensor, seeds: Tensor) -> Tensor:
    """Weights (B, Q, 6) on `_grid` that give the squared distance from an ellipse's centre.

    The shape is the exponential of a symmetric matrix. Its entries (u, v) point along twice the
    animal's angle, which is continuous for a shape that has no front or back.
    """
    x, y = (seeds + parameters[..., :2]).unbind(-1)
    size, u, v = (3 * (parameters[..., 2:5] / 3).tanh()).unbind(-1)
    stretch = (u * u + v * v + 1e-6).sqrt()
    even, odd = size.exp() * stretch.cosh(), size.exp() * stretch.sinh() / stretch
    xx, xy, yy = even + odd * u, odd * v, even - odd * u
    toward_x, toward_y = xx * x + xy * y, xy * x + yy * y
    return torch.stack([xx, 2 * xy, yy, -2 * toward_x, -2 * toward_y, toward_x * x + toward_y * y], dim=-1)


@torch.no_grad()
def _describe(logits: Tensor, grid: Tensor, seeds: Tensor) -> Tensor:
    """(B, Q, 7): a mask's centre from its seed, its shape, area and crispness. Attention cannot see these."""
    with full_precision(logits):
        weights = logits.sigmoid().flatten(2)
        sums = weights @ grid
        area = sums[..., 5] + 1e-3
        xx, xy, yy, x, y, _ = (sums / area[..., None]).unbind(-1)
        xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
        spread = (xx + yy).clamp(min=0) + 1e-2
        centre = [x - seeds[..., 0], y - seeds[..., 1]]
        shape = [(xx - yy) / spread, 2 * xy / spread, spread.log() / 2]
        crispness = weights.square_().sum(-1) / area
        return torch.stack([*centre, *shape, area.log1p() / 2 - 2, 4 * crispness - 2], dim=-1).clamp(-4, 4)


class QueryLayer(nn.Module):
    """Queries do not attend to each other, so any number can be decoded, in any grouping."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.geometry = nn.Linear(7, width)
        self.attention, self.feed_forward = Attention(width), mlp(width, 2 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(
        self, queries: Tensor, geometry: Tensor, at: Tensor, keys: Tensor, values: Tensor, allowed: Tensor
    ) -> Tensor:
        queries = queries + self.geometry(geometry)
        queries = self.norms[0](queries + self.attention(queries + at, keys, values, allowed))
        return self.norms[1](queries + self.feed_forward(queries))


class QueryDecoder(nn.Module):
    def __init__(self, width: int, layers: int, classes: int) -> None:
        super().__init__()
        self.width = width
        self.start = nn.Sequential(nn.Linear(width + width // 2, width), nn.LayerNorm(width))
        self.layers = nn.ModuleList(QueryLayer(width) for _ in range(layers))
        self.mask_heads = nn.ModuleList(mlp(width, width, width // 4 + 6) for _ in range(layers + 1))
        self.quality, self.classes = mlp(width + 7, width, 1), nn.Linear(width, classes)

    def forward(self, features: Features, cells: Tensor) -> Decoded:
        """`cells` (B, Q) are seeds, as flat positions in the stride-4 map."""
        rows, columns = features.middle.shape[2:]
        grid4, grid2 = (_grid(rows * 4 // s, columns * 4 // s, s, cells.device) for s in (4, 2))
        seeds = grid4[cells, 3:5]
        context_cells = (cells // columns // 2 * (columns // 2) + cells % columns // 2)[..., None]
        values = tokens(features.context)
        local = tokens(features.middle).take_along_dim(cells[..., None], dim=1)
        queries = self.start(torch.cat([values.take_along_dim(context_cells, dim=1), local], dim=-1))
        keys = values + _cell_positions(rows // 2, columns // 2, self.width, cells.device)
        at = sine_positions(3 * seeds, self.width, 30)
        halved = _with_grid(F.avg_pool2d(features.fine, 2), grid4)
        drafts = []
        for layer, head in zip(self.layers, self.mask_heads):
            drafts.append(_mask_logits(head(queries), halved, seeds))
            draft = drafts[-1].detach()
            allowed = (_halved_maxima(draft).flatten(2) > ATTEND_ABOVE).scatter_(2, context_cells, True)
            queries = layer(queries, _describe(draft, grid4, seeds), at, keys, values, allowed)
        masks = _mask_logits(self.mask_heads[-1](queries), _with_grid(features.fine, grid2), seeds)
        quality = self.quality(torch.cat([queries, _describe(masks, grid2, seeds)], dim=-1))
        return Decoded(drafts, masks, quality[..., 0].float(), self.classes(queries).float(), queries)


def _halved_maxima(maps: Tensor) -> Tensor:
    """As max_pool2d, which also works out where they were."""
    rows = torch.maximum(maps[..., 0::2, :], maps[..., 1::2, :])
    return torch.maximum(rows[..., 0::2], rows[..., 1::2])


def _with_grid(pixels: Tensor, grid: Tensor) -> Tensor:
    """(B, h, w, 6 + C) in float32: each cell's monomials, then its features."""
    cells = grid.unflatten(0, pixels.shape[2:]).expand(len(pixels), -1, -1, -1)
    return torch.cat([cells.contiguous(), pixels.permute(0, 2, 3, 1).float()], dim=3)


def _mask_logits(predicted: Tensor, pixels: Tensor, seeds: Tensor) -> Tensor:
    """Each query's embedding times the pixels' features, plus a bias, minus its ellipse, in one product."""
    with full_precision(pixels):  # the ellipse's terms nearly cancel
        shape, embedding = predicted.float().tensor_split([6], dim=-1)
        weights = torch.cat([F.pad(shape[..., 5:], (5, 0)) - _ellipse(shape, seeds), embedding], dim=-1)
        return (weights @ pixels.flatten(1, 2).mT).unflatten(2, pixels.shape[1:3])
