"""Lower bounds that put a worth, in seconds, on each UAV's joules, and so free the rounds from one another.

Each holds for any worths and prices that are not negative. docs/fleet-link-clock.md has the proofs.
"""

import heapq
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array, BoolArray
from fedflight._fleet.link_clock.solver import response
from fedflight._fleet.link_clock.solver.model import Model
from fedflight._numerics.matching import matched_cost

_FIRST_EDGES = np.array([0.92, 0.97, 0.99, 1.01, 1.03, 1.08, 1.25])
_NARROW = 0.021
_HAIR = 1e-4
_MAX_SPLITS = 16
_NEARLY_SQUARE = 1.25


def priced_costs(model: Model, n: int, worth_s_per_j: Array, price_w: Array) -> tuple[Array, float]:
    """A (UAV, pool) table of least worth x (energy + price x time) in round n, and the weight that time has left.

    The products of worth and price are the weights of the UAVs' times, and are scaled to sum to at most one.
    """
    weight = float(worth_s_per_j @ price_w)
    cost_j = np.zeros_like(model.gain)
    response.price_targets(model.parts, n, model.gain, price_w / max(weight, 1) * (worth_s_per_j > 0), cost_j)
    return np.where(model.gain > 0, worth_s_per_j[:, None] * cost_j, math.inf), max(1 - weight, 0)


def priced_bound_terms_s(model: Model, worth_s_per_j: Array, price_w: Array, shortest_s: Array) -> Iterator[float]:
    """Terms that sum to a bound: one matching for each set of alike rounds. `shortest_s` bounds each round's length."""
    yield -float(worth_s_per_j @ model.lenient_budget_j)
    for rounds in model.alike:
        cost_s, spare = priced_costs(model, rounds[0], worth_s_per_j, model.mean_of_twins(price_w[rounds].mean(axis=0)))
        yield len(rounds) * (_ranked_matched_cost(cost_s[worth_s_per_j > 0]) + spare * shortest_s[rounds[0]])


def _ranked_matched_cost(cost: Array) -> float:
    """`matched_cost`, made quick for UAVs that all rank the targets alike, which is the solver's worst case.

    In a square table, a toll on each column changes every matching equally. These tolls would make it optimal for
    the keenest row to take the best column, the next the second, and so on, so little is left to search.
    """
    rows, columns = cost.shape
    if columns > _NEARLY_SQUARE * rows or not np.isfinite(cost).all():
        return matched_cost(cost)
    square = np.vstack([cost, np.zeros((columns - rows, columns))])
    square = square[np.argsort(-np.ptp(square, axis=1))][:, np.argsort(cost.sum(axis=0))]
    toll = np.append(0, np.cumsum(np.diag(square, 1) - np.diag(square, -1) + np.diff(np.diag(square))) / 2)
    return matched_cost(square - toll) + float(toll.sum())


def deadline_bound_terms_s(
    model: Model, worth_s_per_j: Array, price_w: Array, round_s: Array, shortest_s: Array
) -> Iterator[float]:
    """The same for a stronger and slower bound, in which every UAV meets its round's deadline, whichever its target.

    `price_w` and `round_s`, from a good plan, only say where to look first.
    """
    yield -float(worth_s_per_j @ model.lenient_budget_j)
    for rounds in model.alike:
        energy = RoundEnergy(model, rounds[0], price_w[rounds[0]])
        yield len(rounds) * _least_cost_s(energy, worth_s_per_j, shortest_s[rounds[0]], round_s[rounds].mean())


class RoundEnergy:
    """Lower bounds on the energy that each UAV needs for each target, to meet a deadline in round n."""

    def __init__(self, model: Model, n: int, guess_w: Array) -> None:
        self._model, self._round, self._guess_w = model, n, guess_w
        self._shortest_s = np.take_along_axis(model.shortest_s(n), model.ranked, axis=1)
        self._floor_j = np.take_along_axis(model.floor_j(n), model.ranked, axis=1)
        # The most that a UAV can spend here, if its other rounds cost their floors.
        spare_j = model.lenient_budget_j - model.schedule_floor_j(model.ranked[:, 0])
        self._most_j = self._floor_j[:, :1] + spare_j[:, None]

    def tangents_j(self, early_s: float, late_s: float) -> tuple[Array, Array, bool]:
        """(UAV, pool) lines under the energy, at both ends of a span of deadlines, and whether a pair opens within it.

        A pair that is too slow or too costly even for the late end is infinite.
        """
        if late_s == math.inf:
            floor_j = self._by_target(self._floor_j, self._floor_j <= self._most_j)
            return floor_j, floor_j, True
        model, half_s = self._model, (late_s - early_s) / 2
        in_time = self._shortest_s <= late_s
        price_w, energy_j = np.repeat(self._guess_w[:, None], in_time.shape[1], axis=1), np.zeros(in_time.shape)
        response.tabulate(model.parts, self._round, model.ranked_gain * in_time, early_s + half_s, price_w, energy_j)
        early_j, late_j = energy_j + price_w * half_s, energy_j - price_w * half_s
        is_open = in_time & (late_j <= self._most_j)
        opens = is_open & ((self._shortest_s > early_s) | (early_j > self._most_j))
        return self._by_target(early_j, is_open), self._by_target(late_j, is_open), bool(opens.any())

    def _by_target(self, ranked_j: Array, is_open: BoolArray) -> Array:
        energy_j = np.full_like(self._model.gain, math.inf)
        energy_j[self._model.everyone[:, None], self._model.ranked] = np.where(is_open, ranked_j, math.inf)
        return energy_j


class _Span(NamedTuple):
    """A bound for a span of deadlines. It is settled if splitting the span could hardly raise it."""

    bound_s: float
    early_s: float
    late_s: float
    is_settled: bool


def _least_cost_s(energy: RoundEnergy, worth_s_per_j: Array, shortest_s: float, likely_s: float) -> float:
    """A bound on a round's deadline plus the worth of its energy, by splitting the span with the lowest bound."""

    def matched_s(energy_j: Array) -> float:
        return matched_cost(
            np.multiply(worth_s_per_j[:, None], energy_j, out=energy_j.copy(), where=energy_j < math.inf)
        )

    def span(early_s: float, late_s: float) -> _Span:
        """With each energy replaced by a line, the cost is concave in the deadline, and so least at an end."""
        early_j, late_j, opens = energy.tangents_j(early_s, late_s)
        bound_s = min(early_s + matched_s(early_j), late_s + matched_s(late_j))
        return _Span(bound_s, early_s, late_s, late_s <= early_s * (1 + (_HAIR if opens else _NARROW)))

    edges_s = likely_s * _FIRST_EDGES
    spans = [span(*ends_s) for ends_s in pairwise([shortest_s, *edges_s[edges_s > shortest_s], math.inf])]
    heapq.heapify(spans)
    for _ in range(_MAX_SPLITS):
        if spans[0].is_settled:
            break
        _, early_s, late_s, _ = heapq.heappop(spans)
        middle_s = min(math.sqrt(early_s * late_s), 2 * early_s)
        heapq.heappush(spans, span(early_s, middle_s))
        heapq.heappush(spans, span(middle_s, late_s))
    return spans[0].bound_s
