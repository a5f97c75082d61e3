"""What a folder holds: its pictures, and every other entry with the reason why it is left."""

import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pi_heif
from PIL import Image as Pillow

from plankexp.data.images import tiff
from plankexp.data.layout import REVIEWED_CROPS


def _suffixes(names: str) -> tuple[str, ...]:
    return tuple(f".{name}" for name in names.split())


PICTURES = _suffixes(
    "png jpg jpeg jpe jfif tif tiff btf bmp webp gif heic heif hif avif jp2 j2k jpf pbm pgm ppm pnm"
)
NO_PICTURES = _suffixes(
    "txt csv tsv json jsonl xml yaml yml toml ini cfg log md rtf html htm css js py r ipynb sh bat"
    " xls xlsx ods doc docx odt db xmp aae thm lnk url md5 sha256 safetensors"
)
RAW = "it is a camera's raw file; export it as TIFF"
OTHER_FORMAT = "plankexp does not read this format; export it as TIFF or PNG"
# Files that may hold pictures which plankexp does not read, by the reason that the user is given.
UNREAD = {
    "it is a video; save its frames as images": _suffixes(
        "avi mp4 m4v mov mkv webm mpg mpeg mts m2ts wmv flv 3gp seq cine"
    ),
    RAW: _suffixes("raw dng cr2 cr3 crw nef nrw arw srf sr2 orf rw2 raf pef srw x3f 3fr iiq"),
    "it is an archive; unpack it": _suffixes("zip tar gz tgz bz2 xz zst 7z rar"),
    OTHER_FORMAT: _suffixes(
        "czi nd2 lif lsm oib oif oir vsi zvi ims svs ndpi dcm fits psd xcf jxl jxr exr tga svg eps h5 npy npz"
    ),
}
HIDDEN = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "GIF", "AVIF", "JPEG2000", "PPM")  # by Pillow's names
HEAD_BYTES = 2**18  # read from a file whose name does not say what it is
NO_PICTURE = "it is not a picture"


class LeftOut(NamedTuple):
    path: Path
    reason: str  # a clause, such as "it is a video; save its frames as images"
    may_hold_picture: bool  # if so, a count of the folder may be wrong without it

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


@dataclass
class Survey:
    pictures: list[Path] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    @property
    def hint(self) -> str:
        """For the end of an error that no picture was found: the first entry that may hold some."""
        for entry in self.left_out:
            if entry.may_hold_picture:
                return f"; {entry}"
        return ""


def survey_folder(folder: Path) -> Survey:
    """Every entry of `folder` at any depth, in a fixed order. No picture is decoded.

    Links are followed. What can be reached in several ways is listed once, by a path without a link if it
    has one. Given a file, it surveys that file alone.
    """
    walk = _Walk(folder)
    walk.run()
    walk.survey.left_out = _with_exports_noted(walk.survey)
    walk.survey.pictures.sort(key=lambda path: path.parts)
    walk.survey.left_out.sort(key=lambda entry: entry.path.parts)
    return walk.survey


def _with_exports_noted(survey: Survey) -> list[LeftOut]:
    """No picture is lacking where `a.cr2` lies beside `a.jpg`, or `a.czi` beside its export."""
    if not any(entry.reason in (RAW, OTHER_FORMAT) for entry in survey.left_out):
        return survey.left_out
    exported = {(path.parent, path.stem.casefold()) for path in survey.pictures}
    entries = []
    for entry in survey.left_out:
        place = (entry.path.parent, entry.path.stem.casefold())
        if entry.reason in (RAW, OTHER_FORMAT) and place in exported:
            entries.append(
                LeftOut(entry.path, "the picture of the same name is read", may_hold_picture=False)
            )
        else:
            entries.append(entry)
    return entries


class _Walk:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.survey = Survey()
        self.seen: dict[str, Path] = {}  # by the path with its links resolved
        self.waiting: deque[tuple[Path, str]] = deque()  # folders at the front, links at the back

    def run(self) -> None:
        real_root = os.path.realpath(self.root)
        self.waiting.append((self.root, real_root))
        while self.waiting:
            path, real = self.waiting.popleft()
            if real != real_root and Path(real_root).is_relative_to(real):
                self._leave(path, "it is a link to a folder above this one", may_hold_picture=False)
            elif self._is_new(path, real):
                try:
                    self._visit(path, real)
                except OSError as error:
                    self._leave(path, f"it cannot be read ({error.strerror})", may_hold_picture=True)

    def _visit(self, path: Path, real: str) -> None:
        if path.is_dir():
            self._list(path, real)
        elif path.is_file():
            self._add_file(path)
        elif path.exists():
            self._leave(path, "it is not an ordinary file", may_hold_picture=False)
        elif not path.is_symlink():
            self._leave(path, "there is no such file or folder", may_hold_picture=True)
        elif path.name.lower().endswith(PICTURES):
            self.survey.pictures.append(path)  # whoever reads it reports that it is missing
        else:
            self._leave(path, "it is a link to nothing", not path.name.lower().endswith(NO_PICTURES))

    def _list(self, folder: Path, real_folder: str) -> None:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            path = folder / entry.name
            real = real_folder + os.sep + entry.name
            if entry.name.startswith(HIDDEN):
                self._leave(path, "it is hidden", may_hold_picture=False)
            elif entry.name == REVIEWED_CROPS:
                self._leave(path, "it holds the crops of a review", may_hold_picture=False)
            elif entry.is_symlink():
                self.waiting.append((path, os.path.realpath(path)))
            elif not entry.is_file():
                self.waiting.appendleft((path, real))
            elif self._is_new(path, real):
                self._add_file(path)

    def _is_new(self, path: Path, real: str) -> bool:
        if real in self.seen:
            self._leave(path, f"it is the same as {self.seen[real]}", may_hold_picture=False)
            return False
        self.seen[real] = path
        return True

    def _add_file(self, path: Path) -> None:
        left = _why_left(path)
        if left:
            self.survey.left_out.append(left)
        else:
            self.survey.pictures.append(path)

    def _leave(self, path: Path, reason: str, may_hold_picture: bool) -> None:
        self.survey.left_out.append(LeftOut(path, reason, may_hold_picture))


def _why_left(path: Path) -> LeftOut | None:
    """Why a file is left out, or None for a picture. It is opened only if its name does not tell."""
    name = path.name.lower()
    if name.endswith(PICTURES):
        return None
    if name.endswith(NO_PICTURES):
        return LeftOut(path, NO_PICTURE, may_hold_picture=False)
    for reason, suffixes in UNREAD.items():
        if name.endswith(suffixes):
            return LeftOut(path, reason, may_hold_picture=True)
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError as error:
        return LeftOut(path, f"it cannot be read ({error.strerror})", may_hold_picture=True)
    if head.startswith(tiff.MAGIC) or is_heic(head) or _pillow_knows(path):
        return None
    if head.startswith(b"%PDF") and b"/Image" in head:
        return LeftOut(path, "it is a PDF with pictures; export them as TIFF or PNG", may_hold_picture=True)
    if head.startswith(b"%PDF") or b"\0" not in head:  # text has no zero byte
        return LeftOut(path, NO_PICTURE, may_hold_picture=False)
    return LeftOut(path, "plankexp does not know this kind of file", may_hold_picture=True)


def is_heic(content: bytes) -> bool:
    return pi_heif.get_file_mimetype(content).startswith("image/hei")


def is_avif(content: bytes) -> bool:
    return content[4:12] in (b"ftypavif", b"ftypavis")


def _pillow_knows(path: Path) -> bool:
    try:
        with Pillow.open(path, formats=FORMATS):
            return True
    except Pillow.DecompressionBombError:  # a picture beyond Pillow's limit, which is lower than ours
        return True
    except (OSError, ValueError):
        return False
