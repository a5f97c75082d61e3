"""The random choices behind each PCI: a few dozen numbers, drawn on the host from the PCI's own seed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from plankexp.data.images import Image, resize
from plankexp.data.order import shuffled
from plankexp.settings import PciSettings
from plankexp.tiling import Tiling

MAX_BLUR = 2  # sigma, in the photo's pixels
HABITAT_STRIDE = 8
TRIES = 16  # places tried for each individual

Array = NDArray[Any]


class Plan(NamedTuple):
    """A batch of B PCIs with K slots each. The matrices are as `Atlas` takes them."""

    background: Tensor  # (B,)
    to_background: Tensor  # (B, 2, 3)
    blur: Tensor  # (B,) sigma in output pixels
    individual: Tensor  # (B, K), bottom first; distractors lie below the animals
    to_individual: Tensor  # (B, K, 2, 3); an unused slot looks past its individual
    canvas: Tensor  # (B, 2, 2) the corners of the PCI in the output, after large-scale jitter
    light: Tensor  # (B, 3) gain by channel
    gamma: Tensor  # (B,)
    strength: Tensor  # (B, K) factor on each individual's contrast


class Planner:
    """PCI `number` depends on `seed` and `number` alone, whichever batch or rank it falls to."""

    def __init__(
        self,
        sprite_sizes: Array,
        water_levels: Array,
        backgrounds: Sequence[Image],
        settings: PciSettings,
        tiling: Tiling,
        seed: int,
        distractors: int = 0,
    ) -> None:
        """The last `distractors` sprites are pasted without a label."""
        self.animals = len(sprite_sizes) - distractors
        self.distractor_slots = settings.distractors if distractors else 0
        self.sprite_sizes, self.settings, self.tiling, self.seed = sprite_sizes, settings, tiling, seed
        self.background_sizes = np.array([image.shape[1::-1] for image in backgrounds])
        self.habitats = [_habitat(image, water_levels) for image in backgrounds]
        self.habitat_cells = [np.argwhere(habitat)[:, ::-1].astype(np.int32) for habitat in self.habitats]

    def batch(self, numbers: Sequence[int]) -> Plan:
        columns = (torch.from_numpy(np.stack(column)) for column in zip(*map(self._plan, numbers)))
        return Plan(*(column.float() if column.is_floating_point() else column for column in columns))

    def _plan(self, number: int) -> tuple[Any, ...]:
        # The scene is the PCI proper. The view of it is augmentation, new each time a fixed PCI is shown.
        fixed = self.settings.fixed
        scene = np.random.default_rng([self.seed, 1, shuffled(number, fixed, self.seed) if fixed else number])
        view = np.random.default_rng([self.seed, 2, number])
        background, to_background = self._background(scene)
        blur = scene.uniform(0, MAX_BLUR) * self.settings.blur
        kinds = [(range(self.animals), self.settings.count)]
        if self.distractor_slots:
            kinds.insert(0, (range(self.animals, len(self.sprite_sizes)), (0, self.distractor_slots)))
        placed = [self._individuals(scene, background, to_background, *kind) for kind in kinds]
        individual, to_individual = (np.concatenate(column) for column in zip(*placed))
        zoom, to_scene = self._large_scale_jitter(view)
        corners = np.linalg.inv(to_scene) @ np.array([[0, self.tiling.tile], [0, self.tiling.tile], [1, 1]])
        jitter = self.settings.jitter
        return (
            background,
            (to_background @ to_scene)[:2],
            blur * zoom,
            individual,
            (to_individual @ to_scene)[:, :2],
            np.sort(corners[:2]).T,
            np.exp(jitter * (view.uniform(-1.5, 1) + view.uniform(-0.25, 0.25, 3))),
            np.exp(jitter * view.uniform(-0.5, 0.5)),
            np.exp(jitter * view.uniform(-0.7, 0.4, len(individual))),
        )

    def _background(self, rng: np.random.Generator) -> tuple[int, Array]:
        """A flipped window around a place where animals live."""
        index = int(rng.integers(len(self.habitats)))
        size, cells = self.background_sizes[index], self.habitat_cells[index]
        half = self.tiling.tile / 2
        centre = (cells[rng.integers(len(cells))] + rng.random(2)) * HABITAT_STRIDE
        centre = np.where(size > 2 * half, centre.clip(half, size - half), centre)
        return index, _affine(np.diag(rng.choice([-1.0, 1.0], 2)), np.full(2, half), centre)

    def _individuals(
        self,
        rng: np.random.Generator,
        background: int,
        to_background: Array,
        sprites: range,
        count: tuple[int, int],
    ) -> tuple[Array, Array]:
        fewest, slots = count
        index = rng.integers(sprites.start, sprites.stop, size=slots)
        angle = rng.uniform(0, 2 * np.pi, slots)
        flip = rng.choice([-1.0, 1.0], slots)
        least, most = np.log(self.settings.scale)
        scale = np.exp(rng.uniform(least, most, slots))
        cos, sin = np.cos(angle) / scale, np.sin(angle) / scale
        linear = np.array([[cos * flip, sin * flip], [-sin, cos]]).transpose(2, 0, 1)
        centres = self.sprite_sizes[index] / 2
        places = self._places(rng, background, to_background, linear, centres)
        centres[rng.integers(fewest, slots + 1) :] = -1e6
        return index, _affine(linear, places, centres)

    def _places(
        self, rng: np.random.Generator, background: int, to_background: Array, linear: Array, centres: Array
    ) -> Array:
        """Centres (K, 2) anywhere in the scene, such that each animal lies in the habitat if it can."""
        places = rng.uniform(0, self.tiling.tile, (len(linear), TRIES, 2))
        probes = 0.6 * np.array([[0, 0], [1, 1], [1, -1], [-1, 1], [-1, -1]]) * centres[:, None]
        points = places[:, :, None] + (probes @ np.linalg.inv(linear).transpose(0, 2, 1))[:, None]
        points = points @ to_background[:2, :2].T + to_background[:2, 2]
        size, habitat = self.background_sizes[background], self.habitats[background]
        mirrored = 1 - np.abs(points / size % 2 - 1)
        columns, rows = np.moveaxis(mirrored * (np.array(habitat.shape[::-1]) - 1e-6), -1, 0).astype(int)
        return places[np.arange(len(places)), habitat[rows, columns].sum(-1).argmax(1)]

    def _large_scale_jitter(self, rng: np.random.Generator) -> tuple[float, Array]:
        """Zoom, crop or pad, and flip. Returns output pixels per photo pixel, and the map to the scene."""
        factor, size = rng.uniform(*self.settings.lsj), self.tiling.size
        zoom = factor * self.tiling.scale
        centre = size / 2 + rng.uniform(-0.5, 0.5, 2) * (factor - 1) * size
        flip = np.diag([rng.choice([-1.0, 1.0]), 1.0])
        return zoom, _affine(flip / zoom, centre, np.full(2, self.tiling.tile / 2))


def _affine(linear: Array, source: Array, target: Array) -> Array:
    """(..., 3, 3) maps with the `linear` part that take `source` to `target`."""
    matrix = np.zeros((*linear.shape[:-2], 3, 3))
    matrix[..., :2, :2], matrix[..., 2, 2] = linear, 1
    matrix[..., :2, 2] = target - (linear @ source[..., None])[..., 0]
    return matrix


def _habitat(background: Image, water_levels: Array) -> Array:
    """Where the background is not far darker than any water the animals were seen in.

    A translucent animal outside the lit field of view would be invisible, yet labelled.
    """
    level = resize(background, 1 / HABITAT_STRIDE).mean(2, dtype=np.float32)
    darkest = min(np.quantile(water_levels, 0.02), np.quantile(level, 0.9))
    return cv2.blur(level, (3, 3)) >= 0.6 * darkest
