"""Counts that are corrected for the model's errors. `review` estimates them, and the tables show them."""

from collections.abc import Collection
from math import hypot
from typing import NamedTuple, Protocol

from plankexp.ecology.abundance import poisson_interval

MEASURED = "measured"
UNMEASURED = "unmeasured"


class CorrectedCount(NamedTuple):
    """How many animals some images really show, with the limits of a 95 % interval."""

    estimate: float
    low: float
    high: float

    def with_poisson(self) -> "CorrectedCount":
        """Widen the interval by the chance of which animals came into the images.

        The two kinds of error are independent, so their distances from the estimate add as squares.
        """
        poisson_low, poisson_high = poisson_interval(self.estimate)
        below = hypot(self.estimate - self.low, self.estimate - poisson_low)
        above = hypot(self.high - self.estimate, poisson_high - self.estimate)
        return CorrectedCount(self.estimate, max(self.estimate - below, 0), self.estimate + above)


class MeasuredError(Protocol):
    """The model's error, as a random sample has shown it. Results are by taxon, and `TOTAL` is among them."""

    @property
    def answers(self) -> int: ...

    def corrected(self, images: Collection[str]) -> dict[str, CorrectedCount]: ...

    def answers_to_halve(self, images: Collection[str]) -> dict[str, int]: ...
