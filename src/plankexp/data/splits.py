"""A dataset's annotated photos, in the layouts that annotation tools export, checked and kept apart."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from plankexp.data import rle
from plankexp.data.coco import CocoFile, CocoImage, read_coco
from plankexp.data.depth import Camera
from plankexp.data.images import Image, as_image, list_images
from plankexp.data.sidecars import FOLDERS, read_sidecars
from plankexp.errors import InputError
from plankexp.progress import track

TRAIN, VALIDATION = "train", "val"
_ROLES = {"train": TRAIN, "default": TRAIN, "val": VALIDATION, "valid": VALIDATION, "validation": VALIDATION}


@dataclass(frozen=True)
class Photo:
    """A community image and its true outlines. One from a file is read anew each time, as scans are large."""

    source: Path | Image
    truth: CocoImage
    camera: Camera | None = None

    def read(self) -> Image:
        return as_image(self.source, self.camera)


def is_test(split: str) -> bool:
    return split.lower().startswith("test")


def read_truth(path: Path, boxes: bool = False) -> CocoFile:
    """A COCO file, or a folder with one of those or with an annotation file for each image."""
    if not path.is_dir():
        return read_coco(path, boxes=boxes)
    listings = [*path.glob("[!.]*.coco.json"), *path.glob("annotations/instances*.json")]
    if len(listings) > 1:
        raise InputError(f"{path} holds both {listings[0].name} and {listings[1].name}; keep one")
    return read_coco(listings[0], boxes=boxes) if listings else read_sidecars(path)


def read_splits(root: Path) -> dict[str, CocoFile]:
    """By `TRAIN`, `VALIDATION`, or a test set's own name. Every image gets its `path`."""
    splits: dict[str, CocoFile] = {}
    for name, path in _listings(root):
        role = name if is_test(name) else _ROLES.get(name.lower())
        if role and role not in splits and (path.is_file() or list_images(path)):
            splits[role] = coco = read_truth(path)
            if not coco.images:
                raise InputError(f"{path} lists no images")
            for image in coco.images.values():
                image.path = locate_photo(coco, image)
                if any(rle.area(annotation.mask) == 0 for annotation in image.annotations):
                    raise InputError(f"{path}: a mask of {image.name} is empty")
    return splits


def _listings(root: Path) -> Iterator[tuple[str, Path]]:
    """Ours first, then CVAT's, a folder for each split as Roboflow's, and Ultralytics'."""
    entries = sorted(root.iterdir())
    yield from ((path.stem, path) for path in entries if path.suffix.lower() == ".json")
    for path in sorted(root.glob("annotations/instances_*.json")):
        yield _subset(path), path
    yield from ((path.name, path) for path in entries if path.is_dir())
    for path in sorted(root.glob("images/*/")):
        if any((root / folder / path.name).is_dir() for folder in FOLDERS):
            yield path.name, path


def _subset(listing: Path) -> str:
    return re.sub("^instances_", "", listing.stem)


def locate_photo(coco: CocoFile, image: CocoImage) -> Path:
    if image.path:
        return image.path
    listing = coco.files[0]
    base = listing.parent.parent if listing.parent.name == "annotations" else listing.parent
    folders = [
        base / "images" / _subset(listing),
        base / "images",
        base / "Images",
        base / _subset(listing),
        base,
    ]
    for folder in folders:
        for form in (
            "NFC",
            "NFD",
        ):  # macOS stores accents and Japanese voicing marks apart from their letters
            if (path := folder / normalize(form, image.name)).is_file():  # type: ignore[arg-type]
                return path
    raise InputError(f"{listing} lists {image.name}, which is not in {folders[1]}")


def photos_of(coco: CocoFile) -> list[Photo]:
    return [Photo(locate_photo(coco, image), image) for image in coco.images.values()]


def files_of(photos: Sequence[Photo]) -> list[Path]:
    return [photo.source for photo in photos if isinstance(photo.source, Path)]


def pixel_hash(image: Image) -> bytes:
    return hashlib.sha256(image.data).digest()


def check_photos(splits: Mapping[str, list[Photo]]) -> dict[bytes, str]:
    """Check sizes, and that no photo has two roles. Returns each scored photo's split, by pixel hash."""
    owners: dict[bytes, str] = {}
    listed = [(name, photo) for name, photos in splits.items() for photo in photos]
    for name, photo in track(listed, "Checking photos"):
        image, (height, width) = photo.read(), photo.truth.size
        if image.shape[:2] != (height, width):
            advice = "; if they were drawn on the photo as stored, remove its orientation tag"
            raise InputError(
                f"{photo.source} is {image.shape[1]}x{image.shape[0]} but is annotated as {width}x{height}"
                + advice * (image.shape[:2] == (width, height))
            )
        owner = owners.setdefault(pixel_hash(image), name)
        if owner != name and not (is_test(owner) and is_test(name)):
            raise InputError(f"{photo.source} is in both {owner} and {name}; a photo may serve only one")
    return {content: name for content, name in owners.items() if name != TRAIN}
