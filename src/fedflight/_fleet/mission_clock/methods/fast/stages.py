"""The time that a UAV takes for a round between two targets, if every round started for all UAVs at once."""

from collections.abc import Callable

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._fleet.mission_clock.methods.fast.model import Model
from fedflight._fleet.mission_clock.methods.fast.places import Places
from fedflight._fleet.mission_clock.methods.fast.turns import best_turns
from fedflight._fleet.mission_clock.problem import Problem

_MEMORY_SLOTS = 4_194_301  # A prime, so that keys spread evenly.
_LEGS_A_CALL = 40_000


class StoppedError(Exception):
    """A table of legs was given up, for want of time."""


class Stages:
    """Each UAV flies at its `speed_mps`. `work` counts the legs that were worked out, as opposed to remembered.

    Work on a large table of legs raises StoppedError once `must_stop` says so.
    """

    def __init__(self, problem: Problem, model: Model, places: Places, speed_mps: Array) -> None:
        self.rounds, self.uavs, self.targets, self.home = problem.rounds, problem.uavs, problem.targets, places.home
        self.work = 0
        self.must_stop: Callable[[], bool] = lambda: False
        self._model, self._places, self._speed_mps = model, places, speed_mps
        self._floor_m = np.hypot(*places.anchor_m.T)
        way_m = places.points_m[: self.targets] - places.points_m[self.home, None]
        detour_s = places.detour_m[self.home, : self.targets] / speed_mps[:, None]
        self.way_out_s = problem.aircraft[0].leg_time_s(way_m, speed_mps[:, None]) + detour_s

        # UAVs and rounds that agree in all that a leg depends on share its duration.
        traits = speed_mps, self._floor_m, problem.altitude_m, problem.bandwidth_hz, problem.max_power_w
        rows = np.stack(np.broadcast_arrays(model.training_s, *traits), axis=-1).reshape(model.training_s.size, -1)
        self._kind = np.unique(rows, axis=0, return_inverse=True)[1].reshape(model.training_s.shape)
        slots = min(_MEMORY_SLOTS, (int(self._kind.max()) + 1) * len(places.points_m) ** 2)
        self._keys, self._durations_s = np.full(slots, -1), np.zeros(slots)

    def time_s(self, round_: int, uav: IntArray, start: IntArray, end: IntArray) -> Array:
        """From the start of sensing at `start` to that at `end`, for indices that broadcast together.

        The first round takes in the way out, and the last the landing. Infinite if the UAV cannot get there.
        """
        time_s = self._model.sensing_s[round_, uav] + self._leg_s(round_, uav, start, end)
        if round_ == 0:
            time_s += self._model.takeoff_s[uav] + self.way_out_s[uav, start]
        if round_ == self.rounds - 1:
            time_s += self._model.landing_s[uav]
        return np.where(np.isfinite(self.way_out_s[uav, start]), time_s, np.inf)

    def turns(self, rounds: IntArray, uavs: IntArray, starts: IntArray, ends: IntArray) -> Array:
        """`best_turns` for flat arrays of legs."""
        self.work += len(uavs)
        fixed = self._model, self._places.points_m, self._places.detour_m, self._floor_m, self._speed_mps
        batches = np.array_split(np.stack([rounds, uavs, starts, ends]), 1 + len(uavs) // _LEGS_A_CALL, axis=1)
        turns = []
        for batch in batches:
            if len(batches) > 1 and self.must_stop():
                raise StoppedError
            turns.append(best_turns(*fixed, *map(np.ascontiguousarray, batch)))
        return np.concatenate(turns)

    def _leg_s(self, round_: int, uav: IntArray, start: IntArray, end: IntArray) -> Array:
        count = len(self._places.points_m)
        keys = (self._kind[round_, uav] * count + start) * count + end
        slots = keys % len(self._keys)
        durations_s = self._durations_s[slots]
        if (unknown := self._keys[slots] != keys).any():
            fresh, first, back = np.unique(keys[unknown], return_index=True, return_inverse=True)
            uavs, starts, ends = (index[unknown][first] for index in np.broadcast_arrays(uav, start, end))
            joined = np.isfinite(self._places.detour_m[starts, ends] + self._places.detour_m[self.home[uavs], starts])
            found_s = np.full(len(fresh), np.inf)
            turns = self.turns(np.full(joined.sum(), round_), uavs[joined], starts[joined], ends[joined])
            found_s[joined] = turns[:, 0]
            durations_s[unknown] = found_s[back]
            kept = fresh[joined] % len(self._keys)
            self._keys[kept], self._durations_s[kept] = fresh[joined], found_s[joined]
        return durations_s
