"""How often the review's 95 % interval holds the true count, with answers taken from the true labels.

It needs the predictions that the benchmark `field` has left in the same `--scratch`, and its `--data`.
Each set has two cases for each of its models:

    NAME KIND           the person answers 300 questions of the random sample, and does nothing else
    NAME KIND mixed     they first review the 50 least sure objects. Half way through the questions, they
                        also correct half of the objects that are still wrong

A window is one answer, however many missed animals the person adds in it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.field import SETS
from benchmarks.timing import Case, Setup
from plankexp.data.annotations import rle
from plankexp.data.annotations.coco import CocoImage
from plankexp.data.annotations.coco_reading import read_coco
from plankexp.data.annotations.truth import read_truth
from plankexp.data.images.bit_depth import EIGHT_BITS
from plankexp.data.taxonomy import Taxon
from plankexp.ecology.abundance import TOTAL
from plankexp.ecology.conditions import ImageConditions
from plankexp.ecology.corrected import CorrectedCount
from plankexp.errors import InputError
from plankexp.evaluation.names import LabelMapping
from plankexp.evaluation.pairing import counted_objects, pair_among
from plankexp.instances import Instance
from plankexp.review.decisions import (
    DEBRIS_LABEL,
    Decision,
    Label,
    Labelled,
    Naming,
    Reshaping,
    SearchedWindow,
)
from plankexp.review.estimates import estimate_error
from plankexp.review.job import Found, Guess, Job, Location, Photo
from plankexp.review.outlines import Outline
from plankexp.review.questions import Question, next_questions, window_holds
from plankexp.review.sampling import RandomSample
from plankexp.review.state import Item, Reviewed

ANSWERS = 300
DRAWS = 200
REVIEWED_FIRST = 50
WITHIN = 0.1  # of the true total


@dataclass
class Person:
    """Answers from the true labels, by the pairs that `plankexp evaluate` would make of all outlines."""

    labels: dict[str, Label]  # of the model's outlines that show an animal, by their ids
    missed: dict[str, list[Labelled]]  # by photo. Each is a dot in the middle of its animal

    def true_counts(self) -> Counter[str]:
        missed = [one.label for animals in self.missed.values() for one in animals]
        counts = Counter(label.name for label in (*self.labels.values(), *missed))
        counts[TOTAL] = counts.total()
        return counts

    def name(self, items: Sequence[Item]) -> Naming:
        return Naming(tuple(Labelled(item.outline, self._label(item)) for item in items))

    def is_wrong(self, item: Item) -> bool:
        return not item.validated and self._label(item) != (item.label if item.is_counted else DEBRIS_LABEL)

    def answer(self, questions: Sequence[Question]) -> list[Decision]:
        decisions: list[Decision] = [self.name([one.item for one in questions if one.item])]
        for photo, box, item in questions:
            if not item:
                inside = [one for one in self.missed[photo.digest] if window_holds(box, one.outline.centre)]
                decisions += [Reshaping((), tuple(inside)), SearchedWindow(photo.digest, box)]
        return decisions

    def _label(self, item: Item) -> Label:
        return self.labels.get(item.outline.id, DEBRIS_LABEL)


def run(setup: Setup) -> Iterator[Case]:
    folders = [setup.scratch / "field" / name / kind for name in SETS for kind in ("crops", "labels")]
    predicted = [folder for folder in folders if (folder / "found/instances.json").exists()]
    if not setup.data or not predicted:
        raise InputError("error-bars needs --data, and a --scratch in which the benchmark field has run")
    for folder in predicted:
        labelled = setup.data / folder.parent.name
        for suffix, is_mixed in (("", False), (" mixed", True)):
            case = f"{labelled.name} {folder.name}{suffix}"
            if setup.only in case:
                job, person = job_and_person(folder / "found/instances.json", labelled / "test.json")
                yield {"case": case, **coverage(job, person, 3 if setup.quick else DRAWS, is_mixed)}


def job_and_person(predictions: Path, true_labels: Path) -> tuple[Job, Person]:
    """The job has no pixels. A photo's name stands in for its digest."""
    found = read_coco(predictions, others=True)
    truth = read_truth(true_labels)
    classes = [str(category["name"]) for category in found.categories]
    mapping = LabelMapping.of(truth.categories, classes)
    true_images = {Path(image.name).name: mapping.wanted(image) for image in truth.images.values()}
    person = Person({}, {})
    photos = []
    for image in found.images.values():
        photos.append(_photo(image))
        _learn_truth(person, photos[-1], image, true_images[image.name], mapping, classes)
    taxa = tuple(map(Taxon, classes))
    return Job(predictions.parent, "", taxa, found.info["count_threshold"], None, tuple(photos)), person


def _photo(image: CocoImage) -> Photo:
    found = [Found(Outline.of(item, image.name, image.size), Guess.of(item)) for item in image.instances()]
    conditions = ImageConditions(None, "", EIGHT_BITS)
    return Photo(image.name, image.name, Location(""), image.size, conditions, (), tuple(found))


def _learn_truth(
    person: Person,
    photo: Photo,
    found: CocoImage,
    truth: CocoImage,
    mapping: LabelMapping,
    classes: list[str],
) -> None:
    animals = [index for index, entry in enumerate(truth.annotations) if not entry.crowd]
    partners = dict(pair_among(truth, found, animals, counted_objects(found, 0)))
    person.missed[photo.digest] = []
    for index in animals:
        entry = truth.annotations[index]
        label = Label(classes[mapping.classes.get(entry.label, 0)])
        if index in partners:
            person.labels[photo.found[partners[index]].outline.id] = label
        else:
            x, y, width, height = rle.boxes([entry.mask])[0].tolist()
            dot = Instance(int(x + width / 2), int(y + height / 2), np.ones((1, 1), bool))
            person.missed[photo.digest].append(Labelled(photo.outline(dot), label))


def coverage(job: Job, person: Person, draws: int, is_mixed: bool) -> Case:
    true = person.true_counts()
    results = [_one_review(job, person, Random(seed), is_mixed) for seed in range(draws)]
    held = {}
    for taxon in results[0]:
        held[taxon] = float(np.mean([one[taxon].low <= true[taxon] <= one[taxon].high for one in results]))
    estimates, lows, highs = np.array([one[TOTAL] for one in results]).T / true[TOTAL]
    reach = np.maximum(estimates - lows, highs - estimates)
    return {
        "true_count": true[TOTAL],
        "counted": sum(one.counts.total() for one in Reviewed(job).photos),
        "without_outline": sum(map(len, person.missed.values())),
        "total_held": held.pop(TOTAL),
        "least_taxon_held": min(held.values()),
        "bias": round(float(estimates.mean() - 1), 4),
        "median_reach": round(float(np.median(reach)), 4),  # from the estimate to the farther limit
        "reach_within_10_percent": float(np.mean(reach <= WITHIN)),
        "both_limits_within_10_percent": float(np.mean((lows >= 1 - WITHIN) & (highs <= 1 + WITHIN))),
    }


def _one_review(job: Job, person: Person, random: Random, is_mixed: bool) -> dict[str, CorrectedCount]:
    state = Reviewed(job)
    if is_mixed:
        least_sure = sorted(state.items(), key=lambda item: abs(item.guess.score - job.threshold))
        state = _after(state, [person.name(least_sure[:REVIEWED_FIRST])])
    sample = RandomSample.of(state, random)
    answers = ANSWERS
    if is_mixed:
        answers //= 2
        state = _after(state, person.answer(next_questions(state, answers, sample)))
        wrong = [item for item in state.items() if person.is_wrong(item)]
        state = _after(state, [person.name(random.sample(wrong, len(wrong) // 2))])
    state = _after(state, person.answer(next_questions(state, answers, sample)))
    return estimate_error(state, sample).corrected()


def _after(state: Reviewed, decisions: Sequence[Decision]) -> Reviewed:
    return Reviewed(state.job, [*state.decisions, *decisions])
