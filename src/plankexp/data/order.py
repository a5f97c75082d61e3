"""The order in which a fixed set is shown to a network."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


def shuffled(number: int, count: int, seed: int) -> int:
    """The item, of `count`, that is shown as sample `number`. Each pass shows every item once."""
    epoch, position = divmod(number, count)
    return int(_permutation(count, seed, epoch)[position])


@lru_cache(maxsize=4)
def _permutation(count: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
