"""Sub-problem 1: the sensing schedule, relaxed to shares and then rounded, and the sensing power."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._fleet.link_clock.evaluate import Evaluation, evaluate
from fedflight._fleet.link_clock.methods.algorithm1.start import least_sensing_power_w, within_budgets
from fedflight._fleet.link_clock.methods.algorithm1.steps import better_of, energy_limit, least_latency, solved
from fedflight._fleet.link_clock.methods.algorithm1.surrogates import product_above, product_below, rate_below
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._numerics.matching import bottleneck_matching, cheapest_matching
from fedflight._numerics.sca import solve_convex

_LEAST_SHARE = 1e-3


def improve_sensing(problem: Problem, plan: Decisions) -> Decisions | None:
    """If the rounded schedule is no better, the same program tunes the powers for the current one."""
    now = evaluate(problem, plan)
    in_range = np.broadcast_to(problem.in_range, (problem.rounds, *problem.in_range.shape))
    current = plan.target[..., None] == np.arange(problem.targets)
    any_solved = False
    for open_pairs in (in_range, current):
        if (relaxed := _relax(problem, plan, now, open_pairs)) is not None:
            any_solved = True
            if (step := better_of(problem, plan, now, _rounded(problem, plan, now, *relaxed))) is not plan:
                return step
    return plan if any_solved else None


def _relax(problem: Problem, plan: Decisions, now: Evaluation, open_pairs: BoolArray) -> tuple[Array, Array] | None:
    """Program (69cd): the (round, UAV, target) shares, and the powers.

    Each open triple has a share x, a time psi and a rate iota. Time is in units of what the whole target would take.
    """
    n, u, c = np.nonzero(open_pairs)
    shape, sensor = plan.target.shape, n * problem.uavs + u
    snr = problem.radar_gains[u, c] * plan.sensing_power_w[n, u]
    rate_bps = problem.radar.rate_bps(snr)
    share, time, rate = (cp.Variable(len(n), nonneg=True) for _ in range(3))
    power, fade, total = (cp.Variable(shape) for _ in range(3))
    reachable = rate_below(cp.vec(fade, order="C")[sensor], snr)
    constraints = [
        _sums(sensor) @ share == 1,
        _sums(n * problem.targets + c) @ share <= 1,
        product_below(time, rate, (plan.target[n, u] == c).astype(float)) >= share,
        fade >= cp.inv_pos(power),
        reachable >= rate,
        reachable >= cp.multiply(problem.radar.min_rate_bps / rate_bps, share),
        cp.vec(total, order="C") == _sums(sensor) @ cp.multiply(now.radar_rate_bps[n, u] / rate_bps, time),
        cp.multiply(plan.sensing_power_w / problem.max_sensing_power_w, power) <= 1,
        energy_limit(problem, now, now.sensing_j, cp.multiply(now.sensing_j, product_above(power, total))),
    ]
    if not solve_convex(cp.Problem(least_latency(now, now.sensing_s, cp.multiply(now.sensing_s, total)), constraints)):
        return None
    shares = np.zeros(open_pairs.shape)
    shares[n, u, c] = solved(share)
    return shares, plan.sensing_power_w * solved(power)


def _sums(group: IntArray) -> csr_array:
    """The matrix that adds up the entries of each group."""
    rows = np.unique(group, return_inverse=True)[1]
    return csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))))


def _rounded(problem: Problem, plan: Decisions, now: Evaluation, shares: Array, power_w: Array) -> Decisions:
    """The quickest matchings among pairs that have a share, and powers repaired for the least rate and the budgets."""
    most_w = problem.max_sensing_power_w
    snr = np.maximum(problem.radar_gains * np.minimum(power_w, most_w)[..., None], problem.radar.min_snr)
    sensing_s = problem.samples[..., None] / problem.radar.rate_bps(snr)
    is_shared = (shares > _LEAST_SHARE) | (plan.target[..., None] == np.arange(problem.targets))
    busy_s = np.where(is_shared, sensing_s + (now.busy_s - now.sensing_s)[..., None], np.inf)
    target = np.array([_quickest_matching(round_s) for round_s in busy_s])
    least_w = least_sensing_power_w(problem, target)
    return within_budgets(
        problem, lambda factor: replace(plan, target=target, sensing_power_w=np.clip(factor * power_w, least_w, most_w))
    )


def _quickest_matching(busy_s: Array) -> IntArray | None:
    """Among the matchings whose slowest UAV is quickest, the one with the least time in all."""
    slowest_s = busy_s[np.arange(len(busy_s)), bottleneck_matching(busy_s)].max()
    return cheapest_matching(np.where(busy_s <= slowest_s, busy_s, np.inf))
