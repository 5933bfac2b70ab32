"""The fixed paths of the paper's Fig. 5, as a stop for each round at equal distances.

The paper only draws the curve, middle and asymptotic paths, so their shapes here are assumed. Each leaves the direct
line by a share of the way to the devices' centre, and is at that centre halfway.
"""

from collections.abc import Callable

import numpy as np

from fedflight._core.arrays import Array
from fedflight._flying_server.problem import Problem

Shape = Callable[[Array], Array]

_SAMPLES = 2001
_APPROACH_RATE = 10.0


def straight(progress: Array) -> Array:
    return np.zeros_like(progress)


def curve(progress: Array) -> Array:
    """A parabola."""
    return 4 * progress * (1 - progress)


def middle(progress: Array) -> Array:
    """Two straight lines."""
    return 1 - np.abs(2 * progress - 1)


def asymptotic(progress: Array) -> Array:
    """Out steeply, ever nearer to the line through the centre that runs beside the direct one, and steeply back."""
    return (
        np.tanh(_APPROACH_RATE * progress) * np.tanh(_APPROACH_RATE * (1 - progress)) / np.tanh(_APPROACH_RATE / 2) ** 2
    )


def stops_along(problem: Problem, shape: Shape) -> Array:
    progress = np.linspace(0, 1, _SAMPLES)
    direct_m = np.linspace(problem.start_m, problem.end_m, _SAMPLES)
    to_centre_m = problem.positions_m.mean(axis=0) - (problem.start_m + problem.end_m) / 2
    points_m = direct_m + shape(progress)[:, None] * to_centre_m
    flown_m = np.append(0, np.cumsum(np.hypot(*np.diff(points_m, axis=0).T)))
    marks_m = np.linspace(0, flown_m[-1], problem.rounds + 2)[1:-1]
    return np.column_stack([np.interp(marks_m, flown_m, coordinate) for coordinate in points_m.T])
