"""Drawn fields of view without particles: lamps, rims, grids, pointers, captions, dust and noise."""

import cv2
import numpy as np

from general.particles import log_uniform, smooth_noise

SIDE = 448
SHAPE = (SIDE, SIDE)


def draw_field(rng):
    light = _lamp(rng)
    for share, draw in MARKS:
        if rng.random() < share:
            light = light * draw(rng).reshape(SIDE, SIDE, -1)
    noise = rng.standard_normal((SIDE, SIDE, rng.choice([1, 3])), np.float32)
    noise = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.2, 0.9)).reshape(SIDE, SIDE, -1)
    light = light + noise / noise.std() * rng.choice([0, log_uniform(rng, 0.4, 4)], p=[0.2, 0.8])
    return light.round().clip(0, 255).astype(np.uint8)


def _lamp(rng):
    tint = np.exp(rng.normal(0, rng.choice([0, 0.04, 0.04, 0.15, 0.5]), 3))
    level = rng.choice([255, rng.uniform(150, 250)], p=[0.1, 0.9])
    if level == 255:  # a scanner's blanked water
        return np.full((*SHAPE, 3), 255.0)
    unevenness = np.dstack([smooth_noise(rng, SHAPE, 300) for _ in range(3)])
    unevenness = rng.uniform(0, 0.08) * unevenness[..., :1] + rng.uniform(0, 0.02) * unevenness
    return level * tint / tint.max() * (1 + unevenness)


def _turned_axes(rng, centre):
    y, x = np.indices(SHAPE) - np.reshape(centre, (2, 1, 1))
    angle = rng.choice([rng.normal(0, 0.05), rng.uniform(0, np.pi)])
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _rim(rng):
    """The edge of an eyepiece, a well or a dish, which may darken the field well before it."""
    radius = log_uniform(rng, 130, 900)
    direction = rng.uniform(0, 2 * np.pi)
    shift = max(radius - rng.uniform(20, 200), 0)
    x, y = _turned_axes(rng, SIDE / 2 + shift * np.array([np.sin(direction), np.cos(direction)]))
    squareness = rng.choice([2, rng.uniform(2, 8)])
    outside = (np.abs(x) ** squareness + np.abs(y) ** squareness) ** (1 / squareness) - radius  # pixels
    outside += rng.uniform(0, 1) * smooth_noise(rng, SHAPE, 25)
    fringe = rng.choice([0, 1.5]) * rng.normal(0, 1, 3)
    beyond = 0.5 + 0.5 * np.tanh((outside[..., None] + fringe) / log_uniform(rng, 0.7, 15))
    darkness = rng.choice([rng.uniform(0.85, 1), rng.uniform(-0.1, 0.7)], p=[0.7, 0.3])
    shading = 1 - rng.uniform(0, 0.8) * np.exp(outside.clip(max=0) / log_uniform(rng, 10, 120))
    for _ in range(rng.choice(3, p=[0.6, 0.25, 0.15])):  # the meniscus, and the wall's reflections
        ring = np.exp(-(((outside - rng.uniform(-25, 25)) / log_uniform(rng, 1, 7)) ** 2))
        shading *= 1 - rng.uniform(-0.4, 0.7) * ring
    return shading[..., None] * (1 - darkness * beyond)


def _grid(rng):
    """The lines of a counting chamber, which may be doubled or tripled."""
    spacing = log_uniform(rng, 25, 220)
    width = log_uniform(rng, 0.6, 3)
    strength = rng.choice([-0.5, 1]) * log_uniform(rng, 0.02, 0.4)
    copies = rng.choice([1, 1, 2, 3])
    halo = rng.uniform(0, 0.5)
    factor = np.ones(SHAPE)
    for axis in _turned_axes(rng, rng.uniform(0, SIDE, 2)):
        for copy in range(copies):
            distance = (axis + 4 * width * copy) % spacing - spacing / 2
            line = np.exp(-((distance / width) ** 2)) - halo * np.exp(-((distance / width / 2.5) ** 2))
            factor *= 1 - strength * line
    return factor * (1 + 0.1 * strength * smooth_noise(rng, SHAPE, 6))


def _pointer(rng):
    """The needle in an eyepiece, which comes from outside the field."""
    along, across = _turned_axes(rng, rng.uniform(0.2, 0.8, 2) * SIDE)
    along *= rng.choice([-1, 1])
    half_width = rng.uniform(4, 14) * np.sqrt((along / rng.uniform(20, 90)).clip(0, 1))
    cover = (half_width - np.abs(across)).clip(0, 1)
    return 1 - rng.uniform(0.7, 1) * cv2.GaussianBlur(cover, (0, 0), rng.uniform(0.5, 2))


def _caption(rng):
    """A scale bar with its text."""
    ink = np.zeros(SHAPE, np.uint8)
    x, y = rng.integers(20, SIDE - 120, 2).tolist()
    length = int(rng.integers(25, 110))
    cv2.rectangle(ink, (x, y), (x + length, y + int(rng.integers(1, 4))), 255, cv2.FILLED)
    text = f"{rng.choice([1, 2, 20, 50, 100, 500])} {rng.choice(['mm', 'um'])}"
    baseline = y + int(rng.choice([-6, 20]))
    cv2.putText(
        ink, text, (x, baseline), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.3, 0.6), 255, 1, cv2.LINE_AA
    )
    return 1 - ink / 255


def _spots(rng, count, radii, blur, strongest):
    spots = np.zeros(SHAPE, np.float32)
    for x, y in rng.integers(SIDE, size=(count, 2)).tolist():
        cv2.circle(spots, (x, y), int(rng.integers(*radii)), strongest * rng.uniform(0.1, 1), cv2.FILLED)
    return cv2.GaussianBlur(spots, (0, 0), blur)


def _specks(rng):
    """Things too small to count as particles."""
    spots = _spots(rng, int(log_uniform(rng, 5, 500)), (0, 3), rng.uniform(0.5, 1.3), rng.uniform(0.2, 0.9))
    return 1 - spots + rng.uniform(0, 0.8) * cv2.GaussianBlur(spots, (0, 0), 2.5)


def _dust(rng):
    """Faint shadows of what lies far out of focus."""
    return 1 - _spots(rng, int(rng.integers(1, 14)), (3, 22), rng.uniform(5, 14), rng.uniform(0.03, 0.4))


def _mottle(rng):
    return 1 + log_uniform(rng, 0.003, 0.025) * smooth_noise(rng, SHAPE, log_uniform(rng, 2, 40))


def _clouds(rng):
    """Large patches of what lies far out of focus. They have no edge, and a particle has one."""
    patches = (smooth_noise(rng, SHAPE, rng.uniform(80, 200)) - 0.3).clip(0, 1)
    texture = 1 + 0.4 * smooth_noise(rng, SHAPE, rng.uniform(12, 40))
    return 1 - rng.uniform(0.05, 0.25) * cv2.GaussianBlur(patches, (0, 0), 8) * texture


def _streaks(rng):
    """The uneven pixels of a line-scan camera."""
    line = 1 + log_uniform(rng, 0.005, 0.05) * smooth_noise(rng, (1, SIDE), log_uniform(rng, 1, 10))
    streaks = np.broadcast_to(line, SHAPE)
    return streaks.T if rng.random() < 0.5 else streaks


# Each gives a factor on the light, in this share of the fields.
MARKS = (
    (0.45, _rim),
    (0.22, _grid),
    (0.06, _pointer),
    (0.1, _caption),
    (0.7, _specks),
    (0.5, _dust),
    (0.5, _mottle),
    (0.2, _clouds),
    (0.08, _streaks),
)
