"""What follows from a job and the decisions on it. A decision always wins over the model."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from plankexp.data.taxonomy import Taxon
from plankexp.geometry import Box
from plankexp.review.bounds import Bounds
from plankexp.review.decision_file import DecisionFile
from plankexp.review.decisions import (
    DEBRIS_LABEL,
    UNKNOWN_LABEL,
    Area,
    Decision,
    Label,
    Labelled,
    Naming,
    NewTaxon,
    Reshaping,
    SearchedWindow,
    SizeLimits,
)
from plankexp.review.job import Guess, Job, Photo
from plankexp.review.outlines import Outline
from plankexp.review.places import counterpart, overlaps

COVERED_SHARE = 0.5  # a model's object that lies this much in validated animals is a part of them


class Item(NamedTuple):
    """An object as it stands after the decisions."""

    outline: Outline
    label: Label
    guess: Guess | None  # None if the model outlined nothing in its place
    validated: bool  # whether a person gave the label
    excluded: str  # why it is not counted, whatever its label; empty if it lies within the `Bounds`

    @property
    def is_counted(self) -> bool:
        return self.label.is_taxon and not self.excluded


class ReviewedPhoto(NamedTuple):
    photo: Photo
    items: list[Item]
    bounds: Bounds
    by_id: dict[str, Item]  # the same items

    @property
    def counts(self) -> Counter[str]:
        return Counter(item.label.name for item in self.items if item.is_counted)


@dataclass
class PhotoDecisions:
    """The last word on each outline of one photo, by the outline's id."""

    labelled: dict[str, Labelled] = field(default_factory=dict)
    removed: dict[str, Outline] = field(default_factory=dict)

    def label(self, one: Labelled) -> None:
        self.removed.pop(one.outline.id, None)
        self.labelled[one.outline.id] = one

    def remove(self, outline: Outline) -> None:
        self.labelled.pop(outline.id, None)
        self.removed[outline.id] = outline


# For each photo: what its items were last made from, and those items.
_UNDECIDED: WeakKeyDictionary[Photo, tuple[object, dict[str, Item]]] = WeakKeyDictionary()


class Reviewed:
    """A job with its decisions applied. It never changes: a new decision makes a new one."""

    def __init__(self, job: Job, decisions: Iterable[Decision] = ()) -> None:
        self.job = job
        self.decisions = tuple(decisions)  # those that stand, the oldest first
        self.sizes = SizeLimits()
        self.searched: set[tuple[str, Box]] = set()  # windows, each with its photo's digest
        self.areas: list[Area] = []
        self._taxa = {taxon.name: taxon for taxon in job.taxa}
        self._model_labels = [Label(taxon.name) for taxon in job.taxa]
        self._decided: dict[str, PhotoDecisions] = {}  # by the photo's digest
        for decision in self.decisions:
            self._note(decision)

    @classmethod
    def load(cls, folder: Path) -> "Reviewed":
        return cls(Job.load(folder), DecisionFile(folder).standing().values())

    @property
    def taxa(self) -> list[Taxon]:
        """The model's taxa, in its order, and then those that the person made."""
        return list(self._taxa.values())

    @cached_property
    def photos(self) -> list[ReviewedPhoto]:
        return [self._reviewed(photo) for photo in self.job.photos]

    @cached_property
    def by_id(self) -> dict[str, Item]:
        items: dict[str, Item] = {}
        for one in self.photos:
            items.update(one.by_id)
        return items

    def photo(self, digest: str) -> ReviewedPhoto:
        return next(one for one in self.photos if one.photo.digest == digest)

    def items(self) -> Iterator[Item]:
        return (item for photo in self.photos for item in photo.items)

    @property
    def absent_photos(self) -> set[str]:
        """The digests of photos that have decisions, but are not in this job. Their decisions are kept."""
        return set(self._decided) - set(self.job.photo_by_digest)

    def model_label(self, guess: Guess) -> Label:
        """What the model alone calls an object. It agrees with `Instance.verdict`."""
        if guess.score >= self.job.threshold:
            return self._model_labels[guess.label]
        unknown = max(0.0, 1 - guess.score - guess.debris)
        return DEBRIS_LABEL if guess.debris > unknown else UNKNOWN_LABEL

    def _note(self, decision: Decision) -> None:
        match decision:
            case Naming():
                self._note_labels(decision.objects)
            case Reshaping():
                for outline in decision.removed:
                    self._decisions_on(outline.photo).remove(outline)
                self._note_labels(decision.added)
            case NewTaxon():
                self._note_taxon(decision.name)
            case Area():
                self.areas.append(decision)
            case SizeLimits():
                self.sizes = decision
            case SearchedWindow():
                self.searched.add((decision.photo, decision.box))

    def _note_labels(self, objects: Iterable[Labelled]) -> None:
        for one in objects:
            self._decisions_on(one.outline.photo).label(one)
            if one.label.is_taxon:
                self._note_taxon(one.label.name)

    def _note_taxon(self, name: str) -> None:
        if name not in self._taxa:
            self._taxa[name] = Taxon(name)

    def _decisions_on(self, digest: str) -> PhotoDecisions:
        if digest not in self._decided:
            self._decided[digest] = PhotoDecisions()
        return self._decided[digest]

    def _reviewed(self, photo: Photo) -> ReviewedPhoto:
        bounds = Bounds.of(photo, self.areas, self.sizes)
        decided = self._decided.get(photo.digest, PhotoDecisions())
        undecided = self._undecided(photo, bounds)
        foreign = [one for key, one in decided.labelled.items() if key not in undecided]

        items = undecided.copy()
        for key in _replaced(photo, foreign, decided.removed.values()) - decided.labelled.keys():
            del items[key]
        for key, one in decided.labelled.items():
            if own := undecided.get(key):
                items[key] = Item(own.outline, one.label, own.guess, True, own.excluded)
        exclusions = bounds.exclusions([one.outline for one in foreign], photo.conditions.um_per_px)
        for one, excluded in zip(foreign, exclusions):
            same = counterpart(photo, one.outline)
            items[one.outline.id] = Item(one.outline, one.label, same.guess if same else None, True, excluded)
        return ReviewedPhoto(photo, list(items.values()), bounds, items)

    def _undecided(self, photo: Photo, bounds: Bounds) -> dict[str, Item]:
        """The photo's items if none had a decision. They are remembered, which makes a decision quick."""
        grounds = (bounds, self.job.taxa, self.job.threshold)
        remembered = _UNDECIDED.get(photo)
        if remembered and remembered[0] == grounds:
            return remembered[1]
        exclusions = bounds.exclusions([one.outline for one in photo.found], photo.conditions.um_per_px)
        items = {}
        for (key, one), excluded in zip(photo.found_by_id.items(), exclusions):
            items[key] = Item(one.outline, self.model_label(one.guess), one.guess, False, excluded)
        _UNDECIDED[photo] = grounds, items
        return items


def _replaced(photo: Photo, foreign: list[Labelled], removed: Iterable[Outline]) -> set[str]:
    """The ids of the model's objects that give way to a person's outlines.

    `foreign` has the labelled outlines that this model did not make: a person did, or an earlier model.
    """
    replaced = set()
    for outline in (*removed, *(one.outline for one in foreign)):
        if same := photo.found_by_id.get(outline.id) or counterpart(photo, outline):
            replaced.add(same.outline.id)
    covered: dict[str, float] = {}
    for one in foreign:
        if one.label.is_taxon:
            for overlap in overlaps(photo, one.outline):
                key = overlap.found.outline.id
                covered[key] = covered.get(key, 0) + overlap.share
    return replaced | {key for key, share in covered.items() if share >= COVERED_SHARE}
