"""Turning plans into PCIs and their labels, a batch at a time, on whatever device the painter is on."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from kornia.enhance import adjust_gamma
from kornia.filters import gaussian_blur2d
from torch import Tensor, nn

from plankexp.data.cutouts import Individual
from plankexp.data.images import Image
from plankexp.instances import slices
from plankexp.pci.atlas import Atlas
from plankexp.pci.plan import MAX_BLUR, Plan, Planner
from plankexp.pci.sprites import opaque_sprite, translucent_sprite, water_behind
from plankexp.settings import PciSettings
from plankexp.tiling import Tiling

MIN_AREA = 4  # output pixels; a smaller remnant is no target
MAX_BACKGROUND_PIXELS = 2**26  # on the device, where they take about 1 GB


class Batch(NamedTuple):
    """B PCIs with K slots each, so that shapes never change."""

    images: Tensor  # (B, 3, S, S) in [0, 1]
    masks: Tensor  # (B, K, S, S) bool
    labels: Tensor  # (B, K)
    valid: Tensor  # (B, K) whether the slot holds an animal; if not, its mask is empty


class Painter(nn.Module):
    """Pasting and large-scale jitter share one warp, so no pixel is resampled twice."""

    labels: Tensor

    def __init__(
        self,
        individuals: Sequence[Individual],
        labels: Sequence[int],
        backgrounds: Sequence[Image],
        settings: PciSettings,
        tiling: Tiling,
        seed: int,
        distractors: Sequence[Individual] = (),
    ) -> None:
        super().__init__()
        self.settings, self.size = settings, tiling.size
        typical = np.median(
            [np.quantile(image[::8, ::8], 0.75, axis=(0, 1)) for image in backgrounds], axis=0
        )
        pasted = [*individuals, *distractors]
        waters = [water_behind(individual, typical) for individual in pasted]
        sprites = [
            opaque_sprite(individual) if settings.paste == "opaque" else translucent_sprite(individual, water)
            for individual, water in zip(pasted, waters)
        ]
        least, most = (tiling.scale * factor for factor in settings.lsj)
        self.sprites = Atlas(sprites, (least * settings.scale[0], most * settings.scale[1]), mirrored=False)
        backgrounds = _within_budget(backgrounds, MAX_BACKGROUND_PIXELS / min(most, 1) ** 2, 2 * tiling.tile)
        self.backgrounds = Atlas(backgrounds, (least, most), mirrored=True)
        self.blur_kernel = 2 * ceil(2.5 * MAX_BLUR * most) + 1
        self.register_buffer("labels", torch.tensor(labels), persistent=False)
        sizes = np.array([sprite.shape[1::-1] for sprite in sprites])
        levels = np.array([water.mean() for water in waters])
        self.planner = Planner(sizes, levels, backgrounds, settings, tiling, seed, len(distractors))

    @torch.no_grad()
    def forward(self, plan: Plan) -> Batch:
        # Half precision cannot hold positions on the atlas.
        with torch.autocast(self.labels.device.type, enabled=False):
            water = self._water(plan)
            sprites = self.sprites(plan.individual.flatten(), plan.to_individual.flatten(0, 1), self.size)
            colour, alpha = sprites.unflatten(0, plan.individual.shape).split([3, 1], dim=2)
            if self.settings.paste == "opaque":
                images, masks = _paste_opaque(water, colour, alpha)
            else:
                images, masks = _paste_translucent(water, colour, alpha, plan.strength)
            inside = self._inside(plan.canvas)
            images = torch.where(inside, images, water.mean((2, 3), keepdim=True))
            if self.settings.jitter:
                images = _relight(images, plan)
        animals = slice(self.planner.distractor_slots, None)
        masks, labels = masks[:, animals] & inside, self.labels[plan.individual[:, animals]]
        valid = masks.flatten(2).sum(2, dtype=torch.int32) >= MIN_AREA
        return Batch(images.clamp_(0, 1), masks & valid[..., None, None], labels, valid)

    def _water(self, plan: Plan) -> Tensor:
        water = self.backgrounds(plan.background, plan.to_background, self.size) / 255
        if not self.settings.blur:
            return water
        return gaussian_blur2d(water, self.blur_kernel, plan.blur.clamp(min=1e-2)[:, None].expand(-1, 2))

    def _inside(self, canvas: Tensor) -> Tensor:
        """(B, 1, S, S): false on the padding around a PCI that was shrunk."""
        centres = torch.arange(self.size, device=canvas.device) + 0.5
        spans = (centres >= canvas[:, 0, :, None]) & (centres <= canvas[:, 1, :, None])
        return spans[:, None, 0, None, :] & spans[:, None, 1, :, None]


def _within_budget(backgrounds: Sequence[Image], pixels: float, side: int) -> Sequence[Image]:
    """All of them if they fit, or else windows of up to `side` drawn from all over them."""
    if sum(image.shape[0] * image.shape[1] for image in backgrounds) <= pixels:
        return backgrounds
    cuts = Tiling(side, 0, side)
    windows = [image[slices(box)] for image in backgrounds for box in cuts.windows(*image.shape[:2])]
    share = pixels / sum(window.shape[0] * window.shape[1] for window in windows)
    chosen = np.random.default_rng(0).permutation(len(windows))[: ceil(share * len(windows))]
    return [windows[index] for index in sorted(chosen)]


def _paste_opaque(water: Tensor, colour: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
    """The paper's paste: later animals hide earlier ones, and only what shows is labelled."""
    clear = (1 - alpha).flip(1).cumprod(1).flip(1)  # light passing this slot and all above it
    above = torch.cat([clear[:, 1:], torch.ones_like(clear[:, :1])], dim=1)
    masks = alpha[:, :, 0] > 0.5
    covered = masks.flip(1).cumsum(1, dtype=torch.int16).flip(1) > 1
    return water * clear[:, 0] + (colour * above).sum(1), masks & ~covered


def _paste_translucent(
    water: Tensor, contrast: Tensor, alpha: Tensor, strength: Tensor
) -> tuple[Tensor, Tensor]:
    """Bodies show through one another and take on the local light. A crossing belongs to both animals."""
    contrast = contrast.mul_(strength[..., None, None, None])
    added = contrast.clamp(min=0).sum(1)
    return water * contrast.clamp_(-1, 0).add_(1).prod(1) + added, alpha[:, :, 0] > 0.5


def _relight(images: Tensor, plan: Plan) -> Tensor:
    return adjust_gamma((images * plan.light[..., None, None]).clamp_(0, 1), plan.gamma)
