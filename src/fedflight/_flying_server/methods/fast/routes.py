"""Routes other than the prover's, as polylines for `Starts`."""

from functools import cache
from itertools import pairwise

import numpy as np

from fedflight._core.arrays import Array
from fedflight._flying_server.methods.fast.model import Model
from fedflight._flying_server.problem import Problem
from fedflight._numerics.touring import shortest_tour

_PIVOT_PAIRS_TRIED = 8


def through_narrower_discs(problem: Problem, model: Model, rng: np.random.Generator) -> list[Array]:
    """A tour of the discs of a random size of group, each narrowed a little by chance."""
    reach_m = model.reach_m[-1, rng.integers(model.rules["min_participants"], model.reach_m.shape[1])]
    radii_m = np.maximum(reach_m[model.devices["radio"]], 0) * rng.random(problem.devices) ** 0.2
    return [_route_m(problem, problem.start_m, problem.end_m, radii_m)]


def between_pivots(problem: Problem, model: Model, turns_m: Array, rng: np.random.Generator) -> list[Array]:
    """A route for each lap. Laps end by turns at two pivots, the best of a few pairs drawn from `turns_m`.

    Whoever is near a pivot is served at the end of one lap and the start of the next, for one journey.
    """
    radii_m = np.maximum(model.reach_m[-1, model.rules["min_participants"], model.devices["radio"]], 0)
    ends_m = np.vstack([problem.start_m, turns_m, problem.end_m])

    @cache
    def route_m(first: int, last: int) -> Array:
        if first > last:
            return route_m(last, first)[::-1]
        return _route_m(problem, ends_m[first], ends_m[last], radii_m)

    def laps_m(pivots: list[int]) -> list[Array]:
        ends = [0, *(pivots[lap % 2] for lap in range(problem.scenario.learning.laps - 1)), len(ends_m) - 1]
        return [route_m(first, last) for first, last in pairwise(ends)]

    pairs = rng.integers(len(ends_m), size=(_PIVOT_PAIRS_TRIED, 2)).tolist()
    return min(map(laps_m, pairs), key=lambda laps: np.hypot(*np.diff(np.concatenate(laps), axis=0).T).sum())


def _route_m(problem: Problem, start_m: Array, end_m: Array, radii_m: Array) -> Array:
    return np.vstack([start_m, shortest_tour(start_m, end_m, problem.positions_m, radii_m).points_m, end_m])
