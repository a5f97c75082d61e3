"""The reviewed state as the JSON that the page's scripts take."""

from collections import Counter
from dataclasses import asdict
from functools import lru_cache
from math import pi, sqrt
from typing import Any

from plankexp._utils.progress import counted
from plankexp.data.annotations.polygons import polygons
from plankexp.data.taxonomy import GENERIC
from plankexp.review.decisions import (
    DEBRIS_LABEL,
    UNKNOWN_LABEL,
    Area,
    Decision,
    Label,
    Naming,
    NewTaxon,
    Reshaping,
    SizeLimits,
)
from plankexp.review.job import Photo
from plankexp.review.outlines import Outline
from plankexp.review.page.actions import size_unit
from plankexp.review.page.session import Snapshot
from plankexp.review.state import Item, Reviewed

Json = dict[str, Any]

UNITS = {"um": "µm", "px": "px"}
REMEMBERED_OUTLINES = 2**14


@lru_cache(maxsize=1)
def shown_summary(snapshot: Snapshot) -> Json:
    """Objects outside the bounds are in no gallery."""
    reviewed = snapshot.reviewed
    tally = Counter(
        (item.label.name, item.label.is_taxon, item.validated)
        for item in reviewed.items()
        if not item.excluded
    )
    galleries: list[Json] = []
    for label in (*(Label(taxon.name) for taxon in reviewed.taxa), DEBRIS_LABEL, UNKNOWN_LABEL):
        validated = tally[label.name, label.is_taxon, True]
        count = validated + tally[label.name, label.is_taxon, False]
        galleries.append({"label": asdict(label), "count": count, "validated": validated})
    last = reviewed.decisions[-1] if reviewed.decisions else None
    return {
        "version": snapshot.version,
        "galleries": galleries,
        "counted": sum(one["count"] for one in galleries if one["label"]["is_taxon"]),
        "objects": tally.total(),
        "validated": sum(one["validated"] for one in galleries),
        "excluded": sum(len(one.items) for one in reviewed.photos) - tally.total(),
        "unit": UNITS[size_unit(reviewed.job)],
        "sizes": asdict(reviewed.sizes) | {"unit": UNITS[reviewed.sizes.unit]},
        "has_no_taxa_yet": all(taxon.name in GENERIC for taxon in reviewed.job.taxa),
        "absent_photos": len(reviewed.absent_photos),
        "last": {"number": snapshot.last_number, "text": _described(last)} if last else None,
    }


def shown_change(before: Snapshot, after: Snapshot) -> Json:
    old = before.reviewed.by_id
    new = after.reviewed.by_id
    changed = [item for key, item in new.items() if old.get(key) != item]
    return {
        "before": before.version,
        "changed": shown_objects(after.reviewed, changed),
        "gone": [key for key in old if key not in new],
        "labelled": _ids_labelled_last(after.reviewed),
        "changes_areas": before.reviewed.areas != after.reviewed.areas,
    }


def shown_objects(reviewed: Reviewed, items: list[Item]) -> list[Json]:
    scales = pixel_scales(reviewed)
    taxa = reviewed.job.taxa
    return [
        {
            "id": item.outline.id,
            "photo": item.outline.photo,
            "box": item.outline.box,
            "label": {"name": item.label.name, "is_taxon": item.label.is_taxon},
            "validated": item.validated,
            "excluded": item.excluded,
            "diameter": round(diameter(item.outline, scales), 2),
            "chance": round(_chance_of_label(item), 2),
            "nearest_taxon": taxa[item.guess.label].name if item.guess else None,
        }
        for item in items
    ]


def shown_photo(photo: Photo) -> Json:
    height, width = photo.size
    return {
        "digest": photo.digest,
        "name": photo.name,
        "width": width,
        "height": height,
        "warnings": photo.warnings,
    }


@lru_cache(maxsize=REMEMBERED_OUTLINES)
def shown_outline(outline: Outline) -> list[list[float]]:
    return polygons(outline.instance())


def pixel_scales(reviewed: Reviewed) -> dict[str, float]:
    """The size of each photo's pixels in the page's unit, by the photo's digest."""
    if size_unit(reviewed.job) == "px":
        return dict.fromkeys(reviewed.job.photo_by_digest, 1)
    return {photo.digest: photo.conditions.um_per_px or 1 for photo in reviewed.job.photos}


def diameter(outline: Outline, scales: dict[str, float]) -> float:
    """Of a disc with the same area."""
    return 2 * sqrt(outline.area / pi) * scales[outline.photo]


def _ids_labelled_last(reviewed: Reviewed) -> list[str]:
    match reviewed.decisions:
        case [*_, Naming(objects=objects) | Reshaping(added=objects)]:
            return [one.outline.id for one in objects]
    return []


def _chance_of_label(item: Item) -> float:
    """As the model sees it."""
    guess = item.guess
    if item.validated or not guess:
        return 1
    if item.label.is_taxon:
        return guess.score * guess.confidence
    return max(guess.debris, 1 - guess.score - guess.debris)


def _described(decision: Decision) -> str:
    match decision:
        case Naming():
            names = {one.label.name for one in decision.objects}
            as_what = f" as {names.pop()}" if len(names) == 1 else ""
            return f"{counted(len(decision.objects), 'object')} validated{as_what}"
        case Reshaping():
            if not decision.removed:
                return f"1 {decision.added[0].label.name} added"
            return f"{counted(len(decision.removed), 'outline')} replaced by {len(decision.added)}"
        case NewTaxon():
            return f"new taxon {decision.name}"
        case Area():
            what = "counting region" if decision.purpose == "count" else "ignored area"
            return f"{what} {'drawn' if decision.corners else 'removed'}"
        case SizeLimits():
            return "size limits"
        case _:
            return "window searched"
