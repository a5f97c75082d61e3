"""Which objects to show first: those on which the model is likeliest to be wrong."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import expit, logit

from plankexp._utils.typing import Array
from plankexp.review.job import Guess
from plankexp.review.state import Item

WRONG_NAME_WEIGHT = 0.75  # beside 1 for a false or a missed animal
SCORE_RANGE = (1e-3, 1 - 1e-3)


def least_sure_first(items: Iterable[Item], threshold: float) -> list[Item]:
    """The undecided objects by falling doubt, and then the validated ones."""
    undecided = []
    guesses = []
    validated = []
    for item in items:
        if item.guess and not item.validated:
            undecided.append(item)
            guesses.append(item.guess)
        else:
            validated.append(item)
    order = np.argsort(-doubts(guesses, threshold), kind="stable")
    return [undecided[index] for index in order] + validated


def doubts(guesses: Sequence[Guess], threshold: float) -> Array:
    """The chance that each guess is a mistake. A score at the threshold stands for an even chance."""
    scores = np.array([guess.score for guess in guesses])
    confidences = np.array([guess.confidence for guess in guesses])
    wanted = expit(logit(scores.clip(*SCORE_RANGE)) - logit(np.clip(threshold, *SCORE_RANGE)))
    wrongly_named = wanted * (1 - confidences)
    return np.where(scores >= threshold, 1 - wanted + WRONG_NAME_WEIGHT * wrongly_named, wanted)
