"""What a review taught: a correction that is added to a model's chances, so that nothing is forgotten."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit, softmax

from plankexp._utils.typing import Array
from plankexp.instances import Instance
from plankexp.naming.namer import Embedding, Namer, gaussian_kernel, score_logits

PREFIX = "correction."  # starts the names of a correction's arrays, and is followed by its number
LEAST_CHANCE = 1e-4  # of a taxon that the model knows
NEW_TAXON_CHANCE = 0.02  # where no decision speaks for it


class Judged(Protocol):
    """What a model says of an object. The fields are those of `Instance`."""

    @property
    def score(self) -> float: ...
    @property
    def label(self) -> int: ...
    @property
    def confidence(self) -> float: ...
    @property
    def debris(self) -> float: ...


class Beliefs(NamedTuple):
    """What a model says of N objects."""

    scores: Array  # (N,)
    debris_shares: Array  # (N,) the chance of being debris and not unknown, if it is not counted
    taxa: Array  # (N, taxa), if it is counted

    @classmethod
    def of(cls, objects: Sequence[Judged], features: Array, namer: Namer | None, taxa: int) -> "Beliefs":
        """An object states the chance of its likeliest taxon only. The namer shares out the rest."""
        scores = np.array([one.score for one in objects], float)
        debris = np.array([one.debris for one in objects], float)
        labels = np.array([one.label for one in objects], int)
        confidences = np.array([one.confidence for one in objects], float)
        chances = np.full((len(objects), taxa), LEAST_CHANCE)
        if namer and namer.taxon_weights.shape[1] > 1:
            named = namer.chances(features, scores).taxa
            chances[:, : named.shape[1]] += named
        rows = np.arange(len(objects))
        chances[rows, labels] = 0
        rest = chances.sum(1).clip(min=LEAST_CHANCE)
        chances *= ((1 - confidences) / rest)[:, None]
        chances[rows, labels] = confidences
        return cls(scores, debris / (1 - scores).clip(min=LEAST_CHANCE), chances)

    @classmethod
    def joined(cls, parts: Sequence["Beliefs"]) -> "Beliefs":
        return cls(*(np.concatenate(values) for values in zip(*parts)))

    def of_rows(self, rows: Array | slice) -> "Beliefs":
        return Beliefs(*(values[rows] for values in self))

    def taxon_logits(self, kept_taxa: int, taxa: int) -> Array:
        """(N, `taxa`), of which the first `kept_taxa` are the model's and the others are new."""
        chances = np.full((len(self.taxa), taxa), NEW_TAXON_CHANCE)
        chances[:, :kept_taxa] = self.taxa[:, :kept_taxa].clip(min=LEAST_CHANCE)
        return np.log(chances)

    def judgements(self) -> list[tuple[float, int, float, float]]:
        """Each object's score, label, confidence and chance of being debris."""
        debris = self.debris_shares * (1 - self.scores)
        columns = (self.scores, self.taxa.argmax(1), self.taxa.max(1), debris)
        return list(zip(*(column.tolist() for column in columns), strict=True))


@dataclass(frozen=True)
class Correction(Embedding):
    """Its landmarks are objects that a person decided on. Each shifts the logits of the objects like it."""

    score_weights: Array  # (landmarks,)
    score_line: Array  # (2,) the slope and the offset that are applied to the earlier logit
    debris_weights: Array  # (landmarks,)
    debris_bias: Array  # (1,)
    taxon_weights: Array  # (landmarks, taxa)
    taxon_biases: Array  # (taxa,)
    kept_taxa: Array  # (1,) how many of the taxa, from the first on, the earlier model had

    @property
    def taxa(self) -> int:
        return len(self.taxon_biases)

    def corrected(self, beliefs: Beliefs, points: Array) -> Beliefs:
        """`points` are the objects' features after `project`."""
        similarities = gaussian_kernel(points, self.landmarks)
        slope, offset = self.score_line
        scores = slope * score_logits(beliefs.scores) + offset + similarities @ self.score_weights
        debris = score_logits(beliefs.debris_shares) + self.debris_bias + similarities @ self.debris_weights
        earlier_taxa = beliefs.taxon_logits(int(self.kept_taxa[0]), self.taxa)
        taxa = earlier_taxa + self.taxon_biases + similarities @ self.taxon_weights
        return Beliefs(expit(scores), expit(debris), softmax(taxa, axis=1))


@dataclass(frozen=True)
class CorrectedNamer:
    """A model's namer, if it has one, and a correction from each review that the model went through."""

    namer: Namer | None
    corrections: tuple[Correction, ...]

    @classmethod
    def checked(cls, arrays: dict[str, Array], features: int, taxa: int) -> "CorrectedNamer":
        """Raises as `Namer.checked` does."""
        by_number: dict[int, dict[str, Array]] = {}
        own = {}
        for name, array in arrays.items():
            if name.startswith(PREFIX):
                number, field = name.removeprefix(PREFIX).split(".")
                by_number.setdefault(int(number), {})[field] = array
            else:
                own[name] = array
        corrections = tuple(Correction(**by_number[number]) for number in sorted(by_number))
        own_taxa = own.get("taxon_weights", np.zeros(0)).shape[-1] if corrections else taxa
        checked = cls(Namer.checked(own, features, own_taxa) if own else None, corrections)
        checked.named([Instance(0, 0, np.ones((1, 1), bool))], np.zeros((1, features), np.float32))
        are_finite = all(np.isfinite(array).all() for array in arrays.values())
        if not are_finite or (corrections and corrections[-1].taxa != taxa):
            raise ValueError("it names other taxa, or holds no numbers")
        return checked

    def named(self, found: list[Instance], features: Array) -> list[Instance]:
        """As `Namer.named`."""
        if self.namer:
            found = self.namer.named(found, features)
        for correction in self.corrections:
            earlier_taxa = max(int(correction.kept_taxa[0]), 1)
            beliefs = Beliefs.of(found, features, self.namer, earlier_taxa)
            judgements = correction.corrected(beliefs, correction.project(features)).judgements()
            found = [
                replace(item, score=score, label=label, confidence=confidence, debris=debris)
                for item, (score, label, confidence, debris) in zip(found, judgements)
            ]
        return found

    def arrays(self) -> dict[str, Array]:
        arrays = self.namer.arrays() if self.namer else {}
        for number, correction in enumerate(self.corrections, start=1):
            for field in fields(correction):
                arrays[f"{PREFIX}{number}.{field.name}"] = getattr(correction, field.name).astype(np.float32)
        return arrays
