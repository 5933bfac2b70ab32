"""Choose targets for fixed deadlines, so that UAVs take turns on the bad ones and none overspends by much.

The search lowers the sum over UAVs of their overspend, squared. A round is assigned afresh by matching, or greedily
in a large fleet, and annealing swaps targets between two UAVs, in one round or in two.
"""

import math
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.link_clock.solver import response
from fedflight._fleet.link_clock.solver.parameters import Parameters
from fedflight._fleet.link_clock.solver.reduced import ReducedProblem
from fedflight._numerics.compiled import Record, Records, allocating_kernel, kernel, record_type, records, routine
from fedflight._numerics.matching import cheapest_matching
from fedflight._numerics.rng import below

_GENERATOR = record_type(floats="", integers="random")
_KNOTS = 8
_TIE_BREAK = 1e-10
_COOLING = np.geomspace(0.3, 0.003, 8)
_OVERHEAD_A_MATCHING = 5e5


class CostTable(NamedTuple):
    """What each choice costs each UAV, in a unit of its own in which its budget is `allowance`.

    A cost depends on the target only through its range. So `cost` is (round, UAV, knot), and `knot` (UAV, pool) is
    a fractional index into it. A target is too slow for a deadline if its `slowness` is above `max_slowness`.
    """

    cost: Array
    allowance: Array
    knot: Array
    slowness: Array
    max_slowness: Array
    ranked: IntArray
    choices: IntArray


class TargetSearch:
    """Makes tables of costs for a fleet, and lowers the squared overspend of its schedules."""

    def __init__(self, reduced: ReducedProblem, parameters: Parameters, rng: np.random.Generator) -> None:
        self._reduced, self._parameters, self._rng = reduced, parameters, rng
        nearest, farthest = reduced.ranked_gain[:, 0], reduced.ranked_gain[reduced.everyone, reduced.choices - 1]
        # Knots are even in the square of the range. Between them a cost is linear in the loss, as its least is.
        knot_loss = np.linspace(nearest**-0.5, (1 + 1e-9) * farthest**-0.5, _KNOTS, axis=1) ** 2
        loss = 1 / np.maximum(reduced.gain, farthest[:, None])
        place = np.array([np.interp(own, knots, range(_KNOTS)) for own, knots in zip(loss, knot_loss, strict=True)])
        self._knot_gain, self._knot = np.ascontiguousarray(1 / knot_loss), np.minimum(place, _KNOTS - 1 - 1e-9)

    def deadline_costs(self, deadline_s: Array, penalty_w: Array) -> CostTable:
        """Energy to meet the deadlines, over each UAV's `penalty_w`: overspending is then in seconds of latency."""
        reduced, gain = self._reduced, self._knot_gain
        energy_j, penalties_w = np.empty((reduced.rounds, *gain.shape)), np.empty_like(gain)
        penalties_w[:, 0] = penalty_w
        for n in range(reduced.rounds):
            response.tabulate(reduced.parts, n, gain, deadline_s[n], penalties_w, energy_j[n])
        max_slowness = (deadline_s[:, None] * (1 + 1e-9) - reduced.after_sensing_s) / reduced.parts.sensing_work_s
        energy_j /= penalty_w[:, None]
        return self._table(energy_j, reduced.budget_j / penalty_w, max_slowness)

    def least_costs(self, margin: float) -> CostTable:
        """Energy with no deadline, as a share of the budget, of which `margin` is to be left over."""
        reduced, problem = self._reduced, self._reduced.problem
        sample_j = problem.radar.min_snr / problem.radar.min_rate_bps / self._knot_gain
        share = (reduced.least_upload_j[:, None] + problem.samples[:, :, None] * sample_j) / reduced.budget_j[:, None]
        return self._table(share, np.full(reduced.uavs, 1 - margin), np.full(problem.samples.shape, 1e100))

    def _table(self, cost: Array, allowance: Array, max_slowness: Array) -> CostTable:
        reduced = self._reduced
        return CostTable(
            cost, allowance, self._knot, reduced.sensing_slowness, max_slowness, reduced.ranked, reduced.choices
        )

    def reassign(self, table: CostTable, schedule: IntArray) -> Array:
        """Improve, in place, a schedule that can meet the table's deadlines. Returns what each UAV overspends."""
        reduced, overspend = self._reduced, -table.allowance
        _add_costs(table, schedule, overspend)
        work = reduced.uavs * reduced.choices.sum() + _OVERHEAD_A_MATCHING
        matchings = int(self._parameters.max_matching_work / work)
        for _ in range(self._parameters.greedy_sweeps if matchings < reduced.rounds else 0):
            self._pick_greedily(table, schedule, overspend)
        self._rematch(table, schedule, overspend, self._rng.permutation(reduced.rounds)[:matchings])
        if (overspend > 0).any():
            self._anneal(table, schedule, overspend)
        return np.maximum(overspend, 0)

    def _pick_greedily(self, table: CostTable, schedule: IntArray, overspend: Array) -> None:
        """Let the neediest UAV pick first, where that helps. For twins no matching does better."""
        reduced, picks = self._reduced, np.empty((1, self._reduced.uavs), dtype=np.int64)
        for n in range(reduced.rounds):
            one_round, spare = table._replace(cost=table.cost[n : n + 1]), -overspend
            _add_costs(one_round, schedule[n : n + 1], spare)
            others = -spare
            order = np.argsort(-(others + table.cost[n, :, _KNOTS // 2]), kind="stable")
            if _pick_in_order(table, n, order, picks[0]):
                _add_costs(one_round, picks, others)
                if _squared_overspend(others) < _squared_overspend(overspend):
                    schedule[n], overspend[:] = picks[0], others

    def _rematch(self, table: CostTable, schedule: IntArray, overspend: Array, rounds: IntArray) -> None:
        """Give `rounds`, in turn, the best matching with the others as they stand."""
        reduced, cost = self._reduced, np.empty_like(self._knot)
        for n in rounds:
            _fill_round(table, n, cost)
            overspend -= reduced.of(cost, schedule[n])
            # Among equals, UAVs keep clear of the deadline, which leaves it free to move.
            haste = _TIE_BREAK * np.minimum(table.slowness / table.max_slowness[n, :, None], 1) ** 2
            matching = cheapest_matching(np.maximum(overspend[:, None] + cost, 0) ** 2 + haste)
            assert matching is not None  # The current one meets the deadline.
            schedule[n] = matching
            overspend += reduced.of(cost, schedule[n])

    def _anneal(self, table: CostTable, schedule: IntArray, overspend: Array) -> None:
        reduced, parameters = self._reduced, self._parameters
        holder = np.full((reduced.rounds, len(reduced.pool)), -1)
        holder[np.arange(reduced.rounds)[:, None], schedule] = reduced.everyone
        moves = min(parameters.moves_a_choice * reduced.rounds * int(reduced.choices.sum()), parameters.max_moves)
        for temperature in _COOLING * overspend[overspend > 0].var():
            generator = records(_GENERATOR, 1, random=self._rng.integers(2**62))
            _swap(table, schedule, holder, overspend, moves // len(_COOLING), temperature, generator)


def _squared_overspend(overspend: Array) -> float:
    return float((np.maximum(overspend, 0) ** 2).sum())


@routine
def _cost(cost: Array, knot: Array, n: int, u: int, c: int) -> float:
    k = int(knot[u, c])
    return cost[n, u, k] + (knot[u, c] - k) * (cost[n, u, k + 1] - cost[n, u, k])


@kernel
def _add_costs(table: CostTable, schedule: IntArray, overspend: Array) -> None:
    for n in range(schedule.shape[0]):
        for u in range(schedule.shape[1]):
            overspend[u] += _cost(table.cost, table.knot, n, u, schedule[n, u])


@kernel
def _fill_round(table: CostTable, n: int, costs: Array) -> None:
    cost, _, knot, slowness, max_slowness, _, _ = table
    for u in range(costs.shape[0]):
        for c in range(costs.shape[1]):
            costs[u, c] = _cost(cost, knot, n, u, c) if slowness[u, c] <= max_slowness[n, u] else math.inf


@allocating_kernel
def _pick_in_order(table: CostTable, n: int, order: IntArray, picks: IntArray) -> bool:
    """Each UAV of `order` picks its nearest free target in round n. False if one is left with none in time."""
    ranked, choices = table.ranked, table.choices
    is_taken = np.zeros(table.knot.shape[1], dtype=np.bool_)
    for u in order:
        rank = 0
        while rank < choices[u] and is_taken[ranked[u, rank]]:
            rank += 1
        if rank == choices[u] or table.slowness[u, ranked[u, rank]] > table.max_slowness[n, u]:
            return False
        picks[u], is_taken[ranked[u, rank]] = ranked[u, rank], True
    return True


@routine
def _draw(rng: Record, count: int) -> int:
    """A whole number below `count`, from 31 random bits."""
    return (below(rng, 2**31) * count) >> 31


@kernel
def _swap(
    table: CostTable,
    schedule: IntArray,
    holder: IntArray,
    overspend: Array,
    moves: int,
    temperature: float,
    generator: Records,
) -> None:
    """UAV u takes a target in round n, and its holder v, if any, takes u's. They may trade in round m as well.

    `holder` (round, pool) is the UAV on each target, or -1.
    """
    cost, _, knot, slowness, max_slowness, ranked, choices = table
    rounds, uavs = schedule.shape
    rng = generator[0]
    for _ in range(moves):
        n, m, u = _draw(rng, rounds), _draw(rng, rounds), _draw(rng, uavs)
        old, new = schedule[n, u], ranked[u, _draw(rng, choices[u])]
        v = holder[n, new]
        if v == u or slowness[u, new] > max_slowness[n, u] or (v >= 0 and slowness[v, old] > max_slowness[n, v]):
            continue
        mine, theirs, twice = overspend[u] + _cost(cost, knot, n, u, new) - _cost(cost, knot, n, u, old), 0.0, False
        change = max(mine, 0.0) ** 2 - max(overspend[u], 0.0) ** 2
        if v >= 0:
            before = max(overspend[u], 0.0) ** 2 + max(overspend[v], 0.0) ** 2
            theirs = overspend[v] + _cost(cost, knot, n, v, old) - _cost(cost, knot, n, v, new)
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
        luck = below(rng, 2**30)
        if change > 0 and luck > 2**30 * math.exp(-change / temperature):
            continue
        schedule[n, u], holder[n, new], holder[n, old], overspend[u] = new, u, v, mine
        if v >= 0:
            schedule[n, v], overspend[v] = old, theirs
        if twice:
            schedule[m, u], schedule[m, v] = schedule[m, v], schedule[m, u]
            holder[m, schedule[m, u]], holder[m, schedule[m, v]] = u, v
