"""Fitting a correction to a person's decisions: kernel logistic regression that starts from the model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from plankexp._utils.typing import Array
from plankexp.data.crops import taking_turns
from plankexp.naming.corrections import Beliefs, Correction
from plankexp.naming.fitting import DEBRIS_LABEL, choose_landmarks, fit_embedding, whitening_of
from plankexp.naming.namer import Embedding, gaussian_kernel, score_logits

UNKNOWN_LABEL = -4  # besides the labels of `fitting`: an object that is neither wanted nor debris
UNDECIDED = -5
NARROWING = 5.0  # the kernel's exponent is this many times the namer's, so that a decision acts locally
# How far the decisions are expected to move a logit, as standard deviations.
SCORE_SPREAD = 2.0  # near a decided object
TAXON_SPREAD = 4.0
OFFSET_SPREAD = 1.0  # for all objects alike
SLOPE_SPREAD = 0.5
# Some undecided objects are anchors: weak examples of the model's own opinion. Weights are in decisions.
ANCHORS = 1000
ANCHOR_WEIGHT = 0.05
ONE_SIDED_ANCHOR_WEIGHT = 1.0
BALANCED_FROM = 0.15  # the share of the rarer verdict
MAX_EXAMPLES = 4000
MAX_ITERATIONS = 100
THRESHOLDS = (0.05, 0.95)


class Lesson(NamedTuple):
    """N objects, of which a person has decided some."""

    points: Array  # (N, components) their projected features
    beliefs: Beliefs  # the model's. The score is NaN where the model outlined nothing
    labels: Array  # (N,) a taxon's, `DEBRIS_LABEL`, `UNKNOWN_LABEL` or `UNDECIDED`


def local_embedding(features: Array) -> Embedding:
    """The space in which the objects of a review are compared, from a sample of them."""
    embedding = fit_embedding(features, np.arange(len(features)))
    stretch = np.float32(np.sqrt(NARROWING))
    return replace(
        embedding, projection=embedding.projection * stretch, landmarks=embedding.landmarks * stretch
    )


def fit_correction(
    embedding: Embedding, lesson: Lesson, threshold: float, kept_taxa: int, taxa: int
) -> tuple[Correction, float]:
    """The correction, and the threshold for the corrected scores. At least one object must be decided."""
    rows, weights = _weighted_rows(lesson, threshold)
    points = lesson.points[rows]
    beliefs = lesson.beliefs.of_rows(rows)
    labels = lesson.labels[rows]
    decided = np.flatnonzero(labels != UNDECIDED)
    landmarks = points[decided[choose_landmarks(labels[decided])]]
    whitening = whitening_of(landmarks)
    examples = _Examples(gaussian_kernel(points, landmarks) @ whitening, beliefs, labels, weights)

    score_weights, slope, offset = examples.fit_scores(threshold)
    debris_weights, debris_bias = examples.fit_debris(threshold)
    taxon_weights, taxon_biases = examples.fit_taxa(threshold, kept_taxa, taxa)
    # What holds for all objects alike moves the threshold. Only the remainder goes into the scores.
    threshold_logit = score_logits(np.array(threshold))
    new_threshold = round(float(np.clip(expit(threshold_logit - offset), *THRESHOLDS)), 2)
    remainder = offset + score_logits(np.array(new_threshold)) - slope * threshold_logit
    correction = Correction(
        embedding.mean,
        embedding.projection,
        landmarks,
        score_weights=whitening @ score_weights,
        score_line=np.array([slope, remainder]),
        debris_weights=whitening @ debris_weights,
        debris_bias=debris_bias,
        taxon_weights=whitening @ taxon_weights,
        taxon_biases=taxon_biases,
        kept_taxa=np.array([kept_taxa]),
    )
    return correction, new_threshold


def _weighted_rows(lesson: Lesson, threshold: float) -> tuple[Array, Array]:
    """The decided objects and some anchors, and how many decisions each of them stands for.

    Of very many decisions, the rare kinds are all used, and a sample stands for each common kind.
    """
    is_counted = lesson.beliefs.scores >= threshold
    guesses = np.where(is_counted, lesson.beliefs.taxa.argmax(1), DEBRIS_LABEL)
    _, kinds = np.unique(np.column_stack([lesson.labels, guesses]), axis=0, return_inverse=True)
    decided = np.flatnonzero(lesson.labels != UNDECIDED)
    chosen = np.array(taking_turns(decided.tolist(), lambda row: str(kinds[row]))[:MAX_EXAMPLES])
    weights = np.bincount(kinds[decided])[kinds[chosen]] / np.bincount(kinds[chosen])[kinds[chosen]]

    undecided = np.flatnonzero(lesson.labels == UNDECIDED)
    anchors = np.random.default_rng(0).permutation(undecided)[:ANCHORS]
    return np.concatenate([chosen, anchors]), np.concatenate([weights, np.full(len(anchors), ANCHOR_WEIGHT)])


class _Examples(NamedTuple):
    inputs: Array  # (N, inputs), whose products are the kernel
    beliefs: Beliefs
    labels: Array
    weights: Array

    def fit_scores(self, threshold: float) -> tuple[Array, float, float]:
        """The weights of the inputs, and the slope and offset for the logit's lead over the threshold."""
        rows = np.flatnonzero(np.isfinite(self.beliefs.scores))
        leads = score_logits(self.beliefs.scores[rows]) - score_logits(np.array(threshold))
        labels = self.labels[rows]
        targets = np.where(labels == UNDECIDED, expit(leads), labels >= 0)
        weights = self.weights[rows]
        for on_side in (leads >= 0, leads < 0):
            weights[on_side & (labels == UNDECIDED)] = _anchor_weight(labels[on_side])
        inputs, spreads = self._with_offset(rows, SCORE_SPREAD)
        inputs = np.column_stack([inputs, leads])
        fitted = _fit_chances(inputs, np.append(spreads, SLOPE_SPREAD), leads, targets, weights)
        return fitted[:-2], 1 + fitted[-1], fitted[-2]

    def fit_debris(self, threshold: float) -> tuple[Array, Array]:
        is_anchor = (self.labels == UNDECIDED) & (self.beliefs.scores < threshold)
        is_rejected = np.isin(self.labels, (DEBRIS_LABEL, UNKNOWN_LABEL)) & np.isfinite(self.beliefs.scores)
        rows = np.flatnonzero(is_anchor | is_rejected)
        earlier = score_logits(self.beliefs.debris_shares[rows])
        targets = np.where(is_anchor[rows], expit(earlier), self.labels[rows] == DEBRIS_LABEL)
        fitted = _fit_chances(*self._with_offset(rows, TAXON_SPREAD), earlier, targets, self.weights[rows])
        return fitted[:-1], fitted[-1:]

    def fit_taxa(self, threshold: float, kept_taxa: int, taxa: int) -> tuple[Array, Array]:
        is_anchor = (self.labels == UNDECIDED) & (self.beliefs.scores >= threshold) & (kept_taxa > 0)
        rows = np.flatnonzero(is_anchor | (self.labels >= 0))
        earlier = self.beliefs.of_rows(rows).taxon_logits(kept_taxa, taxa)
        named = np.eye(taxa)[self.labels[rows].clip(min=0)]
        targets = np.where(is_anchor[rows, None], np.exp(log_softmax(earlier, axis=1)), named)
        fitted = _fit_classes(*self._with_offset(rows, TAXON_SPREAD), earlier, targets, self.weights[rows])
        return fitted[:-1], fitted[-1]

    def _with_offset(self, rows: Array, spread: float) -> tuple[Array, Array]:
        """The inputs of those rows, followed by a column of ones, and the spread of each column's weight."""
        inputs = np.column_stack([self.inputs[rows], np.ones(len(rows))])
        return inputs, np.append(np.full(self.inputs.shape[1], spread), OFFSET_SPREAD)


def _anchor_weight(labels: Array) -> float:
    """For the objects on one side of the threshold, which have these labels.

    A person who only rejects has passed over the right ones, and does not mean that nothing is an animal.
    So the model's opinion weighs more, unless the decisions go both ways.
    """
    wanted = labels[labels != UNDECIDED] >= 0
    rarer_share = min(wanted.mean(), 1 - wanted.mean()) if len(wanted) else 0
    return float(np.interp(rarer_share, (0, BALANCED_FROM), (ONE_SIDED_ANCHOR_WEIGHT, ANCHOR_WEIGHT)))


def _fit_chances(inputs: Array, spreads: Array, earlier: Array, targets: Array, weights: Array) -> Array:
    """`_fit_classes` for a yes or a no. `earlier` and `targets` are those of the yes."""
    both_logits = np.column_stack([earlier, np.zeros(len(earlier))])
    both_targets = np.column_stack([targets, 1 - targets])
    fitted = _fit_classes(inputs, spreads / np.sqrt(2), both_logits, both_targets, weights)
    return fitted[:, 0] - fitted[:, 1]


def _fit_classes(inputs: Array, spreads: Array, earlier: Array, targets: Array, weights: Array) -> Array:
    """The likeliest (inputs, classes) factors that are added to the `earlier` logits (N, classes).

    scikit-learn's logistic regression takes neither logits to start from, nor chances as targets.
    """
    scaled = (inputs * spreads).astype(np.float32)
    shape = (len(spreads), earlier.shape[1])
    weighted_targets = weights[:, None] * targets

    def loss_and_gradient(flat: Array) -> tuple[float, Array]:
        factors = flat.reshape(shape)
        log_chances = log_softmax(earlier + scaled @ factors.astype(np.float32), axis=1)
        loss = 0.5 * np.square(factors).sum() - (weighted_targets * log_chances).sum()
        errors = weights[:, None] * np.exp(log_chances) - weighted_targets
        return loss, (factors + scaled.T @ errors.astype(np.float32)).ravel()

    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-6}
    best = minimize(loss_and_gradient, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options)
    return best.x.reshape(shape) * spreads[:, None]
