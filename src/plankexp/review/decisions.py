"""The kinds of decision that a person can make. docs/formats.md describes their stored form."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, FiniteFloat

from plankexp.geometry import Box
from plankexp.instances import DEBRIS, UNKNOWN
from plankexp.review.outlines import Outline

Point = tuple[FiniteFloat, FiniteFloat]  # x, y in pixels
Size = Annotated[FiniteFloat, Field(ge=0)]


@dataclass(frozen=True)
class Label:
    """What an object is: a taxon, or else `debris` or `unknown`. A taxon may have those names too."""

    name: str
    is_taxon: bool = True


DEBRIS_LABEL = Label(DEBRIS, is_taxon=False)
UNKNOWN_LABEL = Label(UNKNOWN, is_taxon=False)


@dataclass(frozen=True)
class Labelled:
    outline: Outline
    label: Label


@dataclass(frozen=True)
class Naming:
    """Objects that were accepted, rejected or renamed. Each has the label that the person gave it."""

    objects: tuple[Labelled, ...]
    kind: Literal["naming"] = "naming"


@dataclass(frozen=True)
class Reshaping:
    """A missed animal that was added, or objects that were joined or split."""

    removed: tuple[Outline, ...]
    added: tuple[Labelled, ...]
    kind: Literal["reshaping"] = "reshaping"


@dataclass(frozen=True)
class NewTaxon:
    name: str
    kind: Literal["taxon"] = "taxon"


@dataclass(frozen=True)
class Area:
    """A counting region, or an area to ignore. With no corners, it removes those of its purpose and scope.

    A photo has one counting region: the last that was drawn for it or for all photos. Ignored areas add up.
    """

    purpose: Literal["count", "ignore"]
    photo: str | None  # a photo's digest, or None for all photos
    corners: tuple[Point, ...]
    # Whether the sample also lies in the part that is left out, so that less of it was examined.
    scales_volume: bool | None = None
    kind: Literal["area"] = "area"


@dataclass(frozen=True)
class SizeLimits:
    """Only objects whose equivalent diameter lies between these are counted."""

    smallest: Size | None = None
    largest: Size | None = None
    unit: Literal["um", "px"] = "px"
    kind: Literal["sizes"] = "sizes"


@dataclass(frozen=True)
class SearchedWindow:
    """A window of the random sample, in which the person has added every animal that was missed."""

    photo: str
    box: Box
    kind: Literal["window"] = "window"


@dataclass(frozen=True)
class Undo:
    number: int  # of the decision that no longer holds, counted from 1 in the file
    kind: Literal["undo"] = "undo"


Decision = Naming | Reshaping | NewTaxon | Area | SizeLimits | SearchedWindow | Undo
