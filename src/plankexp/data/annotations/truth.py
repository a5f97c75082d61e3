"""The one way to read a truth, whatever tool it came from."""

import re
from pathlib import Path

from plankexp.data.annotations.coco import CocoFile, CocoImage
from plankexp.data.annotations.coco_reading import read_coco
from plankexp.data.annotations.orientation import has_stored_size, orientation_of, turn_upright
from plankexp.data.annotations.readers import tables
from plankexp.data.annotations.readers.photo_names import find_photo, photo_folders
from plankexp.data.annotations.readers.photos import PhotoFinder
from plankexp.data.annotations.readers.sidecars import NO_ANNOTATION, read_lone_file, read_sidecars
from plankexp.data.images.folders import survey_folder
from plankexp.data.taxonomy import UNNAMED
from plankexp.errors import InputError

LONE_SUFFIXES = (".xml", ".roi", ".zip")

# LabelMe's reserved labels, which converters carry into other formats.
_IGNORE = re.compile(r"_*ignored?_*", re.IGNORECASE)
_BACKGROUND = re.compile(r"_*background_*", re.IGNORECASE)


def states_no_sizes(path: Path) -> bool:
    """Whether a truth needs its photos, or predictions for them, to be read."""
    return path.suffix.lower() in (*tables.SUFFIXES, *LONE_SUFFIXES) and not path.is_dir()


def read_truth(path: Path, boxes: bool = False, predicted: CocoFile | None = None) -> CocoFile:
    """A COCO file, a table, one photo's annotation file, or a folder of any of these with the photos.

    The images of `predicted` stand in for the photos of a truth that `states_no_sizes`. For `boxes`, see
    `Annotation.box`.
    """
    if path.is_dir():
        coco = _read_folder(path, boxes)
    elif path.suffix.lower() in tables.SUFFIXES:
        coco = tables.read_label_table(path, PhotoFinder(path, predicted))
    elif path.suffix.lower() in LONE_SUFFIXES:
        coco = read_lone_file(path, PhotoFinder(path, predicted))
    else:
        coco = read_coco(path, boxes=boxes)
    if not boxes and _is_drawn_as_stored(coco):
        for image in coco.images.values():
            turn_upright(image, orientation_of(locate_photo(coco, image)))
    _apply_reserved_labels(coco)
    return coco


def _is_drawn_as_stored(coco: CocoFile) -> bool:
    """Whether its tool ignored the photos' orientation tags. One photo with its stored size shows that."""
    if coco.info.get("ignore_orientation"):
        return True
    for image in coco.images.values():
        photo = image.path or find_photo(coco.files[0], image.name)
        if photo and has_stored_size(photo, image.size):
            return True
    return False


def coco_files(folder: Path) -> list[Path]:
    return [*folder.glob("[!.]*.coco.json"), *folder.glob("annotations/instances*.json")]


def _read_folder(folder: Path, boxes: bool) -> CocoFile:
    listings = coco_files(folder)
    if not listings:
        return read_sidecars(folder)
    if len(listings) > 1:
        raise InputError(f"{folder} holds both {listings[0].name} and {listings[1].name}; keep one")
    coco = read_coco(listings[0], boxes=boxes)
    used = {listings[0], *(find_photo(listings[0], image.name) for image in coco.images.values())}
    survey = survey_folder(folder)
    left_out = dict.fromkeys(survey.pictures, f"{listings[0].name} does not list it")
    left_out |= dict.fromkeys((entry.path for entry in survey.left_out), NO_ANNOTATION)
    coco.left_out |= {str(path): reason for path, reason in left_out.items() if path not in used}
    return coco


def _apply_reserved_labels(coco: CocoFile) -> None:
    """An `__ignore__` shape is a crowd region, and a `_background_` shape is water. Neither is a taxon."""
    names = [str(category["name"]) for category in coco.categories]
    ignored = {label for label, name in enumerate(names) if _IGNORE.fullmatch(name)}
    water = {label for label, name in enumerate(names) if _BACKGROUND.fullmatch(name)}
    if not ignored and not water:
        return
    taxa = [label for label in range(len(names)) if label not in ignored | water]
    renumbered = {label: position for position, label in enumerate(taxa)}
    coco.categories = [coco.categories[label] for label in taxa] or [{"name": UNNAMED}]
    for image in coco.images.values():
        image.annotations = [
            one._replace(label=renumbered.get(one.label, 0), crowd=one.crowd or one.label in ignored)
            for one in image.annotations
            if one.label not in water
        ]
        if image.counts is not None:
            image.counts = {renumbered[label]: n for label, n in image.counts.items() if label in renumbered}


def locate_photo(coco: CocoFile, image: CocoImage) -> Path:
    listing = coco.files[0]
    path = image.path or find_photo(listing, image.name)
    if path:
        return path
    raise InputError(f"{listing} lists {image.name}, which is not in {photo_folders(listing)[1]}")
