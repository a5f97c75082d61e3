"""A folder of photos that each have an annotation file. Every file in it is used, or named with a reason."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from plankexp._utils.files import read_small
from plankexp.data.annotations.coco import CocoFile, CocoImage
from plankexp.data.annotations.orientation import has_stored_size
from plankexp.data.annotations.readers import imagej, labelme, mark_tables, tables, xml_files, yolo
from plankexp.data.annotations.readers.collector import Mark, MarkCollector, NoLabels, OtherSize
from plankexp.data.annotations.readers.label_images import read_label_image
from plankexp.data.annotations.readers.photos import (
    MASK_ENDINGS,
    PhotoFinder,
    blank_image,
    is_unnamed,
    photo_stems,
)
from plankexp.data.images.folders import HIDDEN, survey_folder
from plankexp.data.spreadsheets import caseless
from plankexp.errors import InputError

LABEL_FOLDERS = ("labels", "masks", "annotations")  # that stand beside `images`
LABEL_SUFFIXES = (".png", ".tif", ".tiff")
# Where a photo has files of several tools, the first of these kinds is read.
SUFFIXES = ((".json", ".txt", *LABEL_SUFFIXES), (".xml",), (".roi", ".zip"), tables.SUFFIXES)
LISTS = ("classes", "readme", "license", "notes", "train", "val", "test")  # text files that may be empty
NO_ANNOTATION = "it is no photo, and no annotation that plankexp reads"

_PHOTO_FOLDER = re.compile(r"images|jpegimages|obj_.+_data", re.IGNORECASE)
_CELLPOSE_EXTRA = re.compile(r"(.+?)_(cp_output|cp_outlines|outlines|flows|dp|cellprob|seg)(_cp_masks)?")


@dataclass
class FolderContents:
    sidecars: dict[Path, list[Path]] = field(default_factory=dict)  # by photo
    strays: list[Path] = field(default_factory=list)  # annotation files without a photo
    tables: list[Path] = field(default_factory=list)  # that belong to no one photo
    left_out: dict[Path, str] = field(default_factory=dict)


def has_sidecars(folder: Path) -> bool:
    contents = _sort_files(folder)
    if not contents.sidecars:
        return False
    return bool(contents.strays or any(contents.sidecars.values()) or _shared_tables(contents))


def read_sidecars(folder: Path) -> CocoFile:
    contents = _sort_files(folder)
    if contents.strays:
        stray = contents.strays[0]
        raise InputError(f"{stray} annotates no image in {folder}; restore its image, or remove it")
    chosen = {photo: _choose(files, contents) for photo, files in contents.sidecars.items() if files}
    if chosen:
        coco = _read_upright_or_as_stored(folder, list(contents.sidecars), chosen)
    else:
        coco = _only_shared_table(folder, contents)
    left_out = dict.fromkeys(contents.tables, "it is named after no photo") | contents.left_out
    left_out |= dict.fromkeys(contents.sidecars, f"{coco.files[0].name} does not list it")
    used = {*coco.files, *(image.path for image in coco.images.values())}
    coco.left_out |= {str(path): reason for path, reason in left_out.items() if path not in used}
    return coco


def read_lone_file(path: Path, photos: PhotoFinder) -> CocoFile:
    """One photo's XML file or ImageJ selections."""
    stated = xml_files.stated_photo(path) if path.suffix.lower() == ".xml" else ""
    name = photos.name_of(stated, str(path)) if photos.index.find(stated) else photos.name_for_file(path)
    image = photos.image(name)
    collector = MarkCollector([path])
    collector.add(image, _marks(path, image, yolo.YoloClasses()))
    return collector.finish()


def _only_shared_table(folder: Path, contents: FolderContents) -> CocoFile:
    shared = _shared_tables(contents)
    if len(shared) > 1:
        raise InputError(
            f"{folder} holds both {shared[0].files[0].name} and {shared[1].files[0].name}; keep one"
        )
    if not shared:
        advice = "; save Cellpose's masks as PNG" if any(folder.rglob("*_seg.npy")) else ""
        raise InputError(f"{folder} holds no images with annotations that plankexp reads{advice}")
    return shared[0]


def _shared_tables(contents: FolderContents) -> list[CocoFile]:
    """The tables of labels that are named after no photo, and so may cover many."""
    found = []
    for path in contents.tables:
        try:
            found.append(tables.read_label_table(path, PhotoFinder(path)))
        except NoLabels:
            continue
    return found


def _read_upright_or_as_stored(folder: Path, photos: Sequence[Path], chosen: dict[Path, Path]) -> CocoFile:
    """A tool that ignores the orientation tag states a photo's stored size. `read_truth` turns its marks."""
    try:
        return _read_each(folder, photos, chosen, as_stored=False)
    except InputError as error:
        if not isinstance(error.__cause__, OtherSize):
            raise
        return _read_each(folder, photos, chosen, as_stored=True)


def _read_each(folder: Path, photos: Sequence[Path], chosen: dict[Path, Path], as_stored: bool) -> CocoFile:
    files = list(chosen.values())
    texts = [path for path in files if path.suffix.lower() == ".txt" and not _is_text_table(path)]
    classes = (
        yolo.read_classes([texts[0].parent, folder, *folder.parents[:2]]) if texts else yolo.YoloClasses()
    )
    collector = MarkCollector([*files, classes.file] if classes.file else files)
    is_yolo = texts == files
    for photo in photos:
        if photo not in chosen and not is_yolo:  # only YOLO leaves out the file of an empty image
            raise InputError(f"{photo} has no annotation file; give it one, even if empty, or remove it")
        parts = photo.relative_to(folder).parts
        if _PHOTO_FOLDER.fullmatch(parts[0]):
            parts = parts[1:]
        image = blank_image("/".join(parts), photo)
        if as_stored and has_stored_size(photo, image.size[::-1]):
            image.size = image.size[::-1]
        if image.name in collector.images:
            raise InputError(f"{folder} has two photos named {image.name}; rename one")
        collector.add(image, _marks(chosen[photo], image, classes) if photo in chosen else [])
    return collector.finish()


def _marks(path: Path, image: CocoImage, classes: yolo.YoloClasses) -> list[Mark]:
    suffix = path.suffix.lower()
    try:
        if suffix in LABEL_SUFFIXES:
            return read_label_image(path, image.size)
        if suffix == ".json":
            return labelme.read_labelme(path, image.size)
        if suffix == ".xml":
            return xml_files.read_xml(path, image.size)
        if suffix in (".roi", ".zip"):
            return imagej.read_rois(path, image.size)
        if suffix == ".txt" and not _is_text_table(path):
            return yolo.read_yolo(path, image.size, classes)
        if _is_blank(path):
            return []
        table = mark_tables.open_mark_table(path)
        return mark_tables.read_marks(table, table.rows, image)
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error


def _is_text_table(path: Path) -> bool:
    return not _is_blank(path) and not yolo.is_yolo(path) and mark_tables.is_mark_table(path)


def _is_yolo_labels(path: Path) -> bool:
    if path.suffix.lower() != ".txt":
        return False
    if _is_blank(path):
        return not path.stem.lower().startswith(LISTS)
    return yolo.is_yolo(path)


def _is_blank(path: Path) -> bool:
    return not read_small(path).strip(b"\xef\xbb\xbf \t\r\n")


def _is_annotation(path: Path) -> bool:
    """Whether a file holds annotations. Its content decides where other files have the same suffix."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        return labelme.is_labelme(path)
    if suffix == ".xml":
        return xml_files.is_annotation_xml(path)
    if suffix == ".zip":
        return imagej.is_roi_set(path)
    if suffix in tables.SUFFIXES:
        return _is_blank(path) or _is_yolo_labels(path) or mark_tables.is_mark_table(path)
    return True


def _rank(path: Path) -> int | None:
    """The position of its kind in `SUFFIXES`, or None if annotations have no such suffix."""
    for rank, suffixes in enumerate(SUFFIXES):
        if path.suffix.lower() in suffixes:
            return rank
    return None


def _choose(files: Sequence[Path], contents: FolderContents) -> Path:
    """The one file of a photo that is read."""
    sound = [path for path in files if len(files) == 1 or _is_annotation(path)] or files
    best, *others = sorted(sound, key=lambda path: _rank(path) or 0)
    if others and _rank(others[0]) == _rank(best):
        raise InputError(f"{best} and {others[0]} annotate one image; keep one")
    contents.left_out |= {path: "another file annotates its photo" for path in files if path != best}
    return best


def _sort_files(folder: Path) -> FolderContents:
    """The files of the folder and, for Ultralytics' `images/SPLIT`, of its twin `labels/SPLIT`."""
    bases = [folder]
    if folder.parent.name == "images":
        twins = [folder.parent.with_name(name) / folder.name for name in LABEL_FOLDERS]
        bases += [twin for twin in twins if twin.is_dir()]
    contents = FolderContents()
    photos: dict[Path, str] = {}  # the place of each
    others: dict[Path, str] = {}
    for base in bases:
        survey = survey_folder(base)
        for path in survey.pictures:
            relative = path.relative_to(base)
            if base == folder and not _is_label_image(relative):
                photos[path] = _place(relative)
            else:
                others[path] = _place(relative)
        for path, reason, may_hold_picture in survey.left_out:
            if _rank(path) is not None and path.is_file() and not path.name.startswith(HIDDEN):
                others[path] = _place(path.relative_to(base))
            else:
                contents.left_out[path] = reason if may_hold_picture else NO_ANNOTATION

    stems = {caseless(path.stem) for path in photos}
    for path in (*photos, *others, *contents.left_out):
        extra = _CELLPOSE_EXTRA.fullmatch(caseless(path.stem))
        if extra and stems & {extra[1], f"{extra[1]}_img"}:
            photos.pop(path, None)
            others.pop(path, None)
            contents.left_out[path] = "of Cellpose's files, only the masks saved as PNG or TIFF are read"

    contents.sidecars = {photo: [] for photo in photos}
    index = _index(photos)
    for path, place in others.items():
        _assign(path, _photo_of(path, place, index), contents)
    return contents


def _is_label_image(relative: Path) -> bool:
    if any(part.lower() in LABEL_FOLDERS for part in relative.parent.parts):
        return True
    return relative.suffix.lower() in LABEL_SUFFIXES and relative.stem.lower().endswith(MASK_ENDINGS)


def _place(relative: Path) -> str:
    """The folders of a file, without those in which a photo and its annotation file differ."""
    folders = [caseless(part) for part in relative.parent.parts]
    return "/".join(one for one in folders if one not in LABEL_FOLDERS and not _PHOTO_FOLDER.fullmatch(one))


def _index(photos: dict[Path, str]) -> dict[tuple[str, str], list[Path]]:
    """Photos by their place and each form of their name. The empty name gives all of a place."""
    index: dict[tuple[str, str], list[Path]] = {}
    for photo, place in photos.items():
        for name in {caseless(photo.name), caseless(photo.stem), ""}:
            index.setdefault((place, name), []).append(photo)
    return index


def _photo_of(path: Path, place: str, index: dict[tuple[str, str], list[Path]]) -> list[Path]:
    for stem in photo_stems(path):
        for name in (stem, f"{stem}_img"):  # Cellpose pairs a_img.png with a_masks.png
            if name and (place, name) in index:
                return index[place, name]
    neighbours = index.get((place, ""), [])
    return neighbours if is_unnamed(path) and len(neighbours) == 1 else []


def _assign(path: Path, photos: Sequence[Path], contents: FolderContents) -> None:
    suffix = path.suffix.lower()
    if _rank(path) is None:
        contents.left_out[path] = "a label image must be a PNG or a TIFF"
    elif photos and (suffix in (".json", ".txt") or _is_annotation(path)):  # a damaged one must be reported
        if len(photos) > 1:
            raise InputError(f"{path} could annotate {photos[0].name} or {photos[1].name}; keep one of them")
        contents.sidecars[photos[0]].append(path)
    elif suffix in tables.SUFFIXES and not _is_yolo_labels(path):
        contents.tables.append(path)
    elif _is_annotation(path):
        contents.strays.append(path)
    else:
        contents.left_out[path] = NO_ANNOTATION
