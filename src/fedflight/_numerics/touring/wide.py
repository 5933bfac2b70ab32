"""The bounds for tours with too many corners for branch and bound."""

from collections.abc import Iterator

import numpy as np

from fedflight._core.arrays import Array
from fedflight._numerics.discs import apart
from fedflight._numerics.touring.sweeping import swept_bound

# Discs that are nearer than this many times their radii lower the spanning bound, and are left out of it.
_SPACING = 1.3
_LEAST_SCATTERED = 30
_STAGES = 6


class WideBounds:
    """`discs` and the two `ends` are in a `Frame`. `value` is the best bound so far."""

    def __init__(self, discs: Array, ends: Array, aspect: float) -> None:
        self.value = 0.0
        self._stages = self._work(discs, ends, aspect)

    def advance(self) -> bool:
        """Do one more stage, if one is left."""
        return next(self._stages, False)

    def _work(self, discs: Array, ends: Array, aspect: float) -> Iterator[bool]:
        if len(discs) < _LEAST_SCATTERED:
            return
        self.value = swept_bound(discs)
        outside_in = np.lexsort((-np.hypot(discs[:, 0], discs[:, 1]), discs[:, 2]))
        scattered = discs[apart(discs[:, :2].copy(), _SPACING * discs[:, 2], outside_in)]
        if len(scattered) < _LEAST_SCATTERED:
            return
        from fedflight._numerics.touring.spanning import SpanningBound  # SciPy is slow to import.

        spanning = SpanningBound(scattered, ends, aspect)
        for _ in range(_STAGES):
            spanning.advance()
            self.value = max(self.value, spanning.value)
            yield True
