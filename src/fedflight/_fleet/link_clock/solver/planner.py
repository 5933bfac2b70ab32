"""The search: aim at deadlines a little below the best so far, choose targets for them, and time those targets."""

import math
from collections.abc import Callable

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._core.search import Search, StopReason, relative_gap
from fedflight._fleet.link_clock.infeasibility import over_budget, pooled_budget_share, refute_budget_share
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.link_clock.solver import bounds
from fedflight._fleet.link_clock.solver.assignment import TargetSearch
from fedflight._fleet.link_clock.solver.parameters import Parameters
from fedflight._fleet.link_clock.solver.reduced import ReducedProblem
from fedflight._fleet.link_clock.solver.timing import Timing, at_deadlines, best_timing, steady_timing
from fedflight._numerics.matching import bottleneck_matching

PARAMETERS = Parameters()
_CLOSED_GAP = 1e-6


class Planner:
    """Proves bounds to `search`, and passes each better plan to `offer`, if there is one."""

    def __init__(self, problem: Problem, search: Search, offer: Callable[[Decisions], object] | None) -> None:
        self._reduced, self._search, self._offer = ReducedProblem(problem), search, offer
        self._rng = np.random.default_rng(search.seed)
        self._targets = TargetSearch(self._reduced, PARAMETERS, self._rng)
        self._quickest, shortest_s = _quickest_schedule(self._reduced, search)
        self._prover = bounds.Prover(self._reduced, PARAMETERS, search, shortest_s)
        self._best: Timing | None = None

    def run(self) -> StopReason:
        reduced, search = self._reduced, self._search
        if (ways := bounds.few_matchings(reduced, PARAMETERS.max_schedules)) is not None:
            self._enumerate(ways)
        else:
            self._keep(steady_timing(reduced, self._affordable_schedule()))
        quick = PARAMETERS.quick_passes
        passes = max(quick, PARAMETERS.max_timing_work // (reduced.rounds * reduced.uavs * reduced.problem.slots))
        for number, aim in enumerate(PARAMETERS.aims[:passes], 1):
            if self._is_done(search.gap if number > quick else 0):
                break
            search.announce("taking turns")
            self._improve(self._deadlines_s(aim, shake=number > quick + 1))
            if number >= quick and not self._is_done(search.gap):
                self._prover.by_deadlines(self._timing)
        if not self._is_done(max(search.gap, PARAMETERS.doubtful_gap)):
            self._prover.by_linear_program(self._timing)
        if self._is_within(search.gap):
            return "gap reached"
        return "time limit" if search.out_of_time else "work limit"

    @property
    def _timing(self) -> Timing:
        assert self._best is not None
        return self._best

    def _is_within(self, gap: float) -> bool:
        base_s = self._reduced.base_s
        return relative_gap(self._timing.total_s + base_s, self._prover.bound_s + base_s) <= max(gap, _CLOSED_GAP)

    def _is_done(self, gap: float) -> bool:
        return self._is_within(gap) or self._search.out_of_time

    def _keep(self, timing: Timing) -> None:
        if self._best is None or timing.total_s < self._best.total_s:
            self._best = timing
            if self._offer:
                self._offer(self._reduced.decisions(timing.schedule, timing.penalty_w))

    def _enumerate(self, ways: IntArray) -> None:
        self._search.announce("enumerating")
        share = bounds.budget_shares(self._reduced, ways).min()
        refute_budget_share(self._reduced.problem, share)
        if share >= 1:
            raise over_budget(self._reduced.problem, share)
        for timing, bound_s in bounds.enumerate_timings(self._reduced, ways, PARAMETERS.max_solves):
            self._keep(timing)
            self._prover.state(bound_s, "enumeration")
            if self._search.out_of_time:
                break

    def _affordable_schedule(self) -> IntArray:
        """A schedule whose budget share is below one. Failing that, its overspend may prove that there is none."""
        reduced, search, problem = self._reduced, self._search, self._reduced.problem
        schedule, best = self._quickest.copy(), self._quickest
        for margin in PARAMETERS.budget_margins:
            if reduced.budget_share(best) < 1:
                return best
            overspend = self._targets.reassign(self._targets.least_costs(margin), schedule)
            best = min(best, schedule.copy(), key=reduced.budget_share)
            if search.out_of_time:
                break
            if reduced.budget_share(best) >= 1:
                weight = reduced.mean_of_twins(overspend / reduced.budget_j)
                refute_budget_share(problem, pooled_budget_share(problem, weight))
        is_small = reduced.rounds * reduced.choices.sum() <= PARAMETERS.max_integer_pairs
        if reduced.budget_share(best) >= 1 and is_small and not search.out_of_time:
            frugal, least = bounds.most_frugal_schedule(reduced, (search.time_limit_s or math.inf) - search.elapsed_s)
            best = best if frugal is None else min(best, frugal, key=reduced.budget_share)
            refute_budget_share(problem, least)
        if (share := reduced.budget_share(best)) >= 1:
            raise over_budget(problem, share)
        return best

    def _deadlines_s(self, aim: float, *, shake: bool) -> Array:
        """Between the best plan's rounds and the quickest. Shaking moves time from some rounds to others."""
        best, quickest_s = self._timing, self._reduced.shortest_rounds_s(self._quickest)
        room_s = np.maximum(best.round_s - quickest_s, 0)
        cut_s = aim * (best.total_s - self._prover.bound_s)
        deadline_s = best.round_s - room_s * cut_s / max(room_s.sum(), cut_s)
        if shake:
            noise = self._rng.normal(size=len(room_s))
            deadline_s += (noise - noise.mean()) * cut_s / len(room_s)
        return np.maximum(deadline_s, quickest_s)

    def _improve(self, deadline_s: Array) -> None:
        reduced, best = self._reduced, self._timing
        penalty_w = at_deadlines(reduced, reduced.of(reduced.gain, best.schedule), deadline_s, best.penalty_w)[0]
        # A UAV with time to spare at its least energy has a penalty of next to nothing, and no unit can be that.
        unit_w = np.maximum(penalty_w.mean(axis=0), 1e-9 * reduced.budget_j / best.total_s)
        is_late = reduced.shortest_rounds_s(best.schedule) > deadline_s
        schedule = np.where(is_late[:, None], self._quickest, best.schedule)
        over_s = self._targets.reassign(self._targets.deadline_costs(deadline_s, unit_w), schedule)
        if reduced.budget_share(schedule) >= 1:
            schedule = best.schedule
        timing = (steady_timing if self._search.out_of_time else best_timing)(reduced, schedule)
        self._keep(timing)
        if not self._is_done(0):
            self._prover.by_overspend(timing, over_s / unit_w)
        if not self._is_done(0):
            self._prover.by_multipliers(timing, timing.multiplier_s_per_j)


def _quickest_schedule(reduced: ReducedProblem, search: Search) -> tuple[IntArray, Array]:
    """A bottleneck matching for each round, and a bound on each round. Out of time, rounds copy the last matching."""
    schedule, matching = np.empty((reduced.rounds, reduced.uavs), dtype=np.int64), None
    shortest_s = reduced.shortest_rounds_s(reduced.ranked[:, 0])
    for rounds in reduced.alike:
        if matching is None or not search.out_of_time:
            time_s = reduced.shortest_s(rounds[0])
            matching = bottleneck_matching(time_s)
            assert matching is not None  # `refute` has seen to that.
            shortest_s[rounds] = reduced.of(time_s, matching).max()
        schedule[rounds] = matching
    return schedule, shortest_s
