"""A second look at each animal, in a window that is turned and stretched to fit its first mask.

Every animal then lies the same way up, so a few examples teach where one ends and the next begins.
A thin one is also seen at full resolution across its body.
"""

import torch
from torch import Tensor, nn

from plankexp.models.layers import conv_block, full_precision, mlp, resize_like
from plankexp.models.seeded.windows import into_windows, sample_tile, sides, unit_points, window_points

WINDOW = (32, 64)  # samples across the animal and along it
LOGIT_LIMIT = 4.0  # on the first mask, so that the second look can overrule it


class Outliner(nn.Module):
    """A small U-Net. It corrects the first mask, which keeps the detail that a large window lacks."""

    def __init__(self, query_width: int, width: int) -> None:
        super().__init__()
        eighth, quarter, half = width // 8, width // 4, width // 2
        self.read = conv_block(8, eighth)
        self.down2, self.mix2 = conv_block(eighth, quarter, 2, 2), conv_block(quarter, quarter)
        self.down4 = nn.Sequential(conv_block(quarter, half, 2, 2), conv_block(half, half))
        self.down8, self.hint = conv_block(half, half, 2, 2), nn.Linear(query_width + 2, half)
        self.context = nn.Conv2d(query_width // 2, quarter, 1)
        self.mix8 = nn.Sequential(conv_block(half, half), conv_block(half, half))
        self.up4 = conv_block(half, quarter)
        self.up2 = conv_block(quarter, eighth)
        self.correction = nn.Conv2d(eighth, 1, 3, padding=1)
        self.quality = mlp(2 * half + 5, width, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(
        self, images: Tensor, middle: Tensor, queries: Tensor, seeds: Tensor, windows: Tensor, first: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Corrections (B, Q, *WINDOW) to the logits `first`, of that shape, and logits of the result's IoU.

        `middle` is as in `Features`. `seeds` (B, Q, 2) say which animal is meant.
        """
        size, shape, first = images.shape[-1], first.shape, first.flatten(0, 1)[:, None]
        detail = self.context(middle)
        with full_precision(images):
            points = window_points(windows, WINDOW)
            cues = [
                _standardised(sample_tile(images, points, size)),
                first / LOGIT_LIMIT,
                on_tile(points, size).flatten(0, 1)[:, None],
                _from_seed(into_windows(windows, seeds[:, :, None]).flatten(0, 2)),
            ]
            detail = sample_tile(detail, window_points(windows, (WINDOW[0] // 2, WINDOW[1] // 2)), size)
        level1 = self.read(torch.cat(cues, dim=1).contiguous(memory_format=torch.channels_last))
        level2 = self.down2(level1)
        level2 = self.mix2(level2 + detail.to(level2.dtype))
        level4 = self.down4(level2)
        extents = (sides(windows) / 64).log()
        hint = self.hint(torch.cat([queries, extents], dim=-1)).flatten(0, 1)
        level8 = self.mix8(self.down8(level4) + hint[..., None, None])
        rising = self.up4(level4 + resize_like(level8, level4))
        rising = self.up2(level2 + resize_like(rising, level2))
        correction = LOGIT_LIMIT * self.correction(level1 + resize_like(rising, level1)).float()
        summary = [level8.mean((2, 3)), hint, _agreement(first, first + correction.detach())]
        quality = self.quality(torch.cat(summary, dim=1)).float()
        return correction.view(shape), quality.view(shape[:2])


def on_tile(points: Tensor, size: int) -> Tensor:
    x, y = ((points >= 0) & (points < size)).unbind(-1)
    return x & y


def _standardised(views: Tensor) -> Tensor:
    """An animal in a dark corner then looks like one in full light."""
    views = views - views.mean((2, 3), keepdim=True)
    return views / (views.square().mean((1, 2, 3), keepdim=True).sqrt() + 0.005)


def _from_seed(seeds: Tensor) -> Tensor:
    """(N, 3, *WINDOW): each sample's place along and across from its window's seed, and its nearness."""
    offsets = unit_points(WINDOW, seeds.device).T.unflatten(1, WINDOW) - seeds[..., None, None]
    nearness = 1 / (1 + 50 * offsets.square().sum(1, keepdim=True))
    return torch.cat([offsets.clamp(-2, 2), 2 * nearness], dim=1)


def _agreement(first: Tensor, second: Tensor) -> Tensor:
    """(N, 5): how crisp and large the second mask is, and how far it moved from the first."""
    before, after = first.sigmoid().flatten(1), second.sigmoid().flatten(1)
    area, shared = after.sum(1) + 1, (before * after).sum(1)
    rim = second.sigmoid()[..., [0, -1]].flatten(1).sum(1)
    shares = [after.square().sum(1) / area, shared / area, shared / (before.sum(1) + 1), rim / (rim + 4)]
    return torch.stack([*(4 * share - 2 for share in shares), area.log() - 5], dim=1)
