"""Reading and checking COCO files."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plankexp._utils.files import read_small
from plankexp.data.annotations import coco, marks, rle
from plankexp.data.annotations.coco import Annotation, CocoEntry, CocoFile, CocoImage
from plankexp.data.annotations.marks import BOX, OUTLINE, POINT, Size
from plankexp.data.spreadsheets import tidy
from plankexp.errors import InputError


def read_coco(
    path: Path, results_for: CocoFile | None = None, boxes: bool = False, others: bool = False
) -> CocoFile:
    """Read a COCO file. With `others`, the objects that were not counted join the annotations.

    With `results_for` they do too, and the file may be a bare list of results that uses that one's image ids.
    """
    try:
        content = json.loads(read_small(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    try:
        if isinstance(content, list) and results_for:
            return _read_bare_results(path, content, results_for, boxes)
        if others or results_for:
            content["annotations"] = [*content["annotations"], *content.get("others", [])]
        left_out = _drop_unlabelled(content)
        file = _annotate(path, _images(path, content["images"]), content, boxes)
        file.left_out |= left_out
        return file
    except KeyError as error:
        raise InputError(f"{path} is not a COCO file: {error} is missing") from error
    except (TypeError, ValueError, AttributeError, OverflowError, IndexError) as error:
        raise InputError(f"{path} is not a COCO file: {error}") from error


def _drop_unlabelled(content: CocoEntry) -> dict[str, str]:
    """Label Studio lists a photo that nobody has labelled with a size of null. Returns those by name."""
    annotated = {str(entry["image_id"]) for entry in content["annotations"]}
    kept = []
    left_out = {}
    for entry in content["images"]:
        if entry["width"] is None and str(entry["id"]) not in annotated:
            left_out[entry["file_name"]] = "it is listed without a size, so it may not have been labelled"
        else:
            kept.append(entry)
    content["images"] = kept
    return left_out


def _read_bare_results(path: Path, results: list[CocoEntry], truth: CocoFile, boxes: bool) -> CocoFile:
    images = {key: CocoImage(image.name, image.size) for key, image in truth.images.items()}
    known_ids = {str(category.get("id")) for category in truth.categories}
    truth_has_ids = "None" not in known_ids
    uses_known_ids = all(str(entry.get("category_id")) in known_ids for entry in results)
    # Results for another list of categories can still be scored without their taxa.
    categories = truth.categories if truth_has_ids and uses_known_ids else []
    return _annotate(path, images, {"annotations": results, "categories": categories}, boxes)


def _images(path: Path, entries: list[CocoEntry]) -> dict[Any, CocoImage]:
    images: dict[Any, CocoImage] = {}
    names = set()
    for entry in entries:
        name = entry["file_name"].replace("\\", "/")
        image_id = str(entry["id"])
        if image_id in images or name in names:
            raise InputError(f"{path} lists image {name} or its id {image_id} twice")
        names.add(name)
        height, width = int(entry["height"]), int(entry["width"])
        um_per_px = _number(entry, "um_per_px", 0)
        if min(height, width) < 1 or height * width > rle.MAX_PIXELS:
            raise InputError(f"{path}: {name} must have from 1 to {rle.MAX_PIXELS:,} pixels")
        images[image_id] = CocoImage(name, (height, width), um_per_px=um_per_px if um_per_px > 0 else None)
    return images


def _annotate(path: Path, images: dict[Any, CocoImage], content: CocoEntry, boxes: bool) -> CocoFile:
    """Give each of `images` its annotations from the file's `content`."""
    categories = [_with_name(entry) for entry in content.get("categories", [])]
    labels = {str(entry["id"]): label for label, entry in enumerate(categories)}
    if len(content["annotations"]) > coco.MAX_OBJECTS:
        raise InputError(f"{path} has more than {coco.MAX_OBJECTS:,} objects; split it")
    for position, entry in enumerate(content["annotations"], 1):
        where = f"{path}: annotation {entry.get('id', position)}"
        image = images.get(str(entry["image_id"]))
        if image is None:
            raise InputError(f"{where} belongs to image id {entry['image_id']}, which is not listed")
        if categories and str(entry["category_id"]) not in labels:
            raise InputError(f"{where} has category id {entry['category_id']}, which is not listed")
        label = labels.get(str(entry.get("category_id")), 0)
        image.annotations.append(_annotation(entry, image, label, boxes, where))
    for entry in content.get("images", []):
        if isinstance(entry.get("counts"), dict):  # as `CocoWriter.add_truth` stores hand counts
            counts = {labels[key]: int(count) for key, count in entry["counts"].items()}
            images[str(entry["id"])].counts = counts
    info = content.get("info")
    if not isinstance(info, dict):
        info = {}
    has_polygons = any(isinstance(entry.get("segmentation"), list) for entry in content["annotations"])
    return CocoFile(images, categories or [{"name": "object"}], info, [path], has_polygons=has_polygons)


def _with_name(category: CocoEntry) -> CocoEntry:
    """A category without a name is called by its id."""
    name = tidy(str(category.get("name") or ""))
    return {**category, "name": name or str(category["id"])}


def _annotation(entry: CocoEntry, image: CocoImage, label: int, boxes: bool, where: str) -> Annotation:
    kind = BOX
    mask: rle.Rle = {}
    box: Sequence[float] = ()
    try:
        if boxes:
            box = _box(entry, image.size)
        else:
            kind, mask = _finest_mark(entry, image.size)
    except ValueError as error:
        raise InputError(f"{where} of {image.name}: {error}") from error
    score = _number(entry, "score", 1)
    confidence = _number(entry, "taxon_confidence", 1)
    debris = _number(entry, "debris_chance", 0)
    return Annotation(mask, label, score, _is_crowd(entry), confidence, box, debris, kind)


def _number(entry: CocoEntry, key: str, default: float) -> float:
    value = default if entry.get(key) is None else float(entry[key])
    if not math.isfinite(value):
        raise ValueError(f"{key} is {value}")
    return value


def _box(entry: CocoEntry, size: Size) -> Sequence[float]:
    """The corners of the stated box, or else of the box around the outline."""
    bbox = entry.get("bbox")
    if not bbox:
        mask = rle.from_segmentation(entry.get("segmentation"), size)
        bbox = rle.boxes([mask])[0]
    x, y, width, height = map(float, bbox)
    is_near = abs(x) + abs(y) + width + height < rle.MAX_SIDES_AWAY * max(size)
    if not (width > 0 and height > 0 and is_near):
        raise ValueError("its box is empty, or far from the image")
    return x, y, x + width, y + height


def _finest_mark(entry: CocoEntry, size: Size) -> tuple[str, rle.Rle]:
    """The kind and mask of an annotation's outline, or else of its box, or else of its point."""
    if _has_outline(entry):
        kind = entry["kind"] if entry.get("kind") in marks.KINDS else OUTLINE
        return kind, rle.from_segmentation(entry["segmentation"], size)
    x, y, width, height = map(float, entry.get("bbox") or (0, 0, 0, 0))
    centre_x, centre_y = x + width / 2, y + height / 2
    if min(width, height) < 0:
        raise ValueError("its box has a negative size")
    if max(width, height) > 1:
        degrees = _number(entry.get("attributes") or {}, "rotation", 0)  # CVAT's
        if degrees:
            corners = marks.turned_corners(centre_x, centre_y, width, height, degrees)
            return BOX, marks.turned_box_mask(corners, size)
        return BOX, marks.box_mask(x, y, x + width, y + height, size)
    point = entry.get("point") or _first_keypoint(entry.get("keypoints") or [])
    if point:
        return POINT, marks.point_mask(float(point[0]), float(point[1]), size)
    if not entry.get("bbox"):
        raise ValueError("it has no outline, box or point")
    if 0 < width < 1 and x + width <= 1 and y + height <= 1:
        raise ValueError("its box is in shares of the image; COCO's boxes are in pixels")
    return POINT, marks.point_mask(centre_x, centre_y, size)


def _has_outline(entry: CocoEntry) -> bool:
    segmentation = entry.get("segmentation")
    if isinstance(segmentation, list):
        return any(len(polygon) >= rle.MIN_POLYGON_NUMBERS for polygon in segmentation)
    return bool(segmentation)


def _first_keypoint(keypoints: list[float]) -> list[float] | None:
    """Each keypoint is x, y and a visibility, which is 0 if it was not placed."""
    for start in range(0, len(keypoints), 3):
        keypoint = keypoints[start : start + 3]
        if keypoint[2:] != [0]:
            return keypoint[:2]
    return None


def _is_crowd(entry: CocoEntry) -> bool:
    """CVAT, known by its `occluded` attribute, sets iscrowd on every animal that was painted as a mask."""
    says_crowd = bool(int(entry.get("iscrowd") or 0))
    return says_crowd and "occluded" not in (entry.get("attributes") or {})
