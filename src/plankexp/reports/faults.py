"""The gallery of a model's worst mistakes."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from plankexp.data.images import Image, resize
from plankexp.evaluation.faults import KINDS, Case, cases
from plankexp.evaluation.scores import Pair
from plankexp.instances import enclosing, grow, slices
from plankexp.reports.html import Figure
from plankexp.reports.pictures import draw_outlines

PER_KIND, SIDE = 12, 240  # pictures, and pixels along the longer side of each half


def worst_cases(
    pairs: Sequence[Pair], threshold: float, read: Callable[[int], Image]
) -> dict[str, list[Figure]]:
    """By kind, worst first. `read` gives the pixels of a pair, by its position."""
    judged = [(index, case) for index, pair in enumerate(pairs) for case in cases(*pair, threshold)]
    worst = {
        kind: heapq.nlargest(
            PER_KIND, (one for one in judged if one[1].kind == kind), lambda one: one[1].badness
        )
        for kind in KINDS[1:]
    }
    figures: dict[int, Figure] = {}
    chosen = sorted((one for kind in worst.values() for one in kind), key=lambda one: one[0])
    for index, group in groupby(chosen, lambda one: one[0]):
        image = read(index)
        figures |= {id(case): _figure(pairs[index][0].name, image, case) for _, case in group}
    return {kind: [figures[id(case)] for _, case in listed] for kind, listed in worst.items() if listed}


def _figure(name: str, image: Image, case: Case) -> Figure:
    sides = [[case.truth] if case.truth else [], case.found]
    box = enclosing(np.array([one.box for side in sides for one in side]))
    window = grow(box, 12 + max(box[2] - box[0], box[3] - box[1]) // 6, image.shape)
    scale = SIDE / max(window[2] - window[0], window[3] - window[1])
    pixels = resize(image[slices(window)], scale)
    placed = ([replace(one, x=one.x - window[0], y=one.y - window[1]) for one in side] for side in sides)
    measure = f"IoU {case.iou:.2f}" if case.truth else f"score {case.badness:.2f}"
    return Figure.of(
        np.hstack([draw_outlines(pixels.copy(), side, scale) for side in placed]), f"{name}: {measure}"
    )
