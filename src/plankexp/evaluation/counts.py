"""How right the counts are: F1, total count error and taxon accuracy, against any kind of truth."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plankexp.data.annotations.coco import CocoImage
from plankexp.evaluation.names import Categories, LabelMapping
from plankexp.evaluation.pairing import Pair, counted_objects, outside_crowds, pair_among

THRESHOLDS = np.arange(5, 96) / 100
SMOOTHING = 5  # steps of `THRESHOLDS` to each side
TIE = 1e-9  # errors this close are equal
# The mistakes that a threshold must save to lie 1 away from the expected one. They grow with the square of
# the distance: 0.7 for 0.1, and 6 for 0.3.
PULL = 67

Scores = dict[str, float | None]


class ImageTally(NamedTuple):
    """What was counted in one image, at one threshold."""

    marked: bool  # whether its truth says where the animals are; a table of counts does not
    wanted: int  # true objects that should be counted
    unwanted: int  # true objects that should not
    counted: list[float]  # the scores of the counted objects
    right: list[float]  # the scores of those that are paired with a wanted object
    named_rightly: list[bool]  # for each pair whose name can be judged
    unwanted_counted: int


def score_counts(
    pairs: Sequence[Pair], true_categories: Categories, classes: Sequence[str], threshold: float
) -> Scores:
    """Score the objects that reach `threshold`. A score that is undefined is None.

    The truth's labels index `true_categories`, and the found objects' labels index `classes`. A true object
    that is `unknown`, or of a taxon outside `classes`, is unwanted: it is never missed, and to count it is
    false. If the two sides share no taxon, all taxa are wanted and no name is judged.
    """
    mapping = LabelMapping.of(true_categories, classes)
    tallies = [_tally(truth, found, mapping, threshold) for truth, found in pairs]
    marked = [one for one in tallies if one.marked]
    right = sum(len(one.right) for one in marked)
    counted = sum(len(one.counted) for one in marked)
    wanted = sum(one.wanted for one in marked)
    named_rightly = [verdict for one in marked for verdict in one.named_rightly]
    miscounted = sum(abs(len(one.counted) - one.wanted) for one in tallies)
    return {
        "f1": _share(2 * right, counted + wanted),
        "precision": _share(right, counted),
        "recall": _share(right, wanted),
        "total_count_error": _share(miscounted, sum(one.wanted for one in tallies)),
        "taxon_accuracy": _share(named_rightly.count(True), len(named_rightly)),
        "count_error": _share(sum(map(_relative_error, tallies)), len(tallies)),
        "true_count": sum(one.wanted + one.unwanted for one in tallies),
        "predicted_count": sum(len(one.counted) for one in tallies),
        "unwanted_count": sum(one.unwanted for one in tallies),
        "unwanted_counted": sum(one.unwanted_counted for one in marked) if marked else None,
    }


def operating_threshold(
    pairs: Sequence[Pair],
    true_categories: Categories = (),
    classes: Sequence[str] = (),
    expected: float | None = None,
) -> float:
    """Return the threshold with the best F1 or, with no objects to pair, the least total count error.

    Either is averaged over ±0.05, because few images give a jagged curve. Of equals, the middle one wins.
    Calibrated scores come with an `expected` threshold. A few odd objects cannot move the result far from it.
    """
    mapping = LabelMapping.of(true_categories, classes)
    tallies = [_tally(truth, found, mapping, THRESHOLDS[0]) for truth, found in pairs]
    window = 2 * SMOOTHING + 1
    errors = np.convolve(_mistakes_by_threshold(tallies), np.ones(window) / window, mode="valid")
    candidates = THRESHOLDS[SMOOTHING:-SMOOTHING]
    if expected is not None:
        errors += PULL * np.square(candidates - expected)
    best = candidates[errors <= errors.min() + TIE]
    return float(best[len(best) // 2])


def _mistakes_by_threshold(tallies: Sequence[ImageTally]) -> NDArray[Any]:
    """In objects. For F1, it is about the number of the false and the missed ones together."""
    marked = [one for one in tallies if one.marked]
    right = _count_by_threshold([score for one in marked for score in one.right])
    if right.any():
        counted = _count_by_threshold([score for one in marked for score in one.counted])
        wanted = sum(one.wanted for one in marked)
        f1 = 2 * right / (counted + wanted)
        return 2 * wanted * (1 - f1)
    miscounted = [np.abs(_count_by_threshold(one.counted) - one.wanted) for one in tallies]
    return np.sum(miscounted, axis=0)


def _count_by_threshold(scores: Sequence[float]) -> NDArray[Any]:
    """How many of the scores reach each of `THRESHOLDS`."""
    return len(scores) - np.searchsorted(np.sort(scores), THRESHOLDS)


def _tally(truth: CocoImage, found: CocoImage, mapping: LabelMapping, threshold: float) -> ImageTally:
    counted = counted_objects(found, threshold)
    scores = [entry.score for entry in found.annotations]
    if truth.counts is not None:
        return _tally_hand_counts(truth.counts, [scores[index] for index in counted], mapping)

    labels = {index: entry.label for index, entry in enumerate(truth.annotations) if not entry.crowd}
    wanted = [index for index, label in labels.items() if label not in mapping.unwanted]
    unwanted = [index for index, label in labels.items() if label in mapping.unwanted]
    paired = pair_among(truth, found, wanted, counted)
    right = {index for _, index in paired}
    false = outside_crowds(truth, found, (index for index in counted if index not in right))
    named_rightly = []
    for true_index, found_index in paired:
        expected = mapping.classes.get(labels[true_index])
        if expected is not None:
            named_rightly.append(found.annotations[found_index].label == expected)
    return ImageTally(
        marked=True,
        wanted=len(wanted),
        unwanted=len(unwanted),
        counted=[scores[index] for index in (*right, *false)],
        right=[scores[index] for index in right],
        named_rightly=named_rightly,
        unwanted_counted=len(pair_among(truth, found, unwanted, false)),
    )


def _tally_hand_counts(counts: Mapping[int, int], scores: list[float], mapping: LabelMapping) -> ImageTally:
    wanted = mapping.wanted_count(counts)
    return ImageTally(
        marked=False,
        wanted=wanted,
        unwanted=sum(counts.values()) - wanted,
        counted=scores,
        right=[],
        named_rightly=[],
        unwanted_counted=0,
    )


def _relative_error(tally: ImageTally) -> float:
    true = tally.wanted + tally.unwanted
    return abs(len(tally.counted) - true) / max(true, 1)


def _share(part: float, whole: int) -> float | None:
    return part / whole if whole else None
