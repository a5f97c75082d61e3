"""What the model found in a job, before any decision. `predict` writes it, and `review` reads it."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, unquote_to_bytes

from pydantic import TypeAdapter, ValidationError

from plankexp._utils.files import atomic, digest_file, read_small
from plankexp.data.images import reading
from plankexp.data.images.bit_depth import Camera
from plankexp.data.images.scans import Scan, open_scan
from plankexp.data.taxonomy import Taxon
from plankexp.ecology.conditions import ImageConditions
from plankexp.errors import InputError
from plankexp.instances import Instance, Instances
from plankexp.review.outlines import Outline, OutlineIndex

JOB = ".job.json"
DIGEST_LENGTH = 16  # hexadecimal digits of SHA-256


@dataclass(frozen=True)
class Guess:
    """What a model says of an object. The fields are those of `Instance`, and `label` indexes `Job.taxa`."""

    score: float
    label: int
    confidence: float
    debris: float

    @classmethod
    def of(cls, item: Instance) -> "Guess":
        return cls(float(item.score), int(item.label), float(item.confidence), float(item.debris))

    def applied_to(self, item: Instance) -> Instance:
        return Instance(item.x, item.y, item.mask, self.score, self.label, self.confidence, self.debris)


@dataclass(frozen=True)
class Found:
    """An object that the model outlined, whether it is counted or not."""

    outline: Outline
    guess: Guess

    def instance(self) -> Instance:
        return self.guess.applied_to(self.outline.instance())


@dataclass(frozen=True)
class Location:
    """Where an input file lies. No way starts at the root, because people share the folder of results.

    They are quoted as in an address, because a file's name need not be Unicode.
    """

    from_results: str
    from_home: str = (
        ""  # if the file lies in the user's home folder. It serves if the results are moved alone
    )

    @classmethod
    def of(cls, path: Path | str, folder: Path) -> "Location":
        file = Path(path).parent.resolve() / Path(path).name
        from_results = file
        with suppress(ValueError):  # on Windows, no path leads to another drive
            from_results = Path(os.path.relpath(file, folder.resolve()))
        home = Path.home().resolve()
        from_home = _quoted(file.relative_to(home)) if file.is_relative_to(home) else ""
        return cls(_quoted(from_results), from_home)

    def path(self, folder: Path) -> Path:
        nearby = Path(os.path.normpath(folder.resolve() / _unquoted(self.from_results)))
        if self.from_home and not nearby.exists():
            return Path.home() / _unquoted(self.from_home)
        return nearby


def _quoted(path: Path) -> str:
    return quote(os.fsencode(path.as_posix()))


def _unquoted(way: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(way)))


@dataclass(frozen=True, eq=False)
class Photo:
    name: str  # as in the tables
    digest: str  # of its file. Decisions name a photo by it, so they hold even if the file is renamed
    location: Location
    size: tuple[int, int]  # height, width
    conditions: ImageConditions
    warnings: tuple[str, ...]
    found: tuple[Found, ...]

    @classmethod
    def of(
        cls,
        name: str,
        path: Path,
        folder: Path,
        found: Instances,
        conditions: ImageConditions,
        warnings: tuple[str, ...] = (),
    ) -> "Photo":
        """`found` holds every outlined object, and `folder` is that of the results."""
        digest = photo_digest(path)
        objects = [Found(Outline.of(item, digest, found.size), Guess.of(item)) for item in found]
        by_id: dict[str, Found] = {}
        for one in objects:
            by_id.setdefault(one.outline.id, one)  # of two with the very same pixels, the first stays
        location = Location.of(path, folder)
        return cls(name, digest, location, found.size, conditions, warnings, tuple(by_id.values()))

    def outline(self, item: Instance) -> Outline:
        return Outline.of(item, self.digest, self.size)

    @cached_property
    def found_by_id(self) -> dict[str, Found]:
        return {one.outline.id: one for one in self.found}

    @cached_property
    def index(self) -> OutlineIndex:
        """Of the outlines in `found`."""
        return OutlineIndex([one.outline for one in self.found])


@dataclass(frozen=True)
class Prediction:
    """What `predict` said of a job's objects. Learning from the review always starts from this."""

    model: Location | str
    taxa: tuple[Taxon, ...]
    threshold: float
    guesses: dict[str, Guess]  # by the id of the outline


@dataclass(frozen=True, eq=False)
class Job:
    folder: Path  # of the results
    model: Location | str  # a file, or the name of a ready model
    taxa: tuple[Taxon, ...]  # the model's classes
    threshold: float  # the score from which an object is counted
    camera: Camera | None
    photos: tuple[Photo, ...]
    options: dict[str, Any] = field(default_factory=dict)  # what else is needed to write the results again
    before_learning: Prediction | None = None
    format: Literal[1] = 1

    @classmethod
    def load(cls, folder: Path) -> "Job":
        path = folder / JOB
        if not path.is_file():
            raise InputError(f"{folder} holds nothing to review; run `plankexp predict` with --out {folder}")
        try:
            stored = _STORED_JOB.validate_json(read_small(path))
        except ValidationError as error:
            message = f"{path} is damaged, or from another release; run `plankexp predict` again"
            raise InputError(message) from error
        return replace(stored, folder=folder)

    def write(self) -> None:
        with atomic(self.folder / JOB) as scratch:
            scratch.write_bytes(self._stored())

    def _stored(self) -> bytes:
        return _STORED_JOB.dump_json(replace(self, folder=Path()))

    @cached_property
    def digest(self) -> str:
        """Of all that it holds."""
        return hashlib.sha256(self._stored()).hexdigest()

    @property
    def model_source(self) -> Path | str:
        """What `Predictor.load` takes."""
        return self.model if isinstance(self.model, str) else self.model.path(self.folder)

    @cached_property
    def photo_by_digest(self) -> dict[str, Photo]:
        return {photo.digest: photo for photo in self.photos}

    @cached_property
    def prediction(self) -> Prediction:
        if self.before_learning:
            return self.before_learning
        guesses = {one.outline.id: one.guess for photo in self.photos for one in photo.found}
        return Prediction(self.model, self.taxa, self.threshold, guesses)

    @contextmanager
    def open(self, photo: Photo) -> Iterator[Scan]:
        """The pixels that the model saw."""
        path = photo.location.path(self.folder)
        if not path.is_file():
            raise InputError(f"{photo.name} is not at {path}; put it back, or run `plankexp predict` again")
        if photo_digest(path) != photo.digest:
            raise InputError(f"{path} has changed since it was counted; run `plankexp predict` again")
        with open_scan(path, self.camera) as scan:
            yield scan

    def renamed(
        self, model: Path, taxa: tuple[Taxon, ...], threshold: float, guesses: Mapping[str, Guess]
    ) -> "Job":
        """The same outlines as another model names them. `guesses` has every outline's id."""
        learnt = Prediction(Location.of(model, self.folder), taxa, threshold, dict(guesses))
        return replace(self._following(learnt), before_learning=self.prediction)

    def as_predicted(self) -> "Job":
        """The job without what was learnt from its review."""
        return replace(self._following(self.prediction), before_learning=None)

    def _following(self, said: Prediction) -> "Job":
        photos = []
        for photo in self.photos:
            found = tuple(Found(one.outline, said.guesses[one.outline.id]) for one in photo.found)
            photos.append(replace(photo, found=found))
        return replace(self, model=said.model, taxa=said.taxa, threshold=said.threshold, photos=tuple(photos))


def photo_digest(path: Path) -> str:
    with reading(path):
        return digest_file(path)[:DIGEST_LENGTH]


_STORED_JOB = TypeAdapter(Job)
