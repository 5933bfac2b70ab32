"""How near the UAVs come to each other, exactly, on their timed paths and at their altitudes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._fleet.mission_clock.paths import Paths
from fedflight._fleet.mission_clock.problem import Problem

# The mission is cut into spells, in each of which only neighbours are compared. A larger fleet gets more of them.
_UAVS_A_SPELL = 3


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
    from_s, to_s = np.maximum.outer(start_s, start_s), np.minimum.outer(end_s, end_s)
    from_s[sharing] = np.maximum(from_s, np.maximum.outer(on_station_s, on_station_s))[sharing]
    to_s[sharing] = np.minimum(to_s, np.minimum.outer(off_station_s, off_station_s))[sharing]
    separation_m, rise_m = problem.scenario.airspace.separation_m, problem.altitude_m[:, None] - problem.altitude_m
    best, is_too_near = (np.inf, 0.0, 0, 0), np.zeros_like(sharing)
    for corners_s, low_m, high_m in _spells(paths):
        begin_s, finish_s = corners_s[0, [0, -1]]
        reach_m = max(separation_m, best[0])
        is_near = (low_m[:, None, 0] <= high_m[:, 0] + reach_m) & (low_m[:, None, 1] <= high_m[:, 1] + reach_m)
        uavs, others = np.divmod(np.flatnonzero(is_near & is_near.T), problem.uavs)
        matters = (uavs < others) & (from_s[uavs, others] <= np.minimum(to_s[uavs, others], finish_s))
        matters &= (to_s[uavs, others] >= begin_s) & (np.abs(rise_m[uavs, others]) <= reach_m)
        pairs = uavs, others = uavs[matters], others[matters]
        if not len(uavs):
            continue
        ground_m, time_s = _nearest(paths, corners_s, uavs, others, from_s[pairs], to_s[pairs])
        apart_m = np.hypot(ground_m, rise_m[pairs])
        is_too_near[pairs] |= apart_m < separation_m
        nearest = np.argmin(apart_m)
        best = min(best, (float(apart_m[nearest]), float(time_s[nearest]), int(uavs[nearest]), int(others[nearest])))
    distance_m, when_s, first, second = best
    if np.isinf(distance_m):
        return None
    x, y = paths.position_m(paths.piece_at(np.array(first), np.array(when_s)), np.array(when_s))
    too_near = int(is_too_near.sum())
    return Approach(distance_m, when_s, (problem.ids[first], problem.ids[second]), (float(x), float(y)), too_near)


def _spells(paths: Paths) -> Iterator[tuple[Array, Array, Array]]:
    """For each spell: the (UAV, corner) times of its ends and of the turns between, and the box round each way."""
    uavs = np.arange(len(paths.first))[:, None]
    edges_s = np.linspace(paths.start_s.min(), paths.end_s.max(), 2 + len(uavs) // _UAVS_A_SPELL)
    at_edge = paths.piece_at(uavs, edges_s)
    for spell in range(len(edges_s) - 1):
        first, last = at_edge[:, spell, None], at_edge[:, spell + 1, None]
        pieces = np.minimum(first + np.arange(np.max(last - first) + 2), last)
        corners_s = np.clip(paths.start_s[pieces], edges_s[spell], edges_s[spell + 1])
        corners_s[:, [0, -1]] = edges_s[spell : spell + 2]
        places_m = paths.position_m(pieces, corners_s)
        yield corners_s, places_m.min(axis=1), places_m.max(axis=1)


def _nearest(
    paths: Paths, corners_s: Array, uavs: IntArray, others: IntArray, from_s: Array, to_s: Array
) -> tuple[Array, Array]:
    """The least horizontal distance within each pair, and its time. Between corners, the offset moves straight."""
    both_s = np.column_stack([corners_s[others], corners_s[uavs]])
    times_s = np.clip(np.sort(both_s, axis=1), from_s[:, None], to_s[:, None])
    own_m = paths.position_m(paths.piece_at(uavs[:, None], times_s), times_s)
    offset_m = paths.position_m(paths.piece_at(others[:, None], times_s), times_s) - own_m
    before_m, move_m = offset_m[:, :-1], np.diff(offset_m, axis=1)
    share = np.clip(-np.sum(before_m * move_m, axis=-1) / np.maximum(np.sum(move_m**2, axis=-1), 1e-100), 0, 1)
    apart_m = np.linalg.norm(before_m + share[..., None] * move_m, axis=-1)
    nearest = np.arange(len(others)), np.argmin(apart_m, axis=1)
    return apart_m[nearest], (times_s[:, :-1] + share * np.diff(times_s, axis=1))[nearest]
