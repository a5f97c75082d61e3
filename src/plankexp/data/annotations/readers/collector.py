"""What every reader gives, and how it becomes a `CocoFile`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from plankexp.data.annotations import coco, rle
from plankexp.data.annotations.coco import Annotation, CocoFile, CocoImage
from plankexp.data.annotations.marks import OUTLINE, POINT, Size
from plankexp.data.taxonomy import UNNAMED
from plankexp.errors import InputError


class NoLabels(InputError):
    """The file is sound, but it is about something else."""


class OtherSize(ValueError):
    """The annotations were made for an image of another size."""


class Label(NamedTuple):
    name: str = UNNAMED
    lineage: tuple[tuple[str, str], ...] = ()  # ranks and their names


class Mark(NamedTuple):
    label: Label
    mask: rle.Rle
    kind: str = OUTLINE
    ignored: bool = False  # counts on neither side, as a crowd region


class MarkCollector:
    """Gathers images, and numbers their labels as they come."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = list(files)
        self.images: dict[str, CocoImage] = {}
        self.labels: list[Label] = []
        self.numbers: dict[Label, int] = {}  # by the plainest spelling
        self.left_out: dict[str, str] = {}
        self.objects = 0

    def number(self, label: Label) -> int:
        """The label's number. A name that is typed in several ways is one label, under its first spelling."""
        plain = label._replace(name=plain_name(label.name))
        if plain not in self.numbers:
            self.numbers[plain] = len(self.labels)
            self.labels.append(label._replace(name=normalize("NFC", label.name)))
        return self.numbers[plain]

    def add(self, image: CocoImage, marks: Iterable[Mark] = ()) -> None:
        self.images[image.name] = image
        clicked = set()
        for mark in marks:
            if mark.kind == POINT:
                # ImageJ lists all points again each time that a selection is measured or stored.
                if (mark.label, mark.mask["counts"]) in clicked:
                    self.left_out[f"points of {image.name}"] = "they repeat an earlier point"
                    continue
                clicked.add((mark.label, mark.mask["counts"]))
            self.objects += 1
            if self.objects > coco.MAX_OBJECTS:
                raise InputError(
                    f"{self.files[0]}: its set has more than {coco.MAX_OBJECTS:,} objects; split it"
                )
            label = self.number(mark.label)
            image.annotations.append(Annotation(mark.mask, label, crowd=mark.ignored, kind=mark.kind))

    def finish(self) -> CocoFile:
        categories = [{"name": label.name, **dict(label.lineage)} for label in self.labels or [Label()]]
        return CocoFile(self.images, categories, {}, self.files, self.left_out)


def plain_name(name: str) -> str:
    """A key for comparing labels. It ignores letter case, full-width letters and a full stop at the end."""
    return normalize("NFKC", name).casefold().rstrip(".")


def check_size(stated: Sequence[int], size: Size) -> None:
    if tuple(stated) != size:
        raise OtherSize(f"it is for {stated[1]}x{stated[0]} pixels, but its image has {size[1]}x{size[0]}")
