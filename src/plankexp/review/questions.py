"""What the decisions say of each unit of the random sample, and which questions come next."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from plankexp.geometry import Box
from plankexp.instances import shared_area
from plankexp.review.bounds import Bounds
from plankexp.review.job import Photo
from plankexp.review.outlines import Outline, OutlineIndex
from plankexp.review.sampling import RandomSample, Unit, load_sample, searches
from plankexp.review.state import Item, Reviewed, ReviewedPhoto

SAME_ANIMAL_SHARE = 0.5  # of the smaller of two outlines
WINDOW_GRID = 16  # points along each side of a window, which tell whether any of it is counted


class Answer(NamedTuple):
    """A unit that lies within the bounds, and what is known of it."""

    unit: Unit
    animals: tuple[str, ...]  # the taxon of each animal that it stands for
    is_given: bool  # if not, an object has the label of the draw, and a window has those found so far


class Question(NamedTuple):
    """With an item: what is this? Without: has every animal whose middle is in the box an outline?"""

    photo: Photo
    box: Box
    item: Item | None


def next_questions(reviewed: Reviewed, count: int, sample: RandomSample | None = None) -> list[Question]:
    """The open questions, in the order in which they must be answered. By default, of the stored sample.

    There are none if no sample was drawn, or if it `is_outdated`.
    """
    sample = sample or load_sample(reviewed.job.folder)
    if not sample or is_outdated(sample, reviewed):
        return []
    unanswered = (one.unit for one in read_answers(sample, reviewed) if not one.is_given)
    questions = []
    for unit in islice(unanswered, count):
        item = reviewed.by_id[unit.outline.id] if unit.outline else None
        questions.append(Question(reviewed.job.photo_by_digest[unit.photo], unit.box, item))
    return questions


def covers_job(sample: RandomSample, reviewed: Reviewed) -> bool:
    """A sample says nothing of photos that a later `predict` has added."""
    return set(reviewed.job.photo_by_digest) <= set(sample.photos)


def is_outdated(sample: RandomSample, reviewed: Reviewed) -> bool:
    """Whether a later `predict` has brought other photos or other outlines, so that it cannot go on."""
    if not covers_job(sample, reviewed):
        return True
    photos = reviewed.job.photo_by_digest
    for unit in sample.units:
        was_the_models = unit.turn > 0 and unit.photo in photos
        if was_the_models and unit.outline and unit.outline.id not in photos[unit.photo].found_by_id:
            return True
    return False


def read_answers(sample: RandomSample, reviewed: Reviewed) -> list[Answer]:
    """An answer for each unit within the bounds, by their turns. Each animal belongs to one unit only."""
    units_by_photo: dict[str, list[Unit]] = {}
    for unit in sample.units:
        units_by_photo.setdefault(unit.photo, []).append(unit)
    searched = searches(reviewed)
    answers: list[Answer] = []
    for one in reviewed.photos:
        answers += _photo_answers(one, units_by_photo.get(one.photo.digest, []), searched)
    return sorted(answers, key=lambda answer: answer.unit.turn)


def _photo_answers(
    one: ReviewedPhoto, units: Sequence[Unit], searched: Counter[tuple[str, Box]]
) -> Iterator[Answer]:
    objects = [(unit, unit.outline) for unit in units if unit.outline]
    exclusions = one.bounds.exclusions([outline for _, outline in objects], one.photo.conditions.um_per_px)
    within_bounds = [pair for pair, excluded in zip(objects, exclusions) if not excluded]
    items = {item.outline.id: item for item in one.items}
    drawn = {outline.id for _, outline in objects}
    added = [item for key, item in items.items() if item.validated and key not in drawn]
    heirs = _heirs([outline for _, outline in within_bounds if outline.id not in items], added)

    for unit, outline in within_bounds:
        item = items.get(outline.id) or heirs.get(outline.id)
        yield _object_answer(unit, item, is_in_job=outline.id in one.photo.found_by_id)

    inheriting = {item.outline.id for item in heirs.values()}
    missed = [item for item in added if item.is_counted and item.outline.id not in inheriting]
    windows = [unit for unit in units if not unit.outline]
    for unit, is_counted in zip(windows, _are_counted(windows, one.bounds)):
        animals = tuple(item.label.name for item in missed if window_holds(unit.box, item.outline.centre))
        if is_counted or animals:
            yield Answer(unit, animals, searched[unit.photo, unit.box] > unit.earlier_searches)


def _object_answer(unit: Unit, item: Item | None, is_in_job: bool) -> Answer:
    """`item` stands in the object's place now. `is_in_job` if the model still has this very outline."""
    was_known = unit.turn == 0
    if item and item.validated:
        return Answer(unit, (item.label.name,) if item.is_counted else (), is_given=True)
    if not item and (is_in_job or was_known):  # a person has removed it, or joined it to another
        return Answer(unit, (), is_given=True)
    return Answer(unit, unit.animals, is_given=False)


def _heirs(vanished: Sequence[Outline], added: Sequence[Item]) -> dict[str, Item]:
    """The added object that takes the place of each vanished outline, by that outline's id.

    After a join or a split, the largest overlap decides. The other parts of a split count as missed.
    """
    if not vanished:
        return {}
    index = OutlineIndex(vanished)
    overlaps = []
    for item in added:
        for position in index.overlapping(item.outline.box):
            old = vanished[position]
            shared = shared_area(item.outline.instance(), old.instance())
            if shared >= SAME_ANIMAL_SHARE * min(item.outline.area, old.area):
                overlaps.append((shared, old.id, item))
    heirs: dict[str, Item] = {}
    placed = set()
    for _, old_id, item in sorted(overlaps, key=lambda overlap: overlap[:2], reverse=True):
        if old_id not in heirs and item.outline.id not in placed:
            heirs[old_id] = item
            placed.add(item.outline.id)
    return heirs


def _are_counted(windows: Sequence[Unit], bounds: Bounds) -> list[bool]:
    """For each window, whether any of it lies where objects are counted."""
    if not bounds.areas or not windows:
        return [True] * len(windows)
    steps = np.linspace(0.001, 0.999, WINDOW_GRID)  # just inside the window's edges
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(1, -1, 2)
    boxes = np.array([unit.box for unit in windows])[:, None]
    points = boxes[..., :2] + grid * (boxes[..., 2:] - boxes[..., :2])  # (windows, points, 2)
    is_held = bounds.holds(points.reshape(-1, 2)).reshape(len(windows), -1)
    return [bool(of_window.any()) for of_window in is_held]


def window_holds(box: Box, point: tuple[float, float]) -> bool:
    x0, y0, x1, y1 = box
    x, y = point
    return x0 <= x < x1 and y0 <= y < y1
