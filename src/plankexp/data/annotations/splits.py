"""A dataset's annotated photos, in the layouts that annotation tools export, checked and kept apart."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from plankexp._utils.progress import closing_line, console, counted, track
from plankexp.data.annotations import rle
from plankexp.data.annotations.coco import CocoFile, CocoImage
from plankexp.data.annotations.copies import originals
from plankexp.data.annotations.readers import tables
from plankexp.data.annotations.readers.collector import NoLabels
from plankexp.data.annotations.readers.photo_names import subset_of
from plankexp.data.annotations.readers.sidecars import has_sidecars
from plankexp.data.annotations.rectangles import has_only_rectangles, take_as_boxes
from plankexp.data.annotations.truth import coco_files, locate_photo, read_truth
from plankexp.data.images import Image, as_image
from plankexp.data.images.bit_depth import Camera
from plankexp.errors import InputError

TRAIN = "train"
VALIDATION = "val"
_ROLES = {"train": TRAIN, "default": TRAIN, "val": VALIDATION, "valid": VALIDATION, "validation": VALIDATION}


@dataclass(frozen=True)
class Photo:
    """A community image and its truth. One from a file is read anew each time, as scans are large."""

    source: Path | Image
    truth: CocoImage
    camera: Camera | None = None

    def read(self) -> Image:
        return as_image(self.source, self.camera)


def is_test(split: str) -> bool:
    return split.lower().startswith("test")


def read_splits(root: Path) -> dict[str, CocoFile]:
    """The annotations of `TRAIN`, `VALIDATION` and each test set, by name. Every image gets its `path`.

    What it leaves out of the annotations is printed.
    """
    splits: dict[str, CocoFile] = {}
    listings, left_out = _listings(root)
    for role, path in listings.items():
        try:
            splits[role] = read_truth(path)
        except NoLabels:
            if path.stem.lower() in (*_ROLES, "test"):
                raise
            left_out[str(path)] = "it holds no counts, points or boxes"  # such as test_samples.csv
            continue
        _find_photos(splits[role], path)
        if has_only_rectangles(splits[role]):
            take_as_boxes(splits[role])
        left_out |= splits[role].left_out
    if left_out:
        photos = sum(len(coco.images) for coco in splits.values())
        names = {name.removeprefix(f"{root}{os.sep}"): reason for name, reason in left_out.items()}
        console.print(closing_line(f"the labels of {counted(photos, 'photo')}", names))
    return splits


def _find_photos(coco: CocoFile, listing: Path) -> None:
    if not coco.images:
        raise InputError(f"{listing} lists no images")
    names: dict[Path, str] = {}
    for image in coco.images.values():
        image.path = locate_photo(coco, image)
        if names.setdefault(image.path, image.name) != image.name:
            raise InputError(f"{listing}: {names[image.path]} and {image.name} are both {image.path}")
        if any(rle.area(annotation.mask) == 0 for annotation in image.annotations):
            raise InputError(f"{listing}: a mask of {image.name} is empty")


def _listings(root: Path) -> tuple[dict[str, Path], dict[str, str]]:
    """The file or folder of each split, and why others are left out.

    For each split, ours comes first; then CVAT's; then a folder, as Roboflow's or Ultralytics'; then a table.
    """
    entries = sorted(root.iterdir())
    files = [path for path in entries if path.is_file() and _role(path) and path.stem.lower() != "default"]
    folders = [path for path in (*entries, *sorted(root.glob("images/*"))) if path.is_dir() and _role(path)]
    ours = [path for path in files if path.suffix.lower() == ".json"]
    table_suffixes = set(tables.SUFFIXES) - {".txt"}  # YOLO's train.txt only lists photos
    kinds = [
        ours,
        sorted(root.glob("annotations/instances_*.json")),
        [path for path in folders if coco_files(path) or has_sidecars(path)],
        [path for path in files if path.suffix.lower() in table_suffixes],
    ]
    listings: dict[str, Path] = {}
    left_out = {}
    for kind in kinds:
        taken = dict(listings)
        for path in kind:
            role = _role(path)
            if not role and not ours:
                raise InputError(f"{path}: name it after train, val or test")
            if not role:
                left_out[str(path)] = "it is not named after train, val or test"
            elif role in taken:
                left_out[str(path)] = f"{taken[role].name} is the {role} set"
            elif listings.setdefault(role, path) != path:
                raise InputError(
                    f"{listings[role]} and {path} are both the {role} set; merge them, or keep one"
                )
    return listings, left_out


def _role(listing: Path) -> str | None:
    """The split that a file or folder is named after. CVAT names a YOLO folder `obj_train_data`."""
    name = re.sub(r"^obj_(.+)_data$", r"\1", listing.name) if listing.is_dir() else subset_of(listing)
    return name if is_test(name) else _ROLES.get(name.lower())


def photos_of(coco: CocoFile) -> list[Photo]:
    return [Photo(locate_photo(coco, image), image) for image in coco.images.values()]


def files_of(photos: Sequence[Photo]) -> list[Path]:
    return [photo.source for photo in photos if isinstance(photo.source, Path)]


def copies_among(photos: Sequence[Photo]) -> list[list[Photo]]:
    """The photos in groups, each of one original: its augmented copies, and equal files."""
    keys = iter(originals(files_of(photos), by_content=True))
    groups: dict[str | int, list[Photo]] = {}
    for position, photo in enumerate(photos):
        key = next(keys) if isinstance(photo.source, Path) else position
        groups.setdefault(key, []).append(photo)
    return list(groups.values())


def pixel_hash(image: Image) -> bytes:
    return hashlib.sha256(image.data).digest()


def check_photos(splits: Mapping[str, list[Photo]]) -> dict[bytes, str]:
    """Check sizes, and that no photo has two roles. Returns each scored photo's split, by pixel hash."""
    owners: dict[bytes, str] = {}
    listed = [(name, photo) for name, photos in splits.items() for photo in photos]
    for name, photo in track(listed, "Checking photos"):
        image = photo.read()
        _check_size(photo, image)
        owner = owners.setdefault(pixel_hash(image), name)
        if _must_differ(owner, name):
            raise InputError(f"{photo.source} is in both {owner} and {name}; a photo may serve only one")
    _check_copies(splits)
    return {content: name for content, name in owners.items() if name != TRAIN}


def _check_size(photo: Photo, image: Image) -> None:
    height, width = photo.truth.size
    if image.shape[:2] == (height, width):
        return
    raise InputError(
        f"{photo.source} is {image.shape[1]}x{image.shape[0]} but is annotated as {width}x{height}"
    )


def _check_copies(splits: Mapping[str, list[Photo]]) -> None:
    listed = [(name, path) for name, photos in splits.items() for path in files_of(photos)]
    first: dict[str, tuple[str, Path]] = {}
    for (name, path), original in zip(listed, originals([path for _, path in listed])):
        owner, twin = first.setdefault(original, (name, path))
        if _must_differ(owner, name):
            raise InputError(
                f"{twin} in {owner} and {path} in {name} are named as copies of one photo; "
                "keep all its copies in one set, or rename them if they are different photos"
            )


def _must_differ(first: str, second: str) -> bool:
    """Only test sets may share a photo."""
    return first != second and not (is_test(first) and is_test(second))
