"""Found and true objects paired one to one, whether the truth is outlines, boxes or points."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plankexp.data.annotations import rle
from plankexp.data.annotations.coco import Annotation, CocoImage
from plankexp.data.annotations.marks import BOX, POINT
from plankexp.geometry import overlapping_between

MASK_IOU = 0.5
BOX_IOU = 0.3

Pair = tuple[CocoImage, CocoImage]  # the truth and the predictions for one image
Candidates = dict[int, list[int]]  # for each found object, the true ones that it may pair with, best first


def pair_objects(truth: CocoImage, found: CocoImage, threshold: float) -> list[tuple[int, int]]:
    """Make as many pairs as possible, and return them as indices into the true and the found annotations.

    Only found objects that score at least `threshold` take part, and no crowd region does.
    """
    true = [index for index, entry in enumerate(truth.annotations) if not entry.crowd]
    return pair_among(truth, found, true, counted_objects(found, threshold))


def counted_objects(found: CocoImage, threshold: float) -> list[int]:
    """Return the indices of the objects that score at least `threshold`, surest first."""
    scores = [entry.score for entry in found.annotations]
    counted = [index for index, score in enumerate(scores) if score >= threshold]
    return sorted(counted, key=lambda index: -scores[index])


def pair_among(
    truth: CocoImage, found: CocoImage, true: Sequence[int], counted: Sequence[int]
) -> list[tuple[int, int]]:
    """Do as `pair_objects`, with only the objects at these indices.

    The objects of `counted` get partners in their order, and once an object has one, it always keeps one.
    With the surest first, one pairing therefore tells which objects are right at every threshold.
    """
    true_entries = [truth.annotations[index] for index in true]
    found_entries = [found.annotations[index] for index in counted]
    candidates = _candidates(true_entries, found_entries)
    partner_of_true: dict[int, int] = {}
    settled: set[int] = set()
    for newcomer in sorted(candidates):
        _find_partner(newcomer, candidates, partner_of_true, settled)
    return sorted((true[position], counted[partner]) for position, partner in partner_of_true.items())


def _find_partner(
    newcomer: int, candidates: Candidates, partner_of_true: dict[int, int], settled: set[int]
) -> None:
    """Give the found object `newcomer` a true one, moving others on to their next choices if need be.

    This is a breadth-first search for an augmenting path. If a search fails, none of the true objects that
    it reached can ever be freed. They join `settled`, which later searches skip.
    """
    wanted_by: dict[int, int] = {}  # for each true object that was reached, the found one that would take it
    would_give_up: dict[int, int | None] = {newcomer: None}  # for each found object, its present partner
    seekers = deque([newcomer])
    while seekers:
        seeker = seekers.popleft()
        for target in candidates[seeker]:
            if target in wanted_by or target in settled:
                continue
            wanted_by[target] = seeker
            if target in partner_of_true:
                holder = partner_of_true[target]
                would_give_up[holder] = target
                seekers.append(holder)
                continue
            # The target is free. Each found object on the path takes its new partner and frees its old one.
            free: int | None = target
            while free is not None:
                taker = wanted_by[free]
                partner_of_true[free] = taker
                free = would_give_up[taker]
            return
    settled.update(wanted_by)


def _candidates(true: Sequence[Annotation], found: Sequence[Annotation]) -> Candidates:
    """Only objects whose boxes meet are compared, so a crowded scan takes near-linear time."""
    if not true or not found:
        return {}
    true_boxes = rle.corners([entry.mask for entry in true])
    found_boxes = rle.corners([entry.mask for entry in found])
    true_indices, found_indices = overlapping_between(true_boxes, found_boxes)
    box_fits = _box_fits(true_boxes[true_indices], found_boxes[found_indices])
    ranked = []
    for true_index, found_index, box_fit in zip(
        true_indices.tolist(), found_indices.tolist(), box_fits.tolist()
    ):
        fit = _fit(true[true_index], found[found_index], box_fit)
        if fit:
            ranked.append((-fit, true_index, found_index))
    candidates: Candidates = {}
    for _, true_index, found_index in sorted(ranked):
        candidates.setdefault(found_index, []).append(true_index)
    return candidates


def _box_fits(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """The IoU of each two overlapping (N, 4) boxes, or 0 where they cannot be a pair."""
    top_left = np.maximum(first[:, :2], second[:, :2])
    bottom_right = np.minimum(first[:, 2:], second[:, 2:])
    shared = (bottom_right - top_left).prod(axis=1)
    iou = shared / (_areas(first) + _areas(second) - shared)
    centred = _holds_centre(first, second) & _holds_centre(second, first)
    return np.where((iou >= BOX_IOU) | centred, iou, 0)


def _areas(boxes: NDArray[Any]) -> NDArray[Any]:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)


def _holds_centre(boxes: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    centres = (others[:, :2] + others[:, 2:]) / 2
    return ((boxes[:, :2] <= centres) & (centres <= boxes[:, 2:])).all(axis=1)


def _fit(true: Annotation, found: Annotation, box_fit: float) -> float:
    """Return 0 if the two cannot be a pair, and more the better they fit. The coarser mark sets the rule."""
    if POINT in (true.kind, found.kind):
        point, body = (true, found) if true.kind == POINT else (found, true)
        if not rle.mostly_inside(point.mask, [body.mask]):
            return 0
        place, centre = rle.centres([point.mask, body.mask])
        distance = float(np.linalg.norm(place - centre))
        return 1 / (1 + distance)
    if BOX in (true.kind, found.kind):
        return box_fit
    iou = float(rle.overlaps([found.mask], [true.mask], [False])[0, 0])
    return iou if iou >= MASK_IOU else 0


def outside_crowds(truth: CocoImage, found: CocoImage, indices: Iterable[int]) -> list[int]:
    """Return those of the found objects at `indices` that do not lie mostly inside a crowd region."""
    crowds = [entry.mask for entry in truth.annotations if entry.crowd]
    return [index for index in indices if not rle.mostly_inside(found.annotations[index].mask, crowds)]
