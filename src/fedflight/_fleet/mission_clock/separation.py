"""How near the UAVs come to each other, exactly, on their timed paths and at their altitudes."""

from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._fleet.mission_clock.paths import Paths
from fedflight._fleet.mission_clock.problem import Problem


@dataclass(frozen=True)
class Approach:
    """The closest that any two UAVs come, and how many pairs come nearer than the scenario's separation."""

    distance_m: float
    time_s: float
    uavs: tuple[str, str]
    position_m: tuple[float, float]
    pairs_too_near: int


def shares_home(problem: Problem) -> BoolArray:
    """(UAV, UAV): whether two start nearer to each other than the separation, so that no plan can keep it."""
    starts_m = np.column_stack([problem.homes_m, problem.altitude_m])
    apart_m = np.linalg.norm(starts_m[:, None] - starts_m, axis=-1)
    return ((apart_m < problem.scenario.airspace.separation_m) | (apart_m == 0)) & ~np.eye(problem.uavs, dtype=bool)


def closest_approach(problem: Problem, paths: Paths, on_station_s: Array, off_station_s: Array) -> Approach | None:
    """None if no two UAVs are ever compared.

    Two UAVs are compared while both are on their paths. Two that share a home must meet there, so they are compared
    only while both are between their `on_station_s` and `off_station_s`.
    """
    sharing, start_s, end_s = shares_home(problem), paths.start_s[paths.first], paths.end_s[paths.last]
    corners_s = _corner_times_s(paths)
    best, too_near = (np.inf, 0.0, 0, 0), 0
    for uav in range(problem.uavs - 1):
        others, shared = np.arange(uav + 1, problem.uavs), sharing[uav, uav + 1 :]
        from_s, to_s = np.maximum(start_s[others], start_s[uav]), np.minimum(end_s[others], end_s[uav])
        from_s[shared] = np.maximum(from_s, np.maximum(on_station_s[others], on_station_s[uav]))[shared]
        to_s[shared] = np.minimum(to_s, np.minimum(off_station_s[others], off_station_s[uav]))[shared]
        ground_m, time_s = _nearest(paths, corners_s, uav, others, from_s, to_s)
        apart_m = np.where(
            from_s <= to_s, np.hypot(ground_m, problem.altitude_m[others] - problem.altitude_m[uav]), np.inf
        )
        too_near += int(np.sum(apart_m < problem.scenario.airspace.separation_m))
        nearest = np.argmin(apart_m)
        best = min(best, (float(apart_m[nearest]), float(time_s[nearest]), uav, int(others[nearest])))
    distance_m, when_s, first, second = best
    if np.isinf(distance_m):
        return None
    x, y = paths.position_m(paths.piece_at(np.array(first), np.array(when_s)), np.array(when_s))
    return Approach(distance_m, when_s, (problem.ids[first], problem.ids[second]), (float(x), float(y)), too_near)


def _corner_times_s(paths: Paths) -> Array:
    """(UAV, corner): the times at which each UAV turns, padded with the end of its path."""
    pieces = np.minimum(paths.first[:, None] + np.arange(np.max(paths.last - paths.first) + 1), paths.last[:, None])
    return np.column_stack([paths.start_s[paths.first], paths.end_s[pieces]])


def _nearest(
    paths: Paths, corners_s: Array, uav: int, others: IntArray, from_s: Array, to_s: Array
) -> tuple[Array, Array]:
    """The least horizontal distance to each of `others`, and its time. Between corners, the offset moves straight."""
    both_s = np.column_stack([corners_s[others], np.tile(corners_s[uav], (len(others), 1))])
    times_s = np.clip(np.sort(both_s, axis=1), from_s[:, None], to_s[:, None])
    own_m = paths.position_m(paths.piece_at(np.array(uav), times_s), times_s)
    offset_m = paths.position_m(paths.piece_at(others[:, None], times_s), times_s) - own_m
    before_m, move_m = offset_m[:, :-1], np.diff(offset_m, axis=1)
    share = np.clip(-np.sum(before_m * move_m, axis=-1) / np.maximum(np.sum(move_m**2, axis=-1), 1e-100), 0, 1)
    apart_m = np.linalg.norm(before_m + share[..., None] * move_m, axis=-1)
    nearest = np.arange(len(others)), np.argmin(apart_m, axis=1)
    return apart_m[nearest], (times_s[:, :-1] + share * np.diff(times_s, axis=1))[nearest]
