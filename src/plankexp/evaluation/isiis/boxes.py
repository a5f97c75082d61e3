"""The ISIIS paper's benchmark: segments matched to true organisms by their boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plankexp._utils.typing import Array
from plankexp.data.annotations import rle
from plankexp.data.annotations.coco import CocoImage
from plankexp.evaluation.scores import Pair
from plankexp.geometry import overlapping_between

MIN_IOU = 0.1  # a pair must exceed it
CLASS_WIDTH = 10  # pixels of a box's diagonal
CLASSES = 11  # the last is open


def boxes_of(image: CocoImage, min_score: float = -np.inf) -> Array:
    kept = [one for one in image.annotations if not one.crowd and one.score >= min_score]
    return np.array([one.box or rle.corners([one.mask])[0] for one in kept], float).reshape(-1, 4)


def diagonals(boxes: Array) -> Array:
    return np.hypot(*_sides(boxes).T)


def match_boxes(truths: Array, segments: Array) -> tuple[Array, Array]:
    """Every pair as a truth's and a segment's index, in order. There is no best match."""
    truth, segment = overlapping_between(truths, segments)
    is_pair = paired_ious(truths[truth], segments[segment]) > MIN_IOU
    return truth[is_pair], segment[is_pair]


def paired_ious(first: Array, second: Array) -> Array:
    """The IoU of each box with the one in the same row, which it overlaps."""
    shared_sides = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    shared = shared_sides.prod(axis=1)
    return shared / (_sides(first).prod(axis=1) + _sides(second).prod(axis=1) - shared)


def _sides(boxes: Array) -> Array:
    return boxes[:, 2:] - boxes[:, :2]


def strict_matches(truth: Array, segment: Array) -> tuple[Array, Array]:
    """Without segments that span several truths, and with only the first segment of each truth."""
    single = np.bincount(segment)[segment] == 1
    kept, first = np.unique(truth[single], return_index=True)
    return kept, segment[single][first]


@dataclass
class Tally:
    truths: int = 0
    found: int = 0  # truths in a pair
    segments: int = 0
    right: int = 0  # segments in a pair

    def recall(self) -> dict[str, Any]:
        return {"recall": _share(self.found, self.truths), "truths": self.truths}

    def scores(self) -> dict[str, Any]:
        return {"precision": _share(self.right, self.segments), "segments": self.segments} | self.recall()


def score_boxes(pairs: Sequence[Pair], taxa: Sequence[str], min_score: float) -> dict[str, Any]:
    """As in the authors' code, the overall scores count every pair, and the others the strict ones."""
    overall = Tally()
    by_size = [Tally() for _ in range(CLASSES)]
    by_taxon = {name: Tally() for name in taxa}
    for true, predicted in pairs:
        truths = boxes_of(true)
        segments = boxes_of(predicted, min_score)
        names = [taxa[mark.label] for mark in true.annotations if not mark.crowd]
        found, right = match_boxes(truths, segments)
        overall.truths += len(truths)
        overall.found += len(set(found))
        overall.segments += len(segments)
        overall.right += len(set(right))
        found, right = strict_matches(found, right)
        for size, name in zip(_size_classes(truths), names):
            by_size[size].truths += 1
            by_taxon[name].truths += 1
        for size, index in zip(_size_classes(truths[found]), found):
            by_size[size].found += 1
            by_taxon[names[index]].found += 1
        for size in _size_classes(segments):
            by_size[size].segments += 1
        for size in _size_classes(segments[right]):
            by_size[size].right += 1
    commonest_first = sorted(by_taxon.items(), key=lambda item: -item[1].truths)
    return overall.scores() | {
        "by_size": {_class_name(size): tally.scores() for size, tally in enumerate(by_size)},
        "by_taxon": {name: tally.recall() for name, tally in commonest_first if tally.truths},
    }


def _size_classes(boxes: Array) -> list[int]:
    return np.minimum(diagonals(boxes) // CLASS_WIDTH, CLASSES - 1).astype(int).tolist()


def _class_name(size: int) -> str:
    low = size * CLASS_WIDTH
    return f"{low}+" if size == CLASSES - 1 else f"{low}-{low + CLASS_WIDTH}"


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
