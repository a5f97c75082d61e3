"""Fitting the namer to the features of its examples, in seconds. All calibration is on held-out folds."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.extmath import randomized_svd

from plankexp._utils.typing import Array
from plankexp.data.crops import taking_turns
from plankexp.naming.features import feature_weights
from plankexp.naming.namer import Embedding, Namer, gaussian_kernel, score_logits
from plankexp.naming.ranges import Ranges

DEBRIS_LABEL = -1
SOME_TAXON = -2  # the label of an animal whose name is not known
COMPONENTS = 160  # that the features are reduced to
LANDMARKS = 1200  # examples that every object is compared with
KERNEL_WIDTH = 0.7  # the exponent of the kernel between two typical examples
TAXON_RIDGE = 0.1
ANIMAL_RIDGE = 1.0
FOLDS = 5
SURE = 6.0  # the logit of being an animal, where there is no debris to learn from


class Examples(NamedTuple):
    """N views of objects."""

    features: Array  # (N, features)
    labels: Array  # (N,) a taxon's, `DEBRIS_LABEL` or `SOME_TAXON`
    objects: Array  # (N,) the views of one object share a number, and a fold


class Outlines(NamedTuple):
    """The segmenter's objects that lie on animals, in images whose truth is known."""

    scores: Array
    are_right: Array  # whether each is paired with its animal, and not a piece, a clump or a duplicate


def fit_namer(examples: Examples, outlines: Outlines, taxa: int) -> tuple[Namer, Array]:
    """Also returns each row's chance of being an animal, by a fit that has not seen its object."""
    landmarks = choose_landmarks(examples.labels)
    embedding = fit_embedding(examples.features, landmarks)
    similarities = embedding.similarities(examples.features)
    whitening = whitening_of(embedding.landmarks)
    inputs = similarities @ whitening
    taxon_weights = _fit_taxa(inputs, examples, taxa)
    animal_weights, animal_bias, held_out = _fit_animal(inputs, examples)
    named = examples.labels >= 0
    ranges = Ranges.of(examples.features[named], examples.labels[named])
    fitted = Namer(
        **vars(embedding),
        taxon_weights=whitening @ taxon_weights,
        animal_weights=whitening @ animal_weights,
        animal_bias=np.array([animal_bias]),
        outline_line=_fit_outline_line(outlines),
        reach=_reach(similarities, examples, landmarks),
        range_centres=ranges.centres,
        range_precisions=ranges.precisions,
    )
    return Namer(**fitted.arrays()), expit(held_out)  # rounded as it will be stored


def choose_landmarks(labels: Array) -> Array:
    """Their rows. Every label gets some in turn, so that a rare taxon is not left without."""
    rows = taking_turns(range(len(labels)), lambda row: str(labels[row]))
    return np.array(rows[:LANDMARKS])


def _reach(similarities: Array, examples: Examples, landmarks: Array) -> Array:
    """The squared distance within which 99 % of the animals have a landmark of another object."""
    is_own = examples.objects[:, None] == examples.objects[landmarks]
    nearest = np.where(is_own, 0, similarities).max(1)
    least_similar = np.quantile(nearest[examples.labels != DEBRIS_LABEL], 0.01)
    squared_distance = -np.log(least_similar + 1e-9)
    return np.array([max(squared_distance, 0.05)])


def fit_embedding(features: Array, landmarks: Array) -> Embedding:
    mean = features.mean(0)
    scale = feature_weights(features.shape[1]) / (features.std(0) + 1e-3)
    standardised = (features[landmarks] - mean) * scale
    components = min(COMPONENTS, *standardised.shape)
    _, _, directions = randomized_svd(standardised, components, random_state=0)
    axes = directions.T  # (features, components)
    typical_square = 2 * np.square(standardised @ axes).sum(1).mean() + 1e-6
    axes = axes * np.sqrt(KERNEL_WIDTH / typical_square)
    return Embedding(mean, (scale[:, None] * axes).astype(np.float32), standardised @ axes)


def whitening_of(landmarks: Array) -> Array:
    """Turns similarities into inputs whose products are the kernel (Nyström's method)."""
    values, vectors = np.linalg.eigh(gaussian_kernel(landmarks, landmarks).astype(np.float64))
    kept = values > 1e-3
    return (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)


def _ridge(inputs: Array, targets: Array, objects: Array, penalty: float) -> tuple[Array, Array]:
    """Weights (inputs, targets), and each row's prediction from the folds without its object."""
    _, numbers, views = np.unique(objects, return_inverse=True, return_counts=True)
    weights = 1 / np.sqrt(views[numbers])  # more views of one object are worth less than more objects

    def fit(rows: Array) -> Array:
        model = Ridge(penalty, fit_intercept=False).fit(inputs[rows], targets[rows], weights[rows])
        return model.coef_.reshape(targets.shape[1], -1).T

    held_out = np.zeros(targets.shape)
    for fold in range(FOLDS):
        held = numbers % FOLDS == fold
        if held.any() and not held.all():
            held_out[held] = inputs[held] @ fit(~held)
    return fit(np.ones(len(inputs), bool)), held_out


def _fit_taxa(inputs: Array, examples: Examples, taxa: int) -> Array:
    named = examples.labels >= 0
    labels = examples.labels[named]
    one_hot = np.eye(taxa)[labels]
    weights, held_out = _ridge(inputs[named], one_hot, examples.objects[named], TAXON_RIDGE)

    def cross_entropy(sharpness: float) -> float:
        log_chances = log_softmax(sharpness * held_out, axis=1)
        return -log_chances[np.arange(len(labels)), labels].mean()

    best_sharpness = minimize_scalar(cross_entropy, bounds=(1, 20), method="bounded").x
    return weights * best_sharpness


def _fit_animal(inputs: Array, examples: Examples) -> tuple[Array, float, Array]:
    """Weights and bias for the logit, and each row's held-out logit."""
    is_animal = examples.labels != DEBRIS_LABEL
    all_animals = np.zeros(inputs.shape[1]), SURE, np.full(len(inputs), SURE)
    if len(np.unique(examples.objects[~is_animal])) < FOLDS:
        return all_animals
    weights, held_out = _ridge(inputs, is_animal[:, None].astype(float), examples.objects, ANIMAL_RIDGE)
    line = LogisticRegression(C=10).fit(held_out, is_animal)
    if line.coef_.item() <= 0:  # the two cannot be told apart
        return all_animals
    scaled_weights = weights[:, 0] * line.coef_.item()
    return scaled_weights, line.intercept_.item(), line.decision_function(held_out)


def _fit_outline_line(outlines: Outlines) -> Array:
    """Without enough right and wrong ones, the segmenter's score stands as it is."""
    right = np.count_nonzero(outlines.are_right)
    if min(right, len(outlines.scores) - right) < FOLDS:
        return np.array([1.0, 0.0])
    line = LogisticRegression().fit(score_logits(outlines.scores)[:, None], outlines.are_right)
    return np.array([max(line.coef_.item(), 1.0), line.intercept_.item()])
