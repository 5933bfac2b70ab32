"""Sub-problem 2: each UAV's path, uplink power and CPU clock."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from fedflight._core.arrays import Array
from fedflight._fleet.link_clock.evaluate import evaluate
from fedflight._fleet.link_clock.methods.algorithm1.steps import better_of, energy_limit, least_latency, solved
from fedflight._fleet.link_clock.methods.algorithm1.surrogates import product_above, product_below, rate_below
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._numerics.sca import solve_convex


def improve_flight(problem: Problem, plan: Decisions) -> Decisions | None:
    """Program (69cfcr). Each slot has a time g, a rate z, an SNR gamma and a loss alpha, over their current values.

    Variables of slots have a row for each round and UAV, and a column for each slot.
    """
    now, paths, gap = evaluate(problem, plan), _Paths(problem, plan), problem.radio.snr_gap
    snr_now, power_now_w = _rows(now.uplink_snr), _rows(plan.uplink_power_w)
    slot_now_s = _rows(problem.slot_s(now.uplink_snr))
    time, rate, snr, loss, power = (cp.Variable(snr_now.shape) for _ in range(5))
    clock = cp.Variable(plan.cpu_hz.shape)

    def by_uav(values: cp.Expression) -> cp.Expression:
        return cp.reshape(values, clock.shape, order="C")

    last_loss = by_uav(loss[:, -1])
    new_s = (
        cp.multiply(now.training_s, cp.inv_pos(clock))
        + by_uav(cp.sum(cp.multiply(slot_now_s, time), axis=1))
        + cp.multiply(now.download_s, cp.inv_pos(rate_below(last_loss, now.downlink_snr / gap)))
    )
    slot_j = cp.multiply(slot_now_s * power_now_w, product_above(time, power))
    new_j = cp.multiply(now.training_j, cp.square(clock)) + by_uav(cp.sum(slot_j, axis=1))
    constraints = [
        product_below(time, rate) >= 1,
        rate_below(cp.inv_pos(snr), snr_now / gap) >= rate,
        product_above(loss, snr) <= power,
        paths.loss <= loss,
        *paths.limits,
        cp.multiply(_rows(plan.uplink_power_w / problem.max_power_w[:, None]), power) <= 1,
        cp.multiply(plan.cpu_hz / problem.max_cpu_hz, clock) <= 1,
        energy_limit(problem, now, now.training_j + now.upload_j, new_j),
    ]
    if problem.min_sinr:
        constraints += [
            snr >= problem.min_sinr / snr_now,
            cp.multiply(problem.min_sinr / now.downlink_snr, last_loss) <= 1,
        ]
    objective = least_latency(now, now.training_s + now.upload_s + now.download_s, new_s)
    if not solve_convex(cp.Problem(objective, constraints)):
        return None
    power_w = (power_now_w * solved(power)).reshape(plan.uplink_power_w.shape)
    step = replace(
        plan,
        positions_m=paths.solved_m(),
        uplink_power_w=np.minimum(power_w, problem.max_power_w[:, None]),
        cpu_hz=np.minimum(plan.cpu_hz * solved(clock), problem.max_cpu_hz),
    )
    return better_of(problem, plan, now, step)


class _Paths:
    """Positions about the base, each in units of its current slant range. `loss` is over its current value."""

    def __init__(self, problem: Problem, plan: Decisions) -> None:
        self._problem, self._shape = problem, plan.positions_m.shape
        square_altitude_m2 = problem.altitude_m[:, None] ** 2
        square_range_m2 = ((plan.positions_m - problem.base_m) ** 2).sum(axis=3) + square_altitude_m2
        range_m = _rows(np.sqrt(square_range_m2))
        east, north = cp.Variable(range_m.shape), cp.Variable(range_m.shape)
        self._offsets_m = [cp.multiply(range_m, axis) for axis in (east, north)]
        self.loss = cp.square(east) + cp.square(north) + _rows(square_altitude_m2 / square_range_m2)
        home = np.tile(problem.homes_m - problem.base_m, (problem.rounds, 1)) / range_m[:, :1]
        self.limits = [east[:, 0] == home[:, 0], north[:, 0] == home[:, 1]]
        if problem.slots > 1:
            max_step_m = np.tile(problem.max_step_m, problem.rounds)[:, None]
            steps = [cp.vec(cp.diff(axis_m, axis=1) / max_step_m, order="C") for axis_m in self._offsets_m]
            self.limits.append(cp.norm(cp.vstack(steps), axis=0) <= 1)

    def solved_m(self) -> Array:
        """The solver keeps equalities only to its tolerance, so each path is moved to start exactly at home."""
        offset_m = np.stack([solved(axis_m) for axis_m in self._offsets_m], axis=-1).reshape(self._shape)
        return self._problem.homes_m[:, None] + (offset_m - offset_m[:, :, :1])


def _rows(by_slot: Array) -> Array:
    return by_slot.reshape(-1, by_slot.shape[-1])
