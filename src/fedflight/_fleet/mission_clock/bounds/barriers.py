"""The bound "round by round": the base waits for the slowest upload of each round before any UAV can go on."""

from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array
from fedflight._fleet.mission_clock.bounds.relaxation import Relaxation
from fedflight._fleet.mission_clock.rates import Rates, distances_m
from fedflight._numerics.matching import bottleneck_matching


@dataclass(frozen=True, eq=False)
class Barriers:
    """Lower bounds on the mission, and on each UAV's time aloft. `alone_s` is about what each would take on its own."""

    mission_s: float
    aloft_s: Array
    alone_s: Array


def barriers(relaxed: Relaxation) -> Barriers:
    problem, uavs, targets = relaxed.problem, range(relaxed.problem.uavs), np.arange(relaxed.problem.targets)
    range_m, floor_m, home = np.hypot(*relaxed.places_m.T), relaxed.access.floor_m, relaxed.home[:, None]
    ground_mps, closed_s = relaxed.speed_mps + problem.wind_speed_mps, np.where(relaxed.access.can_sense, 0, np.inf)
    _, example, kind = np.unique(problem.samples, axis=0, return_index=True, return_inverse=True)
    kind, sensing_s, training_s = kind.ravel(), problem.least_sensing_s[example], problem.least_training_s[example]

    # (kind of round, UAV, target): from the start of sensing to the end of the upload.
    busy_s = (sensing_s + training_s)[..., None] + closed_s
    for u in uavs:
        trained_at_m = range_m[targets] - ground_mps[u] * training_s[:, u, None]
        busy_s[:, u] += _dash_s(relaxed.uplink, u, trained_at_m, floor_m[u], ground_mps[u])
    # (UAV, place): from the last upload of a round to being at a place with the download.
    fetch_s = problem.least_base_s + np.array(
        [_dash_s(relaxed.downlink, u, range_m, floor_m[u], ground_mps[u]) for u in uavs]
    )
    out_s = problem.takeoff_s[:, None] + relaxed.way_s(home, targets, relaxed.speed_mps[:, None])
    back_s = problem.landing_s[:, None] + relaxed.way_s(targets, home, relaxed.speed_mps[:, None])

    later_s = np.array([_bottleneck_s(fetch_s[:, targets] + own_s) for own_s in busy_s])
    uploaded_s = np.cumsum(np.append(_bottleneck_s(out_s + busy_s[kind[0]]), later_s[kind[1:]]))
    aloft_s = uploaded_s[-1] + fetch_s[uavs, relaxed.home] - problem.takeoff_s
    last_start_s = uploaded_s[-2] + fetch_s[:, targets] if problem.rounds > 1 else out_s
    home_s = _bottleneck_s(last_start_s + problem.least_sensing_s[-1, :, None] + back_s + closed_s)
    rounds_s = np.tensordot(np.bincount(kind), busy_s, 1) + problem.rounds * fetch_s[:, targets]
    mission_s = max(home_s, float(np.max(aloft_s + problem.takeoff_s + problem.landing_s)))
    return Barriers(mission_s, aloft_s, np.min(out_s + rounds_s + back_s, axis=1))


def _dash_s(rates: Rates, uav: int, from_m: Array, floor_m: float, ground_mps: float) -> Array:
    """A transfer's time if the UAV closes on the base at `ground_mps` from `from_m`, and stays at `floor_m`."""
    table, entries_m = rates.table[uav], distances_m(np.array(rates.altitude_m[uav]))
    # The payloads that flow on the way from each entry in to the base.
    inward = np.append(0, np.cumsum(table[:-1] * np.diff(entries_m))) / ground_mps
    from_m = np.clip(from_m, floor_m, entries_m[-1])
    at_start, at_floor = np.interp(from_m, entries_m, inward), np.interp(floor_m, entries_m, inward)
    done_m = np.maximum(np.interp(at_start - 1, inward, entries_m), floor_m)
    floor_rate = max(table[np.searchsorted(entries_m, floor_m, side="right") - 1], 1e-300)
    return np.maximum(from_m - done_m, 0) / ground_mps + np.maximum(1 - at_start + at_floor, 0) / floor_rate


def _bottleneck_s(times_s: Array) -> float:
    """The least, over the matchings of UAVs to targets, of the slowest UAV's time."""
    columns = bottleneck_matching(times_s)
    return np.inf if columns is None else float(times_s[np.arange(len(times_s)), columns].max())
