"""Where Algorithm 1 starts, which is also what each baseline leaves fixed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._core.bisection import bisection
from fedflight._fleet.link_clock.evaluate import evaluate
from fedflight._fleet.link_clock.floors import sample_floor_j
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._numerics.matching import cheapest_matching

_LEAST_FACTOR = 1e-6
_BISECTIONS = 30


def plain_start(problem: Problem, share: float, seed: int) -> Decisions:
    """Random targets in range, the same in all rounds, and a straight flight that reaches the base in the last slot."""
    luck = np.random.default_rng(seed).random(problem.in_range.shape)
    step_m = np.hypot(*(problem.homes_m - problem.base_m).T) / max(problem.slots - 1, 1)
    paths_m = problem.straight_paths_m(np.minimum(step_m, problem.max_step_m))
    return _start(problem, share, np.where(problem.in_range, luck, np.inf), paths_m)


def frugal_start(problem: Problem, share: float) -> Decisions:
    """The targets and paths that take least energy, for budgets that the plain start cannot keep."""
    return _start(problem, share, sample_floor_j(problem) / problem.budget_j[:, None], problem.best_paths_m)


def least_sensing_power_w(problem: Problem, target: IntArray) -> Array:
    return problem.radar.min_snr / problem.radar_gain(target)


def within_budgets(problem: Problem, lowered: Callable[[Array], Decisions]) -> Decisions:
    """`lowered` at each UAV's largest factor, up to one, that keeps its budget. If none does, the factor is one."""

    def fits(factor: Array) -> BoolArray:
        return evaluate(problem, lowered(factor)).spent_j.sum(axis=0) <= problem.budget_j

    low, high = np.full(problem.uavs, _LEAST_FACTOR), np.ones(problem.uavs)
    low[fits(high) | ~fits(low)] = 1
    return lowered(bisection(fits, good=low, bad=high, steps=_BISECTIONS, geometric=True))


def _start(problem: Problem, share: float, target_cost: Array, paths_m: Array) -> Decisions:
    """Each power and clock at `share` of its maximum or the least that works, lowered for a UAV that overspends."""
    matching = cheapest_matching(target_cost)
    assert matching is not None  # `refute` has seen to that.
    every_round = np.ones((problem.rounds, 1))
    target, positions_m = np.tile(matching, (problem.rounds, 1)), np.repeat(paths_m[None], problem.rounds, axis=0)
    base_w = max(share * problem.base.max_power_w, problem.min_sinr / problem.downlink_gain(paths_m).min())
    least = Decisions(
        target=target,
        sensing_power_w=least_sensing_power_w(problem, target),
        cpu_hz=np.zeros(target.shape),
        uplink_power_w=problem.min_sinr / problem.uplink_gain(positions_m),
        positions_m=positions_m,
        base_power_w=np.full(problem.rounds, base_w),
        base_cpu_hz=np.full(problem.rounds, share * problem.base.cpu_hz),
    )

    def lowered(factor: Array) -> Decisions:
        return replace(
            least,
            sensing_power_w=np.maximum(least.sensing_power_w, share * factor * problem.max_sensing_power_w),
            cpu_hz=every_round * share * factor * problem.max_cpu_hz,
            uplink_power_w=np.maximum(least.uplink_power_w, (share * factor * problem.max_power_w)[:, None]),
        )

    return within_budgets(problem, lowered)
