"""What went wrong with each animal: missed, false, merged, split or badly outlined."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from plankexp.data.annotations import rle
from plankexp.data.annotations.coco import CocoImage
from plankexp.data.annotations.marks import OUTLINE
from plankexp.evaluation.names import Categories, LabelMapping
from plankexp.evaluation.pairing import Pair, counted_objects, outside_crowds, pair_objects
from plankexp.instances import Instance, shared_areas, touching_pairs

FAULT_KINDS = ("outline", "merged", "split", "missed", "false")
KINDS = ("right", *FAULT_KINDS)
GOOD_IOU = 0.7
FOUND_FROM = 0.25  # of a prediction, on one animal
COVERED_FROM = 0.5  # of each of two animals under one prediction

Breakdown = dict[str, dict[str, int]]  # counts by "touching" or "isolated", then by kind


class JudgedObject(NamedTuple):
    """A true animal or a false object, with its kind of fault."""

    kind: str  # one of `KINDS`
    touching: bool  # whether it touches a true animal
    iou: float  # the best with any prediction
    truth: Instance | None
    found: list[Instance]
    mark: str = OUTLINE  # the kind of the true annotation

    @property
    def badness(self) -> float:
        """An animal is worse the less it is matched, and a false object the surer the model was."""
        return 1 - self.iou if self.truth else self.found[0].score


class _Overlaps:
    """How the true animals and the predictions of an image overlap. Both are known by their indices."""

    def __init__(self, true: Sequence[Instance], found: Sequence[Instance]) -> None:
        self.true_areas = [one.area for one in true]
        self.found_areas = [one.area for one in found]
        self.shared = shared_areas(true, found)  # pixels, by animal and prediction
        self.predictions_on: list[list[int]] = [[] for _ in true]
        self.animals_under: list[list[int]] = [[] for _ in found]
        for animal, prediction in self.shared:
            self.predictions_on[animal].append(prediction)
            self.animals_under[prediction].append(animal)

    def iou(self, animal: int, prediction: int) -> float:
        shared = self.shared[animal, prediction]
        return shared / (self.true_areas[animal] + self.found_areas[prediction] - shared)

    def covered_animals(self, prediction: int) -> list[int]:
        return [
            animal
            for animal in self.animals_under[prediction]
            if self.shared[animal, prediction] >= COVERED_FROM * self.true_areas[animal]
        ]

    def owner(self, prediction: int) -> int | None:
        """The animal that the prediction fits best, if enough of it lies on any one."""
        animals = self.animals_under[prediction]
        enough = FOUND_FROM * self.found_areas[prediction]
        if not any(self.shared[animal, prediction] >= enough for animal in animals):
            return None
        return max(animals, key=lambda animal: self.iou(animal, prediction))


def cases(truth: CocoImage, predictions: CocoImage, threshold: float) -> list[JudgedObject]:
    """Judge every true animal and false object. A table of counts gives none, because it has no places."""
    if truth.counts is not None:
        return []
    if truth.is_outlined and predictions.is_outlined:
        return list(_judge_outlines(truth, predictions, threshold))
    return list(_judge_marks(truth, predictions, threshold))


def _judge_outlines(truth: CocoImage, predictions: CocoImage, threshold: float) -> Iterator[JudgedObject]:
    true = truth.instances().objects
    found = _decode_outside_crowds(truth, predictions, sorted(counted_objects(predictions, threshold)))
    overlaps = _Overlaps(true, found)
    owned: list[list[int]] = [[] for _ in true]  # the predictions that belong to each animal
    merging: list[list[int]] = [[] for _ in true]  # those that cover it together with another animal
    for prediction, item in enumerate(found):
        covered = overlaps.covered_animals(prediction)
        if len(covered) > 1:
            for animal in covered:
                merging[animal].append(prediction)
        owner = overlaps.owner(prediction)
        if owner is not None:
            owned[owner].append(prediction)
        elif len(covered) <= 1:
            yield _false_object(item, touching=bool(overlaps.animals_under[prediction]))

    touching = _touching_animals(true)
    for animal, item in enumerate(true):
        ious = {
            prediction: overlaps.iou(animal, prediction) for prediction in overlaps.predictions_on[animal]
        }
        kind = _kind([ious[prediction] for prediction in owned[animal]], is_merged=bool(merging[animal]))
        involved = [found[prediction] for prediction in sorted({*owned[animal], *merging[animal]})]
        yield JudgedObject(kind, animal in touching, max(ious.values(), default=0), item, involved)


def _kind(own_ious: Sequence[float], is_merged: bool) -> str:
    """`own_ious` has a value for each prediction that belongs to the animal."""
    if len(own_ious) > 1:
        return "split"
    if own_ious and own_ious[0] >= GOOD_IOU:
        return "right"
    if is_merged:
        return "merged"
    return "outline" if own_ious else "missed"


def _judge_marks(truth: CocoImage, predictions: CocoImage, threshold: float) -> Iterator[JudgedObject]:
    """Boxes and points cannot judge an outline, so an animal is right if it has a partner, as for F1."""
    partners = dict(pair_objects(truth, predictions, threshold))
    drawn = [index for index, one in enumerate(truth.annotations) if not one.crowd and rle.area(one.mask)]
    animals = truth.instances().objects  # in the order of `drawn`
    touching = _touching_animals(animals)
    for position, (index, animal) in enumerate(zip(drawn, animals)):
        kind = "right" if index in partners else "missed"
        mark = truth.annotations[index].kind
        yield JudgedObject(kind, position in touching, iou=0, truth=animal, found=[], mark=mark)

    unpaired = set(counted_objects(predictions, threshold)) - set(partners.values())
    false = _decode_outside_crowds(truth, predictions, sorted(unpaired))
    for item, animals_under in zip(false, _Overlaps(animals, false).animals_under):
        yield _false_object(item, touching=bool(animals_under))


def _false_object(item: Instance, touching: bool) -> JudgedObject:
    return JudgedObject("false", touching, iou=0, truth=None, found=[item])


def _decode_outside_crowds(
    truth: CocoImage, predictions: CocoImage, indices: Sequence[int]
) -> Sequence[Instance]:
    annotations = [predictions.annotations[index] for index in outside_crowds(truth, predictions, indices)]
    return CocoImage("", truth.size, annotations).instances().objects


def _touching_animals(animals: Sequence[Instance]) -> set[int]:
    return {index for pair in touching_pairs(animals) for index in pair}


def breakdown(
    pairs: Sequence[Pair], threshold: float, true_categories: Categories = (), classes: Sequence[str] = ()
) -> Breakdown:
    """Count each kind. Given the names of both sides, unwanted animals are left out, as in `score_counts`."""
    mapping = LabelMapping.of(true_categories, classes)
    counts = {place: dict.fromkeys(KINDS, 0) for place in ("isolated", "touching")}
    for truth, found in pairs:
        for case in cases(mapping.wanted(truth), found, threshold):
            place = "touching" if case.touching else "isolated"
            counts[place][case.kind] += 1
    return counts


def describe_breakdown(counts: Breakdown) -> str:
    lines = [" " * 8 + "".join(f"{kind:>9}" for kind in KINDS)]
    for place, by_kind in counts.items():
        lines.append(f"{place:<8}" + "".join(f"{count:>9}" for count in by_kind.values()))
    return "\n".join(lines)
