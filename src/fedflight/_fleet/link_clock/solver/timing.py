"""The best deadlines for a fixed schedule: minimise their sum, with each UAV's least energy within its budget.

The program is convex, with a variable for each round and a constraint for each UAV, but its functions come from a
search for penalties and have no conic form. A primal-dual interior-point method solves it in a dozen steps.
"""

from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.link_clock.solver import response
from fedflight._fleet.link_clock.solver.reduced import ReducedProblem

_MAX_STEPS = 60
_TOLERANCE = 1e-8
# Far above any penalty at which a power or a clock still rises, as a multiple of the most that a UAV can draw.
_AMPLE_PENALTY = 1e3


@dataclass(frozen=True, eq=False)
class Timing:
    """A schedule with (round, UAV) penalties that keep every budget, and the length of each round that follows.

    `multiplier_s_per_j` is the Lagrange multiplier of each budget: the latency that the next joule would save.
    """

    schedule: IntArray
    penalty_w: Array
    round_s: Array
    multiplier_s_per_j: Array

    @property
    def total_s(self) -> float:
        return float(self.round_s.sum())


def steady_timing(reduced: ReducedProblem, schedule: IntArray) -> Timing:
    """A quick timing, in which each UAV keeps one penalty throughout. The schedule's budget share must be below one."""
    parts = reduced.parts
    ample_w = _AMPLE_PENALTY * (parts.top_penalty_w + parts.max_sensing_power_w)
    return _afforded(reduced, schedule, np.tile(ample_w, (reduced.rounds, 1)), np.zeros(reduced.uavs))


def best_timing(reduced: ReducedProblem, schedule: IntArray) -> Timing:
    """The least latency of a schedule whose budget share is below one."""
    start, shortest_s = steady_timing(reduced, schedule), reduced.shortest_rounds_s(schedule)
    if start.total_s <= shortest_s.sum() * (1 + _TOLERANCE):
        return start
    found = _afforded(reduced, schedule, *_interior_point(reduced, start, shortest_s))
    return found if found.total_s <= start.total_s * (1 + _TOLERANCE) else start


def at_deadlines(reduced: ReducedProblem, gain: Array, deadline_s: Array, guess_w: Array) -> tuple[Array, Array, Array]:
    """For each round and UAV: the penalty that meets the deadline, the energy, and how fast the penalty falls."""
    penalty_w, energy_j, fall_w_per_s = guess_w.copy(), np.empty_like(gain), np.empty_like(gain)
    response.meet_deadlines(reduced.parts, gain, deadline_s, penalty_w, energy_j, fall_w_per_s)
    return penalty_w, energy_j, fall_w_per_s


def _afforded(reduced: ReducedProblem, schedule: IntArray, penalty_w: Array, multiplier_s_per_j: Array) -> Timing:
    time_s = np.empty_like(penalty_w)
    response.afford(reduced.parts, reduced.of(reduced.gain, schedule), reduced.budget_j, penalty_w, time_s)
    return Timing(schedule, penalty_w, time_s.max(axis=1), multiplier_s_per_j)


def _interior_point(reduced: ReducedProblem, start: Timing, shortest_s: Array) -> tuple[Array, Array]:
    """Penalties and multipliers near the optimum. The constraints are the budgets, and then the shortest times."""
    gain, uavs, deadline_s = reduced.of(reduced.gain, start.schedule), reduced.uavs, start.round_s * 1.01
    penalty_w, energy_j, fall = at_deadlines(reduced, gain, deadline_s, start.penalty_w)
    spare_j = np.maximum(reduced.budget_j - energy_j.sum(axis=0), 1e-3 * (deadline_s @ penalty_w))
    slack = np.append(spare_j, deadline_s - shortest_s)
    centre = 1 / np.mean(penalty_w @ (1 / spare_j) + 1 / slack[uavs:])
    multiplier, shrink = centre / slack, 0.1
    for _ in range(_MAX_STEPS):
        of_budgets, excess_j = multiplier[:uavs], energy_j.sum(axis=0) - reduced.budget_j + slack[:uavs]
        imbalance = np.abs(1 - penalty_w @ of_budgets - multiplier[uavs:]).max()
        error = (slack @ multiplier + of_budgets @ np.abs(excess_j)) / deadline_s.sum()
        if error < _TOLERANCE and imbalance < 1e-4:
            break
        pull, stiffness = shrink * (slack @ multiplier) / len(slack) / slack, multiplier / slack
        force = penalty_w @ (pull[:uavs] + stiffness[:uavs] * excess_j) + pull[uavs:] - 1
        step_s = _solve(fall @ of_budgets + stiffness[uavs:], penalty_w, stiffness[:uavs], force)
        slack_step = np.append(step_s @ penalty_w - excess_j, step_s)
        multiplier_step = pull - multiplier - stiffness * slack_step
        length, dual_length = _step_length(slack, slack_step), _step_length(multiplier, multiplier_step)
        slack, multiplier = slack + length * slack_step, multiplier + dual_length * multiplier_step
        shrink = max((1 - min(length, dual_length)) ** 2, 0.03)
        deadline_s, last_penalty_w = shortest_s + slack[uavs:], penalty_w
        penalty_w, energy_j, fall = at_deadlines(reduced, gain, deadline_s, penalty_w)
        # Where every control is at a limit the penalty jumps, which only a secant sees.
        moved_s = np.maximum(np.abs(length * step_s), 1e-9 * deadline_s)
        fall = np.maximum(fall, 0.5 * np.abs(penalty_w - last_penalty_w) / moved_s[:, None])
        if error < _TOLERANCE**1.5:
            break
    return penalty_w, multiplier[:uavs]


def _solve(diagonal: Array, penalty_w: Array, stiffness: Array, force: Array) -> Array:
    """Solve (diagonal + penalty stiffness penalty') step = force, over the rounds or, if they are fewer, the UAVs."""
    rounds, uavs = penalty_w.shape
    if rounds <= uavs:
        matrix = np.diag(diagonal) + (penalty_w * stiffness) @ penalty_w.T
        return np.asarray(np.linalg.solve(matrix, force), dtype=float)
    scaled = penalty_w / diagonal[:, None]
    return force / diagonal - scaled @ np.linalg.solve(np.diag(1 / stiffness) + penalty_w.T @ scaled, force @ scaled)


def _step_length(value: Array, step: Array) -> float:
    """The share of `step`, at most all of it, that keeps `value` positive."""
    return 0.995 / max(float((-step / value).max()), 0.995)
