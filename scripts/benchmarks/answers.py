"""A simulated reviewer, who answers from the true labels, and the scores of a reviewed job."""

from collections import Counter
from collections.abc import Sequence

from plankexp.data.annotations.coco import Annotation, CocoFile, CocoImage
from plankexp.evaluation.counts import score_counts
from plankexp.evaluation.names import LabelMapping
from plankexp.evaluation.pairing import counted_objects, pair_among
from plankexp.review.decisions import DEBRIS_LABEL, UNKNOWN_LABEL, Label, Labelled, Naming
from plankexp.review.job import Job, Photo
from plankexp.review.state import Item, Reviewed


class Reviewer:
    """Wants to count `taxa`. An animal of another taxon is `unknown`, and any other outline is `debris`."""

    def __init__(self, job: Job, truth: CocoFile, taxa: Sequence[str]) -> None:
        self.taxa = list(taxa)
        self.categories = truth.categories
        self.true_images = {image.name: image for image in truth.images.values()}
        self.labels: dict[str, Label] = {}  # by the id of the outline
        for photo in job.photos:
            self.labels |= self._true_labels(photo)

    def _true_labels(self, photo: Photo) -> dict[str, Label]:
        """Of two outlines of one animal, the one with the higher score is right."""
        truth = self.true_images[photo.name]
        mapping = LabelMapping.of(self.categories, self.taxa)
        entries = [Annotation(one.outline.encoded, score=one.guess.score) for one in photo.found]
        found = CocoImage(photo.name, photo.size, entries)
        surest_first = counted_objects(found, 0)
        wanted = [index for index, one in enumerate(truth.annotations) if one.label in mapping.classes]
        unwanted = [index for index, one in enumerate(truth.annotations) if one.label not in mapping.classes]
        labels = [DEBRIS_LABEL] * len(entries)
        for _, index in pair_among(truth, found, unwanted, surest_first):
            labels[index] = UNKNOWN_LABEL
        for true_index, index in pair_among(truth, found, wanted, surest_first):
            labels[index] = Label(self.taxa[mapping.classes[truth.annotations[true_index].label]])
        return dict(zip(photo.found_by_id, labels, strict=True))

    def answer(self, items: Sequence[Item]) -> Naming:
        return Naming(tuple(Labelled(item.outline, self.labels[item.outline.id]) for item in items))

    def answers_for_group(self, group: Sequence[Item]) -> int:
        """One for the name of the group, and one for each member that needs another."""
        [(_, commonest)] = Counter(self.labels[item.outline.id] for item in group).most_common(1)
        return 1 + len(group) - commonest

    def scores(self, reviewed: Reviewed) -> dict[str, float]:
        """As `plankexp evaluate` scores the counted objects."""
        classes = list(dict.fromkeys([*self.taxa, *(taxon.name for taxon in reviewed.taxa)]))
        pairs = []
        for one in reviewed.photos:
            counted = [item for item in one.items if item.is_counted]
            entries = [Annotation(item.outline.encoded, classes.index(item.label.name)) for item in counted]
            pairs.append((self.true_images[one.photo.name], CocoImage("", one.photo.size, entries)))
        scores = score_counts(pairs, self.categories, classes, 0)
        right = scores["precision"] * scores["predicted_count"]
        return {
            "f1": round(scores["f1"], 4),
            "wrong_names": round(right * (1 - scores["taxon_accuracy"])),
            "taxon_accuracy": round(scores["taxon_accuracy"], 3),
        }
