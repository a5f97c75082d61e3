"""Each of a job's objects as a point among its look-alikes, together with what `predict` said of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from plankexp._utils.typing import Array
from plankexp.naming.correcting import local_embedding
from plankexp.naming.corrections import Beliefs
from plankexp.naming.fitting import LANDMARKS
from plankexp.naming.namer import Embedding, Namer
from plankexp.review.features import FeatureStore
from plankexp.review.job import Job

LEAST_WEIGHT = 0.01
FEWEST_SAMPLED = 100

Progress = Callable[[int, int], object]  # is told how many objects are done, and how many there are


@dataclass(frozen=True)
class Descriptions:
    embedding: Embedding
    rows: dict[str, int]  # by the id of the outline
    points: Array  # (objects, components)
    beliefs: Beliefs

    @classmethod
    def of(cls, job: Job, store: FeatureStore, namer: Namer | None, progress: Progress) -> "Descriptions":
        """The job must have an object. Only one photo's features are in memory at a time."""
        embedding = local_embedding(_sampled_features(job, store, progress))
        prediction = job.prediction
        ids = []
        points = []
        beliefs = []
        for photo in job.photos:
            features = store.of_found(photo)
            guesses = [prediction.guesses[key] for key in photo.found_by_id]
            ids += list(photo.found_by_id)
            points.append(embedding.project(features))
            beliefs.append(Beliefs.of(guesses, features, namer, len(prediction.taxa)))
        store.delete_unused()
        rows = {key: row for row, key in enumerate(ids)}
        return cls(embedding, rows, np.concatenate(points), Beliefs.joined(beliefs))


def _sampled_features(job: Job, store: FeatureStore, progress: Progress) -> Array:
    """Of a sample of the objects. A likely animal is likelier to be drawn, since those must be told apart."""
    guesses = job.prediction.guesses
    scores = np.array([guesses[key].score for photo in job.photos for key in photo.found_by_id])
    weights = scores + LEAST_WEIGHT
    count = int(np.clip(weights.sum(), FEWEST_SAMPLED, LANDMARKS).clip(max=len(scores)))
    is_drawn = np.zeros(len(scores), bool)
    is_drawn[np.random.default_rng(0).choice(len(scores), count, False, weights / weights.sum())] = True
    sample = []
    done = 0
    for photo in job.photos:
        features = store.of_found(photo)
        sample.append(features[is_drawn[done : done + len(features)]])
        done += len(features)
        progress(done, len(scores))
    return np.concatenate(sample)
