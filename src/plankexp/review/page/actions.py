"""What the user did on the page, checked and turned into a decision."""

from collections.abc import Iterable
from typing import Annotated, Literal
from unicodedata import category, normalize

from pydantic import BaseModel, Field

from plankexp.data.debris import is_debris_name
from plankexp.ecology.abundance import TOTAL
from plankexp.errors import InputError
from plankexp.geometry import Box, intersect
from plankexp.instances import UNKNOWN, Instance, shared_area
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
    Size,
    SizeLimits,
    Undo,
)
from plankexp.review.job import Job, Photo
from plankexp.review.places import SAME_OBJECT_IOU
from plankexp.review.reshaping import box_around, drawn, joined, split
from plankexp.review.state import Item, Reviewed

MAX_NAME_LENGTH = 100
MAX_STROKE_POINTS = 20_000
MAX_COORDINATE = 2**29
LEAST_CORNERS = 3

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Stroke = Annotated[tuple[tuple[Coordinate, Coordinate], ...], Field(max_length=MAX_STROKE_POINTS)]


class NamedObject(BaseModel):
    id: str
    label: Label
    was_open: bool = False  # whether the page showed it as not yet reviewed

    def labelled(self, reviewed: Reviewed, label: Label) -> Labelled:
        """A tab that lags behind must not overrule a decision that it has not shown."""
        item = item_with(reviewed, self.id)
        if self.was_open and item.validated and item.label != label:
            raise InputError("another tab has just given one of these objects another name; look again")
        return Labelled(item.outline, label)


class NameAction(BaseModel):
    """Accepting sends the labels too, since the user accepts what the page showed."""

    kind: Literal["name"]
    objects: Annotated[list[NamedObject], Field(min_length=1)]

    def decision(self, reviewed: Reviewed) -> Decision:
        labels = {label: checked_label(reviewed, label) for label in {one.label for one in self.objects}}
        return Naming(tuple(one.labelled(reviewed, labels[one.label]) for one in self.objects))


class TaxonAction(BaseModel):
    kind: Literal["taxon"]
    name: str

    def decision(self, reviewed: Reviewed) -> Decision:
        name = checked_label(reviewed, Label(self.name)).name
        if any(taxon.name == name for taxon in reviewed.taxa):
            raise InputError(f"there is a taxon {name} already")
        return NewTaxon(name)


class DrawAction(BaseModel):
    kind: Literal["draw"]
    photo: str
    corners: Annotated[Stroke, Field(min_length=1)]
    label: Label

    def decision(self, reviewed: Reviewed) -> Decision:
        photo = photo_with(reviewed.job, self.photo)
        return adding(reviewed, photo, drawn(self.corners, photo.size), self.label, keeps_old_outline=False)


class AddAction(BaseModel):
    """A click on a missed animal. The model must outline it before it becomes a decision: see `adding`."""

    kind: Literal["add"]
    photo: str
    point: tuple[Coordinate, Coordinate]
    label: Label


class JoinAction(BaseModel):
    kind: Literal["join"]
    ids: Annotated[set[str], Field(min_length=2)]
    label: Label

    def decision(self, reviewed: Reviewed) -> Decision:
        parts = [item_with(reviewed, key).outline for key in sorted(self.ids)]
        if len({part.photo for part in parts}) > 1:
            raise InputError("only objects on the same photo can be joined")
        photo = photo_with(reviewed.job, parts[0].photo)
        whole = joined([part.instance() for part in parts])
        return Reshaping(tuple(parts), _labelled(reviewed, photo, [whole], self.label))


class SplitAction(BaseModel):
    kind: Literal["split"]
    id: str
    line: Annotated[Stroke, Field(min_length=2)]
    label: Label

    def decision(self, reviewed: Reviewed) -> Decision:
        whole = item_with(reviewed, self.id).outline
        photo = photo_with(reviewed.job, whole.photo)
        return Reshaping((whole,), _labelled(reviewed, photo, split(whole.instance(), self.line), self.label))


class SplitTrial(BaseModel):
    photo: str
    line: Annotated[Stroke, Field(min_length=2)]
    selected: list[str]

    def target(self, reviewed: Reviewed) -> tuple[Item, int]:
        """The object that the line splits, and its number of pieces. Selected and large ones come first."""
        near = _items_near(reviewed, photo_with(reviewed.job, self.photo), box_around(self.line))
        near.sort(key=lambda item: (item.outline.id in self.selected, item.outline.area), reverse=True)
        for item in near:
            pieces = split(item.outline.instance(), self.line)
            if len(pieces) > 1:
                return item, len(pieces)
        raise InputError("that line splits nothing; start and end it outside the outline")


class AreaAction(BaseModel):
    kind: Literal["area"]
    purpose: Literal["count", "ignore"]
    photo: str | None
    corners: Stroke
    scales_volume: bool | None

    def decision(self, reviewed: Reviewed) -> Decision:
        if self.photo is not None:
            photo_with(reviewed.job, self.photo)
        if 0 < len(self.corners) < LEAST_CORNERS:
            raise InputError("draw all the way around the area")
        corners = tuple((round(x, 1), round(y, 1)) for x, y in self.corners)
        return Area(self.purpose, self.photo, corners, self.scales_volume)


class SizesAction(BaseModel):
    kind: Literal["sizes"]
    smallest: Size | None
    largest: Size | None

    def decision(self, reviewed: Reviewed) -> Decision:
        if self.smallest and self.largest and self.smallest >= self.largest:
            raise InputError("the smallest size must be less than the largest")
        return SizeLimits(self.smallest, self.largest, size_unit(reviewed.job))


class WindowAction(BaseModel):
    kind: Literal["window"]
    photo: str
    box: Box

    def decision(self, reviewed: Reviewed) -> Decision:
        return SearchedWindow(photo_with(reviewed.job, self.photo).digest, self.box)


class UndoAction(BaseModel):
    kind: Literal["undo"]
    number: int

    def decision(self, reviewed: Reviewed) -> Decision:
        return Undo(self.number)


Action = Annotated[
    NameAction
    | TaxonAction
    | DrawAction
    | AddAction
    | JoinAction
    | SplitAction
    | AreaAction
    | SizesAction
    | WindowAction
    | UndoAction,
    Field(discriminator="kind"),
]


def adding(
    reviewed: Reviewed, photo: Photo, animal: Instance, label: Label, *, keeps_old_outline: bool
) -> Decision:
    """Add an animal. If an object has nearly the same outline, only one of the two outlines stays."""
    for item in _items_near(reviewed, photo, animal.box):
        shared = shared_area(animal, item.outline.instance())
        if shared >= SAME_OBJECT_IOU * (animal.area + item.outline.area - shared):
            if keeps_old_outline:
                return Naming((Labelled(item.outline, checked_label(reviewed, label)),))
            return Reshaping((item.outline,), _labelled(reviewed, photo, [animal], label))
    return Reshaping((), _labelled(reviewed, photo, [animal], label))


def checked_label(reviewed: Reviewed, label: Label) -> Label:
    """A name that differs from a taxon's only in its spaces or its letter case is that taxon."""
    known = [Label(taxon.name) for taxon in reviewed.taxa]
    if label in (DEBRIS_LABEL, UNKNOWN_LABEL, *known):
        return label
    name = " ".join(normalize("NFC", label.name).split())
    for one in known:
        if one.name.casefold() == name.casefold():
            return one
    if not 0 < len(name) <= MAX_NAME_LENGTH or any(category(letter) in ("Cc", "Cs") for letter in name):
        raise InputError(f"a taxon's name must be plain text of 1 to {MAX_NAME_LENGTH} characters")
    if is_debris_name(name):
        raise InputError(f"“{name}” cannot be a taxon, because it is not alive; call such objects debris")
    if name.casefold() in (UNKNOWN, TOTAL):
        raise InputError(f"“{name}” cannot be a taxon, because the tables use that word")
    return Label(name)


def item_with(reviewed: Reviewed, key: str) -> Item:
    if key not in reviewed.by_id:
        raise InputError("that object has just been changed, in another tab or by `predict`; try again")
    return reviewed.by_id[key]


def photo_with(job: Job, digest: str) -> Photo:
    if digest not in job.photo_by_digest:
        raise InputError("that photo is not part of these results")
    return job.photo_by_digest[digest]


def size_unit(job: Job) -> Literal["um", "px"]:
    return "um" if all(photo.conditions.um_per_px for photo in job.photos) else "px"


def _items_near(reviewed: Reviewed, photo: Photo, box: Box) -> list[Item]:
    items = reviewed.photo(photo.digest).items
    return [item for item in items if intersect(item.outline.box, box)]


def _labelled(
    reviewed: Reviewed, photo: Photo, animals: Iterable[Instance], label: Label
) -> tuple[Labelled, ...]:
    label = checked_label(reviewed, label)
    return tuple(Labelled(photo.outline(animal), label) for animal in animals)
