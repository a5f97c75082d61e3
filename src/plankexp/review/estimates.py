"""Each taxon's count, corrected by the answers to the random sample. docs/error.md explains the method."""

from collections.abc import Collection, Sequence
from math import inf

import numpy as np

from plankexp._utils.typing import Array
from plankexp.ecology.abundance import TOTAL
from plankexp.ecology.corrected import CorrectedCount
from plankexp.review.intervals import Errors, corrected_limits
from plankexp.review.questions import Answer, covers_job, read_answers
from plankexp.review.sampling import RandomSample, load_sample
from plankexp.review.state import Reviewed

LEAST_ANSWERS = 20
GROWTH = 1.15  # from one number of further answers that is tried to the next
STEP = 5  # those numbers are multiples of this
ROUNDING = 1e-9


def estimate_error(reviewed: Reviewed, sample: RandomSample | None = None) -> "ErrorEstimate | None":
    """By default, from the stored sample. None means that the model's error is unmeasured."""
    sample = sample or load_sample(reviewed.job.folder)
    if not sample or not covers_job(sample, reviewed):
        return None
    estimate = ErrorEstimate(read_answers(sample, reviewed), reviewed)
    is_enough = estimate.answers >= LEAST_ANSWERS or not estimate.open_questions
    return estimate if is_enough else None


class ErrorEstimate:
    """The sample is every unit before the first open question, whenever and however it was answered.

    Arrays with a value for each taxon have one more at their end, for all taxa together.
    """

    def __init__(self, answers: Sequence[Answer], reviewed: Reviewed) -> None:
        drawn_taxa = [one.unit.taxon for one in answers if one.unit.taxon is not None]
        self.taxa = list(dict.fromkeys([*(taxon.name for taxon in reviewed.taxa), *drawn_taxa]))
        # A unit that was not counted at the draw has the label after the last taxon's.
        label_of = {name: label for label, name in enumerate([*self.taxa, None])}
        self._labels = np.array([label_of[one.unit.taxon] for one in answers], int)
        self._turns = np.array([one.unit.turn for one in answers])
        self._emphases = np.array([one.unit.emphasis for one in answers])
        self._is_window = np.array([one.unit.outline is None for one in answers], bool)
        self._is_open = np.array([not one.is_given for one in answers], bool)
        self._open_turns = self._turns[self._is_open]
        self._is_certain = self._turns == 0
        for is_of_kind in (self._is_window, ~self._is_window):
            if not self._is_open[is_of_kind].any():
                self._is_certain |= is_of_kind
        self._corrections = {}  # by unit, for those that were wrong
        self._units: dict[str, list[int]] = {photo.name: [] for photo in reviewed.job.photos}
        for index, one in enumerate(answers):
            self._units[reviewed.job.photo_by_digest[one.unit.photo].name].append(index)
            if one.animals != one.unit.animals:
                found = self._by_taxon([label_of[name] for name in one.animals])
                self._corrections[index] = found - self._by_taxon([label_of[one.unit.taxon]])

    @property
    def answers(self) -> int:
        """How many questions have been answered in their turn."""
        return int(np.count_nonzero((self._turns > 0) & (self._turns < self._next_turn(0))))

    @property
    def open_questions(self) -> int:
        return len(self._open_turns)

    def corrected(self, images: Collection[str] | None = None) -> dict[str, CorrectedCount]:
        """The counts of these images together, or by default of all. `TOTAL` comes after the taxa."""
        estimates, lows, highs = self._limits(self._units_of(images))
        lows = np.floor(lows + ROUNDING)
        highs = np.ceil(highs - ROUNDING)
        counts = map(CorrectedCount, estimates.tolist(), lows.tolist(), highs.tolist())
        return dict(zip([*self.taxa, TOTAL], counts))

    def answers_to_halve(self, images: Collection[str] | None = None) -> dict[str, int]:
        """About how many more answers would halve each interval, if errors stay as common as so far."""
        units = self._units_of(images)
        _, lows, highs = self._limits(units)
        goals = (highs - lows) / 2
        needed = np.where(goals > ROUNDING, self.open_questions, 0)
        more = STEP
        while more < needed.max():
            _, lows, highs = self._limits(units, more)
            needed = np.where(highs - lows <= goals, np.minimum(needed, more), needed)
            more = max(more + STEP, STEP * round(GROWTH * more / STEP))
        return dict(zip([*self.taxa, TOTAL], needed.tolist()))

    def _units_of(self, images: Collection[str] | None) -> Array:
        names = self._units if images is None else images
        return np.array([index for name in names for index in self._units[name]], int)

    def _limits(self, units: Array, more: int = 0) -> Array:
        """(3, taxa): the estimates and their limits, as they are expected to be after `more` answers."""
        wrong = units[np.isin(units, list(self._corrections))]
        corrections = np.array([self._corrections[index] for index in wrong]).reshape(-1, len(self.taxa) + 1)
        chances = self._chances(wrong, 0)
        later_chances = self._chances(wrong, more)
        is_sampled = self._is_sampled(wrong, 0)

        open_units = units[self._is_open[units]]
        open_objects = open_units[~self._is_window[open_units]]
        open_animals = self._by_taxon(self._labels[open_objects])
        has_open_window = len(open_objects) < len(open_units)
        could_be_found = (
            np.full(len(open_animals), inf) if has_open_window else len(open_objects) - open_animals
        )

        least_if_lacking, least_if_surplus = self._least_chances(units, more)
        lacking = Errors(np.maximum(corrections, 0), chances, is_sampled, could_be_found)
        surplus = Errors(np.maximum(-corrections, 0), chances, is_sampled, open_animals)
        return corrected_limits(
            self._by_taxon(self._labels[units]),
            lacking.limits(least_if_lacking, later_chances),
            surplus.limits(least_if_surplus, later_chances),
        )

    def _least_chances(self, units: Array, more: int) -> tuple[Array, Array]:
        """The least chance outside the sample: of the units not counted as each taxon, and of its own."""
        outside = units[~self._is_sampled(units, more)]
        by_label = np.ones(len(self.taxa) + 1)
        np.minimum.at(by_label, self._labels[outside], self._chances(outside, more))
        of_taxa = by_label[:-1]
        of_uncounted = by_label[-1]
        of_other_labels = [np.delete(by_label, label).min() for label in range(len(self.taxa))]
        return np.append(of_other_labels, of_uncounted), np.append(of_taxa, of_taxa.min(initial=1))

    def _next_turn(self, more: int) -> float:
        """The turn of the first question that is still open after `more` answers."""
        return float(self._open_turns[more]) if more < len(self._open_turns) else inf

    def _is_sampled(self, units: Array, more: int) -> Array:
        return self._is_certain[units] | (self._turns[units] < self._next_turn(more))

    def _chances(self, units: Array, more: int) -> Array:
        """The chance that each unit's turn had of coming before the first open question."""
        chances = np.minimum(self._next_turn(more) * self._emphases[units], 1)
        return np.where(self._is_certain[units], 1.0, chances)

    def _by_taxon(self, labels: Sequence[int] | Array) -> Array:
        of_taxa = np.bincount(np.array(labels, int), minlength=len(self.taxa) + 1)[:-1]
        return np.append(of_taxa, of_taxa.sum())
