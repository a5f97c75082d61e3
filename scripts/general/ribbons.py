"""Drawn particles along a midline: worms, needles, threads, chains and small cells."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from general.particles import Particle, log_uniform, smooth_noise

MARGIN = 7  # pixels of water
THINNEST = 3.0  # pixels
BLURRED_EDGE = 0.7  # pixels; the masks of real crops hold their blurred edge too


class Species(NamedTuple):
    """What the individuals of one drawn kind share."""

    length: float  # pixels
    width: float
    curl: float  # radians by which the midline turns, typically
    taper: float  # 0 for a rod, 1 for a spindle
    lopsided: float  # moves the widest point towards one end
    cells: int  # of a chain
    pinch: float  # how much it narrows between cells
    body: float  # share of the light that it absorbs
    wall: float
    gut: float
    grain: float
    patches: float  # how unevenly the pigment lies along it


def random_species(rng):
    kind = rng.choice(["worm", "needle", "thread", "cell"], p=[0.33, 0.27, 0.17, 0.23])
    lengths, slenderness, curl, taper = {
        "worm": ((45, 220), (7, 18), rng.choice([0.3, 1.2, 2.2, 2.2]), rng.uniform(0.25, 0.7)),
        "needle": ((30, 300), (5, 35), rng.choice([0.03, 0.25]), rng.uniform(0.15, 1.1)),
        "thread": ((50, 380), (6, 40), rng.choice([0.05, 0.5, 1.5]), rng.uniform(0.02, 0.1)),
        "cell": ((11, 110), (1, 4), rng.choice([0.0, 0.8]), rng.uniform(0.35, 0.9)),
    }[kind]
    length = log_uniform(rng, *lengths)
    width = max(length / log_uniform(rng, *slenderness), THINNEST + 1)
    is_chain = kind == "thread" and rng.random() < 0.7
    body = log_uniform(rng, 0.15, 0.9)
    return Species(
        length=length,
        width=width,
        curl=curl,
        taper=taper,
        lopsided=rng.choice([1, rng.uniform(0.6, 1)]),
        cells=int(length / width * log_uniform(rng, 0.4, 2)) if is_chain else 0,
        pinch=rng.choice([0, rng.uniform(0, 0.5)]),
        body=body,
        wall=rng.choice([0, rng.uniform(0.1, 0.5)]) if body > 0.3 else rng.uniform(0.1, 0.6),
        gut=rng.choice([0, rng.uniform(-0.7, 0.6)]),
        grain=rng.uniform(0, 0.3),
        patches=rng.uniform(0, 0.4),
    )


def draw(species, rng):
    size = rng.uniform(0.8, 1.2)
    length = species.length * size
    half_width = species.width * size / 2
    midline = _midline(rng, length, species.curl * rng.uniform(0.2, 1.5))
    midline += half_width + MARGIN - midline.min(0)
    shape = tuple((midline.max(0) + half_width + MARGIN).astype(int))

    place = np.linspace(0, 1, len(midline))  # along the body
    radii = half_width * (1.001 - (2 * place**species.lopsided - 1) ** 2) ** species.taper
    joints = np.cos(np.pi * species.cells * place) ** 8 if species.cells else np.zeros_like(place)
    radii = np.maximum(radii * (1 - species.pinch * joints), THINNEST / 2.5)
    distance, nearest = _nearest_on(midline, shape, reach=half_width + 2)
    depth = radii[nearest] - distance  # pixels inside the outline
    cover = (depth + 0.5).clip(0, 1)
    across = (distance / radii[nearest]).clip(0, 1)

    pigment = 1 + species.patches * smooth_noise(rng, (1, len(midline)), len(midline) / 6)[0]
    density = species.body * (1 - 0.5 * across**2) * pigment[nearest]
    density *= 1 + species.gut * np.exp(-((across / 0.35) ** 2))
    density *= 1 + species.grain * smooth_noise(rng, shape, rng.uniform(1.2, 4))
    density += species.wall * np.maximum(np.exp(-((depth - 0.7) ** 2)), joints[nearest] ** 4)
    absorbed = cv2.GaussianBlur((cover * density.clip(-0.1, 0.95)).astype(np.float32), (0, 0), 0.6)
    return Particle(np.dstack([absorbed] * 3), depth >= -BLURRED_EDGE)


def _midline(rng, length, curl):
    """Points (row, column), half a pixel apart."""
    place = np.linspace(0, 1, int(2 * length))
    wave = np.sin(2 * np.pi * (rng.uniform(0.5, 1.6) * place + rng.random()))
    heading = curl * (rng.normal(0, 1.2) * place + rng.normal(0, 0.5) * wave)
    heading -= heading.mean()
    return np.column_stack([np.sin(heading), np.cos(heading)]).cumsum(0) / 2


def _nearest_on(midline, shape, reach):
    """Each pixel's distance from the midline, up to `reach`, and the index of its nearest point."""
    pixels = np.moveaxis(np.indices(shape), 0, -1)
    distance, nearest = KDTree(midline).query(pixels, distance_upper_bound=reach)
    return np.minimum(distance, reach), np.minimum(nearest, len(midline) - 1)
