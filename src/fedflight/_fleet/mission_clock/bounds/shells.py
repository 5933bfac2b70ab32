"""The least that a leg costs in time and energy together, from the shells round the base that it must cross.

Take a leg that comes no nearer than some shell, and credit each payload with the cost of waiting there to send it.
Every second then costs zero or more, so the leg costs at least one payload's credit, plus the cheapest crossing of
each shell on the way in and on the way out.
"""

from typing import Self

import numpy as np

from fedflight._core.arrays import Array
from fedflight._fleet.mission_clock.bounds.envelope import Flyer
from fedflight._fleet.mission_clock.rates import distances_m

# The cost of a crossing is concave in the share of the best rate that is lost, so its chords stay under it.
_LOST_SHARES = np.linspace(0, 1, 65) ** 2
_BEARING_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


class Shells:
    """Places are at least `range_m` from the base. The wind adds at most `inward_mps` or `outward_mps`."""

    def __init__(self, flyer: Flyer, range_m: Array, inward_mps: float, outward_mps: float, count: int) -> None:
        self._drifts_mps = inward_mps, outward_mps
        range_m = np.maximum(range_m, flyer.floor_m)
        edges_m, self._width_m = np.linspace(flyer.floor_m, range_m.max() + 1, count + 1, retstep=True)
        self._shell = np.searchsorted(edges_m, range_m, side="right") - 1
        self._to_edge_m = edges_m[self._shell + 1] - range_m
        entry = np.searchsorted(distances_m(np.array(flyer.altitude_m)), edges_m[:-1], side="right") - 1
        rate, download_rate = flyer.uplink[entry], flyer.downlink[entry]
        self._deepest = np.flatnonzero((rate > 0) & (download_rate > 0))[:, None]
        self._best_rate = rate[self._deepest]
        self._lost_share = 1 - rate / self._best_rate

        # No upload flows while the UAV trains, nor from its end to that of the download. That credit is taken back.
        ground_mps, outward = flyer.top_mps + max(map(abs, self._drifts_mps)), np.append(0, np.cumsum(rate))

        def unused(time_s: Array | float) -> Array:
            far_m = range_m + ground_mps * time_s
            within = np.interp(far_m, edges_m, outward) - np.interp(range_m, edges_m, outward)
            return (within * self._width_m + rate[-1] * np.maximum(far_m - edges_m[-1], 0)) / ground_mps

        self._payloads = 1 + unused(flyer.training_s), unused(flyer.base_s + 1 / download_rate[self._deepest])

    @classmethod
    def around(cls, flyer: Flyer, places_m: Array, count: int) -> list[Self]:
        """Circles, across which any wind may help both ways. In a wind, also straight lines that face the places."""
        wind_mps = np.array([flyer.wind_east_mps, flyer.wind_north_mps])
        any_way_mps = float(np.hypot(*wind_mps))
        shells = [cls(flyer, np.hypot(*places_m.T), any_way_mps, any_way_mps, count)]
        bearings = np.quantile(np.angle(places_m @ [1, 1j]), _BEARING_QUANTILES, method="nearest")
        for bearing in np.unique(bearings) if any_way_mps else ():
            away = np.array([np.cos(bearing), np.sin(bearing)])
            shells.append(cls(flyer, places_m @ away, -wind_mps @ away, wind_mps @ away, count))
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
