"""Lower bounds on a leg from one target to the next: on its time, and on its time and energy together.

At each moment, no path is nearer the base than its envelope, which bounds the time. `Shells` bounds the rest.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fedflight._core.arrays import Array
from fedflight._fleet.mission_clock.flight import TRACK_ERROR_M
from fedflight._fleet.mission_clock.rates import distances_m, rate_at_most
from fedflight._numerics.compiled import allocating_kernel, routine

_TOLERANCE = 1e-4
_MOST_TRIALS = 24
# The cost of a crossing is concave in the share of the best rate that is lost, so its chords stay under it.
_LOST_SHARES = np.linspace(0, 1, 65) ** 2
_BEARING_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


class AblestUav(NamedTuple):
    """A UAV that is at least as able as those it stands for. Without an autopilot, `acceleration_mps2` is zero."""

    uplink: Array
    downlink: Array
    altitude_m: float
    top_mps: float
    wind_east_mps: float
    wind_north_mps: float
    closest_m: float
    training_s: float
    base_s: float
    ground_mps: float
    acceleration_mps2: float
    jerk_mps3: float


@allocating_kernel
def least_legs_s(ablest: AblestUav, start_m: Array, ends_m: Array, known_s: Array, steps: int) -> Array:
    """A lower bound on the leg to each end, and no lower than `known_s`, which must be one.

    If a trial duration's envelope finishes late, every leg is longer than the trial. If it finishes early, no leg
    is shorter than that finish. So each trial raises the bound or lowers the ceiling, and any number of them is valid.
    """
    least_s = np.empty(len(ends_m))
    for j in range(len(ends_m)):
        low_s, high_s = max(known_s[j], ablest.training_s + ablest.base_s), math.inf
        trial_s, last_s, last_late_s = low_s, 0.0, math.inf
        for _ in range(_MOST_TRIALS if low_s < math.inf else 0):
            finish_s = _finish_s(ablest, start_m, ends_m[j], trial_s, steps)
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
def _finish_s(ablest: AblestUav, start_m: Array, end_m: Array, leg_s: float, steps: int) -> float:
    """The soonest that the download could end, on a leg of `leg_s` that then hovers at its end."""
    time_s, step_s = ablest.training_s, (leg_s - ablest.training_s) / steps
    table, lacking, is_upload = ablest.uplink, 1.0, True
    while True:
        if time_s < leg_s * (1 - 1e-12):
            until_s = min(time_s + step_s, leg_s)
            nearest_m = _nearest_m(ablest, start_m, end_m, leg_s, time_s, until_s)
        else:
            until_s, nearest_m = math.inf, math.sqrt(end_m[0] ** 2 + end_m[1] ** 2)
        rate = rate_at_most(table, ablest.altitude_m, max(nearest_m, ablest.closest_m))
        if rate == 0 and until_s == math.inf:
            return math.inf
        if rate * (until_s - time_s) < lacking:
            time_s, lacking = until_s, lacking - rate * (until_s - time_s)
        elif is_upload:
            time_s, table, lacking, is_upload = time_s + lacking / rate + ablest.base_s, ablest.downlink, 1.0, False
        else:
            return time_s + lacking / rate


@routine
def _nearest_m(ablest: AblestUav, start_m: Array, end_m: Array, leg_s: float, from_s: float, to_s: float) -> float:
    """No path is nearer the base between the two times.

    It lies in the disc that it can reach from the start by `to_s`, and in the one from which it can reach the end
    after `from_s`. Under an autopilot, it also lies in the two that its ramps allow, from rest and back to rest.
    """
    wx, wy, left_s = ablest.wind_east_mps, ablest.wind_north_mps, leg_s - from_s
    x0, y0 = start_m[0] + wx * to_s, start_m[1] + wy * to_s
    x1, y1 = end_m[0] - wx * left_s, end_m[1] - wy * left_s
    nearest_m = _to_lens_m(x0, y0, ablest.top_mps * to_s, x1, y1, ablest.top_mps * left_s)
    if ablest.acceleration_mps2 == 0:
        return nearest_m
    gone_m, left_m = _from_rest_m(ablest, to_s), _from_rest_m(ablest, left_s)
    return max(nearest_m, _to_lens_m(start_m[0], start_m[1], gone_m, end_m[0], end_m[1], left_m))


@routine
def _from_rest_m(ablest: AblestUav, time_s: float) -> float:
    """The farthest that a track gets in a time, with its jerk, acceleration and ground speed each at its limit."""
    building_s = ablest.acceleration_mps2 / ablest.jerk_mps3
    ramp_s = min(time_s, ablest.ground_mps / ablest.acceleration_mps2 + building_s / 2)
    ramp_m = ablest.jerk_mps3 * (ramp_s**3 - max(ramp_s - building_s, 0.0) ** 3) / 6
    return ramp_m + ablest.ground_mps * (time_s - ramp_s) + TRACK_ERROR_M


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


class Shells:
    """The least that a leg costs in time and energy together, from the shells round the base that it must cross.

    Take a leg that comes no nearer than some shell, and credit each payload with the cost of waiting there to send it.
    Every second then costs zero or more, so the leg costs at least one payload's credit, plus the cheapest crossing of
    each shell on the way in and on the way out.

    Places are at least `range_m` from the base. The wind adds at most `inward_mps` or `outward_mps`.
    """

    def __init__(self, ablest: AblestUav, range_m: Array, inward_mps: float, outward_mps: float, count: int) -> None:
        self._drifts_mps = inward_mps, outward_mps
        range_m = np.maximum(range_m, ablest.closest_m)
        edges_m, self._width_m = np.linspace(ablest.closest_m, range_m.max() + 1, count + 1, retstep=True)
        self._shell = np.searchsorted(edges_m, range_m, side="right") - 1
        self._to_edge_m = edges_m[self._shell + 1] - range_m
        entry = np.searchsorted(distances_m(np.array(ablest.altitude_m)), edges_m[:-1], side="right") - 1
        rate, download_rate = ablest.uplink[entry], ablest.downlink[entry]
        self._deepest = np.flatnonzero((rate > 0) & (download_rate > 0))[:, None]
        self._best_rate = rate[self._deepest]
        self._lost_share = 1 - rate / self._best_rate

        # No upload flows while the UAV trains, nor from its end to that of the download. That credit is taken back.
        ground_mps, outward = ablest.top_mps + max(map(abs, self._drifts_mps)), np.append(0, np.cumsum(rate))

        def unused(time_s: Array | float) -> Array:
            far_m = range_m + ground_mps * time_s
            within = np.interp(far_m, edges_m, outward) - np.interp(range_m, edges_m, outward)
            return (within * self._width_m + rate[-1] * np.maximum(far_m - edges_m[-1], 0)) / ground_mps

        self._payloads = 1 + unused(ablest.training_s), unused(ablest.base_s + 1 / download_rate[self._deepest])

    @classmethod
    def around(cls, ablest: AblestUav, places_m: Array, count: int) -> list[Self]:
        """Circles, across which any wind may help both ways. In a wind, also straight lines that face the places."""
        wind_mps = np.array([ablest.wind_east_mps, ablest.wind_north_mps])
        any_way_mps = float(np.hypot(*wind_mps))
        shells = [cls(ablest, np.hypot(*places_m.T), any_way_mps, any_way_mps, count)]
        bearings = np.quantile(np.angle(places_m @ [1, 1j]), _BEARING_QUANTILES, method="nearest")
        for bearing in np.unique(bearings) if any_way_mps else ():
            away = np.array([np.cos(bearing), np.sin(bearing)])
            shells.append(cls(ablest, places_m @ away, -wind_mps @ away, wind_mps @ away, count))
        return shells

    def least_legs(self, starts: int, speeds_mps: Array, cost_a_second: Array) -> Array:
        """From each of the first `starts` places to every place. The cost of a second rises linearly between speeds."""
        waiting = cost_a_second[0]
        ways_in, ways_out = (
            self._crossings(speeds_mps + drift_mps, cost_a_second) + payloads * waiting / self._best_rate
            for drift_mps, payloads in zip(self._drifts_mps, self._payloads, strict=True)
        )
        least = np.full((starts, len(self._shell)), np.inf)
        for way_in, way_out in zip(ways_in, ways_out, strict=True):
            np.minimum(least, way_in[:starts, None] + way_out, out=least)
        return least

    def _crossings(self, ground_mps: Array, cost_a_second: Array) -> Array:
        """(deepest shell, place): the net cost of the shells in between. Infinite for a place that lies deeper."""
        gains = ground_mps > 0
        net_a_second = cost_a_second[gains] - cost_a_second[0] * (1 - _LOST_SHARES[:, None])
        a_metre = np.interp(self._lost_share, _LOST_SHARES, np.min(net_a_second / ground_mps[gains], axis=1))
        a_metre *= np.arange(a_metre.shape[1]) > self._deepest
        through = np.cumsum(a_metre, axis=1)[:, self._shell] * self._width_m
        cost = through - a_metre[:, self._shell] * self._to_edge_m
        return np.where(self._shell >= self._deepest, cost, np.inf)
