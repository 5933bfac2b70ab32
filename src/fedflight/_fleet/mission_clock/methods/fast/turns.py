"""The quickest way for one UAV from a target to the next, turning once toward the base, if it waits for no other."""

import math

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.mission_clock.methods.fast.model import Model
from fedflight._fleet.mission_clock.methods.fast.motion import Radio, flight_s, radio_of, rate_here, send
from fedflight._numerics.compiled import allocating_kernel, routine

Point = tuple[float, float]

# A turn that must be within the radio's reach stays this far inside it.
_REACH_SHARE = 0.99
_ROOT_STEPS = 12
_ROOT_TOLERANCE = 2e-4


@allocating_kernel
def best_turns(
    model: Model,
    places_m: Array,
    detour_m: Array,
    floor_m: Array,
    speed_mps: Array,
    rounds: IntArray,
    uavs: IntArray,
    starts: IntArray,
    ends: IntArray,
) -> Array:
    """For each leg, a row of its duration, its turning point's x and y, and its hold there.

    A leg runs from the end of sensing to the next target, with the next download done. `detour_m` is what closed
    airspace adds between two places, and `floor_m` is the nearest to the base that each UAV can get.
    """
    turns, knots = np.empty((len(uavs), 4)), np.empty((3, 3))
    for leg, uav in enumerate(uavs):
        i, j, uplink = starts[leg], ends[leg], radio_of(model.uplink, uav)
        start, end = (places_m[i, 0], places_m[i, 1]), (places_m[j, 0], places_m[j, 1])
        reach_m = min(model.uplink.reach_m[uav], model.downlink.reach_m[uav])
        from_m, to_m, deepest_m = math.hypot(*start), math.hypot(*end), floor_m[uav]
        highest_m = (
            min(from_m, to_m) if to_m <= reach_m else min(from_m, deepest_m + _REACH_SHARE * (reach_m - deepest_m))
        )
        tail_s = model.base_s + _download_s(radio_of(model.downlink, uav), knots, end, deepest_m, speed_mps[uav])
        way = (start, end, speed_mps[uav], model.wind_mps, detour_m[i, j] / speed_mps[uav])
        window = (model.training_s[rounds[leg], uav], tail_s)
        hold_s = _turn_in_time(uplink, knots, way, window, deepest_m, max(highest_m, deepest_m))
        turns[leg, 0], turns[leg, 3] = knots[2, 0] + hold_s, hold_s
        turns[leg, 1], turns[leg, 2] = knots[1, 1], knots[1, 2]
    return turns


@routine
def _download_s(downlink: Radio, knots: Array, end: Point, deepest_m: float, speed_mps: float) -> float:
    """How long before it reaches `end` a UAV that comes straight from the base must start its download."""
    to_m = math.hypot(*end)
    knots[0, 0], knots[0, 1], knots[0, 2] = 0.0, to_m, 0.0
    knots[1, 0], knots[1, 1], knots[1, 2] = max(to_m - deepest_m, 0.0) / speed_mps, deepest_m, 0.0
    return send(downlink, knots[:2], 0.0, math.inf, 1.0)[0]


@routine
def _turn_in_time(
    uplink: Radio, knots: Array, way: tuple, window: tuple[float, float], deepest_m: float, highest_m: float
) -> float:
    """Leaves in `knots` the shallowest turn that completes the upload in time, and gives the hold that it needs."""
    high_m, high = highest_m, _surplus(uplink, knots, way, window, highest_m)
    if high >= 0:
        return 0.0
    # Hovering would make up the lack in a known time. Flying for that long is no worse, so it brackets the root.
    rate = rate_here(uplink, knots[1, 1], knots[1, 2])
    lack_s = (-high / rate if rate > 0 else math.inf) + max(window[0] + window[1] - knots[2, 0], 0.0)
    low_m = max(deepest_m, highest_m - way[2] * (knots[2, 0] + lack_s) / 2)
    low = _surplus(uplink, knots, way, window, low_m)
    if low < 0 and low_m > deepest_m:
        high_m, high, low_m = low_m, low, deepest_m
        low = _surplus(uplink, knots, way, window, low_m)
    if low < 0:
        idle_s = max(window[0] - knots[1, 0], 0.0) + max(window[1] - knots[2, 0] + knots[1, 0], 0.0)
        sent = send(uplink, knots, min(window[0], knots[1, 0]), max(knots[2, 0] - window[1], knots[1, 0]), math.inf)[1]
        return idle_s + max(1 - sent, 0.0) / max(rate_here(uplink, knots[1, 1], knots[1, 2]), 1e-30)
    for _ in range(_ROOT_STEPS):
        # False position needs a slope, and there is none while no bit flows.
        middle_m = low_m + (high_m - low_m) * (low / (low - high) if high > -1 else 0.5)
        middle = _surplus(uplink, knots, way, window, middle_m)
        if abs(middle) < _ROOT_TOLERANCE:
            break
        if middle > 0:
            low_m, low = middle_m, middle
        else:
            high_m, high = middle_m, middle
    return 0.0


@routine
def _surplus(uplink: Radio, knots: Array, way: tuple, window: tuple[float, float], radius_m: float) -> float:
    """Lays in `knots` the way that turns `radius_m` from the base, and gives its uploads in time, less one."""
    start, end, speed_mps, wind_mps, detour_s = way
    before_m, after_m = max(math.hypot(*start) - radius_m, 0.0), max(math.hypot(*end) - radius_m, 0.0)
    # As for a ray that a mirror reflects, the turn divides the way across in the ratio of the ways in and out.
    share = before_m / (before_m + after_m) if before_m + after_m > 0 else 0.5
    x, y = start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1])
    if math.hypot(x, y) > radius_m:
        inward = radius_m / math.hypot(x, y)
        x, y = x * inward, y * inward
    turn_s = flight_s(x - start[0], y - start[1], speed_mps, wind_mps) + share * detour_s
    end_s = turn_s + flight_s(end[0] - x, end[1] - y, speed_mps, wind_mps) + (1 - share) * detour_s
    knots[0, 0], knots[0, 1], knots[0, 2] = 0.0, start[0], start[1]
    knots[1, 0], knots[1, 1], knots[1, 2] = turn_s, x, y
    knots[2, 0], knots[2, 1], knots[2, 2] = end_s, end[0], end[1]
    return send(uplink, knots, window[0], end_s - window[1], math.inf)[1] - 1
