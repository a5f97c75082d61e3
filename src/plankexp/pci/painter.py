"""Turning plans into PCIs and their labels, a batch at a time, on whatever device the painter is on."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from kornia.filters import get_gaussian_kernel1d
from torch import Tensor, nn

from plankexp.data.cutouts import Group, Individual
from plankexp.data.images import Image
from plankexp.geometry import slices
from plankexp.pci.atlas import Atlas
from plankexp.pci.optics import photograph
from plankexp.pci.plan import PciPlan, Planner, SpriteRoles
from plankexp.pci.shapes import Shapes
from plankexp.pci.sprites import group_sprites, make_sprite, water_behind
from plankexp.settings import PciSettings
from plankexp.tiling import Tiling

MIN_AREA = 4  # output pixels; a smaller remnant is no target
MAX_BACKGROUND_PIXELS = 2**26  # on the device, where they take about 1 GB
BLUR_REACH = 2.5  # sigmas


class TileBatch(NamedTuple):
    """B training tiles with K slots for animals each, so that the shapes need not change."""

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
        groups: Sequence[Group] = (),
    ) -> None:
        """The members of `groups` carry their own labels."""
        super().__init__()
        self.settings = settings
        self.size = tiling.size
        typical = _typical_water(backgrounds)
        pasted = [*individuals, *distractors]
        waters = [water_behind(individual, typical) for individual in pasted]
        opaque = settings.paste == "opaque"
        sprites = [make_sprite(individual, water, opaque) for individual, water in zip(pasted, waters)]
        sprite_labels = list(labels) + [0] * len(distractors)  # a distractor's label is never used
        group_ranges = []
        for group in groups:
            group_ranges.append(range(len(sprites), len(sprites) + len(group.members)))
            sprites += group_sprites(group, typical, opaque)
            sprite_labels += [member.label for member in group.members]
        self.register_buffer("labels", torch.tensor(sprite_labels), persistent=False)

        least_zoom, most_zoom = (tiling.scale * factor for factor in settings.lsj)
        sprite_zooms = (least_zoom * settings.scale[0], most_zoom * settings.scale[1])
        self.sprites = Atlas([sprite.pixels for sprite in sprites], sprite_zooms)
        budget = MAX_BACKGROUND_PIXELS / min(most_zoom, 1) ** 2  # in the photos' pixels
        backgrounds = _within_budget(backgrounds, budget, 2 * tiling.tile)
        self.backgrounds = Atlas(backgrounds, (least_zoom, most_zoom))
        self.blur_kernel = 2 * ceil(BLUR_REACH * settings.blur_sigma[1] * most_zoom) + 1

        water_levels = np.array([water.mean() for water in waters])
        roles = SpriteRoles(
            animals=range(len(individuals)),
            distractors=range(len(individuals), len(pasted)),
            groups=group_ranges,
        )
        self.planner = Planner(Shapes.of(sprites), roles, water_levels, backgrounds, settings, tiling, seed)

    @torch.no_grad()
    def forward(self, plan: PciPlan) -> TileBatch:
        # Half precision cannot hold positions on the atlas.
        with torch.autocast(self.labels.device.type, enabled=False):
            water = self._water(plan)
            padding = water.mean((2, 3), keepdim=True)
            images = padding.lerp(water, self._inside(plan.canvas))
            if self.settings.optics:
                passed = torch.ones_like(images, memory_format=torch.contiguous_format)
                masks, areas = self._paste(passed, plan)
                images = photograph(images, passed, plan.optics)
            else:
                masks, areas = self._paste(images, plan)
            if self.settings.jitter:
                images = _relight(images, plan)
        animals = slice(self.planner.distractor_slots, None)
        labels = self.labels[plan.individual[:, animals]]
        valid = areas[:, animals] >= MIN_AREA
        return TileBatch(images.clamp_(0, 1), masks[:, animals], labels, valid)

    def _paste(self, images: Tensor, plan: PciPlan) -> tuple[Tensor, Tensor]:
        """Lay the slots on `images` one after another. Returns their masks (B, K, S, S) and areas (B, K).

        An opaque animal hides those below, and only what shows is labelled, as in the paper. Translucent
        ones take on the local light and show through one another, and a crossing belongs to both.
        """
        pcis, slots = plan.individual.shape
        plane = self.size**2
        # These are all (P,), with an entry for each pixel that a sprite can reach.
        pci, slot, x, y = _reachable_pixels(plan)
        view = pci * slots + slot
        pixel = y * self.size + x
        sampled = self.sprites.at(plan.individual.flatten(), plan.to_individual.flatten(0, 1), view, x, y)
        colour, alpha = sampled[:3], sampled[3:]
        shown = alpha[0] > 0.5

        if self.settings.paste == "opaque":
            passed = 1 - alpha
            added = colour
            shown &= _is_on_top(pci * plane + pixel, slot, shown, pcis * plane)
        else:
            contrast = colour * plan.strength.take(view)
            passed = contrast.clamp(-1, 0) + 1
            added = contrast.relu()
        channel_starts = plane * torch.arange(3, device=pci.device)[:, None]
        _blend(images, 3 * plane * pci + pixel + channel_starts, passed, added, plan.slot_pixels)

        areas = view.new_zeros(pcis * slots).index_add_(0, view, shown.long())
        large_enough = (areas >= MIN_AREA).take(view)
        masks = shown.new_zeros(pcis * slots * plane)
        masks.scatter_(0, view * plane + pixel, shown & large_enough)
        return masks.view(pcis, slots, self.size, self.size), areas.view(pcis, slots)

    def _water(self, plan: PciPlan) -> Tensor:
        """The backgrounds (B, 3, S, S) in [0, 1], blurred if the settings ask for it."""
        if not self.settings.blur:
            return self.backgrounds(plan.background, plan.to_background, self.size).div_(255)
        water = self.backgrounds(plan.background, plan.to_background, self.size, self.blur_kernel // 2)
        sigmas = plan.blur.clamp(min=1e-2)[:, None]
        taps = get_gaussian_kernel1d(self.blur_kernel, sigmas).T[..., None, None, None]  # (taps, B, 1, 1, 1)
        water = _filter_along(water, taps, axis=2)
        return _filter_along(water, taps / 255, axis=3)

    def _inside(self, canvas: Tensor) -> Tensor:
        """A map (B, 1, S, S) that is 0 on the padding around a PCI that was shrunk, and 1 elsewhere."""
        centres = torch.arange(self.size, device=canvas.device) + 0.5
        first, last = canvas[..., None].unbind(1)  # each (B, 2, 1)
        inside = (centres >= first) & (centres <= last)
        columns, rows = inside.float().unbind(1)
        return columns[:, None, None, :] * rows[:, None, :, None]


def _typical_water(backgrounds: Sequence[Image]) -> Image:
    """The usual colour of the backgrounds. The upper quartile ignores dark corners and debris."""
    colours = [np.quantile(image[::8, ::8], 0.75, axis=(0, 1)) for image in backgrounds]
    return np.median(colours, axis=0)


def _is_on_top(places: Tensor, slots: Tensor, shown: Tensor, place_count: int) -> Tensor:
    """For each entry, whether its slot is the highest that is `shown` at its place."""
    shown_slots = torch.where(shown, slots, 0)
    top = slots.new_zeros(place_count).scatter_reduce_(0, places, shown_slots, "amax")
    return top.take(places) == slots


def _blend(images: Tensor, places: Tensor, passed: Tensor, added: Tensor, slot_pixels: list[int]) -> None:
    """Multiplies `images` at the flat `places` (3, P) by `passed`, and adds `added`, one slot at a time."""
    flat = images.view(-1)
    by_slot = [part.split(slot_pixels, dim=1) for part in (places, passed, added)]
    for own_places, own_passed, own_added in zip(*by_slot):
        blended = torch.addcmul(own_added, flat.take(own_places), own_passed)
        flat.scatter_(0, own_places.flatten(), blended.flatten())


def _filter_along(images: Tensor, taps: Tensor, axis: int) -> Tensor:
    """Convolves each image with its own taps, without padding. On a CPU, a grouped convolution is slower."""
    length = images.shape[axis] - len(taps) + 1
    result = images.narrow(axis, 0, length) * taps[0]
    for shift in range(1, len(taps)):
        result.addcmul_(images.narrow(axis, shift, length), taps[shift])
    return result


def _within_budget(backgrounds: Sequence[Image], pixels: float, side: int) -> Sequence[Image]:
    """All of them if they fit, or else windows of up to `side` drawn from all over them."""
    if sum(image.shape[0] * image.shape[1] for image in backgrounds) <= pixels:
        return backgrounds
    cuts = Tiling(side, 0, side)
    windows = [image[slices(box)] for image in backgrounds for box in cuts.windows(*image.shape[:2])]
    share = pixels / sum(window.shape[0] * window.shape[1] for window in windows)
    chosen = np.random.default_rng(0).permutation(len(windows))[: ceil(share * len(windows))]
    return [windows[index] for index in sorted(chosen)]


def _reachable_pixels(plan: PciPlan) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The PCI, slot, column and row of every pixel in the plan's runs."""
    pci, row, first, lengths, slot = plan.runs.T.contiguous()
    run = torch.repeat_interleave(lengths, output_size=sum(plan.slot_pixels))
    run_starts = lengths.cumsum(0) - lengths  # in the list of all pixels
    column = torch.arange(len(run), device=run.device) + (first - run_starts).take(run)
    return pci.take(run), slot.take(run), column, row.take(run)


def _relight(images: Tensor, plan: PciPlan) -> Tensor:
    """Applies the plan's gain and gamma. It works in place, which Kornia's gamma does not."""
    lit = images.mul_(plan.light[..., None, None]).clamp_(1e-9, 1)
    return lit.log_().mul_(plan.gamma[:, None, None, None]).exp_()
