"""The images of one job, each once and under a name of its own, and all else that its folders hold."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from plankexp._utils.files import digest_file
from plankexp.data.images.folders import LeftOut, survey_folder
from plankexp.data.text import best_reading
from plankexp.errors import InputError


@dataclass
class ImageListing:
    """The input of a job. Paths are absolute, and keep the names of any links that lead to them."""

    images: dict[str, Path]  # by their names in the results; no copies
    folders: list[Path] = field(default_factory=list)  # that were given, and so searched whole
    left_out: dict[str, LeftOut] = field(default_factory=dict)  # by name
    copies: dict[str, tuple[Path, str]] = field(default_factory=dict)  # each one's file and original


def gather_images(paths: Sequence[Path]) -> ImageListing:
    """An image is named by its path inside the folder given. If two names clash, all get more folders."""
    listing = ImageListing({})
    names: dict[Path, str] = {}
    seen: set[str] = set()
    for given in paths:
        if not given.exists():
            raise InputError(f"there is no file or folder {given}")
        path = Path(os.path.abspath(given))  # noqa: PTH100, since `resolve` would lose the names of links
        survey = survey_folder(path)
        if path.is_dir():
            listing.folders.append(path)
            if not survey.pictures and not any(entry.may_hold_picture for entry in survey.left_out):
                raise InputError(f"{given} holds no images")
        for file in survey.pictures:
            real = os.path.realpath(file.parent) + os.sep + file.name
            if real not in seen:
                seen.add(real)
                names[file] = _name_within(path, file)
        for entry in survey.left_out:
            as_given = given / entry.path.relative_to(path)
            listing.left_out[readable(str(as_given))] = entry
    listing.images = _distinct_names(names)
    listing.copies = _find_copies(listing.images)
    for name in listing.copies:
        del listing.images[name]
    return listing


def readable(path: str) -> str:
    """A path that can be written as UTF-8. Archives from Windows leave names in its older encodings."""
    parts = []
    for part in path.split("/"):
        try:
            part.encode()
        except UnicodeEncodeError:
            part = str(best_reading(os.fsencode(part)) or _escaped(part))
        parts.append(part)
    return "/".join(parts)


def _escaped(name: str) -> str:
    return quote(os.fsencode(name))


def _name_within(given: Path, file: Path) -> str:
    return file.name if file == given else file.relative_to(given).as_posix()


def _distinct_names(names: dict[Path, str]) -> dict[str, Path]:
    if len(set(names.values())) < len(names):
        shared = os.path.commonpath(list(names))
        names = {file: file.relative_to(shared).as_posix() for file in names}
    uses = Counter(map(readable, names.values()))
    images = {}
    for file, name in names.items():
        shown = readable(name)
        if shown != name and uses[shown] > 1:  # the same name is there in two encodings
            shown = _escaped(name)
        images[shown] = file
    return images


def _find_copies(images: dict[str, Path]) -> dict[str, tuple[Path, str]]:
    """Of files with the same content, the one with the shortest name is the original."""
    sizes = {}
    for name, path in images.items():
        with suppress(OSError):  # the image's reader reports it
            sizes[name] = path.stat().st_size
    originals: dict[str, str] = {}  # by digest
    copies = {}
    for name in sorted(_sharing_a_size(sizes), key=len):
        with suppress(OSError):
            original = originals.setdefault(digest_file(images[name]), name)
            if original != name:
                copies[name] = (images[name], original)
    return copies


def _sharing_a_size(sizes: dict[str, int]) -> Iterable[str]:
    files_of_size = Counter(sizes.values())
    return (name for name, size in sizes.items() if size and files_of_size[size] > 1)
