"""The namer's features of a job's objects. They take some milliseconds each, so they are kept on disk."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version

import numpy as np

from plankexp._utils.files import atomic, digest
from plankexp._utils.typing import Array
from plankexp.inference.predictor import Predictor
from plankexp.instances import READING_BAND
from plankexp.naming.features import feature_count, features_of
from plankexp.naming.views import Patch
from plankexp.review.job import Job, Photo
from plankexp.review.outlines import Outline

FOLDER = ".review/features"


class FeatureStore:
    """A file for each photo. Its name is a digest of all that decides its content."""

    def __init__(self, job: Job, predictor: Predictor) -> None:
        self.job = job
        self.predictor = predictor
        self.folder = job.folder / FOLDER
        self._added: dict[str, Array] = {}  # by the id of the outline
        weights = predictor.network.backbone.state_dict().values()
        # The file's digest would not do, since a model that has learnt from a review keeps its backbone.
        self.identity = digest([version("plankexp"), [tensor.double().sum().item() for tensor in weights]])

    def of_found(self, photo: Photo) -> Array:
        """(objects, features), for `photo.found`."""
        path = self.folder / self._file_name(photo)
        with suppress(OSError, ValueError, EOFError):  # a missing or damaged file is made again
            return np.load(path).astype(np.float32)
        features = self._computed(photo, [one.outline for one in photo.found])
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.save(file, features.astype(np.float16))
        return features

    def of_added(self, photo: Photo, outlines: Sequence[Outline]) -> Array:
        """For outlines that a person made. They are few, and are kept in memory only."""
        new = [outline for outline in outlines if outline.id not in self._added]
        for outline, features in zip(new, self._computed(photo, new), strict=True):
            self._added[outline.id] = features
        return np.stack([self._added[outline.id] for outline in outlines])

    def _computed(self, photo: Photo, outlines: Sequence[Outline]) -> Array:
        """They are rounded as they would be stored."""
        backbone = self.predictor.network.backbone
        zoom = self.predictor.tiling(photo.conditions.um_per_px).tile / self.predictor.card.tiling.tile
        places = [(outline.box[1] // READING_BAND, outline.box[0]) for outline in outlines]
        order = sorted(range(len(outlines)), key=places.__getitem__)  # so that a scan is decoded about once
        features = np.zeros((len(outlines), feature_count(backbone)), np.float16)
        if outlines:
            with self.job.open(photo) as scan:
                patches = (Patch.of(scan, outlines[index].instance(), zoom) for index in order)
                features[order] = features_of(backbone, patches)
        return features.astype(np.float32)

    def delete_unused(self) -> None:
        used = {self._file_name(photo) for photo in self.job.photos}
        for path in self.folder.glob("*.npy"):
            if path.name not in used:
                path.unlink(missing_ok=True)

    def _file_name(self, photo: Photo) -> str:
        conditions = [photo.conditions.um_per_px, float(photo.conditions.white.level)]
        return f"{digest([self.identity, conditions, list(photo.found_by_id)])}.npy"
