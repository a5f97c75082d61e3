"""Class-agnostic COCO mask AP and count error, on RLE masks and without torch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from plankexp.data import rle
from plankexp.data.coco import CocoImage
from plankexp.instances import overlapping

PART = 100  # true and predicted objects, about

Pair = tuple[CocoImage, CocoImage]  # the truth and the predictions for one image
Scores = dict[str, float | None]


def score(pairs: Sequence[Pair], threshold: float = 0) -> Scores:
    """AP over all predictions, and counts of those scoring at least `threshold`. An undefined AP is None."""
    true, found = _counts(pairs, np.array([threshold]))
    return {
        **Matches(pairs).average_precision(range(len(pairs))),
        "count_error": float(_count_error(true, found)[0]),
        "true_count": int(true.sum()),
        "predicted_count": int(found.sum()),
        "threshold": threshold,
        "images": len(pairs),
    }


def describe(scores: Scores) -> str:
    shown = {name: scores[name] for name in ("mAP", "AP50", "AP_S", "AP_M", "AP_L")}
    precision = ", ".join(
        f"{name} {'none' if value is None else f'{value:.3f}'}" for name, value in shown.items()
    )
    counts = f"{scores['predicted_count']} found, {scores['true_count']} true"
    return f"{precision}; count error {scores['count_error']:.1%} an image ({counts})"


def operating_threshold(pairs: Sequence[Pair]) -> float:
    """The threshold that counts best. Errors are averaged over ±0.05, as few images give a jagged curve."""
    candidates = np.arange(5, 96) / 100
    errors = np.convolve(_count_error(*_counts(pairs, candidates)), np.ones(11) / 11, mode="valid")
    best = candidates[5:-5][errors <= errors.min() + 1e-9]
    return float(best[len(best) // 2])


def _counts(pairs: Sequence[Pair], thresholds: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """True counts (images, 1) and predicted counts (images, thresholds), crowd regions left out of both."""
    true, found = [], []
    for truth, predictions in pairs:
        crowds = [entry.mask for entry in truth.annotations if entry.crowd]
        scores = [
            entry.score for entry in predictions.annotations if not rle.mostly_inside(entry.mask, crowds)
        ]
        true.append([len(truth.annotations) - len(crowds)])
        found.append((np.array(scores)[:, None] >= thresholds).sum(0))
    return np.array(true), np.array(found)


def _count_error(true: NDArray[Any], found: NDArray[Any]) -> NDArray[Any]:
    return (np.abs(found - true) / np.maximum(true, 1)).mean(0)


def independent_parts(pair: Pair) -> list[Pair]:
    """An image as several, such that no true box meets a predicted one of another. Matching is quadratic."""
    entries = [entry for image in pair for entry in image.annotations]
    if len(entries) <= PART:
        return [pair]
    boxes = rle.boxes([entry.mask for entry in entries])
    first, second = overlapping(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]))
    true = len(pair[0].annotations)
    across = (first < true) & (second >= true)
    links = coo_array((across[across], (first[across], second[across])), (len(entries),) * 2)
    clumps = connected_components(links, directed=False)[1]
    parts: dict[int, Pair] = {}
    for index, part in enumerate((np.bincount(clumps).cumsum() // PART)[clumps].tolist()):
        if part not in parts:
            parts[part] = emptied(pair)
        parts[part][index >= true].annotations.append(entries[index])
    return list(parts.values())


def emptied(pair: Pair) -> Pair:
    return replace(pair[0], annotations=[]), replace(pair[1], annotations=[])


class Matches:
    """Predictions matched to the truth once, so that AP can be had for any selection of the images."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        # Equal scores keep the order of the file, as in pycocotools, whichever parts they fall into.
        scores = np.array([entry.score for _, image in pairs for entry in image.annotations])
        ranked = iter((1 - np.argsort(np.argsort(-scores, kind="stable")) / max(len(scores), 1)).tolist())
        parts: list[Pair] = []
        self.parts = []  # the positions of each image's
        for true, predicted in pairs:
            entries = [entry._replace(score=next(ranked)) for entry in predicted.annotations]
            own = independent_parts((true, replace(predicted, annotations=entries)))
            self.parts.append(range(len(parts), len(parts) + len(own)))
            parts += own
        truth, found = (_as_coco([pair[side] for pair in parts], stated_areas=side == 0) for side in (0, 1))
        self.evaluator = COCOeval_faster(
            truth, found, "segm", print_function=lambda *_: None, separate_eval=True
        )
        # COCO's own limit of 100 objects an image would cap the recall on a crowded scan.
        self.evaluator.params.maxDets = [max(1, *(len(image.annotations) for _, image in parts))]
        self.evaluator.evaluate()
        self.count, self.matched = len(parts), list(self.evaluator._evalImgs_cpp)  # by size class, then part

    def average_precision(self, selection: Sequence[int]) -> Scores:
        """`selection` may repeat images."""
        chosen = [part for index in selection for part in self.parts[index]]
        starts = range(0, len(self.matched), self.count)
        self.evaluator._evalImgs_cpp = [self.matched[start + part] for start in starts for part in chosen]
        self.evaluator._paramsEval.imgIds = list(range(len(chosen)))
        self.evaluator.accumulate()
        return _summarise(self.evaluator)


def _summarise(evaluator: COCOeval_faster) -> Scores:
    precision = evaluator.eval["precision"][:, :, 0, :, 0]  # (IoU thresholds, recalls, size classes)
    parts = {
        "mAP": precision[..., 0],
        "AP50": precision[0, :, 0],
        "AP75": precision[5, :, 0],
        "AP_S": precision[..., 1],
        "AP_M": precision[..., 2],
        "AP_L": precision[..., 3],
    }
    return {name: float(part.mean()) if (part >= 0).all() else None for name, part in parts.items()}


def _as_coco(images: Sequence[CocoImage], stated_areas: bool) -> COCO:
    entries = [(index, entry) for index, image in enumerate(images) for entry in image.annotations]
    annotations = [
        {
            "id": number,
            "image_id": index,
            "category_id": 1,
            "segmentation": entry.mask,
            "area": (stated_areas and entry.area) or rle.area(entry.mask),
            "iscrowd": int(entry.crowd),
            "score": entry.score,
        }
        for number, (index, entry) in enumerate(entries, 1)
    ]
    listed = [
        {"id": index, "height": image.size[0], "width": image.size[1]} for index, image in enumerate(images)
    ]
    return COCO({"images": listed, "annotations": annotations, "categories": [{"id": 1, "name": "animal"}]})
