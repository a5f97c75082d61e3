"""Reading and writing COCO files."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from plankexp.data import rle
from plankexp.errors import InputError
from plankexp.files import write_json
from plankexp.instances import Instances


class Annotation(NamedTuple):
    """An object in its stored form, which is all that scoring needs."""

    mask: rle.Rle
    label: int = 0
    score: float = 1.0
    crowd: bool = False
    area: float | None = None  # as the file states it: COCO's size classes go by this


@dataclass
class CocoImage:
    name: str
    size: tuple[int, int]  # height, width
    annotations: list[Annotation] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, found: Instances) -> "CocoImage":
        encoded = [Annotation(rle.encode(item, found.size), item.label, item.score) for item in found]
        return cls(name, found.size, encoded)

    def instances(self, crowd: bool = False) -> Instances:
        """The single animals, or else the crowd regions."""
        chosen = (entry for entry in self.annotations if entry.crowd == crowd)
        return Instances.of(self.size, (rle.decode(item.mask, item.score, item.label) for item in chosen))


@dataclass
class CocoFile:
    """Labels are positions in `categories`."""

    images: dict[Any, CocoImage]  # by the file's own image ids
    categories: list[dict[str, Any]]
    info: dict[str, Any]


def read_coco(path: Path, results_for: CocoFile | None = None) -> CocoFile:
    """Read a COCO file. With `results_for`, also a bare list of results that uses that file's image ids."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    try:
        if isinstance(content, list) and results_for:
            images = {key: CocoImage(image.name, image.size) for key, image in results_for.images.items()}
            return _annotate(path, images, {"annotations": content})
        return _annotate(path, _images(path, content["images"]), content)
    except KeyError as error:
        raise InputError(f"{path} is not a COCO file: {error} is missing") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a COCO file: {error}") from error


def _images(path: Path, entries: list[dict[str, Any]]) -> dict[Any, CocoImage]:
    images: dict[Any, CocoImage] = {}
    names = set()
    for entry in entries:
        name = entry["file_name"].replace("\\", "/")
        if str(entry["id"]) in images or name in names:
            raise InputError(f"{path} lists image {name} or its id {entry['id']} twice")
        names.add(name)
        images[str(entry["id"])] = CocoImage(name, (int(entry["height"]), int(entry["width"])))
    return images


def _annotate(path: Path, images: dict[Any, CocoImage], content: dict[str, Any]) -> CocoFile:
    categories = [{"name": str(entry["id"]), **entry} for entry in content.get("categories", [])]
    labels = {str(entry["id"]): label for label, entry in enumerate(categories)}
    for position, entry in enumerate(content["annotations"], 1):
        where = f"{path}: annotation {entry.get('id', position)}"
        image = images.get(str(entry["image_id"]))
        if image is None:
            raise InputError(f"{where} belongs to image id {entry['image_id']}, which is not listed")
        if categories and str(entry["category_id"]) not in labels:
            raise InputError(f"{where} has category id {entry['category_id']}, which is not listed")
        try:
            mask = rle.from_segmentation(entry.get("segmentation"), image.size)
        except ValueError as error:
            raise InputError(f"{where} of {image.name}: {error}") from error
        label = labels.get(str(entry.get("category_id")), 0)
        score, crowd = float(entry.get("score", 1)), bool(int(entry.get("iscrowd") or 0))
        image.annotations.append(Annotation(mask, label, score, crowd, float(entry.get("area") or 0) or None))
    info = content.get("info")
    return CocoFile(images, categories or [{"name": "object"}], info if isinstance(info, dict) else {})


def write_coco(
    path: Path,
    images: Iterable[tuple[str, Instances]],
    classes: Sequence[str],
    info: dict[str, Any] | None = None,
) -> None:
    """Write named images and their objects, whose labels index `classes`. Ids count from 1."""
    listed: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, (name, found) in enumerate(images, 1):
        listed.append({"id": image_id, "file_name": name, "height": found.size[0], "width": found.size[1]})
        for item in found:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": item.label + 1,
                    "segmentation": rle.encode(item, found.size),
                    "area": item.area,
                    "bbox": [item.x, item.y, item.mask.shape[1], item.mask.shape[0]],
                    "iscrowd": 0,
                    "score": item.score,
                }
            )
    categories = [{"id": label, "name": name} for label, name in enumerate(classes, 1)]
    write_json(
        path, {"info": info or {}, "images": listed, "categories": categories, "annotations": annotations}
    )
