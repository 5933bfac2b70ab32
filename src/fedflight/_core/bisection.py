"""Bisection on real numbers, one at a time or a whole array at once. For whole numbers there is `bisect`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedflight._core.arrays import Array


def bisection(
    holds: Callable[[Any], ArrayLike], *, good: ArrayLike, bad: ArrayLike, steps: int, geometric: bool = False
) -> Array:
    """The value nearest to `bad` at which `holds` was seen to be true, or `good` if it never was.

    `good` may lie on either side of `bad`. A geometric search halves their ratio's logarithm, and not their distance.
    """
    good, bad = np.asarray(good, dtype=float), np.asarray(bad, dtype=float)
    for _ in range(steps):
        middle = np.sqrt(good * bad) if geometric else (good + bad) / 2
        is_good = holds(middle)
        good, bad = np.where(is_good, middle, good), np.where(is_good, bad, middle)
    return good
