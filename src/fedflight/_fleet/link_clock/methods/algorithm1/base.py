"""Sub-problem 3: the base's power and CPU clock."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from fedflight._fleet.link_clock.evaluate import evaluate
from fedflight._fleet.link_clock.methods.algorithm1.steps import better_of, least_latency, solved
from fedflight._fleet.link_clock.methods.algorithm1.surrogates import rate_below
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._numerics.sca import solve_convex


def improve_base(problem: Problem, plan: Decisions) -> Decisions | None:
    """Program (69cfcv). Power, clock and each download's time, Theta, are over their current values."""
    now, base = evaluate(problem, plan), problem.base
    power, clock, time = cp.Variable(problem.rounds), cp.Variable(problem.rounds), cp.Variable(plan.cpu_hz.shape)

    def for_each_uav(by_round: cp.Expression) -> cp.Expression:
        return cp.outer(by_round, np.ones(problem.uavs))

    new_s = cp.multiply(now.base_training_s, for_each_uav(cp.inv_pos(clock))) + cp.multiply(now.download_s, time)
    constraints = [
        cp.inv_pos(time) <= rate_below(for_each_uav(cp.inv_pos(power)), now.downlink_snr / problem.radio.snr_gap),
        power >= problem.min_sinr / now.downlink_snr.min(axis=1),
        cp.multiply(plan.base_power_w / base.max_power_w, power) <= 1,
        cp.multiply(plan.base_cpu_hz / base.cpu_hz, clock) <= 1,
    ]
    if not solve_convex(cp.Problem(least_latency(now, now.base_training_s + now.download_s, new_s), constraints)):
        return None
    step = replace(
        plan,
        base_power_w=np.minimum(plan.base_power_w * solved(power), base.max_power_w),
        base_cpu_hz=np.minimum(plan.base_cpu_hz * solved(clock), base.cpu_hz),
    )
    return better_of(problem, plan, now, step)
