"""Tiny fleets, solved exactly: a bound for every schedule, raised by the prices of each one that is solved."""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import product

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.link_clock.solver.duality import priced_costs
from fedflight._fleet.link_clock.solver.model import Model
from fedflight._fleet.link_clock.solver.pacing import Pace, best_pace

MAX_SCHEDULES = 20_000
_MAX_UAVS = 6
_MAX_ROUNDS = 14
_MAX_SOLVES = 400
_TOLERANCE = 1e-7


def few_matchings(model: Model) -> IntArray | None:
    """Every way to match one round, as (way, UAV), if the fleet is tiny enough to list every schedule."""
    if model.uavs > _MAX_UAVS or model.rounds > _MAX_ROUNDS:
        return None
    choices = (ranked[:count].tolist() for ranked, count in zip(model.ranked, model.choices, strict=True))
    ways = [way for way in product(*choices) if len(set(way)) == model.uavs]
    return np.array(ways) if len(ways) ** model.rounds <= MAX_SCHEDULES else None


def budget_shares(model: Model, ways: IntArray) -> Array:
    """For each schedule, the largest share of a UAV's budget that its floors take. One or more rules it out."""
    floors_j = [model.of(model.floor_j(n), ways) for n in range(model.rounds)]
    return (_every_sum(floors_j) / model.budget_j).max(axis=1)


def enumerate_paces(model: Model, ways: IntArray) -> Iterator[tuple[Pace, float]]:
    """The pace of the schedule with the lowest bound, again and again, each with a bound on all schedules."""
    shortest_s = [model.of(model.shortest_s(n), ways).max(axis=1) for n in range(model.rounds)]
    bound_s = np.where(budget_shares(model, ways) < 1, _every_sum(shortest_s), math.inf)
    unsolved, best_s = np.ones(len(bound_s), dtype=bool), math.inf
    for _ in range(_MAX_SOLVES):
        waiting_s = np.where(unsolved, bound_s, math.inf)
        index = int(waiting_s.argmin())
        if waiting_s[index] >= best_s * (1 - _TOLERANCE):
            return
        pace = best_pace(model, ways[list(np.unravel_index(index, (len(ways),) * model.rounds))])
        unsolved[index], best_s = False, min(best_s, pace.total_s)
        bound_s = np.maximum(bound_s, _priced_bounds_s(model, ways, shortest_s, pace))
        yield pace, float(bound_s.min())


def _priced_bounds_s(model: Model, ways: IntArray, shortest_s: list[Array], pace: Pace) -> Array:
    """The priced bound of each schedule. It is tight for the schedule that the prices come from."""
    terms_s = []
    for n in range(model.rounds):
        cost_s, spare = priced_costs(model, n, pace.worth_s_per_j, pace.price_w[n])
        terms_s.append(model.of(cost_s, ways).sum(axis=1) + spare * shortest_s[n])
    return _every_sum(terms_s) - pace.worth_s_per_j @ model.lenient_budget_j


def _every_sum(terms: list[Array]) -> Array:
    """The sum over rounds of one row from each, for every choice of rows, with the last round's changing fastest."""
    return reduce(lambda total, term: (total[:, None] + term).reshape(-1, *term.shape[1:]), terms)
