"""Who can upload together, and how often each device must take part."""

import math
from bisect import bisect_left

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._core.slack import LENIENCE, TOLERANCE
from fedflight._flying_server.problem import Problem
from fedflight._numerics.discs import apart, in_deep_overlap

_MOST_PAYLOADS = 6


def uplink_radii_m(problem: Problem, uploaders: int, bits: float) -> Array:
    """Each device's disc as one of `uploaders`. It never grows with either argument."""
    return problem.link.optimistic_reach_m(problem.max_power_w / problem.least_uplink_need_w(uploaders, bits))


def broadcast_radii_m(problem: Problem, bits: float) -> Array:
    need_w = max(problem.broadcast_need_w(bits), 1e-100)
    reach_m = problem.link.optimistic_reach_m(problem.scenario.uav.max_power_w / need_w)
    return np.full(problem.devices, reach_m)


def can_join(problem: Problem, uploaders: int, bits: float) -> BoolArray:
    """False for a device that is in no group of `uploaders` or more."""
    return in_deep_overlap(problem.positions_m, uplink_radii_m(problem, uploaders, bits), uploaders)


def can_listen(problem: Problem, listeners: int, bits: float) -> BoolArray:
    """False for a device that no broadcast of `bits` reaches as one of `listeners`."""
    return in_deep_overlap(problem.positions_m, broadcast_radii_m(problem, bits), listeners)


def largest_group(problem: Problem, upload_bits: float, download_bits: float = 0.0) -> int:
    """No round with these payloads has more participants."""

    def is_too_large(size: int) -> bool:
        return not (can_join(problem, size, upload_bits).any() and can_listen(problem, size, download_bits).any())

    beyond = 2
    while not is_too_large(beyond):
        beyond *= 2
    return bisect_left(range(1, beyond), True, lo=beyond // 2 - 1, key=is_too_large)


def largest_groups(problem: Problem, bits: float) -> IntArray:
    """For each device, a size that none of its groups passes. Large sizes are tried in steps of 4%."""
    largest, size = np.zeros(problem.devices, np.int64), 1
    while (joins := can_join(problem, size, bits)).any():
        size += 1 + size // 25
        largest[joins] = min(size - 1, problem.devices)
    return np.maximum(largest, 1)


def far_apart(problem: Problem, weights: Array, bits: float) -> IntArray:
    """Devices of much total weight, no two of which can take part in one round."""
    radii_m = np.maximum(uplink_radii_m(problem, max(problem.min_participants, 2), bits), 0)
    x_m, y_m = problem.positions_m.T
    sweeps = (x_m, -x_m, y_m, -y_m, -np.hypot(x_m - x_m.mean(), y_m - y_m.mean()))
    orders = [np.lexsort((sweep, -weights)) for sweep in sweeps] + [np.argsort(x_m + radii_m)]
    return max((apart(problem.positions_m, radii_m, order) for order in orders), key=lambda some: weights[some].sum())


def least_visits(problem: Problem) -> IntArray:
    learning = problem.scenario.learning
    for_data = np.ceil(np.minimum(problem.min_data_bits / problem.max_data_bits, 1e12) / LENIENCE)
    visits = np.maximum(for_data.astype(np.int64), learning.laps)
    if learning.equal_visits:
        fair_share = problem.rounds * problem.min_participants // problem.devices
        visits = np.maximum(visits, max(visits.max() - 1, fair_share))
    return visits


def hub_size(problem: Problem) -> int:
    """A round's mixing is at least one over its size, so the accuracy limit needs some round this large."""
    return math.ceil(1 / max(problem.mixing_limit + TOLERANCE, 1e-9))


def lightest_by_lap(problem: Problem) -> Array:
    """Each lap's least upload, in bits."""
    return np.minimum.reduceat(problem.upload_bits, _first_rounds(problem))


def least_mean_steps(problem: Problem) -> float:
    """The least mean of local steps over a device's rounds: each lap's lightest, and any others that lower the mean."""
    steps = problem.local_steps
    if problem.min_participants == problem.devices:
        return float(steps.mean())
    by_lap, firsts = steps[np.lexsort((steps, problem.lap_of_round))], _first_rounds(problem)
    totals = np.cumsum([by_lap[firsts].sum(), *np.sort(np.delete(by_lap, firsts))])
    means = totals / np.arange(len(firsts), problem.rounds + 1)
    return float(means[min(least_visits(problem).min(), problem.rounds) - len(firsts) :].min())


def _first_rounds(problem: Problem) -> IntArray:
    return np.searchsorted(problem.lap_of_round, np.arange(problem.scenario.learning.laps))


def rounded_down(bits: Array) -> tuple[Array, IntArray]:
    """A few payloads, and for each of `bits` the index of the largest that is no larger."""
    levels = np.unique(bits)
    levels = levels[:: math.ceil(len(levels) / _MOST_PAYLOADS)]
    return levels, np.searchsorted(levels, bits, side="right") - 1
