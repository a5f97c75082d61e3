"""Parts that more than one network uses."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.ReLU()]  # in place, on a view, its gradient is copied thrice
    return nn.Sequential(*layers[:-1])


def conv_block(before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """(rows * columns, 2) as x, y in (0, 1), row by row."""
    y, x = ((torch.arange(count, device=device) + 0.5) / count for count in (rows, columns))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1).flatten(0, 1)


def monomials(points: Tensor) -> Tensor:
    """(..., 6): x², xy, y², x, y, 1 of points (..., 2)."""
    x, y = points.unbind(-1)
    return torch.stack([x * x, x * y, y * y, x, y, torch.ones_like(x)], dim=-1)


def full_precision(near: Tensor) -> torch.autocast:
    """Switches autocast off on the device of `near`."""
    return torch.autocast(near.device.type, enabled=False)


def sine_positions(points: Tensor, width: int, temperature: float = 10_000) -> Tensor:
    """(..., width) codes of points (..., 2) given in radians at the highest frequency."""
    frequencies = temperature ** -(torch.arange(width // 4, device=points.device) / (width // 4))
    angles = (points[..., None] * frequencies).flatten(-2)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def tokens(features: Tensor) -> Tensor:
    """(B, C, h, w) as (B, h * w, C)."""
    return features.flatten(2).transpose(1, 2)


def resize_like(features: Tensor, other: Tensor) -> Tensor:
    return F.interpolate(features, other.shape[2:], mode="bilinear")


def fused_attention_pays(device: torch.device) -> bool:
    """Not in bfloat16 on a CPU: there plain matrix products take half as long."""
    return device.type != "cpu" or not torch.is_autocast_enabled("cpu")


def choose_attention(blocks: Iterable[Any], device: torch.device) -> None:
    """For timm's blocks."""
    for block in blocks:
        block.attn.fused_attn = fused_attention_pays(device)


class Attention(nn.Module):
    """Multi-head attention with one mask for all heads."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // 32
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, allowed: Tensor | None = None) -> Tensor:
        """`allowed` is (B, queries, keys), with at least one key for each query."""
        projected = (self.query(queries), self.key(keys), self.value(values))
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in projected)
        if fused_attention_pays(q.device):
            mixed = F.scaled_dot_product_attention(q, k, v, None if allowed is None else allowed[:, None])
        else:
            likeness = (q * q.shape[-1] ** -0.5) @ k.mT
            if allowed is not None:
                likeness += torch.where(allowed[:, None], 0, -torch.inf).to(likeness.dtype)
            mixed = likeness.softmax(-1) @ v
        return self.out(mixed.transpose(1, 2).flatten(2))


def dice_loss(overlap: Tensor, total: Tensor) -> Tensor:
    """From the sum of a prediction times its target, and the sum of both."""
    return 1 - (2 * overlap + 1) / (total + 1)
