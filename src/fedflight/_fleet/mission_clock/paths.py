"""The fleet's paths as one table, and the bits that flow along them: when each transfer is complete."""

from collections.abc import Sequence

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._fleet.mission_clock.flight import Track
from fedflight._fleet.mission_clock.problem import Transfers

# A step covers at most this share of the slant range. Five Gauss points then give the bits to better than 1e-6.
_STEP_SHARE = 0.2
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
_NEWTON_STEPS = 8
# No step is under this share of its piece's duration, so that any path takes a bounded number of them.
_LEAST_STEP_SHARE = 1e-9


class Paths:
    """The fleet's tracks, so that all UAVs are searched at once.

    Arrays have a row for each piece, UAV after UAV. UAV u owns the pieces from `first[u]` to `last[u]`.
    """

    def __init__(self, tracks: Sequence[Track]) -> None:
        times, places = [own.times_s for own in tracks], [own.points_m for own in tracks]
        counts = np.array([len(own) - 1 for own in times])
        self.last = np.cumsum(counts) - 1
        self.first = self.last - counts + 1
        self.uav = np.repeat(np.arange(len(counts)), counts)
        self.start_s = np.concatenate([own[:-1] for own in times])
        self.end_s = np.concatenate([own[1:] for own in times])
        self.start_m = np.concatenate([own[:-1] for own in places])
        self.end_m = np.concatenate([own[1:] for own in places])
        self.duration_s = self.end_s - self.start_s
        self.velocity_mps = (self.end_m - self.start_m) / np.maximum(self.duration_s, 1e-30)[:, None]
        # NumPy orders complex numbers by their real part first, so one search serves every UAV.
        self._ends = self.uav + 1j * self.end_s

    def piece_at(self, uav: IntArray, time_s: Array) -> IntArray:
        """The piece that each UAV flies at each time: its first before its path, and its last after."""
        return np.minimum(np.searchsorted(self._ends, uav + 1j * time_s, side="right"), self.last[uav])

    def position_m(self, piece: IntArray, time_s: Array) -> Array:
        """Shape (..., axis). A time outside its piece gives the nearer end."""
        flown_s = np.clip(time_s - self.start_s[piece], 0, self.duration_s[piece])
        return self.start_m[piece] + self.velocity_mps[piece] * flown_s[..., None]

    def of(self, uav: int) -> slice:
        return slice(self.first[uav], self.last[uav] + 1)


def transfer(paths: Paths, link: Transfers, base_m: Array, start_s: Array) -> tuple[Array, Array]:
    """The end of each transfer, and the bits that it moved. `start_s` and both results are (round, UAV).

    `link` has a transfer for each round and UAV, in that order. One that is not complete when its UAV's path ends
    stops there, short of its bits.
    """
    uav = np.broadcast_to(np.arange(start_s.shape[1]), start_s.shape).ravel()
    piece = paths.piece_at(uav, start_s.ravel())
    into_s = np.maximum(start_s.ravel() - paths.start_s[piece], 0)
    end_s, moved = np.maximum(start_s.ravel(), paths.end_s[paths.last[uav]]), np.zeros(uav.size)
    going = np.flatnonzero(into_s < paths.duration_s[piece])
    while going.size:
        own = piece[going]
        offset_m = paths.start_m[own] + paths.velocity_mps[own] * into_s[going, None] - base_m
        step = _Step(link, going, offset_m, paths.velocity_mps[own])
        left_s = paths.duration_s[own] - into_s[going]
        step_s = np.minimum(left_s, np.maximum(step.longest_s(), _LEAST_STEP_SHARE * paths.duration_s[own]))
        enter_s, leave_s = step.within_reach_s(step_s)
        gained, lacking = step.bits(enter_s, leave_s), link.bits - moved[going]
        if (done := gained >= lacking).any():
            took_s = step.only(done).time_for_s(lacking[done], enter_s[done], leave_s[done])
            end_s[going[done]] = paths.start_s[own[done]] + into_s[going[done]] + took_s
        moved[going] = np.where(done, link.bits, moved[going] + gained)
        at_corner = step_s >= left_s
        piece[going] += at_corner
        into_s[going] = np.where(at_corner, 0, into_s[going] + step_s)
        going = going[~done & (piece[going] <= paths.last[uav[going]])]
    return end_s.reshape(start_s.shape), moved.reshape(start_s.shape)


class _Step:
    """Some of a link's transfers, each flying straight on from `offset_m`, which is measured from the base."""

    def __init__(self, link: Transfers, transfers: IntArray, offset_m: Array, velocity_mps: Array) -> None:
        self._link, self._transfers, self._offset_m, self._velocity_mps = link, transfers, offset_m, velocity_mps
        self._square_speed = np.maximum(np.sum(velocity_mps**2, axis=1), 1e-100)
        self._nearest_s = -np.sum(offset_m * velocity_mps, axis=1) / self._square_speed

    def only(self, chosen: BoolArray) -> "_Step":
        return _Step(self._link, self._transfers[chosen], self._offset_m[chosen], self._velocity_mps[chosen])

    def longest_s(self) -> Array:
        slant_m = np.hypot(np.hypot(*self._offset_m.T), self._link.altitude_m[self._transfers])
        step_s = _STEP_SHARE * slant_m / np.sqrt(self._square_speed)
        # A loss that depends on the elevation has a kink above the base, so no step runs past the nearest point.
        return np.where(self._nearest_s > 1e-6 * step_s, np.minimum(step_s, self._nearest_s), step_s)

    def within_reach_s(self, step_s: Array) -> tuple[Array, Array]:
        """When, within the step, the UAV enters the disc in which bits flow and when it leaves. Equal if never."""
        square_speed, nearest_s = self._square_speed, self._nearest_s
        nearest_m = np.hypot(*(self._offset_m + self._velocity_mps * nearest_s[:, None]).T)
        reach_m = np.maximum(self._link.reach_m[self._transfers], 0)
        half_s = np.sqrt(np.maximum(reach_m**2 - nearest_m**2, 0) / square_speed)
        return np.clip(nearest_s - half_s, 0, step_s), np.clip(nearest_s + half_s, 0, step_s)

    def bits(self, from_s: Array, to_s: Array) -> Array:
        half_s = (to_s - from_s) / 2
        return half_s * (self._rate_bps(from_s[:, None] + half_s[:, None] * (1 + _NODES)) @ _WEIGHTS)

    def time_for_s(self, bits: Array, from_s: Array, to_s: Array) -> Array:
        """When `bits` have flowed since `from_s`. The rate varies little over a step, so Newton's method is safe."""
        time_s = from_s + (to_s - from_s) * bits / self.bits(from_s, to_s)
        for _ in range(_NEWTON_STEPS):
            lacking = bits - self.bits(from_s, time_s)
            if (np.abs(lacking) <= 1e-12 * bits).all():
                break
            time_s = np.clip(time_s + lacking / self._rate_bps(time_s[:, None])[:, 0], from_s, to_s)
        return time_s

    def _rate_bps(self, times_s: Array) -> Array:
        places_m = self._offset_m[:, None] + self._velocity_mps[:, None] * times_s[..., None]
        return self._link.rate_bps(np.hypot(places_m[..., 0], places_m[..., 1]), self._transfers)
