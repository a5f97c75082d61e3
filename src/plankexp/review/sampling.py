"""The random sample: every object and every window of a job, in the order in which they are asked about.

docs/error.md explains the method. The sample records what each object was called when it was drawn, and
the errors are measured against that. So nothing that is corrected or learnt afterwards can bias it.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import ceil, sqrt
from pathlib import Path
from random import Random
from statistics import median
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from plankexp._utils.files import atomic, read_small
from plankexp.errors import InputError
from plankexp.geometry import Box
from plankexp.review.decision_file import change_stamp
from plankexp.review.decisions import SearchedWindow
from plankexp.review.outlines import Outline
from plankexp.review.state import Item, Reviewed, ReviewedPhoto

SAMPLE = "random_sample.json"

# These settings only steer the questions to where errors are likely. No values of them bias the estimate.
LEAST_DOUBT = 0.1  # is added to the model's own doubt, which is often too small
MISSED_SHARE = 0.1  # of the counted animals: so many are expected to have no outline
WINDOW_ANIMALS = 32  # a window's side, over that of a square with a typical animal's area
LEAST_WINDOW = 256  # pixels


@dataclass(frozen=True)
class Unit:
    """An object, or a window in which animals may have been missed."""

    photo: str  # its digest
    box: Box
    outline: Outline | None  # None for a window
    taxon: str | None  # that it was counted as when the sample was drawn
    emphasis: float  # its chance of being asked about is in proportion to this
    turn: float  # a random number over `emphasis`; the lowest is asked first. 0 if it was validated already
    earlier_searches: int = 0  # of a window. They may have been made among other outlines, and do not count

    @property
    def animals(self) -> tuple[str, ...]:
        """The taxa that it added to the counts when the sample was drawn."""
        return () if self.taxon is None else (self.taxon,)


@dataclass(frozen=True, eq=False)
class RandomSample:
    photos: tuple[str, ...]  # their digests
    units: tuple[Unit, ...]  # by their turns
    format: Literal[1] = 1

    @classmethod
    def of(cls, reviewed: Reviewed, random: Random) -> "RandomSample":
        units = [*_object_units(reviewed, random), *_window_units(reviewed, random)]
        units.sort(key=lambda unit: unit.turn)
        return cls(tuple(photo.digest for photo in reviewed.job.photos), tuple(units))


def draw_sample(reviewed: Reviewed) -> None:
    """Draw a sample, and store it in the place of any earlier one. All decisions so far count as known."""
    sample = RandomSample.of(reviewed, Random())
    with atomic(reviewed.job.folder / SAMPLE) as scratch:
        scratch.write_bytes(_STORED_SAMPLE.dump_json(sample))


def load_sample(folder: Path) -> RandomSample | None:
    path = folder / SAMPLE
    stamp = change_stamp(path)
    return _read_sample(path, stamp) if stamp else None


@lru_cache(maxsize=1)
def _read_sample(path: Path, stamp: str) -> RandomSample:
    """`stamp` makes the cache forget a file that has been replaced."""
    try:
        return _STORED_SAMPLE.validate_json(read_small(path))
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or from a later release; delete it, and draw again") from error


def searches(reviewed: Reviewed) -> Counter[tuple[str, Box]]:
    """How often each window has been searched, by its photo's digest and its box."""
    return Counter((one.photo, one.box) for one in reviewed.decisions if isinstance(one, SearchedWindow))


def _object_units(reviewed: Reviewed, random: Random) -> Iterator[Unit]:
    """Objects outside the bounds are drawn too, because the bounds may change later."""
    items = list(reviewed.items())
    taxa = Counter(item.label.name for item in items if item.label.is_taxon)
    others = len(items) - taxa.total()
    # However much debris there is, its least doubt must not take most of the questions.
    others_doubt = LEAST_DOUBT * min(1, (taxa.total() + 1) / (others + 1))
    typical_count = taxa.total() / max(len(taxa), 1)
    for item in items:
        taxon = item.label.name if item.label.is_taxon else None
        if taxon is None:
            doubt = others_doubt + _model_doubt(item)
        else:
            rarity = max(1, typical_count / taxa[taxon])
            doubt = (LEAST_DOUBT + _model_doubt(item)) * rarity
        emphasis = sqrt(doubt)
        turn = 0.0 if item.validated else _turn(emphasis, random)
        yield Unit(item.outline.photo, item.outline.box, item.outline, taxon, emphasis, turn)


def _model_doubt(item: Item) -> float:
    """The chance that the object's label is wrong, as the model sees it."""
    if item.guess is None:
        return 0.0
    if item.label.is_taxon:
        return 1 - item.guess.score * item.guess.confidence
    return item.guess.score


def _window_units(reviewed: Reviewed, random: Random) -> Iterator[Unit]:
    """Half of the missed animals are expected where the counted ones are, and half anywhere."""
    animals = [item.outline for item in reviewed.items() if item.is_counted]
    side = _window_side(animals)
    all_pixels = sum(photo.size[0] * photo.size[1] for photo in reviewed.job.photos)
    animals_per_pixel = (len(animals) + 1) / all_pixels
    searched = searches(reviewed)
    for one in reviewed.photos:
        digest = one.photo.digest
        for box, counted in _windows(one, side).items():
            x0, y0, x1, y1 = box
            if_spread_evenly = animals_per_pixel * (x1 - x0) * (y1 - y0)
            emphasis = sqrt(MISSED_SHARE * (counted + if_spread_evenly) / 2)
            yield Unit(digest, box, None, None, emphasis, _turn(emphasis, random), searched[digest, box])


def _window_side(animals: Sequence[Outline]) -> int:
    """With a whole window on the screen, an animal is then large enough to be seen."""
    typical_area = median(outline.area for outline in animals) if animals else 0
    return max(LEAST_WINDOW, round(WINDOW_ANIMALS * sqrt(typical_area)))


def _windows(one: ReviewedPhoto, side: int) -> dict[Box, int]:
    """Equal windows that cover the photo once, and the number of counted animals in each."""
    height, width = one.photo.size
    lefts = _edges(width, side)
    tops = _edges(height, side)
    counts = {(x0, y0, x1, y1): 0 for y0, y1 in pairwise(tops) for x0, x1 in pairwise(lefts)}
    for item in one.items:
        if item.is_counted:
            x, y = item.outline.centre
            column = bisect_right(lefts, x)
            row = bisect_right(tops, y)
            counts[lefts[column - 1], tops[row - 1], lefts[column], tops[row]] += 1
    return counts


def _edges(length: int, side: int) -> list[int]:
    parts = ceil(length / side)
    return [length * part // parts for part in range(parts + 1)]


def _turn(emphasis: float, random: Random) -> float:
    above_zero = 1 - random.random()
    return above_zero / emphasis


_STORED_SAMPLE = TypeAdapter(RandomSample)
