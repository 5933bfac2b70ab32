"""Where the airspace lets each UAV go, at best. Proofs rest on this, so it never closes a place that is open."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedflight._core.arrays import Array, BoolArray
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._physics.airspace import AirspaceTable


@dataclass(frozen=True, eq=False)
class Access:
    """`can_sense` is (UAV, target). `floor_m` is the nearest to the base that each UAV can get."""

    home_is_open: BoolArray
    can_sense: BoolArray
    floor_m: Array

    @classmethod
    def of(cls, problem: Problem, airspace: AirspaceTable) -> Self:
        uavs, targets = problem.uavs, problem.targets
        if airspace.is_open:
            return cls(np.ones(uavs, dtype=bool), np.ones((uavs, targets), dtype=bool), np.zeros(uavs))
        import shapely  # Slow to import, and most scenarios have no airspace.

        from fedflight._physics.clearance import trespass_m
        from fedflight._physics.detours import Detours

        places_m = np.vstack([problem.homes_m, problem.targets_m])
        # `check` lets a UAV be a millimetre from its home or its target.
        is_open = np.max(list(trespass_m(airspace, places_m, places_m).values()), axis=0) <= 1e-3
        area = Detours(airspace, side="optimistic").open_area
        if area.is_empty:
            return cls(np.zeros(uavs, dtype=bool), np.zeros((uavs, targets), dtype=bool), np.zeros(uavs))
        regions = shapely.get_parts(area)
        region = np.argmin(shapely.distance(regions, shapely.points(places_m)[:, None]), axis=1)
        can_sense = (region[:uavs, None] == region[uavs:]) & is_open[uavs:]
        return cls(is_open[:uavs], can_sense, shapely.distance(regions, shapely.points(problem.base_m))[region[:uavs]])


def least_lengths_m(airspace: AirspaceTable, places_m: Array) -> Array:
    """(place, place): no legal way is shorter. Infinite if there is none."""
    if airspace.is_open:
        return np.linalg.norm(places_m[:, None] - places_m, axis=-1)
    from fedflight._physics.detours import Detours

    return Detours(airspace, side="optimistic").lengths(places_m, places_m)
