"""What every plan over real ground must climb and descend, and the most that its slopes can save."""

import math
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array
from fedflight._flying_server.problem import Problem

_DEVICES_TRIED = 24
_SAMPLES_A_RADIUS = 40


class Slopes(NamedTuple):
    """Every plan changes height for `least_s`. What costs E on the level costs at least `share` E + `extra_j`."""

    least_s: float = 0.0
    share: float = 1.0
    extra_j: float = 0.0


def least_slopes(problem: Problem, radii_m: Array) -> Slopes:
    """Some stop lies within each device's radius, so the UAV passes over the lowest and the highest ground of need."""
    if (ground := problem.ground) is None:
        return Slopes()
    aircraft = problem.aircraft
    first_m, last_m = ground.height_m(np.stack([problem.start_m, problem.end_m]))
    by_height = np.argsort(problem.antennas_m[:, 2])
    tried = np.union1d(by_height[:_DEVICES_TRIED], by_height[-_DEVICES_TRIED:])
    spans_m = np.array([_span_m(problem, problem.positions_m[device], radii_m[device]) for device in tried])
    top_m, bottom_m = max(spans_m[:, 0].max(), first_m, last_m), min(spans_m[:, 1].min(), first_m, last_m)
    # Either the top comes first, or the bottom does. What is not climbed of the way to the end is descended.
    rise_m = min(top_m - first_m + last_m - bottom_m, top_m - bottom_m)
    drop_m = rise_m + first_m - last_m
    least_s = float(rise_m / aircraft.climb_mps + drop_m / aircraft.descent_mps)

    powers_w, still_w = aircraft.power_w(np.linspace(0, problem.max_airspeed_mps, 257)), float(aircraft.power_w(0.0))
    saved_share, climbing_w = max(1 - aircraft.descent_w / still_w, 0), aircraft.climb_w - still_w
    # The curve may pass its samples by a hair.
    saved_j_per_m = 1.01 * saved_share * powers_w.max() / aircraft.descent_mps
    if (climbing_j_per_m := climbing_w / aircraft.climb_mps) >= saved_j_per_m:
        return Slopes(least_s, 1.0, float(rise_m * climbing_j_per_m - drop_m * saved_j_per_m))
    return Slopes(least_s, max(1 - max(saved_share, -1.01 * climbing_w / powers_w.min()), 0.0))


def _span_m(problem: Problem, centre_m: Array, radius_m: float) -> tuple[float, float]:
    """Heights between which all the known ground of a disc lies."""
    assert problem.ground is not None
    ground, radius_m = problem.ground, max(radius_m, 0.0)
    step_m = radius_m / _SAMPLES_A_RADIUS
    offsets_m = step_m * (np.indices((2 * _SAMPLES_A_RADIUS + 1,) * 2).reshape(2, -1).T - _SAMPLES_A_RADIUS)
    # Every point of the disc is this near to a sample.
    near_m = step_m / math.sqrt(2)
    heights_m = ground.height_m(centre_m + offsets_m[np.hypot(*offsets_m.T) <= radius_m + near_m])
    if np.isnan(heights_m).any():
        return ground.span_m
    return heights_m.min() - near_m * ground.steepest, heights_m.max() + near_m * ground.steepest
