"""Antennae, spines and tentacles for any body. Few crops show them, and a model would outline them apart."""

import cv2
import numpy as np

from general.particles import Particle, log_uniform

STEPS = 24  # along a limb
FINE = 2  # supersampling


def random_limbs(rng):
    """For each limb of a kind: where it starts (radians from the head), its bearing, length and curl."""
    limbs = []
    for _ in range(rng.integers(1, 4)):
        start = rng.choice([rng.uniform(0, 0.5), rng.uniform(0, np.pi), np.pi])
        bearing = start + rng.uniform(0, 1.5) * (start < 0.5)
        length = log_uniform(rng, 0.25, 1.4)  # of the body's
        curl = rng.normal(0, 0.7)
        limbs.append((start, bearing, length, curl))
        if start < np.pi and rng.random() < 0.8:
            limbs.append((-start, -bearing, length, -curl))
    return limbs


def with_limbs(body, limbs, rng):
    individual = body.individual()
    margin = round(1.5 * individual.length)
    mask = np.pad(body.mask, margin)
    absorbed = np.pad(body.absorbed, [(margin, margin), (margin, margin), (0, 0)])
    rows, columns = np.nonzero(mask)
    points = columns + 1j * rows
    centre = points.mean()
    head = np.angle(((points - centre) ** 2).sum()) / 2 + np.pi * rng.integers(2)

    drawn = np.zeros(np.multiply(mask.shape, FINE), np.uint8)
    base_width = np.clip(individual.thickness * rng.uniform(0.08, 0.25), 2, 7)
    for start, bearing, length, curl in limbs:
        reach = ((points - centre) * np.exp(-1j * (head + start))).real
        headings = head + bearing + rng.normal(0, 0.15) + curl * np.linspace(0, 1, STEPS)
        steps = length * individual.length / STEPS * np.exp(1j * headings)
        path = points[reach.argmax()] + steps.cumsum() - 2 * steps[0]
        _draw_tapering(drawn, path, base_width)
    cover = cv2.resize(drawn, mask.shape[::-1], interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    shade = np.quantile(body.absorbed[body.mask], 0.7, axis=0) * rng.uniform(0.4, 1.1)
    absorbed = np.where(mask[..., None], absorbed, np.maximum(absorbed, cover[..., None] * shade))
    mask |= cover >= 0.4
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    window = np.s_[max(y - 6, 0) : y + height + 6, max(x - 6, 0) : x + width + 6]
    return Particle(absorbed[window].astype(np.float32), mask[window])


def _draw_tapering(canvas, path, base_width):
    corners = (FINE * np.column_stack([path.real, path.imag])).round().astype(int).tolist()
    widths = np.linspace(FINE * base_width, FINE, len(path)).round().astype(int).tolist()
    for first, second, width in zip(corners, corners[1:], widths):
        cv2.line(canvas, first, second, 255, width)
