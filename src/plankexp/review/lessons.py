"""The decisions of a review as examples: which taxa there are to learn, and each object's label."""

from collections.abc import Sequence

import numpy as np

from plankexp.data.taxonomy import GENERIC, Taxon
from plankexp.naming import correcting, fitting
from plankexp.naming.correcting import Lesson
from plankexp.naming.corrections import Beliefs
from plankexp.review.decisions import DEBRIS_LABEL, Label
from plankexp.review.descriptions import Descriptions
from plankexp.review.features import FeatureStore
from plankexp.review.places import counterpart
from plankexp.review.state import Reviewed, ReviewedPhoto


def taxa_to_learn(reviewed: Reviewed) -> tuple[list[Taxon], int]:
    """The taxa of the new model, and how many of them, from the first on, are the earlier model's.

    A new taxon needs an example. A model's only class, if it is one like `object`, gives way to the taxa.
    """
    earlier = list(reviewed.job.prediction.taxa)
    used = {item.label.name for item in reviewed.items() if item.validated and item.label.is_taxon}
    if used and len(earlier) == 1 and earlier[0].name in GENERIC:
        earlier = []
    new = used - {taxon.name for taxon in earlier}
    return earlier + [taxon for taxon in reviewed.taxa if taxon.name in new], len(earlier)


def lesson_of(
    reviewed: Reviewed, described: Descriptions, store: FeatureStore, taxa: Sequence[Taxon]
) -> Lesson:
    """The model's objects in the order of `described`, and then the animals that a person added."""
    numbers = {Label(taxon.name): number for number, taxon in enumerate(taxa)}
    numbers[DEBRIS_LABEL] = fitting.DEBRIS_LABEL
    labels = np.full(len(described.points), correcting.UNDECIDED)
    points = [described.points]
    added_labels = []
    for one in reviewed.photos:
        for key in _removed_outlines(one):
            labels[described.rows[key]] = correcting.UNKNOWN_LABEL
        added = []
        for item in (item for item in one.items if item.validated):
            number = numbers.get(item.label, correcting.UNKNOWN_LABEL)
            found = one.photo.found_by_id.get(item.outline.id) or counterpart(one.photo, item.outline)
            if found:
                labels[described.rows[found.outline.id]] = number
            elif item.label.is_taxon:
                added.append(item.outline)
                added_labels.append(number)
        if added:
            points.append(described.embedding.project(store.of_added(one.photo, added)))
    beliefs = Beliefs.joined([described.beliefs, _no_beliefs(len(added_labels), described.beliefs)])
    return Lesson(np.concatenate(points), beliefs, np.append(labels, added_labels).astype(int))


def _removed_outlines(one: ReviewedPhoto) -> set[str]:
    """The ids of the model's outlines that a person joined, split or drew over. They were not one animal."""
    return set(one.photo.found_by_id) - {item.outline.id for item in one.items}


def _no_beliefs(count: int, like: Beliefs) -> Beliefs:
    """For objects that the model did not outline."""
    taxa = like.taxa.shape[1]
    return Beliefs(np.full(count, np.nan), np.zeros(count), np.full((count, taxa), 1 / taxa))
