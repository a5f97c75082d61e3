"""After training: the threshold from the validation photos, then the scores on the test sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from plankexp._utils.files import write_json
from plankexp._utils.progress import console, track
from plankexp.data.annotations.coco import CocoImage, write_coco
from plankexp.data.annotations.splits import VALIDATION as VALIDATION_SPLIT
from plankexp.data.annotations.splits import Photo
from plankexp.data.dataset import Dataset
from plankexp.data.images import Image
from plankexp.evaluation.counts import operating_threshold
from plankexp.evaluation.faults import breakdown
from plankexp.evaluation.names import Categories, LabelMapping
from plankexp.evaluation.pairing import Pair
from plankexp.evaluation.scores import describe, score
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instances
from plankexp.reports.faults import worst_cases
from plankexp.reports.html import MAX_FIGURES, Figure
from plankexp.reports.pictures import outlined
from plankexp.runs.folder import PREDICTIONS, VALIDATION
from plankexp.runs.training_data import TrainingData
from plankexp.tasks.naming_scores import naming_scores

COUNT_SCORES = (
    "predicted_count",
    "f1",
    "precision",
    "recall",
    "total_count_error",
    "count_error",
    "taxon_accuracy",
)
SECOND_SEARCH_SAVES = 0.2  # the share of the errors that is worth its time
UNMEASURED = (
    "The count error on real images is not known. To measure it, count or mark the animals of a few photos, "
    "and run plankexp evaluate with them, or add them to the dataset as val.csv or val.json."
)


class Predictions(NamedTuple):
    """What a model found in the photos of one set, beside their truth."""

    photos: Sequence[Photo]
    pairs: Sequence[Pair]
    scorer: "SetScorer"
    threshold: float


class ScoredValidation(NamedTuple):
    scores: dict[str, Any]
    worst: dict[str, list[Figure]]  # by the kind of error
    predictions: Predictions | None = None  # only of real photos


class ScoredTest(NamedTuple):
    scores: dict[str, Any]
    worst: dict[str, list[Figure]]  # by the kind of error
    gallery: list[Figure]  # true and found outlines, side by side
    first_photo: Image  # with the found outlines
    predictions: Predictions


@dataclass
class SetScorer:
    """Scores the photos of one set. Each set has its own categories, which are matched to the classes."""

    categories: Categories
    classes: Sequence[str]
    has_namer: bool = False

    @property
    def mapping(self) -> LabelMapping:
        return LabelMapping.of(self.categories, self.classes)

    def best_threshold(self, pairs: Sequence[Pair], expected: float) -> float:
        """Only a namer's scores are calibrated, so only they have a threshold that can be `expected`."""
        return operating_threshold(pairs, self.categories, self.classes, expected if self.has_namer else None)

    def scores(self, pairs: Sequence[Pair], threshold: float) -> dict[str, Any]:
        scores = score(pairs, threshold, self.categories, self.classes)
        if self.has_namer:
            scores |= naming_scores(pairs, self.mapping, threshold, len(self.classes))
        return {**scores, "errors": breakdown(pairs, threshold, self.categories, self.classes)}

    def worst(
        self, photos: Sequence[Photo], pairs: Sequence[Pair], threshold: float
    ) -> dict[str, list[Figure]]:
        return worst_cases(
            pairs, threshold, lambda index: photos[index].read(), self.categories, self.classes
        )


def _predict(predictor: Predictor, photos: Sequence[Photo], title: str) -> tuple[list[Instances], list[Pair]]:
    found = [predictor(photo.read(), min_score=0) for photo in track(photos, title)]
    pairs = [(photo.truth, _encoded(photo.truth.name, one)) for photo, one in zip(photos, found)]
    return found, pairs


def _encoded(name: str, found: Instances) -> CocoImage:
    """As `CocoImage.of`, but with each object's confidence in its name."""
    image = CocoImage.of(name, found)
    annotations = [
        entry._replace(confidence=item.confidence) for entry, item in zip(image.annotations, found)
    ]
    return replace(image, annotations=annotations)


def choose_threshold(
    predictor: Predictor, training_data: TrainingData, validation: Sequence[Photo], out: Path
) -> ScoredValidation:
    """Set the predictor's threshold and number of searches, and write the validation scores to `out`."""
    data = training_data.dataset
    if data.validation:
        scorer = SetScorer(data.categories[VALIDATION_SPLIT], predictor.card.classes, bool(predictor.namer))
        validated = _validate(predictor, validation, scorer)
        if predictor.namer:
            validated = _choose_searches(predictor, validation, scorer, validated)
        console.print(f"validation: {describe(validated.scores)}")
    else:
        validated = _validate_on_pcis(predictor, validation)
        if not data.tests:
            console.print(UNMEASURED)
    predictor.card = predictor.card.model_copy(update={"threshold": validated.scores["threshold"]})
    write_json(out / VALIDATION, validated.scores, indent=2)
    return validated


def _validate(predictor: Predictor, photos: Sequence[Photo], scorer: SetScorer) -> ScoredValidation:
    _, pairs = _predict(predictor, photos, "Validating")
    threshold = scorer.best_threshold(pairs, predictor.card.threshold)
    scores = scorer.scores(pairs, threshold) | {"threshold": threshold}
    return ScoredValidation(
        scores, scorer.worst(photos, pairs, threshold), Predictions(photos, pairs, scorer, threshold)
    )


def _choose_searches(
    predictor: Predictor, photos: Sequence[Photo], scorer: SetScorer, once: ScoredValidation
) -> ScoredValidation:
    """Give the predictor a second search if that helps enough. Returns the scores of the choice."""
    if not _error(once):
        return once
    card = predictor.card
    predictor.card = card.model_copy(update={"searches_twice": True})
    twice = _validate(predictor, photos, scorer)
    if _error(twice) > (1 - SECOND_SEARCH_SAVES) * _error(once):
        predictor.card = card
        return once
    console.print("The model will search each photo twice: that is slower, but it validated better")
    return twice


def _error(validated: ScoredValidation) -> float:
    """A table of counts gives no F1, and photos without animals may give no score at all."""
    scores = validated.scores
    if scores["f1"] is not None:
        return 1 - scores["f1"]
    return scores["total_count_error"] or 0


def _validate_on_pcis(predictor: Predictor, pcis: Sequence[Photo]) -> ScoredValidation:
    """The namer has seen every crop, so PCIs can only score the segmenter. A namer keeps its threshold."""
    without_namer = Predictor(predictor.network, predictor.card)
    scores, worst, _ = _validate(without_namer, pcis, SetScorer(categories=(), classes=()))
    scores |= dict.fromkeys(COUNT_SCORES)
    if predictor.namer:
        scores["threshold"] = predictor.card.threshold
    console.print(f"validation on PCIs: mAP {scores['mAP'] or 0:.3f}, AP50 {scores['AP50'] or 0:.3f}")
    return ScoredValidation(scores, worst)


def run_tests(predictor: Predictor, training_data: TrainingData, out: Path) -> dict[str, ScoredTest]:
    """Score each test set, and write its predictions and its truth under `out`."""
    data = training_data.dataset
    return {name: _run_test(predictor, data, name, out / PREDICTIONS) for name in data.tests}


def _run_test(predictor: Predictor, data: Dataset, name: str, folder: Path) -> ScoredTest:
    photos = data.tests[name]
    classes = predictor.card.classes
    threshold = predictor.card.threshold
    found, pairs = _predict(predictor, photos, f"Testing on {name}")
    scorer = SetScorer(data.categories[name], classes, bool(predictor.namer))
    scores = {**scorer.scores(pairs, threshold), "made_data": data.made}
    console.print(f"{name}{' (synthetic data)' if data.made else ''}: {describe(scores)}")

    named = [(photo.truth.name, one) for photo, one in zip(photos, found)]
    write_coco(folder / f"{name}.json", named, classes, {"count_threshold": threshold})
    data.test_truths[name].write(folder / f"{name}.truth.json")

    counted = [one.above(threshold) for one in found[:MAX_FIGURES]]
    gallery = [_beside_truth(photo, one) for photo, one in zip(photos, counted)]
    first_photo = outlined(photos[0].read(), counted[0])
    worst = scorer.worst(photos, pairs, threshold)
    return ScoredTest(scores, worst, gallery, first_photo, Predictions(photos, pairs, scorer, threshold))


def _beside_truth(photo: Photo, found: Instances) -> Figure:
    truth = photo.truth.instances()
    caption = f"{photo.truth.name}: {len(found)} found, {len(truth)} true"
    return Figure.of(outlined(photo.read(), found, truth), caption)
