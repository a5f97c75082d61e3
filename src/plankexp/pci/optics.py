"""A scene as a random instrument would show it: bright field, dark field, phase contrast or oblique light.

These imitate the looks, not the physics. They let a model outline particles from instruments it never saw.
"""

from typing import NamedTuple

import numpy as np
import torch
from kornia.filters import gaussian_blur2d
from torch import Tensor
from torch.nn import functional as F

from plankexp._utils.typing import Array

KINDS = ("bright", "dark", "phase", "oblique")
KIND_SHARES = (0.55, 0.17, 0.18, 0.10)
HALO_STRIDE = 2  # the halo is smooth, so it is computed on a reduced copy
HALO_KERNEL = 13


class Optics(NamedTuple):
    """The weights of one instrument. Each is on a map of the scene, relative to the light of its water."""

    water: float = 1.0  # the share of the lamp's light that empty water shows
    body: float = 0.0  # on the light that the particles absorb, in grey
    colour: float = 0.0  # on the same, less its grey
    halo: float = 0.0  # on the absorption nearby, less the pixel's own
    halo_sigma: float = 2.0  # pixels
    edge: float = 0.0  # on the slope of the absorption
    slope_x: float = 0.0
    slope_y: float = 0.0
    glow: float = 0.0  # on the square of the absorption: thick bodies shine
    shine_red: float = 1.0  # the colour of edges and of the glow
    shine_green: float = 1.0
    shine_blue: float = 1.0


def random_optics(rng: np.random.Generator) -> Array:
    """The fields of `Optics`, as an array."""
    kind = rng.choice(KINDS, p=KIND_SHARES)
    contrast = _log_uniform(rng, 0.4, 1.4)
    red, green, blue = np.exp(rng.normal(0, 0.12, 3) + rng.uniform(-0.1, 0.35) * np.array([1, 0, -1]))
    optics = Optics(halo_sigma=_log_uniform(rng, 1.5, 6), shine_red=red, shine_green=green, shine_blue=blue)
    if kind == "bright":
        halo = rng.choice([0, contrast * rng.uniform(-0.3, 1)])
        edge = rng.choice([0, -contrast * rng.uniform(0, 1)])
        optics = optics._replace(body=-contrast, colour=-contrast, halo=halo, edge=edge)
    elif kind == "dark":
        water = rng.choice([0, rng.uniform(0.02, 0.2)])
        glow = rng.uniform(0, 1)
        edge = rng.choice([0, rng.uniform(0, 2)])
        optics = optics._replace(water=water, body=contrast, colour=rng.normal(0, 1), edge=edge, glow=glow)
    elif kind == "phase":
        glow = rng.choice([0, rng.uniform(0, 1.2)])
        water = rng.uniform(0.4, 0.8)
        body = -water * rng.uniform(0.15, 0.6)
        optics = optics._replace(water=water, body=body, colour=body, halo=rng.uniform(0.2, 1.2), glow=glow)
    else:
        slope_x, slope_y = rng.normal(0, 0.8, 2)
        body = -0.6 * contrast
        optics = optics._replace(water=0.85, body=body, colour=body, slope_x=slope_x, slope_y=slope_y)
    return np.array(optics, np.float64)


def _log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def photograph(water: Tensor, passed: Tensor, optics: Tensor) -> Tensor:
    """The images (B, 3, S, S) of particles that let the share `passed` of the light through.

    `water` is the empty field in bright light, and `optics` (B, fields) comes from `random_optics`.
    """
    weights = dict(zip(Optics._fields, optics.T[..., None, None, None]))
    absorbed = 1 - passed
    grey = absorbed.mean(1, keepdim=True)  # (B, 1, S, S)
    slope_y, slope_x = torch.gradient(grey, dim=(2, 3))

    light = weights["water"] + weights["body"] * grey
    light += weights["halo"] * (_blurred(grey, weights["halo_sigma"].flatten()) - grey)
    light += weights["slope_x"] * slope_x + weights["slope_y"] * slope_y
    shine = weights["edge"] * torch.hypot(slope_x, slope_y) + weights["glow"] * grey.square()
    shine_colour = torch.cat([weights["shine_red"], weights["shine_green"], weights["shine_blue"]], dim=1)
    light = light + shine * shine_colour + weights["colour"] * (absorbed - grey)
    return light.mul_(water).clamp_(0, 1)


def _blurred(maps: Tensor, sigmas: Tensor) -> Tensor:
    reduced = F.avg_pool2d(maps, HALO_STRIDE)
    both_axes = sigmas[:, None].expand(-1, 2) / HALO_STRIDE
    blurred = gaussian_blur2d(reduced, HALO_KERNEL, both_axes, border_type="replicate")
    return F.interpolate(blurred, maps.shape[2:], mode="bilinear")
