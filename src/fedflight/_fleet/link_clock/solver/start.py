"""The first schedules: the quickest if energy were free, and one that the budgets allow."""

import math

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._core.search import Search
from fedflight._fleet.link_clock.infeasibility import over_budget, pooled_budget_share, refute_budget_share
from fedflight._fleet.link_clock.solver import programs, turns
from fedflight._fleet.link_clock.solver.model import Model
from fedflight._numerics.matching import bottleneck_matching

_FLOOR_MARGINS = (0.1, 0.03, 0.01, 1e-3, 1e-4)


def quickest_schedule(model: Model, search: Search) -> tuple[IntArray, Array]:
    """A bottleneck matching for each round, and a bound on each round. Out of time, rounds copy the last matching."""
    schedule, matching = np.empty((model.rounds, model.uavs), dtype=np.int64), None
    shortest_s = model.shortest_rounds_s(model.ranked[:, 0])
    for rounds in model.alike:
        if matching is None or not search.out_of_time:
            time_s = model.shortest_s(rounds[0])
            matching = bottleneck_matching(time_s)
            assert matching is not None  # `refute` has seen to that.
            shortest_s[rounds] = model.of(time_s, matching).max()
        schedule[rounds] = matching
    return schedule, shortest_s


def affordable_schedule(model: Model, search: Search, dealer: turns.Dealer, start: IntArray) -> IntArray:
    """A schedule whose floors fit the budgets. Failing that, its strain may prove that there is none."""
    schedule, best = start.copy(), start
    for margin in _FLOOR_MARGINS:
        if model.budget_share(best) < 1:
            return best
        strain = dealer.ease(dealer.floor_ledger(margin), schedule)
        best = min(best, schedule.copy(), key=model.budget_share)
        if search.out_of_time:
            break
        if model.budget_share(best) >= 1:
            least = pooled_budget_share(model.problem, model.mean_of_twins(strain / model.budget_j))
            refute_budget_share(model.problem, least)
    if model.budget_share(best) >= 1 and not search.out_of_time:
        time_left_s = (search.time_limit_s or math.inf) - search.elapsed_s
        frugal, least = programs.most_frugal_schedule(model, time_left_s)
        best = best if frugal is None else min(best, frugal, key=model.budget_share)
        refute_budget_share(model.problem, least)
    if (share := model.budget_share(best)) >= 1:
        raise over_budget(model.problem, share)
    return best
