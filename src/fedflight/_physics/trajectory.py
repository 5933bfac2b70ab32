"""One UAV's flight in time and space. Kinds make it from decisions, and everything after them reads it."""

from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray

_INSTANT_S = 1e-5


class Activity(IntEnum):
    """What the UAV does on a segment. From `WAIT` on, it holds its place."""

    TAKE_OFF = 0
    LAND = 1
    CRUISE = 2
    WAIT = 3
    SENSE = 4
    UPLOAD = 5
    BROADCAST = 6


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A flight as n straight segments. Positions are metres east, north and above home.

    Segment i goes from `positions_m[i]` to `positions_m[i + 1]`, and the other arrays have shape (n,).
    `speed_mps` is the ground speed that the UAV is told to cruise at, and zero on other segments.
    `round` is the round that a segment serves. The way home counts as one more.
    """

    positions_m: Array
    durations_s: Array
    speed_mps: Array
    activity: IntArray
    round: IntArray
    sortie: IntArray
    start_s: float = 0.0

    @cached_property
    def times_s(self) -> Array:
        """When the UAV is at each of `positions_m`."""
        return np.cumsum(np.append(self.start_s, self.durations_s))

    @property
    def end_s(self) -> float:
        return float(self.times_s[-1])

    @property
    def steps_m(self) -> Array:
        """Each segment as a vector, with shape (n, 3)."""
        return np.diff(self.positions_m, axis=0)

    @property
    def is_hold(self) -> BoolArray:
        return self.activity >= Activity.WAIT

    @property
    def steady_share(self) -> Array:
        """The share of each cruise's time that its length takes at `speed_mps`. Other segments have 1."""
        covered_m = np.multiply(
            self.speed_mps, self.durations_s, out=np.zeros_like(self.speed_mps), where=self.speed_mps > 0
        )
        lengths_m = np.hypot(*self.steps_m[:, :2].T)
        return np.minimum(np.divide(lengths_m, covered_m, out=np.ones_like(lengths_m), where=covered_m > 0), 1)

    @property
    def ground_track_m(self) -> Array:
        """The path on the map, with shape (n + 1, 2)."""
        return self.positions_m[:, :2]

    @cached_property
    def en_route(self) -> "Trajectory":
        """The part from the end of the take-off to the start of the landing."""
        assert (self.activity[0], self.activity[-1]) == (Activity.TAKE_OFF, Activity.LAND)
        arrays = {field.name: getattr(self, field.name)[1:-1] for field in fields(self) if field.name != "start_s"}
        return Trajectory(**arrays, start_s=float(self.times_s[1]))

    def position_m(self, times_s: Array) -> Array:
        """Where the UAV is at each time, with shape (time, 3)."""
        return np.column_stack([np.interp(times_s, self.times_s, axis) for axis in self.positions_m.T])

    def cut_holds(self, at_s: Array) -> "Trajectory":
        """The same flight, with a hold split in two wherever one of the rising times `at_s` falls within it."""
        segment = np.clip(np.searchsorted(self.times_s, at_s) - 1, 0, len(self.durations_s) - 1)
        room_s = np.minimum(at_s - self.times_s[segment], self.times_s[segment + 1] - at_s)
        cuts = self.is_hold[segment] & (room_s > _INSTANT_S)
        times_s = np.insert(self.times_s, segment[cuts] + 1, at_s[cuts])
        source = np.insert(np.arange(len(self.durations_s)), segment[cuts], segment[cuts])
        return Trajectory(
            self.positions_m[np.append(source, -1)],
            np.diff(times_s),
            self.speed_mps[source],
            self.activity[source],
            self.round[source],
            self.sortie[source],
            self.start_s,
        )
