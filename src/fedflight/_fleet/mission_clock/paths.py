"""The fleet's trajectories between take-off and landing as one table, so that all UAVs are searched at once."""

from collections.abc import Sequence

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._physics.trajectory import Trajectory


class Paths:
    """Arrays have a row for each piece, UAV after UAV. UAV u owns the pieces from `first[u]` to `last[u]`."""

    def __init__(self, trajectories: Sequence[Trajectory]) -> None:
        times = [own.en_route.times_s for own in trajectories]
        places = [own.en_route.ground_track_m for own in trajectories]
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
        """Shape (..., 2). A time outside its piece gives the nearer end."""
        flown_s = np.clip(time_s - self.start_s[piece], 0, self.duration_s[piece])
        return self.start_m[piece] + self.velocity_mps[piece] * flown_s[..., None]

    def of(self, uav: int) -> slice:
        return slice(self.first[uav], self.last[uav] + 1)
