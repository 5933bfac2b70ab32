"""The best deadlines for a fixed schedule: minimise their sum, with each UAV's least energy within its budget.

The program is convex, with a variable for each round and a constraint for each UAV, but its functions come from a
search for prices and have no conic form. A primal-dual interior-point method solves it in a dozen steps.
"""

from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.link_clock.solver import response
from fedflight._fleet.link_clock.solver.model import Model

_MAX_STEPS = 60
_TOLERANCE = 1e-8
# Far above any price at which a power or a clock still rises, as a multiple of the most that a UAV can draw.
_AMPLE_PRICE = 1e3


@dataclass(frozen=True, eq=False)
class Pace:
    """A schedule with (round, UAV) prices that keep every budget, and the length of each round that follows.

    `worth_s_per_j` is the latency that each UAV's next joule would save.
    """

    schedule: IntArray
    price_w: Array
    round_s: Array
    worth_s_per_j: Array

    @property
    def total_s(self) -> float:
        return float(self.round_s.sum())


def steady_pace(model: Model, schedule: IntArray) -> Pace:
    """A quick pace, in which each UAV keeps one price throughout. The schedule's floors must be within the budgets."""
    parts = model.parts
    ample_w = _AMPLE_PRICE * (parts.top_price_w + parts.max_sensing_power_w)
    return _afforded(model, schedule, np.tile(ample_w, (model.rounds, 1)), np.zeros(model.uavs))


def best_pace(model: Model, schedule: IntArray) -> Pace:
    """The least latency of a schedule whose floors are within the budgets."""
    start, shortest_s = steady_pace(model, schedule), model.shortest_rounds_s(schedule)
    if start.total_s <= shortest_s.sum() * (1 + _TOLERANCE):
        return start
    found = _afforded(model, schedule, *_interior_point(model, start, shortest_s))
    return found if found.total_s <= start.total_s * (1 + _TOLERANCE) else start


def at_deadlines(model: Model, gain: Array, deadline_s: Array, guess_w: Array) -> tuple[Array, Array, Array]:
    """For each round and UAV: the price that meets the deadline, the energy, and how fast the price falls with time."""
    price_w, energy_j, fall_w_per_s = guess_w.copy(), np.empty_like(gain), np.empty_like(gain)
    response.meet_deadlines(model.parts, gain, deadline_s, price_w, energy_j, fall_w_per_s)
    return price_w, energy_j, fall_w_per_s


def _afforded(model: Model, schedule: IntArray, price_w: Array, worth_s_per_j: Array) -> Pace:
    time_s = np.empty_like(price_w)
    response.afford(model.parts, model.of(model.gain, schedule), model.budget_j, price_w, time_s)
    return Pace(schedule, price_w, time_s.max(axis=1), worth_s_per_j)


def _interior_point(model: Model, start: Pace, shortest_s: Array) -> tuple[Array, Array]:
    """Prices and worths near the optimum. A slack and a multiplier stand for each budget, then each shortest time."""
    gain, uavs, deadline_s = model.of(model.gain, start.schedule), model.uavs, start.round_s * 1.01
    price_w, energy_j, fall = at_deadlines(model, gain, deadline_s, start.price_w)
    spare_j = np.maximum(model.budget_j - energy_j.sum(axis=0), 1e-3 * (deadline_s @ price_w))
    slack = np.append(spare_j, deadline_s - shortest_s)
    centre = 1 / np.mean(price_w @ (1 / spare_j) + 1 / slack[uavs:])
    multiplier, shrink = centre / slack, 0.1
    for _ in range(_MAX_STEPS):
        worth, excess_j = multiplier[:uavs], energy_j.sum(axis=0) - model.budget_j + slack[:uavs]
        imbalance = np.abs(1 - price_w @ worth - multiplier[uavs:]).max()
        error = (slack @ multiplier + worth @ np.abs(excess_j)) / deadline_s.sum()
        if error < _TOLERANCE and imbalance < 1e-4:
            break
        pull, stiffness = shrink * (slack @ multiplier) / len(slack) / slack, multiplier / slack
        force = price_w @ (pull[:uavs] + stiffness[:uavs] * excess_j) + pull[uavs:] - 1
        step_s = _solve(fall @ worth + stiffness[uavs:], price_w, stiffness[:uavs], force)
        slack_step = np.append(step_s @ price_w - excess_j, step_s)
        multiplier_step = pull - multiplier - stiffness * slack_step
        length, dual_length = _step_length(slack, slack_step), _step_length(multiplier, multiplier_step)
        slack, multiplier = slack + length * slack_step, multiplier + dual_length * multiplier_step
        shrink = max((1 - min(length, dual_length)) ** 2, 0.03)
        deadline_s, last_price_w = shortest_s + slack[uavs:], price_w
        price_w, energy_j, fall = at_deadlines(model, gain, deadline_s, price_w)
        # Where every control is at a limit the price jumps, which only a secant sees.
        moved_s = np.maximum(np.abs(length * step_s), 1e-9 * deadline_s)
        fall = np.maximum(fall, 0.5 * np.abs(price_w - last_price_w) / moved_s[:, None])
        if error < _TOLERANCE**1.5:
            break
    return price_w, multiplier[:uavs]


def _solve(diagonal: Array, price_w: Array, stiffness: Array, force: Array) -> Array:
    """Solve (diagonal + price stiffness price') step = force, over the rounds or, if they are fewer, the UAVs."""
    rounds, uavs = price_w.shape
    if rounds <= uavs:
        return np.asarray(np.linalg.solve(np.diag(diagonal) + (price_w * stiffness) @ price_w.T, force), dtype=float)
    scaled = price_w / diagonal[:, None]
    return force / diagonal - scaled @ np.linalg.solve(np.diag(1 / stiffness) + price_w.T @ scaled, force @ scaled)


def _step_length(value: Array, step: Array) -> float:
    """The share of `step`, at most all of it, that keeps `value` positive."""
    return 0.995 / max(float((-step / value).max()), 0.995)
