"""The least time from one target to the next: at each moment, no path is nearer the base than its envelope."""

import math
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array
from fedflight._fleet.mission_clock.rates import rate_at_most
from fedflight._numerics.compiled import allocating_kernel, routine

_TOLERANCE = 1e-4
_MOST_TRIALS = 24


class Flyer(NamedTuple):
    """A UAV that is at least as able as those it stands for."""

    uplink: Array
    downlink: Array
    altitude_m: float
    top_mps: float
    wind_east_mps: float
    wind_north_mps: float
    floor_m: float
    training_s: float
    base_s: float


@allocating_kernel
def least_legs_s(flyer: Flyer, start_m: Array, ends_m: Array, known_s: Array, steps: int) -> Array:
    """A lower bound on the leg to each end, and no lower than `known_s`, which must be one.

    If a trial duration's envelope finishes late, every leg is longer than the trial. If it finishes early, no leg
    is shorter than that finish. So each trial raises the bound or lowers the ceiling, and any number of them is valid.
    """
    least_s = np.empty(len(ends_m))
    for j in range(len(ends_m)):
        low_s, high_s = max(known_s[j], flyer.training_s + flyer.base_s), math.inf
        trial_s, last_s, last_late_s = low_s, 0.0, math.inf
        for _ in range(_MOST_TRIALS if low_s < math.inf else 0):
            finish_s = _finish_s(flyer, start_m[0], start_m[1], ends_m[j, 0], ends_m[j, 1], trial_s, steps)
            low_s, high_s = max(low_s, min(trial_s, finish_s)), min(high_s, max(trial_s, finish_s))
            if high_s <= low_s * (1 + _TOLERANCE):
                break
            late_s, secant_s = finish_s - trial_s, finish_s
            if last_late_s < math.inf and late_s != last_late_s:
                secant_s = trial_s - late_s * (trial_s - last_s) / (late_s - last_late_s)
            last_s, last_late_s = trial_s, late_s
            trial_s = secant_s if low_s < secant_s < high_s else min(math.sqrt(low_s * high_s), 4 * low_s)
        least_s[j] = low_s
    return least_s


@routine
def _finish_s(flyer: Flyer, x0: float, y0: float, x1: float, y1: float, leg_s: float, steps: int) -> float:
    """The soonest that the download could end, on a leg of `leg_s` that then hovers at its end."""
    time_s, step_s = flyer.training_s, (leg_s - flyer.training_s) / steps
    table, lacking, is_upload = flyer.uplink, 1.0, True
    while True:
        if time_s < leg_s * (1 - 1e-12):
            until_s = min(time_s + step_s, leg_s)
            nearest_m = _nearest_m(flyer, x0, y0, x1, y1, leg_s, time_s, until_s)
        else:
            until_s, nearest_m = math.inf, math.sqrt(x1 * x1 + y1 * y1)
        rate = rate_at_most(table, flyer.altitude_m, max(nearest_m, flyer.floor_m))
        if rate == 0 and until_s == math.inf:
            return math.inf
        if rate * (until_s - time_s) < lacking:
            time_s, lacking = until_s, lacking - rate * (until_s - time_s)
        elif is_upload:
            time_s, table, lacking, is_upload = time_s + lacking / rate + flyer.base_s, flyer.downlink, 1.0, False
        else:
            return time_s + lacking / rate


@routine
def _nearest_m(
    flyer: Flyer, x0: float, y0: float, x1: float, y1: float, leg_s: float, from_s: float, to_s: float
) -> float:
    """No path is nearer the base between the two times.

    It lies in the disc that it can reach from the start by `to_s`, and in the one from which it can reach the end
    after `from_s`.
    """
    wx, wy, left_s = flyer.wind_east_mps, flyer.wind_north_mps, leg_s - from_s
    return _to_lens_m(
        x0 + wx * to_s, y0 + wy * to_s, flyer.top_mps * to_s, x1 - wx * left_s, y1 - wy * left_s, flyer.top_mps * left_s
    )


@routine
def _to_lens_m(x0: float, y0: float, r0: float, x1: float, y1: float, r1: float) -> float:
    """From the origin to where two discs overlap: the nearest point of one, if the other has it, else a corner."""
    d0, d1 = math.sqrt(x0 * x0 + y0 * y0), math.sqrt(x1 * x1 + y1 * y1)
    if d0 - r0 < d1 - r1:
        x0, y0, r0, d0, x1, y1, r1 = x1, y1, r1, d1, x0, y0, r0
    if d0 <= r0:
        return 0.0
    share, apart = 1 - r0 / d0, math.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2)
    if (x0 * share - x1) ** 2 + (y0 * share - y1) ** 2 <= r1 * r1 or not abs(r0 - r1) < apart < r0 + r1:
        return d0 - r0
    ux, uy = (x1 - x0) / apart, (y1 - y0) / apart
    along = (apart**2 + r0 * r0 - r1 * r1) / (2 * apart)
    aside = math.sqrt(max(r0 * r0 - along**2, 0.0))
    return math.sqrt((x0 * ux + y0 * uy + along) ** 2 + (abs(x0 * uy - y0 * ux) - aside) ** 2)
