"""`Rotation`: draws from a pool so that every member has its turn."""

import numpy as np

from shlo_patterns.core.types import Array


class Rotation:
    """Deals out a pool in order the first time round, which covers it soonest, and at random after that."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self._dealt = 0

    def take(self, rng: np.random.Generator, count: int) -> Array:
        fresh = self.values[self._dealt : self._dealt + count]
        self._dealt += len(fresh)
        # Squaring favours the front of the pool, so that its members also meet each other.
        repeats = (rng.random(count - len(fresh)) ** 2 * len(self.values)).astype(np.intp)
        return rng.permutation(np.concatenate([fresh, self.values[repeats]]))
