"""Choose targets for fixed deadlines, so that UAVs take turns on the bad ones and none overspends by much.

A schedule's strain is the sum over UAVs of their overspending, squared. Matching re-deals a whole round at once, and
annealing swaps targets between two UAVs, in one round or in two.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.link_clock.solver import response
from fedflight._fleet.link_clock.solver.model import Model
from fedflight._numerics.matching import cheapest_matching

_KNOTS = 12
_TIE_BREAK = 1e-10
_MOVES_A_SLICE = 1_000_000


class Ledger(NamedTuple):
    """What each choice costs each UAV, in a unit of its own in which its budget is `allowance`.

    A cost depends on the target only through its range. So `cost` is (round, UAV, knot), and `knot` (UAV, pool) is
    a fractional index into it. A target is too slow for a deadline if its `slowness` is above `max_slowness`.
    """

    cost: Array
    allowance: Array
    knot: Array
    slowness: Array
    max_slowness: Array


@dataclass(frozen=True, eq=False)
class Knots:
    """Radar gains (UAV, knot) that span each UAV's choice, and the place (UAV, pool) of each target among them."""

    gain: Array
    place: Array

    @classmethod
    def of(cls, model: Model) -> "Knots":
        nearest, farthest = model.ranked_gain[:, 0], model.ranked_gain[model.everyone, model.choices - 1]
        # Even in the square of the range, and linear in between in the loss, as the energy floor is.
        loss = np.linspace(nearest**-0.5, (1 + 1e-9) * farthest**-0.5, _KNOTS, axis=1) ** 2
        target_loss = 1 / np.maximum(model.gain, farthest[:, None])
        place = np.array([np.interp(own, knots, range(_KNOTS)) for own, knots in zip(target_loss, loss, strict=True)])
        return cls(np.ascontiguousarray(1 / loss), np.minimum(place, _KNOTS - 1 - 1e-9))


def deadline_ledger(model: Model, knots: Knots, deadline_s: Array, price_w: Array) -> Ledger:
    """Energy to meet the deadlines, over each UAV's `price_w`: overspending is then in seconds of latency."""
    energy_j, prices_w = np.empty((model.rounds, *knots.gain.shape)), np.empty_like(knots.gain)
    prices_w[:, 0] = price_w
    for n in range(model.rounds):
        response.tabulate(model.parts, n, knots.gain, deadline_s[n], prices_w, energy_j[n])
    max_slowness = (deadline_s[:, None] * (1 + 1e-9) - model.after_sensing_s) / model.parts.sensing_work_s
    energy_j /= price_w[:, None]
    return Ledger(energy_j, model.budget_j / price_w, knots.place, model.sensing_slowness, max_slowness)


def floor_ledger(model: Model, knots: Knots, margin: float) -> Ledger:
    """Energy with no deadline, as a share of the budget, of which `margin` is to be left over."""
    problem = model.problem
    sample_j = problem.radar.min_snr / problem.radar.min_rate_bps / knots.gain
    share = (model.upload_floor_j[:, None] + problem.samples[:, :, None] * sample_j) / model.budget_j[:, None]
    no_limit = np.full(problem.samples.shape, 1e100)
    return Ledger(share, np.full(model.uavs, 1 - margin), knots.place, model.sensing_slowness, no_limit)


def overspending(ledger: Ledger, schedule: IntArray) -> Array:
    """(UAV,): negative for a UAV that has some to spare."""
    balance = -ledger.allowance
    _add_costs(ledger, schedule, balance)
    return balance


def round_costs(ledger: Ledger, n: int) -> Array:
    """(UAV, pool): infinite where the deadline cannot be met."""
    cost = np.empty_like(ledger.knot)
    _fill_round(ledger, n, cost)
    return cost


def rematch(ledger: Ledger, schedule: IntArray, rounds: IntArray) -> None:
    """Give each of `rounds` in turn the matching of least strain, with the others as they stand."""
    everyone, balance = np.arange(schedule.shape[1]), overspending(ledger, schedule)
    for n in rounds:
        cost = round_costs(ledger, n)
        others = balance - overspending(ledger._replace(cost=ledger.cost[n : n + 1]), schedule[n : n + 1])
        others -= ledger.allowance
        # Among equals, UAVs keep clear of the deadline, which leaves it free to move.
        haste = _TIE_BREAK * np.minimum(ledger.slowness / ledger.max_slowness[n, :, None], 1) ** 2
        columns = cheapest_matching(np.maximum(others[:, None] + cost, 0) ** 2 + haste)
        assert columns is not None  # No deadline is below its round's bottleneck.
        schedule[n], balance = columns, others + cost[everyone, columns]


def anneal(model: Model, ledger: Ledger, schedule: IntArray, moves: int, heat: float, seed: int) -> None:
    """Try `moves` swaps, at a temperature of strain that falls from `heat`."""
    holder = np.full((model.rounds, len(model.pool)), -1, dtype=np.int32)
    holder[np.arange(model.rounds)[:, None], schedule] = model.everyone
    balance, state = overspending(ledger, schedule), np.array([2 * seed + 1], dtype=np.uint64)
    slices = max(8, math.ceil(moves / _MOVES_A_SLICE))
    for temperature in heat * np.geomspace(1, 1e-2, slices):
        _swap(ledger, model.ranked, model.choices, schedule, holder, balance, moves // slices, temperature, state)


@njit(cache=True, inline="always")
def _cost(cost: Array, knot: Array, n: int, u: int, c: int) -> float:
    k = int(knot[u, c])
    return cost[n, u, k] + (knot[u, c] - k) * (cost[n, u, k + 1] - cost[n, u, k])


@njit(cache=True)
def _add_costs(ledger: Ledger, schedule: IntArray, balance: Array) -> None:
    for n in range(schedule.shape[0]):
        for u in range(schedule.shape[1]):
            balance[u] += _cost(ledger.cost, ledger.knot, n, u, schedule[n, u])


@njit(cache=True)
def _fill_round(ledger: Ledger, n: int, costs: Array) -> None:
    cost, _, knot, slowness, max_slowness = ledger
    for u in range(costs.shape[0]):
        for c in range(costs.shape[1]):
            costs[u, c] = _cost(cost, knot, n, u, c) if slowness[u, c] <= max_slowness[n, u] else math.inf


@njit(cache=True)
def _draw(state: np.uint64, count: int) -> tuple[np.uint64, int]:
    """The next state of a linear congruential generator, and a whole number below `count` from its high bits."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, np.int64(((state >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32))


@njit(cache=True)
def _swap(
    ledger: Ledger,
    ranked: IntArray,
    choices: IntArray,
    schedule: IntArray,
    holder: np.ndarray,
    balance: Array,
    moves: int,
    temperature: float,
    states: np.ndarray,
) -> None:
    """UAV u takes a target in round n, and its holder v, if any, takes u's. They may trade in round m as well."""
    cost, _, knot, slowness, max_slowness = ledger
    rounds, uavs = schedule.shape
    state = states[0]
    for _ in range(moves):
        state, n = _draw(state, rounds)
        state, m = _draw(state, rounds)
        state, u = _draw(state, uavs)
        state, rank = _draw(state, choices[u])
        old, new = schedule[n, u], ranked[u, rank]
        v = holder[n, new]
        if v == u or slowness[u, new] > max_slowness[n, u] or (v >= 0 and slowness[v, old] > max_slowness[n, v]):
            continue
        mine, theirs, twice = balance[u] + _cost(cost, knot, n, u, new) - _cost(cost, knot, n, u, old), 0.0, False
        change = max(mine, 0.0) ** 2 - max(balance[u], 0.0) ** 2
        if v >= 0:
            before = max(balance[u], 0.0) ** 2 + max(balance[v], 0.0) ** 2
            theirs = balance[v] + _cost(cost, knot, n, v, old) - _cost(cost, knot, n, v, new)
            change = max(mine, 0.0) ** 2 + max(theirs, 0.0) ** 2 - before
            given, taken = schedule[m, u], schedule[m, v]
            if m != n and slowness[u, taken] <= max_slowness[m, u] and slowness[v, given] <= max_slowness[m, v]:
                mine_too = mine + _cost(cost, knot, m, u, taken) - _cost(cost, knot, m, u, given)
                theirs_too = theirs + _cost(cost, knot, m, v, given) - _cost(cost, knot, m, v, taken)
                change_too = max(mine_too, 0.0) ** 2 + max(theirs_too, 0.0) ** 2 - before
                if change_too < change:
                    mine, theirs, change, twice = mine_too, theirs_too, change_too, True
        if change == 0 or change > 20 * temperature:
            continue
        state, luck = _draw(state, 2**30)
        if change > 0 and luck > 2**30 * math.exp(-change / temperature):
            continue
        schedule[n, u], holder[n, new], holder[n, old], balance[u] = new, u, v, mine
        if v >= 0:
            schedule[n, v], balance[v] = old, theirs
        if twice:
            schedule[m, u], schedule[m, v] = schedule[m, v], schedule[m, u]
            holder[m, schedule[m, u]], holder[m, schedule[m, v]] = u, v
    states[0] = state
