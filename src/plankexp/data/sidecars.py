"""Annotations kept in one file for each image: LabelMe, YOLO polygons and label images."""

import json
from base64 import b64decode
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
from scipy.ndimage import find_objects

from plankexp.data import rle
from plankexp.data.coco import Annotation, CocoFile, CocoImage
from plankexp.data.cutouts import dilate, thickness
from plankexp.data.images import list_images, read_labels, read_raw
from plankexp.data.table import folded, tidy
from plankexp.data.taxonomy import UNNAMED
from plankexp.errors import InputError
from plankexp.files import read_small
from plankexp.instances import Instance

FOLDERS = ("labels", "masks", "annotations")  # that stand beside `images`
MARKS = ("_masks", "_mask", "_labels", ".mask", ".labels")  # end the name of a label image beside its photo
NOTES = ("classes", "readme", "license", "notes")  # text files that annotate no one image
MAX_GAP = 50  # pixels
LABEL_SUFFIXES = (".png", ".tif", ".tiff")

Size = tuple[int, int]
Outline = tuple[str, rle.Rle]  # an animal's label and mask


def read_sidecars(folder: Path) -> CocoFile:
    photos = [path for path in list_images(folder) if not _is_label_image(path.relative_to(folder))]
    index = _index(folder)
    sidecars = {photo: index.get(_key(photo.relative_to(folder))) for photo in photos}
    for stray in sorted(set(index.values()) - set(sidecars.values())):
        raise InputError(f"{stray} annotates no image in {folder}; restore its image, or remove it")
    kinds = {path.suffix.lower() for path in sidecars.values() if path}
    if not kinds:
        raise InputError(f"{folder} holds no images with COCO, LabelMe or YOLO annotations, or label images")
    names, names_file = _yolo_names(folder) if ".txt" in kinds else ({}, [])
    labels: dict[str, int] = {}
    coco = CocoFile({}, [], {}, [*filter(None, sidecars.values()), *names_file])
    for photo, sidecar in sidecars.items():
        if not sidecar and kinds != {".txt"}:  # only YOLO leaves out the file of an empty image
            raise InputError(f"{photo} has no annotation file; give it one, even if empty, or remove it")
        height, width = read_raw(photo).shape[:2]
        outlines = _outlines(sidecar, (height, width), names) if sidecar else []
        annotations = [Annotation(mask, labels.setdefault(name, len(labels))) for name, mask in outlines]
        name = photo.relative_to(folder).as_posix().removeprefix("images/")
        coco.images[name] = CocoImage(name, (height, width), annotations, path=photo)
    coco.categories = [{"name": name} for name in labels or [UNNAMED]]
    return coco


def _is_label_image(relative: Path) -> bool:
    return relative.stem.lower().endswith(MARKS) or any(
        part.lower() in FOLDERS for part in relative.parent.parts
    )


def has_sidecars(folder: Path) -> bool:
    return bool(_index(folder))


def _key(relative: Path) -> str:
    """The same for a photo and its annotation file."""
    folders = (part for part in relative.parent.parts if part.lower() not in ("images", *FOLDERS))
    stem = folded(relative.stem)
    return folded(
        "/".join([*folders, next((stem.removesuffix(one) for one in MARKS if stem.endswith(one)), stem)])
    )


def _index(folder: Path) -> dict[str, Path]:
    """Annotation files by `_key`: in the folder or, for Ultralytics' `images/SPLIT`, in its twin."""
    twins = [folder.parent.with_name(name) / folder.name for name in FOLDERS] * (
        folder.parent.name == "images"
    )
    index: dict[str, Path] = {}
    for base in (folder, *twins):
        for path in sorted(base.rglob("[!.]*")):
            relative, suffix = path.relative_to(base), path.suffix.lower()
            labels = suffix in LABEL_SUFFIXES and (base != folder or _is_label_image(relative))
            annotates = (labels or suffix in (".json", ".txt")) and not path.stem.lower().startswith(NOTES)
            if annotates and index.setdefault(_key(relative), path) != path:
                raise InputError(f"{index[_key(relative)]} and {path} annotate one image; keep one")
    return index


def _outlines(path: Path, size: Size, names: dict[int, str]) -> list[Outline]:
    try:
        if path.suffix.lower() == ".json":
            return list(_labelme(json.loads(read_small(path)), size))
        if path.suffix.lower() == ".txt":
            return list(_yolo(read_small(path).decode("utf-8-sig"), size, names))
        return [(UNNAMED, rle.encode(animal, size)) for animal in _labelled(read_labels(path), size)]
    except KeyError as error:
        raise InputError(f"{path} is not a LabelMe file: {error} is missing") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error


def _check_size(stated: Sequence[int], size: Size) -> None:
    if tuple(stated) != size:
        raise ValueError(f"it is for {stated[1]}x{stated[0]} pixels, but its image has {size[1]}x{size[0]}")


def _labelme(content: dict[str, Any], size: Size) -> Iterator[Outline]:
    """Shapes with one label and group id are parts of one animal."""
    _check_size((int(content.get("imageHeight") or size[0]), int(content.get("imageWidth") or size[1])), size)
    animals: dict[tuple[Any, ...], list[rle.Rle]] = {}
    for position, shape in enumerate(content["shapes"]):
        group = shape.get("group_id")
        key = (tidy(str(shape["label"] or "")) or UNNAMED, group, position if group is None else None)
        animals.setdefault(key, []).append(_labelme_shape(shape, size))
    return ((key[0], rle.union(parts)) for key, parts in animals.items())


def _labelme_shape(shape: dict[str, Any], size: Size) -> rle.Rle:
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float).reshape(-1, 2)
    if kind == "mask":
        x, y = points[0].astype(int).tolist()
        drawn = Instance(x, y, read_labels(BytesIO(b64decode(shape["mask"]))) > 0)
        return rle.encode(drawn.clipped(size), size)
    if kind == "circle":
        angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
        points = points[0] + np.linalg.norm(points[1] - points[0]) * np.column_stack(
            [np.cos(angles), np.sin(angles)]
        )
    elif kind != "polygon":
        raise ValueError(f"its {kind} '{shape['label']}' is no outline; draw a polygon, or delete it")
    return rle.from_segmentation([points.ravel().tolist()], size)


def _yolo(text: str, size: Size, names: dict[int, str]) -> Iterator[Outline]:
    for number, line in enumerate(text.splitlines(), 1):
        if values := [float(word) for word in line.split()]:
            points = np.array(values[1:])
            if len(points) < 6 or len(points) % 2 or not (np.abs(points - 0.5) < 0.6).all():
                raise ValueError(f"line {number} is not a class and a polygon from 0 to 1; boxes will not do")
            polygon = (points.reshape(-1, 2) * size[::-1]).ravel().tolist()
            yield names.get(int(values[0]), f"class {values[0]:g}"), rle.from_segmentation([polygon], size)


def _yolo_names(folder: Path) -> tuple[dict[int, str], list[Path]]:
    """From the nearest list of classes, and that file."""
    for up in (folder, *folder.parents[:2]):
        for path in filter(
            Path.is_file, (up / name for name in ("data.yaml", "dataset.yaml", "classes.txt"))
        ):
            try:
                text = read_small(path).decode("utf-8-sig")
                names = yaml.safe_load(text)["names"] if path.suffix == ".yaml" else text.splitlines()
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(number): str(name).strip() for number, name in pairs}, [path]
            except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
                raise InputError(f"{path} does not list the classes' names") from error
    return {}, []


def _labelled(labels: Any, size: Size) -> Iterator[Instance]:
    """Each value above 0 is one animal."""
    _check_size(labels.shape, size)
    numbered = np.searchsorted(np.union1d(np.unique(labels), [0]), labels)
    for number, window in enumerate(find_objects(numbered), 1):
        animal = Instance(window[1].start, window[0].start, numbered[window] == number)
        if (
            animal.mask.shape == size
            and np.mean([*animal.mask[[0, -1]].flat, *animal.mask[:, [0, -1]].flat]) > 0.5
        ):
            raise ValueError("an animal covers the border; the water must be 0")
        # What crosses an animal may cut it, but by no more than about a body's width.
        gap = round(thickness(animal.mask))
        if cv2.connectedComponents(dilate(animal.mask, min(gap, MAX_GAP)).view(np.uint8))[0] > 2:
            raise ValueError(
                f"animals that lie apart near x={animal.x}, y={animal.y} have one value; each needs its own"
            )
        yield animal
