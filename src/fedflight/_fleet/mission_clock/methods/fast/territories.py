"""Targets shared out among the UAVs, for fleets that must sense them all, or stay apart at one altitude."""

from collections.abc import Iterator

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._fleet.mission_clock.methods.fast.assignment import RoundTimes, keep_one_target
from fedflight._fleet.mission_clock.methods.fast.inputs import PARAMETERS, Places
from fedflight._numerics.matching import cheapest_matching

# No matching has more seats than about this, over all UAVs.
_MOST_SEATS = 4_000
# By this share, more for each later pair of attempts, distances are shaken to give other territories.
_SHAKE = 0.02


def territories(
    times: RoundTimes, places: Places, separation_m: float, rng: np.random.Generator
) -> Iterator[BoolArray]:
    """(UAV, target) tables that give each target to one UAV at most, and never part two targets that are too near.

    Unless all must be sensed, every other table has only the best target for each UAV.
    """
    is_allowed, lengths_m = np.isfinite(times.way_out_s), places.lengths_m[times.home, : times.targets]
    leader = _leaders(places.lengths_m[: times.targets, : times.targets] < separation_m, is_allowed.any(axis=0))
    is_leader = leader == np.arange(times.targets)
    if not times.must_cover and is_leader.sum() >= times.uavs:
        is_allowed &= is_leader
    times.confine(is_allowed)
    best = None if times.must_cover else keep_one_target(times)
    for attempt in range(PARAMETERS.territories):
        is_chosen = is_allowed if best is None or attempt % 2 else is_allowed & np.isin(leader, best[0])
        shaken_m = lengths_m * rng.lognormal(0, _SHAKE * (attempt // 2), lengths_m.shape)
        if (owner := _owners(times, np.where(is_chosen, shaken_m, np.inf))) is not None:
            # UAVs at different altitudes can part near targets, and may have to.
            owner = owner[leader] if times.must_cover and attempt % 2 == 0 else owner
            yield owner == np.arange(times.uavs)[:, None]


def sense_every_target(times: RoundTimes, places: Places) -> IntArray | None:
    """(round, UAV): each UAV tours its share of the targets, and stays at the last. None if some are left over."""
    lengths_m = np.where(np.isfinite(times.way_out_s), places.lengths_m[times.home, : times.targets], np.inf)
    owner = _owners(times, lengths_m)
    if owner is None or not np.array_equal(np.unique(owner), np.arange(times.uavs)):
        return None
    tours = [
        _tour(places.lengths_m, home, np.flatnonzero(owner == uav)) for uav, home in enumerate(times.home.tolist())
    ]
    return np.column_stack([np.pad(tour, (0, times.rounds - len(tour)), "edge") for tour in tours])


def _owners(times: RoundTimes, lengths_m: Array) -> IntArray | None:
    """Each target's UAV, or -1 if none can have it. The shares are as even as can be, at the least total distance.

    Straight ways from the pads then never cross, since two that did could swap their targets and be shorter.
    """
    targets = np.flatnonzero(np.isfinite(lengths_m).any(axis=0))
    seats = min(times.rounds if times.must_cover else times.targets, len(targets), _MOST_SEATS // times.uavs)
    # Each further target costs its UAV more than any distance could save.
    crowding_m = np.max(lengths_m, where=np.isfinite(lengths_m), initial=1) * len(targets) * np.arange(seats)
    cost_m = (lengths_m.T[targets, :, None] + crowding_m).reshape(len(targets), times.uavs * seats)
    if (seat := cheapest_matching(cost_m)) is None:
        return None
    owner = np.full(times.targets, -1)
    owner[targets] = seat // max(seats, 1)
    return owner


def _leaders(is_near: BoolArray, is_usable: BoolArray) -> IntArray:
    """For each target, a near one that stands for it. No two of those are near each other."""
    leader = np.arange(len(is_near))
    for target in np.flatnonzero(is_usable):
        if leader[target] == target:
            leader[target:][is_near[target, target:] & is_usable[target:]] = target
    return leader


def _tour(lengths_m: Array, home: int, targets: IntArray) -> IntArray:
    """The targets in the order of a short tour from home: nearest neighbours first, and then the best 2-opt moves."""
    order, left = [home], list(targets)
    while left:
        order.append(left.pop(int(np.argmin(lengths_m[order[-1], left]))))
    tour = np.array([*order, home])
    while True:
        starts, ends = tour[:-1], tour[1:]
        legs_m = lengths_m[starts, ends]
        saved_m = np.triu(
            legs_m[:, None] + legs_m - lengths_m[np.ix_(starts, starts)] - lengths_m[np.ix_(ends, ends)], 2
        )
        first, last = np.unravel_index(np.argmax(saved_m), saved_m.shape)
        if saved_m[first, last] <= 1e-9 * legs_m.sum():
            return tour[1:-1]
        tour[first + 1 : last + 1] = tour[last:first:-1].copy()
