"""How well the taxa are told apart: AP for each, and a confusion matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plankexp.data import rle
from plankexp.data.coco import Annotation, CocoImage
from plankexp.data.taxonomy import RANKS, Taxon
from plankexp.evaluation.scores import Matches, Pair, independent_parts

MATCH_FROM = 0.5  # IoU
NOTHING = "(none)"

Categories = Sequence[Mapping[str, Any]]


def score_taxa(
    pairs: Sequence[Pair], true: Categories, predicted: Categories, threshold: float
) -> dict[str, Any]:
    """`taxa` by name, and `confusion` by true, then predicted name; `NOTHING` is a missed or false object."""
    sides = _names(true, predicted), [str(category["name"]) for category in predicted]
    used = [
        {names[one.label] for pair in pairs for one in pair[side].annotations}
        for side, names in enumerate(sides)
    ]
    names = sorted(used[0] | used[1])
    taxa = {}
    for name in names:
        own = [(_only(truth, sides[0], name), _only(found, sides[1], name)) for truth, found in pairs]
        count = sum(not entry.crowd for truth, _ in own for entry in truth.annotations)
        own = [pair for pair in own if pair[0].annotations or pair[1].annotations]
        precision = Matches(own).average_precision(range(len(own)))
        taxa[name] = {"mAP": precision["mAP"], "AP50": precision["AP50"], "true_count": count}
    confusion = {name: dict.fromkeys([*names, NOTHING], 0) for name in [*names, NOTHING]}
    for pair in (part for whole in pairs for part in independent_parts(whole)):
        for match in _matches(*pair, threshold):
            row, column = (side[entry.label] if entry else NOTHING for side, entry in zip(sides, match))
            confusion[row][column] += 1
    return {"taxa": taxa, "confusion": confusion}


def _names(true: Categories, predicted: Categories) -> list[str]:
    """A true species counts as its family if that is what the model names, and so on."""
    known = {str(category["name"]).casefold(): str(category["name"]) for category in predicted}
    names = []
    for category in true:
        taxon = Taxon.of(str(category["name"]), category)
        upwards = [taxon.name, *(taxon.label(rank) for rank in reversed(RANKS))]
        names.append(
            next((known[name.casefold()] for name in upwards if name.casefold() in known), taxon.name)
        )
    return names


def _only(image: CocoImage, names: Sequence[str], name: str) -> CocoImage:
    return replace(image, annotations=[entry for entry in image.annotations if names[entry.label] == name])


def _matches(truth: CocoImage, found: CocoImage, threshold: float) -> list[tuple[Annotation | None, ...]]:
    """True and predicted objects, paired by outline alone, surest predictions first."""
    crowds = [entry.mask for entry in truth.annotations if entry.crowd]
    true = [entry for entry in truth.annotations if not entry.crowd]
    counted = sorted((one for one in found.annotations if one.score >= threshold), key=lambda one: -one.score)
    overlaps = rle.overlaps([one.mask for one in counted], [one.mask for one in true], [False] * len(true))
    free = np.ones(len(true), bool)
    matches: list[tuple[Annotation | None, ...]] = []
    for entry, row in zip(counted, overlaps):
        if (row * free).max(initial=0) >= MATCH_FROM:
            best = int((row * free).argmax())
            free[best] = False
            matches.append((true[best], entry))
        elif not rle.mostly_inside(entry.mask, crowds):
            matches.append((None, entry))
    return matches + [(entry, None) for entry, missed in zip(true, free) if missed]


def describe_taxa(scores: Mapping[str, Any]) -> str:
    """One row for each true taxon: its AP, then what its animals were called."""
    confusion, numbers = scores["confusion"], [*map(str, range(1, len(scores["confusion"]))), "missed"]
    rows = [["taxon", "mAP", "AP50", *numbers]]
    for number, (name, counts) in zip(numbers, confusion.items()):
        own = [scores["taxa"].get(name, {}).get(key) for key in ("mAP", "AP50")]
        title = "false" if name == NOTHING else f"{number} {name}"
        rows.append(
            [title, *("-" if one is None else f"{one:.3f}" for one in own), *map(str, counts.values())]
        )
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
