"""A dataset's annotated photos, in the layouts that annotation tools export, checked and kept apart."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from plankexp.data import rle
from plankexp.data.coco import CocoFile, CocoImage, read_coco
from plankexp.data.depth import Camera
from plankexp.data.images import Image, as_image, list_images
from plankexp.data.orientation import orientation_of, turn_upright
from plankexp.data.sidecars import has_sidecars, read_sidecars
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
    listings = _coco_files(path) if path.is_dir() else [path]
    if len(listings) > 1:
        raise InputError(f"{path} holds both {listings[0].name} and {listings[1].name}; keep one")
    coco = read_coco(listings[0], boxes=boxes) if listings else read_sidecars(path)
    for image in coco.images.values() if coco.info.get("ignore_orientation") and not boxes else ():
        turn_upright(image, orientation_of(locate_photo(coco, image)))
    return coco


def _coco_files(folder: Path) -> list[Path]:
    return [*folder.glob("[!.]*.coco.json"), *folder.glob("annotations/instances*.json")]


def read_splits(root: Path) -> dict[str, CocoFile]:
    """By `TRAIN`, `VALIDATION`, or a test set's own name. Every image gets its `path`."""
    splits: dict[str, CocoFile] = {}
    for role, path in _listings(root).items():
        splits[role] = coco = read_truth(path)
        if not coco.images:
            raise InputError(f"{path} lists no images")
        for image in coco.images.values():
            image.path = locate_photo(coco, image)
            if any(rle.area(annotation.mask) == 0 for annotation in image.annotations):
                raise InputError(f"{path}: a mask of {image.name} is empty")
    return splits


def _listings(root: Path) -> dict[str, Path]:
    """Ours; else CVAT's; else a folder for each split, as Roboflow's or Ultralytics'."""
    entries = sorted(root.iterdir())
    ours = [path for path in entries if re.fullmatch(r"(train|val|test.*)\.json", path.name.lower())]
    folders = [path for path in (*entries, *sorted(root.glob("images/*"))) if path.is_dir() and _role(path)]
    annotated = (path for path in folders if _coco_files(path) or (list_images(path) and has_sidecars(path)))
    listings: dict[str, Path] = {}
    for path in ours or sorted(root.glob("annotations/instances_*.json")) or annotated:
        if not (role := _role(path)):
            raise InputError(f"{path}: name it after train, val or test")
        if listings.setdefault(role, path) != path:
            raise InputError(f"{listings[role]} and {path} are both the {role} set; merge them, or keep one")
    return listings


def _role(listing: Path) -> str | None:
    name = listing.name if listing.is_dir() else _subset(listing)
    return name if is_test(name) else _ROLES.get(name.lower())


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
            advice = "; if they were drawn on the photo as stored, see ignore_orientation"
            raise InputError(
                f"{photo.source} is {image.shape[1]}x{image.shape[0]} but is annotated as {width}x{height}"
                + advice * (image.shape[:2] == (width, height))
            )
        owner = owners.setdefault(pixel_hash(image), name)
        if owner != name and not (is_test(owner) and is_test(name)):
            raise InputError(f"{photo.source} is in both {owner} and {name}; a photo may serve only one")
    return {content: name for content, name in owners.items() if name != TRAIN}
