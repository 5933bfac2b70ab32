"""Lower bounds by Lagrangian relaxation: a multiplier on each UAV's budget frees the rounds from one another.

Each holds for any multipliers and penalties that are not negative. docs/fleet-link-clock.md has the proofs.
"""

import heapq
import math
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._core.search import Search
from fedflight._fleet.link_clock.solver import response
from fedflight._fleet.link_clock.solver.parameters import Parameters
from fedflight._fleet.link_clock.solver.reduced import ReducedProblem
from fedflight._fleet.link_clock.solver.timing import Timing, best_timing
from fedflight._numerics.matching import matched_cost

_NEGLIGIBLE_WEIGHT = 1e-5
_OVERHEAD_A_ROUND = 2_000
_NEARLY_SQUARE = 1.25
# Spans of deadlines are first cut at these multiples of a good plan's round. One is settled once it is narrow, or
# as thin as a hair if a pair of a UAV and a target opens within it.
_FIRST_EDGES = np.array([0.92, 0.97, 0.99, 1.01, 1.03, 1.08, 1.25])
_NARROW, _HAIR, _MAX_SPLITS = 0.021, 1e-4, 16
_TRIAL_DEADLINES = np.array([0.3, 0.5, 0.7, 0.85, 0.95, 1.0, 1.05, 1.15, 1.4, 2.0])
_MAX_NODES, _SOLVER_TOLERANCE = 200, 1e-6
_TINY_UAVS, _TINY_ROUNDS, _ENUMERATION_GAP = 6, 14, 1e-7


class Prover:
    """Tries bounds, keeps the best in `bound_s`, and states it to `search`. `shortest_s` bounds each round."""

    def __init__(self, reduced: ReducedProblem, parameters: Parameters, search: Search, shortest_s: Array) -> None:
        self._reduced, self._parameters, self._search, self._shortest_s = reduced, parameters, search, shortest_s
        self._priced_work, self._best_priced_s = 0.0, -math.inf
        self._untried_multiplier: Array | None = None
        self.bound_s = 0.0
        self.state(float(shortest_s.sum()), "bottleneck matching")

    def state(self, bound_s: float, name: str) -> None:
        self.bound_s = max(self.bound_s, bound_s)
        self._search.prove(bound_s + self._reduced.base_s, name)

    def by_multipliers(self, timing: Timing, multiplier_s_per_j: Array) -> None:
        # The bound is concave in the multipliers and symmetric in twins, so twins do best to share theirs.
        reduced = self._reduced
        multiplier_s_per_j = reduced.mean_of_twins(multiplier_s_per_j)
        # A UAV whose joules are worth next to nothing would only slow the matchings.
        weight = multiplier_s_per_j * timing.penalty_w.mean(axis=0)
        counts = weight > _NEGLIGIBLE_WEIGHT * weight.max()
        if not counts.any() or self._priced_work > self._parameters.max_priced_work:
            return
        self._priced_work += len(reduced.alike) * counts.sum() * reduced.choices[counts].sum()
        multiplier = multiplier_s_per_j * counts
        bound_s = self._sum(_priced_terms_s(reduced, multiplier, timing, self._shortest_s))
        self.state(bound_s, "priced energy")
        if bound_s > self._best_priced_s:
            self._best_priced_s, self._untried_multiplier = bound_s, multiplier

    def by_overspend(self, timing: Timing, overspend: Array) -> None:
        """A timing's own multipliers fall on the few UAVs that bind. Overspend spreads them over all that nearly do."""
        if overspend.any():
            weight = (timing.penalty_w @ timing.multiplier_s_per_j).sum()
            self.by_multipliers(timing, overspend * weight / (timing.penalty_w @ overspend).sum())

    def by_deadlines(self, timing: Timing) -> None:
        """With the multipliers that gave the best priced bound, unless they have been tried."""
        multiplier, self._untried_multiplier = self._untried_multiplier, None
        self._by_deadlines(timing, multiplier)

    def by_linear_program(self, timing: Timing) -> None:
        """Near the least energy, or with few rounds, overspend is a poor guide to what joules are worth."""
        if len(self._reduced.alike) * self._reduced.ranked.size <= self._parameters.max_linear_pairs:
            self._by_deadlines(timing, _relaxed_multipliers(self._reduced, timing))

    def _by_deadlines(self, timing: Timing, multiplier: Array | None) -> None:
        reduced = self._reduced
        work = len(reduced.alike) * (reduced.ranked.size * reduced.problem.slots + _OVERHEAD_A_ROUND)
        if multiplier is not None and work <= self._parameters.max_deadline_work:
            terms_s = _deadline_terms_s(reduced, multiplier, timing, self._shortest_s)
            self.state(self._sum(terms_s), "priced energy under deadlines")

    def _sum(self, terms_s: Iterator[float]) -> float:
        """No term after the first is negative, so the sum is still a bound if time cuts it short."""
        total_s = 0.0
        for term_s in terms_s:
            total_s += term_s
            if self._search.out_of_time:
                break
        return total_s


def _priced_costs(reduced: ReducedProblem, n: int, multiplier_s_per_j: Array, penalty_w: Array) -> tuple[Array, float]:
    """The least multiplier x (energy + penalty x time) in round n, as (UAV, pool), and the weight that time has left.

    The products of multiplier and penalty are the weights of the UAVs' times, and are scaled to sum to at most one.
    """
    weight = float(multiplier_s_per_j @ penalty_w)
    cost_j = np.zeros_like(reduced.gain)
    response.target_costs(reduced.parts, n, reduced.gain, penalty_w / max(weight, 1) * (multiplier_s_per_j > 0), cost_j)
    return np.where(reduced.gain > 0, multiplier_s_per_j[:, None] * cost_j, math.inf), max(1 - weight, 0)


def _priced_terms_s(
    reduced: ReducedProblem, multiplier_s_per_j: Array, timing: Timing, shortest_s: Array
) -> Iterator[float]:
    """Terms that sum to a bound: one matching for each set of alike rounds. `shortest_s` bounds each round's length."""
    yield -float(multiplier_s_per_j @ reduced.lenient_budget_j)
    for rounds in reduced.alike:
        penalty_w = reduced.mean_of_twins(timing.penalty_w[rounds].mean(axis=0))
        cost_s, spare = _priced_costs(reduced, rounds[0], multiplier_s_per_j, penalty_w)
        yield len(rounds) * (_ranked_matched_cost(cost_s[multiplier_s_per_j > 0]) + spare * shortest_s[rounds[0]])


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


def _deadline_terms_s(
    reduced: ReducedProblem, multiplier_s_per_j: Array, timing: Timing, shortest_s: Array
) -> Iterator[float]:
    """The same for a stronger and slower bound, in which every UAV meets its round's deadline, whichever its target.

    `timing`, from a good plan, only says where to look first.
    """
    yield -float(multiplier_s_per_j @ reduced.lenient_budget_j)
    for rounds in reduced.alike:
        energy = _RoundEnergy(reduced, rounds[0], timing.penalty_w[rounds[0]])
        yield len(rounds) * _least_cost_s(
            energy, multiplier_s_per_j, shortest_s[rounds[0]], timing.round_s[rounds].mean()
        )


class _RoundEnergy:
    """Lower bounds on the energy that each UAV needs for each target, to meet a deadline in round n."""

    def __init__(self, reduced: ReducedProblem, n: int, guess_w: Array) -> None:
        self._reduced, self._round, self._guess_w = reduced, n, guess_w
        self._shortest_s = np.take_along_axis(reduced.shortest_s(n), reduced.ranked, axis=1)
        self._least_j = np.take_along_axis(reduced.least_round_j(n), reduced.ranked, axis=1)
        # The most that a UAV can spend here, if its other rounds cost their least energies.
        spare_j = reduced.lenient_budget_j - reduced.least_total_j(reduced.ranked[:, 0])
        self._most_j = self._least_j[:, :1] + spare_j[:, None]

    def tangents_j(self, early_s: float, late_s: float) -> tuple[Array, Array, bool]:
        """(UAV, pool) lines under the energy, at both ends of a span of deadlines, and whether a pair opens within it.

        A pair that is too slow or too costly even for the late end is infinite.
        """
        if late_s == math.inf:
            least_j = self._by_target(self._least_j, self._least_j <= self._most_j)
            return least_j, least_j, True
        reduced, half_s = self._reduced, (late_s - early_s) / 2
        in_time = self._shortest_s <= late_s
        penalty_w, energy_j = np.repeat(self._guess_w[:, None], in_time.shape[1], axis=1), np.zeros(in_time.shape)
        response.tabulate(
            reduced.parts, self._round, reduced.ranked_gain * in_time, early_s + half_s, penalty_w, energy_j
        )
        early_j, late_j = energy_j + penalty_w * half_s, energy_j - penalty_w * half_s
        is_open = in_time & (late_j <= self._most_j)
        opens = is_open & ((self._shortest_s > early_s) | (early_j > self._most_j))
        return self._by_target(early_j, is_open), self._by_target(late_j, is_open), bool(opens.any())

    def _by_target(self, ranked_j: Array, is_open: BoolArray) -> Array:
        energy_j = np.full_like(self._reduced.gain, math.inf)
        energy_j[self._reduced.everyone[:, None], self._reduced.ranked] = np.where(is_open, ranked_j, math.inf)
        return energy_j


class _Span(NamedTuple):
    """A bound for a span of deadlines. It is settled if splitting the span could hardly raise it."""

    bound_s: float
    early_s: float
    late_s: float
    is_settled: bool


def _least_cost_s(energy: _RoundEnergy, multiplier_s_per_j: Array, shortest_s: float, likely_s: float) -> float:
    """A bound on a round's deadline plus its weighted energy, by splitting the span with the lowest bound."""

    def matched_s(energy_j: Array) -> float:
        return matched_cost(
            np.multiply(multiplier_s_per_j[:, None], energy_j, out=energy_j.copy(), where=energy_j < math.inf)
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


def _relaxed_multipliers(reduced: ReducedProblem, timing: Timing) -> Array | None:
    """The budgets' multipliers in a linear program, in which each round may blend matchings and trial deadlines."""
    tables, deadlines_s = [], []
    for rounds in reduced.alike:
        energy, round_s = _RoundEnergy(reduced, rounds[0], timing.penalty_w[rounds[0]]), timing.round_s[rounds]
        for deadline_s in np.append(_TRIAL_DEADLINES * round_s.mean(), round_s.max() * (1 + 1e-6)):
            tables.append(len(rounds) * energy.tangents_j(deadline_s, deadline_s)[0])
            deadlines_s.append(len(rounds) * deadline_s)
    of_uav, of_target, budget_share = _pair_matrices(reduced, np.array(tables))
    trials = sparse.eye_array(len(tables))
    of_round = sparse.kron(sparse.eye_array(len(reduced.alike)), np.ones((1, len(tables) // len(reduced.alike))))
    # The last variables are the weights of the trials. A trial's shares are a matching, times its weight.
    at_most = sparse.block_array(
        [[budget_share, None], [of_target, -sparse.kron(trials, np.ones((len(reduced.pool), 1)))]]
    )
    exactly = sparse.block_array([[None, of_round], [of_uav, -sparse.kron(trials, np.ones((reduced.uavs, 1)))]])
    solution = linprog(
        np.append(np.zeros(of_uav.shape[1]), deadlines_s),
        A_ub=at_most,
        b_ub=np.arange(at_most.shape[0]) < reduced.uavs,
        A_eq=exactly,
        b_eq=np.arange(exactly.shape[0]) < len(reduced.alike),
    )
    return np.maximum(-solution.ineqlin.marginals[: reduced.uavs], 0) / reduced.budget_j if solution.success else None


def most_frugal_schedule(reduced: ReducedProblem, time_limit_s: float) -> tuple[IntArray | None, float]:
    """A schedule with a low budget share, from an integer program, and a bound on the share of any schedule."""
    least_j = np.array([reduced.least_round_j(n) for n in range(reduced.rounds)])
    of_uav, of_target, budget_share = _pair_matrices(reduced, least_j)
    matrix = sparse.block_array([[of_uav, None], [of_target, None], [budget_share, -np.ones((reduced.uavs, 1))]])
    sizes, is_share = [of_uav.shape[0], of_target.shape[0], reduced.uavs], np.arange(matrix.shape[1]) == of_uav.shape[1]
    solution = milp(
        is_share,
        integrality=~is_share,
        bounds=Bounds(0, np.where(is_share, math.inf, 1)),
        constraints=LinearConstraint(matrix, np.repeat([1, 0, -math.inf], sizes), np.repeat([1, 1, 0], sizes)),
        options={"node_limit": _MAX_NODES, "time_limit": max(time_limit_s, 0)},
    )
    if solution.x is None:
        return None, 0.0
    target = np.nonzero(np.isfinite(least_j))[2][solution.x[:-1] > 0.5]
    return target.reshape(reduced.rounds, reduced.uavs), solution.mip_dual_bound * (1 - _SOLVER_TOLERANCE)


def _pair_matrices(
    reduced: ReducedProblem, energy_j: Array
) -> tuple[sparse.csr_array, sparse.csr_array, sparse.csr_array]:
    """Sums over the finite entries of (table, UAV, pool) energies: by table and UAV, by table and target, and by UAV.

    The first two count entries, and the third adds their shares of the UAV's budget.
    """
    table, u, c = np.nonzero(np.isfinite(energy_j))
    tables, uavs, targets = energy_j.shape

    def summing(values: Array, rows: IntArray, count: int) -> sparse.csr_array:
        return sparse.csr_array((values, (rows, np.arange(len(u)))), shape=(count, len(u)))

    return (
        summing(np.ones(len(u)), table * uavs + u, tables * uavs),
        summing(np.ones(len(u)), table * targets + c, tables * targets),
        summing(energy_j[table, u, c] / reduced.budget_j[u], u, uavs),
    )


def few_matchings(reduced: ReducedProblem, max_schedules: int) -> IntArray | None:
    """Every way to match one round, as (way, UAV), if the fleet is tiny enough to list every schedule."""
    if reduced.uavs > _TINY_UAVS or reduced.rounds > _TINY_ROUNDS:
        return None
    choices = (ranked[:count].tolist() for ranked, count in zip(reduced.ranked, reduced.choices, strict=True))
    ways = [way for way in product(*choices) if len(set(way)) == reduced.uavs]
    return np.array(ways) if len(ways) ** reduced.rounds <= max_schedules else None


def budget_shares(reduced: ReducedProblem, ways: IntArray) -> Array:
    """For each schedule, the largest share of a UAV's budget that it must spend. One or more rules it out."""
    least_j = [reduced.of(reduced.least_round_j(n), ways) for n in range(reduced.rounds)]
    return (_every_sum(least_j) / reduced.budget_j).max(axis=1)


def enumerate_timings(reduced: ReducedProblem, ways: IntArray, max_solves: int) -> Iterator[tuple[Timing, float]]:
    """The timing of the schedule with the lowest bound, again and again, each with a bound on all schedules."""
    shortest_s = [reduced.of(reduced.shortest_s(n), ways).max(axis=1) for n in range(reduced.rounds)]
    bound_s = np.where(budget_shares(reduced, ways) < 1, _every_sum(shortest_s), math.inf)
    unsolved, best_s = np.ones(len(bound_s), dtype=bool), math.inf
    for _ in range(max_solves):
        waiting_s = np.where(unsolved, bound_s, math.inf)
        index = int(waiting_s.argmin())
        if waiting_s[index] >= best_s * (1 - _ENUMERATION_GAP):
            return
        timing = best_timing(reduced, ways[list(np.unravel_index(index, (len(ways),) * reduced.rounds))])
        unsolved[index], best_s = False, min(best_s, timing.total_s)
        bound_s = np.maximum(bound_s, _priced_bounds_s(reduced, ways, shortest_s, timing))
        yield timing, float(bound_s.min())


def _priced_bounds_s(reduced: ReducedProblem, ways: IntArray, shortest_s: list[Array], timing: Timing) -> Array:
    """The priced bound of each schedule. It is tight for the schedule that the penalties come from."""
    terms_s = []
    for n in range(reduced.rounds):
        cost_s, spare = _priced_costs(reduced, n, timing.multiplier_s_per_j, timing.penalty_w[n])
        terms_s.append(reduced.of(cost_s, ways).sum(axis=1) + spare * shortest_s[n])
    return _every_sum(terms_s) - timing.multiplier_s_per_j @ reduced.lenient_budget_j


def _every_sum(terms: list[Array]) -> Array:
    """The sum over rounds of one row from each, for every choice of rows, with the last round's changing fastest."""
    return reduce(lambda total, term: (total[:, None] + term).reshape(-1, *term.shape[1:]), terms)
