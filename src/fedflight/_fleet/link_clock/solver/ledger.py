"""What each choice of target costs each UAV, and the compiled loops that read those costs."""

import math
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._numerics.compiled import allocating_kernel, kernel, routine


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


@routine
def _cost(cost: Array, knot: Array, n: int, u: int, c: int) -> float:
    k = int(knot[u, c])
    return cost[n, u, k] + (knot[u, c] - k) * (cost[n, u, k + 1] - cost[n, u, k])


@kernel
def add_costs(ledger: Ledger, schedule: IntArray, balance: Array) -> None:
    for n in range(schedule.shape[0]):
        for u in range(schedule.shape[1]):
            balance[u] += _cost(ledger.cost, ledger.knot, n, u, schedule[n, u])


@kernel
def fill_round(ledger: Ledger, n: int, costs: Array) -> None:
    cost, _, knot, slowness, max_slowness = ledger
    for u in range(costs.shape[0]):
        for c in range(costs.shape[1]):
            costs[u, c] = _cost(cost, knot, n, u, c) if slowness[u, c] <= max_slowness[n, u] else math.inf


@allocating_kernel
def pick_in_order(
    ledger: Ledger, n: int, order: IntArray, ranked: IntArray, choices: IntArray, picks: IntArray
) -> bool:
    """Each UAV of `order` picks its nearest free target in round n. False if one is left with none in time."""
    is_taken = np.zeros(ledger.knot.shape[1], dtype=np.bool_)
    for u in order:
        rank = 0
        while rank < choices[u] and is_taken[ranked[u, rank]]:
            rank += 1
        if rank == choices[u] or ledger.slowness[u, ranked[u, rank]] > ledger.max_slowness[n, u]:
            return False
        picks[u], is_taken[ranked[u, rank]] = ranked[u, rank], True
    return True


@routine
def _draw(state: np.uint64, count: int) -> tuple[np.uint64, int]:
    """The next state of a linear congruential generator, and a whole number below `count` from its high bits."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, int((np.int64(state >> np.uint64(33)) * count) >> 31)


@kernel
def swap(
    ledger: Ledger,
    ranked: IntArray,
    choices: IntArray,
    schedule: IntArray,
    holder: IntArray,
    balance: Array,
    moves: int,
    temperature: float,
    seed: int,
) -> None:
    """UAV u takes a target in round n, and its holder v, if any, takes u's. They may trade in round m as well.

    `balance` is what each UAV overspends, and `holder` (round, pool) is the UAV on each target, or -1.
    """
    cost, _, knot, slowness, max_slowness = ledger
    rounds, uavs = schedule.shape
    state = np.uint64(seed)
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
