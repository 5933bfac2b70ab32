"""Where the iteration begins: on one of the paths of the paper's Fig. 5, or on a tour of the devices.

The paper only draws the curve, middle and asymptotic paths, so their shapes here are assumed. Each leaves the direct
line by a share of the way to the devices' centre, and is at that centre halfway.
"""

from collections.abc import Callable

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._flying_server.methods.eco.model import Point, ScaledProblem
from fedflight._flying_server.problem import Problem
from fedflight._numerics.touring import shortest_tour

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
    """A stop for each round, at equal distances along the path."""
    progress = np.linspace(0, 1, _SAMPLES)
    direct_m = np.linspace(problem.start_m, problem.end_m, _SAMPLES)
    to_centre_m = problem.positions_m.mean(axis=0) - (problem.start_m + problem.end_m) / 2
    points_m = direct_m + shape(progress)[:, None] * to_centre_m
    flown_m = np.append(0, np.cumsum(np.hypot(*np.diff(points_m, axis=0).T)))
    marks_m = np.linspace(0, flown_m[-1], problem.rounds + 2)[1:-1]
    return np.column_stack([np.interp(marks_m, flown_m, coordinate) for coordinate in points_m.T])


def all_devices_start(scaled: ScaledProblem, shape: Shape = straight) -> Point:
    """The paper's start, in which every device takes part in every round."""
    problem = scaled.problem
    return scaled.start(stops_along(problem, shape), np.ones((problem.rounds, problem.devices), dtype=bool))


def tour_start(scaled: ScaledProblem, seed: int) -> Point:
    """The rounds take the devices in the order of a short tour, and each stop lies amid its group.

    A round's own devices are joined by their nearest neighbours: enough for (27), and for (25) where power allows.
    """
    problem, order = scaled.problem, _tour_order(scaled, seed)
    turns = np.repeat(order, scaled.least_visits[order].clip(max=problem.rounds).astype(int))
    schedule = np.zeros((problem.rounds, problem.devices), dtype=bool)
    stops_m = np.zeros((problem.rounds, 2))
    for n in range(problem.rounds):
        first = n * len(turns) // problem.rounds
        own = np.unique(turns[first : max((n + 1) * len(turns) // problem.rounds, first + 1)])
        group = _with_neighbours(scaled, own)
        schedule[n, group] = True
        stops_m[n] = _amid(scaled, group)
    return scaled.start(stops_m, schedule)


def _tour_order(scaled: ScaledProblem, seed: int) -> IntArray:
    problem = scaled.problem
    tour = shortest_tour(problem.start_m, problem.end_m, problem.positions_m, np.zeros(problem.devices), seed=seed)
    # A device on the line between two corners is no corner itself. It goes where it adds the least length.
    points_m = np.vstack([problem.start_m, tour.points_m, problem.end_m])
    away_m = np.linalg.norm(problem.positions_m[:, None] - points_m, axis=-1)
    leg = np.argmin(away_m[:, :-1] + away_m[:, 1:] - np.hypot(*np.diff(points_m, axis=0).T), axis=1)
    return np.lexsort((away_m[np.arange(problem.devices), leg], leg))


def _with_neighbours(scaled: ScaledProblem, own: IntArray) -> IntArray:
    problem = scaled.problem
    away_m = np.hypot(*(problem.positions_m - _amid(scaled, own)).T)
    away_m[own] = -1
    nearest = np.argsort(away_m, kind="stable")
    size = max(len(own), problem.min_participants)
    while size < problem.devices:
        mixes_enough = size * problem.mixing_limit >= 1 + 1 / size
        if mixes_enough or not _in_reach(scaled, nearest[: size + 1]):
            break
        size += 1
    return nearest[:size]


def _amid(scaled: ScaledProblem, group: IntArray) -> Array:
    positions_m = scaled.problem.positions_m[group]
    return (positions_m.min(axis=0) + positions_m.max(axis=0)) / 2


def _in_reach(scaled: ScaledProblem, group: IntArray) -> bool:
    power_w = scaled.need_by_size_w[len(group)] * scaled.losses(_amid(scaled, group)[None])[0]
    return bool(np.all(power_w[group] <= scaled.problem.max_power_w[group]))
