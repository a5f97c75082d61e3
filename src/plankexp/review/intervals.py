"""The arithmetic of the corrected counts: from the errors in a random sample to those in all units."""

from dataclasses import dataclass

import numpy as np

from plankexp._utils.typing import Array

TAIL = 0.025  # on each side of the interval


@dataclass(frozen=True)
class Errors:
    """One kind of error, such as animals that were counted wrongly. There is a column for each taxon.

    Rows are the units in which any error is known, whether the sample or the person chose them.
    """

    known: Array  # (units, taxa): how many errors each has
    chances: Array  # (units,): the chance that it had of being in the sample
    is_sampled: Array  # (units,)
    most_hidden: Array  # (taxa,): how many more there could be in units without an answer; may be infinite

    def limits(self, least_chance: Array, later_chances: Array) -> Array:
        """(3, taxa): the estimated number of errors in all units, and its lower and upper limit.

        `least_chance` (taxa,) is the lowest chance of any unit that could have such an error. The limits are
        those to be expected of a sample with `later_chances`. For the present sample, these are `chances`.
        """
        seen = self.known[self.is_sampled]
        chances = self.chances[self.is_sampled, None]
        later = later_chances[self.is_sampled, None]
        # An error that was seen with a chance of 1 in 5 stands for itself, and for 4 that were not seen.
        total = (seen / chances).sum(axis=0)
        unseen = (seen / chances * (1 - later)).sum(axis=0)
        variance = (seen**2 / chances * (1 - later) / later).sum(axis=0)
        # The upper limit allows for one more error, in the place where it would stand for the most.
        extra = 1 / least_chance - 1
        low = _gamma_quantile(TAIL, unseen, variance)
        high = _gamma_quantile(1 - TAIL, unseen + extra, variance + extra / least_chance)
        # With a tiny mean, a gamma distribution is so skewed that its mean lies above the upper quantile.
        high = np.maximum(high, unseen)
        limits = np.stack([total, total - unseen + low, total - unseen + high])
        surely = self.known.sum(axis=0)
        return np.clip(limits, surely, surely + self.most_hidden)


def corrected_limits(counts: Array, lacking: Array, surplus: Array) -> Array:
    """(3, taxa): the corrected counts and their limits, from the `limits` of the two kinds of error.

    The kinds are independent, so their distances from the estimate add as squares.
    """
    lacking_estimate, lacking_low, lacking_high = lacking
    surplus_estimate, surplus_low, surplus_high = surplus
    estimate = counts + lacking_estimate - surplus_estimate
    below = np.hypot(lacking_estimate - lacking_low, surplus_high - surplus_estimate)
    above = np.hypot(lacking_high - lacking_estimate, surplus_estimate - surplus_low)
    return np.stack([estimate, estimate - below, estimate + above])


def _gamma_quantile(share: float, mean: Array, variance: Array) -> Array:
    """Of the gamma distribution with this mean and variance. It is 0 where the mean is."""
    from scipy.special import gammaincinv  # slow to import

    quantiles = np.zeros(len(mean))
    positive = mean > 0
    scale = variance[positive] / mean[positive]
    quantiles[positive] = scale * gammaincinv(mean[positive] / scale, share)
    return quantiles
