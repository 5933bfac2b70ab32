"""Lower bounds that put a worth, in seconds, on each UAV's joules, and so free the rounds from one another.

Each holds for any worths and prices that are not negative. docs/fleet-link-clock.md has the proofs.
"""

import heapq
import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array, BoolArray
from fedflight._fleet.link_clock.solver import response
from fedflight._fleet.link_clock.solver.model import Model
from fedflight._numerics.matching import matched_cost

_FIRST_EDGES = np.array([0.92, 0.97, 0.99, 1.01, 1.03, 1.08, 1.25])
_NARROW = 1.021
_MAX_SPLITS = 14


def priced_costs(model: Model, n: int, worth_s_per_j: Array, price_w: Array) -> tuple[Array, float]:
    """A (UAV, pool) table of least worth x (energy + price x time) in round n, and the weight that time has left.

    The products of worth and price are the weights of the UAVs' times, and are scaled to sum to at most one.
    """
    weight = float(worth_s_per_j @ price_w)
    cost_j = np.zeros_like(model.gain)
    response.price_targets(model.parts, n, model.gain, price_w / max(weight, 1) * (worth_s_per_j > 0), cost_j)
    return np.where(model.gain > 0, worth_s_per_j[:, None] * cost_j, math.inf), max(1 - weight, 0)


def priced_bound_s(model: Model, worth_s_per_j: Array, price_w: Array, shortest_s: Array) -> float:
    """One matching for each set of alike rounds. `shortest_s` is a bound on each round's length."""
    total_s = -float(worth_s_per_j @ model.budget_j)
    for rounds in model.alike:
        cost_s, spare = priced_costs(model, rounds[0], worth_s_per_j, price_w[rounds].mean(axis=0))
        total_s += len(rounds) * (matched_cost(cost_s[worth_s_per_j > 0]) + spare * shortest_s[rounds[0]])
    return total_s


def deadline_bound_s(model: Model, worth_s_per_j: Array, price_w: Array, round_s: Array, shortest_s: Array) -> float:
    """A stronger and slower bound, in which every UAV meets its round's deadline, whichever target it has.

    `price_w` and `round_s`, from a good plan, only say where to look first.
    """
    total_s = -float(worth_s_per_j @ model.budget_j)
    spare_j = model.budget_j - model.schedule_floor_j(model.ranked[:, 0])
    for rounds in model.alike:
        n = rounds[0]
        cost = _RoundCost(model, n, worth_s_per_j, price_w[n], spare_j)
        total_s += len(rounds) * cost.least_s(shortest_s[n], round_s[rounds].mean())
    return total_s


class _Span(NamedTuple):
    """A bound for a span of deadlines. It is settled if it is narrow and the same targets are open throughout."""

    bound_s: float
    early_s: float
    late_s: float
    is_settled: bool


class _RoundCost:
    """A round's deadline, plus the least worth of the energy that the UAVs need to meet it."""

    def __init__(self, model: Model, n: int, worth_s_per_j: Array, price_w: Array, spare_j: Array) -> None:
        self._model, self._round, self._worth, self._guess_w = model, n, worth_s_per_j[:, None], price_w
        self._shortest_s = np.take_along_axis(model.shortest_s(n), model.ranked, axis=1)
        self._floor_j = np.take_along_axis(model.floor_j(n), model.ranked, axis=1)
        # The most that a UAV can spend here, if its other rounds cost their floors.
        self._most_j = (self._floor_j[:, :1] + spare_j[:, None]) * (1 + 1e-9)

    def least_s(self, shortest_s: float, likely_s: float) -> float:
        """A bound over all deadlines, by splitting the span of deadlines that has the lowest."""
        edges_s = likely_s * _FIRST_EDGES
        spans = [self._span(*ends_s) for ends_s in pairwise([shortest_s, *edges_s[edges_s > shortest_s], math.inf])]
        heapq.heapify(spans)
        for _ in range(_MAX_SPLITS):
            if spans[0].is_settled:
                break
            _, early_s, late_s, _ = heapq.heappop(spans)
            middle_s = min((early_s + late_s) / 2, 2 * early_s)
            heapq.heappush(spans, self._span(early_s, middle_s))
            heapq.heappush(spans, self._span(middle_s, late_s))
        return spans[0].bound_s

    def _span(self, early_s: float, late_s: float) -> _Span:
        """With each energy replaced by a tangent, the cost is concave in the deadline, and so least at an end."""
        if late_s == math.inf:
            return _Span(
                early_s + self._matched_s(self._floor_j, self._floor_j <= self._most_j), early_s, late_s, False
            )
        model, half_s = self._model, (late_s - early_s) / 2
        in_time = self._shortest_s <= late_s
        price_w, energy_j = np.repeat(self._guess_w[:, None], in_time.shape[1], axis=1), np.zeros(in_time.shape)
        response.tabulate(model.parts, self._round, model.ranked_gain * in_time, early_s + half_s, price_w, energy_j)
        early_j, late_j = energy_j + price_w * half_s, energy_j - price_w * half_s
        allowed = in_time & (late_j <= self._most_j)
        bound_s = min(early_s + self._matched_s(early_j, allowed), late_s + self._matched_s(late_j, allowed))
        closes = allowed & ((self._shortest_s > early_s) | (early_j > self._most_j))
        return _Span(bound_s, early_s, late_s, late_s <= _NARROW * early_s and not closes.any())

    def _matched_s(self, ranked_j: Array, allowed: BoolArray) -> float:
        model = self._model
        cost_s = np.full_like(model.gain, math.inf)
        cost_s[model.everyone[:, None], model.ranked] = np.multiply(
            self._worth, ranked_j, out=np.full_like(ranked_j, math.inf), where=allowed
        )
        return matched_cost(cost_s)
