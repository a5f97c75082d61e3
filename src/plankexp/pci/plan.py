"""The random choices behind each PCI: a few dozen numbers, drawn on the host from the PCI's own seed."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from plankexp._utils.typing import Array
from plankexp.data.images import Image, resize
from plankexp.data.order import shuffled
from plankexp.pci.clusters import Clusters, gather, scattered
from plankexp.pci.optics import random_optics
from plankexp.pci.shapes import Shapes
from plankexp.settings import PciSettings
from plankexp.tiling import Tiling

HABITAT_STRIDE = 8  # pixels in a cell of the habitat, the part of a background where animals may lie
DARKEST_HABITAT = 0.35  # of the darkest water that the animals were seen in
TRIES = 16  # places tried for each cluster
ALIKE = 8  # individuals that follow each other in the dataset, from which a PCI of one kind is made
PROBE_EVERY = 12  # of an outline's points, those that must lie in the habitat


class PciPlan(NamedTuple):
    """A batch of B PCIs with K slots each. The matrices are as `Atlas` takes them."""

    background: Tensor  # (B,)
    to_background: Tensor  # (B, 2, 3)
    blur: Tensor  # (B,) sigma in output pixels
    individual: Tensor  # (B, K), bottom first; distractors lie below the animals
    to_individual: Tensor  # (B, K, 2, 3)
    used: Tensor  # (B, K)
    canvas: Tensor  # (B, 2, 2) the corners of the PCI in the output, after large-scale jitter
    light: Tensor  # (B, 3) gain by channel
    gamma: Tensor  # (B,)
    strength: Tensor  # (B, K) factor on each individual's contrast
    optics: Tensor  # (B, the fields of `Optics`), or (B, 0) without `pci.optics`
    runs: Tensor  # (R, 5), by slot: PCI, row, first column, length and slot of the pixels that sprites reach
    slot_pixels: list[int]  # in each slot's runs; known on the host, so that a GPU is never waited for

    def on(self, device: torch.device | str) -> "PciPlan":
        return PciPlan._make([part.to(device) if isinstance(part, Tensor) else part for part in self])


class _Choices(NamedTuple):
    """The first fields of `PciPlan` as arrays, for one PCI or stacked for a batch."""

    background: Array
    to_background: Array
    blur: Array
    individual: Array
    to_individual: Array
    used: Array
    canvas: Array
    light: Array
    gamma: Array
    strength: Array
    optics: Array


class SpriteRoles(NamedTuple):
    """Which sprites are single animals, which are distractors, and which form each real group."""

    animals: range
    distractors: range = range(0)  # pasted without a label
    groups: Sequence[range] = ()


class Planner:
    """PCI `number` depends on `seed` and `number` alone, whichever batch or rank it falls to."""

    def __init__(
        self,
        shapes: Shapes,
        roles: SpriteRoles,
        water_levels: Array,
        backgrounds: Sequence[Image],
        settings: PciSettings,
        tiling: Tiling,
        seed: int,
    ) -> None:
        self.shapes = shapes
        self.roles = roles
        self.settings = settings
        self.tiling = tiling
        self.seed = seed
        self.distractor_slots = settings.distractors if roles.distractors else 0
        self.background_sizes = np.array([image.shape[1::-1] for image in backgrounds])
        self.habitats = [_habitat(image, water_levels) for image in backgrounds]
        self.habitat_cells = [np.argwhere(habitat)[:, ::-1].astype(np.int32) for habitat in self.habitats]

    def batch(self, numbers: Sequence[int]) -> PciPlan:
        each = [self._choose(number) for number in numbers]
        choices = _Choices._make(np.stack(field) for field in zip(*each))
        runs = self._runs(choices)
        _, _, _, lengths, slots = runs.T
        slot_pixels = np.bincount(slots, weights=lengths, minlength=choices.individual.shape[1])
        tensors = [_as_tensor(array) for array in (*choices, runs)]
        return PciPlan._make([*tensors, slot_pixels.astype(int).tolist()])

    def _runs(self, choices: _Choices) -> Array:
        """The stretch of each row that each sprite can reach, as in `PciPlan.runs`.

        Only these pixels are painted. A thin animal fills little of its box, and a box little of a PCI.
        """
        size = self.tiling.size
        centres = np.arange(size) + 0.5
        # Maps from the output to the rectangle around each sprite, which is the (-1, 1) square.
        to_bounds = self.shapes.to_bounds[choices.individual]
        maps = to_bounds[..., :2] @ choices.to_individual
        maps[..., 2] += to_bounds[..., 2]
        per_x, per_y, offset = np.moveaxis(maps[..., None], -2, 0)  # each (B, K, 2, 1)

        # Each of the rectangle's two axes limits a row to `middle` ± `half`.
        limit = 1 + 1.5 * np.hypot(per_x, per_y)  # interpolation reaches this far
        per_x = np.where(np.abs(per_x) < 1e-9, 1e-9, per_x)
        middle = -(per_y * centres + offset) / per_x  # (B, K, 2, rows)
        half = limit / np.abs(per_x)

        (left, top), (right, bottom) = choices.canvas.clip(0, size).transpose(1, 2, 0)[..., None, None]
        start = np.maximum((middle - half).max(2), left)  # (B, K, rows)
        end = np.minimum((middle + half).min(2), right)
        first = np.ceil(start - 0.5)
        lengths = np.floor(end - 0.5) + 1 - first
        reached = (lengths > 0) & choices.used[..., None] & (centres >= top) & (centres <= bottom)
        slots, pcis, rows = np.nonzero(reached.swapaxes(0, 1))
        runs = np.column_stack([pcis, rows, first[pcis, slots, rows], lengths[pcis, slots, rows], slots])
        return runs.astype(np.int64)

    def _choose(self, number: int) -> _Choices:
        # The scene is the PCI proper. The view of it is augmentation, new each time a fixed PCI is shown.
        fixed = self.settings.fixed
        scene_number = shuffled(number, fixed, self.seed) if fixed else number
        scene = np.random.default_rng([self.seed, 1, scene_number])
        view = np.random.default_rng([self.seed, 2, number])

        background, to_background = self._background(scene)
        sigma = scene.uniform(*self.settings.blur_sigma)  # always drawn, so that `blur` changes nothing else
        layers = [self._distractors(scene)] if self.distractor_slots else []
        layers.append(self._animals(scene))
        individual = np.concatenate([clusters.sprite for clusters, _ in layers])
        placed = [self._place(scene, clusters, background, to_background) for clusters, _ in layers]

        zoom, to_scene = self._large_scale_jitter(view)
        scene_corners = np.array([[0, self.tiling.tile], [0, self.tiling.tile], [1, 1]])
        corners = np.linalg.inv(to_scene) @ scene_corners
        jitter = self.settings.jitter
        log_exposure = view.uniform(-1.5, 1)
        log_tint = view.uniform(-0.25, 0.25, 3)
        log_gamma = view.uniform(-0.5, 0.5)
        log_strength = view.uniform(-0.7, 0.4, len(individual))
        return _Choices(
            background=np.array(background),
            to_background=(to_background @ to_scene)[:2],
            blur=np.array(sigma * zoom if self.settings.blur else 0.0),
            individual=individual,
            to_individual=(np.concatenate(placed) @ to_scene)[:, :2],
            used=np.concatenate([used for _, used in layers]),
            canvas=np.sort(corners[:2]).T,
            light=np.exp(jitter * (log_exposure + log_tint)),
            gamma=np.exp(jitter * log_gamma),
            strength=np.exp(jitter * log_strength)[_first_slots(layers)],  # the same within a cluster
            optics=random_optics(view) if self.settings.optics else np.zeros(0),
        )

    def _background(self, rng: np.random.Generator) -> tuple[int, Array]:
        """Chooses a background, and a map from the scene to a randomly flipped window in its habitat."""
        index = int(rng.integers(len(self.habitats)))
        size = self.background_sizes[index]
        cells = self.habitat_cells[index]
        half = self.tiling.tile / 2
        cell = cells[rng.integers(len(cells))]
        centre = (cell + rng.random(2)) * HABITAT_STRIDE
        centre = np.where(size > 2 * half, centre.clip(half, size - half), centre)
        flips = np.diag(rng.choice([-1.0, 1.0], 2))
        return index, _affine(flips, np.full(2, half), centre)

    def _distractors(self, rng: np.random.Generator) -> tuple[Clusters, Array]:
        """A sprite for each slot, and which slots are used."""
        slots = self.distractor_slots
        distractors = scattered(rng, self.shapes, self.roles.distractors, slots, self.settings)
        count = rng.integers(slots + 1)
        return distractors, np.arange(slots) < count

    def _animals(self, rng: np.random.Generator) -> tuple[Clusters, Array]:
        """A sprite for each slot, and which slots are used."""
        fewest, slots = self.settings.count
        sprites = self.roles.animals
        if self.settings.alike and rng.random() < self.settings.alike:
            first = rng.integers(max(len(sprites) - ALIKE, 0) + 1)
            sprites = sprites[first : first + ALIKE]
        animals = scattered(rng, self.shapes, sprites, slots, self.settings)
        count = int(rng.integers(fewest, slots + 1))
        used = Clusters._make(part[:count] for part in animals)  # views, so `gather` changes `animals`
        gather(rng, used, self.shapes, self.roles.groups, self.settings)
        if self.settings.max_cover:
            count = min(count, self._room_for(animals, self.settings.max_cover))
        return animals, np.arange(slots) < count

    def _room_for(self, animals: Clusters, cover: float) -> int:
        """How many of them, taken in order, cover at most that share of the scene. One always fits."""
        areas = self.shapes.area[animals.sprite] * np.abs(np.linalg.det(animals.linear))
        fitting = np.count_nonzero(areas.cumsum() <= cover * self.tiling.tile**2)
        return max(int(fitting), 1)

    def _place(
        self, rng: np.random.Generator, laid: Clusters, background: int, to_background: Array
    ) -> Array:
        """Places each cluster where most of it lies in the habitat, out of `TRIES` random places.

        Returns maps (K, 3, 3) from the scene to the sprites.
        """
        slots = len(laid.sprite)
        together = (laid.cluster[:, None] == laid.cluster).astype(float)  # (K, K)
        probes = self.shapes.outline[laid.sprite, ::PROBE_EVERY] @ laid.linear.mT + laid.offset[:, None]
        cluster_middles = together @ probes.mean(1) / together.sum(1, keepdims=True)
        places = rng.uniform(0, self.tiling.tile, (slots, TRIES, 2))[laid.cluster]
        shifts = places - cluster_middles[:, None]

        in_scene = shifts[:, :, None] + probes[:, None]  # (K, TRIES, probes, 2)
        on_background = in_scene @ to_background[:2, :2].T + to_background[:2, 2]
        probes_in_habitat = self._in_habitat(on_background, background).sum(-1)  # (K, TRIES)
        best_tries = (together @ probes_in_habitat).argmax(1)
        best_shifts = shifts[np.arange(slots), best_tries]
        return _affine(np.linalg.inv(laid.linear), laid.offset + best_shifts, np.zeros(2))

    def _in_habitat(self, points: Array, background: int) -> Array:
        """Whether each of the points (..., 2) is in the habitat. A background is mirrored past its edges."""
        habitat = self.habitats[background]
        relative = points / self.background_sizes[background]
        mirrored = 1 - np.abs(relative % 2 - 1)  # between 0 and 1
        cells = mirrored * (np.array(habitat.shape[::-1]) - 1e-6)
        columns, rows = np.moveaxis(cells, -1, 0).astype(int)
        return habitat[rows, columns]

    def _large_scale_jitter(self, rng: np.random.Generator) -> tuple[float, Array]:
        """Zoom, crop or pad, and flip. Returns output pixels per photo pixel, and the map to the scene."""
        size = self.tiling.size
        share = self.settings.lsj_usual_share
        is_usual = share > 0 and rng.random() < share
        factor = rng.uniform(*(self.settings.usual_zooms if is_usual else self.settings.lsj))
        zoom = factor * self.tiling.scale
        centre = size / 2 + rng.uniform(-0.5, 0.5, 2) * (factor - 1) * size
        flip = np.diag([rng.choice([-1.0, 1.0]), 1.0])
        return zoom, _affine(flip / zoom, centre, np.full(2, self.tiling.tile / 2))


def _as_tensor(array: Array) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.float() if tensor.is_floating_point() else tensor


def _first_slots(layers: Sequence[tuple[Clusters, Array]]) -> Array:
    """For each slot, that of its cluster's first member."""
    starts = np.cumsum([0, *(len(used) for _, used in layers)])
    return np.concatenate([clusters.cluster + start for (clusters, _), start in zip(layers, starts)])


def _affine(linear: Array, source: Array, target: Array) -> Array:
    """(..., 3, 3) maps with the `linear` part that take `source` to `target`."""
    matrix = np.zeros((*linear.shape[:-2], 3, 3))
    matrix[..., :2, :2] = linear
    matrix[..., 2, 2] = 1
    matrix[..., :2, 2] = target - (linear @ source[..., None])[..., 0]
    return matrix


def _habitat(background: Image, water_levels: Array) -> Array:
    """Where the background is not far darker than any water the animals were seen in.

    A translucent animal outside the lit field of view would be invisible, yet labelled.
    """
    level = resize(background, 1 / HABITAT_STRIDE).mean(2, dtype=np.float32)
    darkest = min(np.quantile(water_levels, 0.02), np.quantile(level, 0.9))
    return cv2.blur(level, (3, 3)) >= DARKEST_HABITAT * darkest
