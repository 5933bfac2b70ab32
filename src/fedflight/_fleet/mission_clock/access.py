"""Where the airspace lets each UAV go, at best. Proofs rest on this, so it never closes a place that is open."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedflight._core.arrays import Array, BoolArray
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._physics.airspace import AirspaceTable
from fedflight._physics.router import router_of


@dataclass(frozen=True, eq=False)
class Access:
    """`can_sense` is (UAV, target). `floor_m` is the nearest to the base that each UAV can get."""

    home_is_open: BoolArray
    can_sense: BoolArray
    floor_m: Array

    @classmethod
    def of(cls, problem: Problem, airspace: AirspaceTable) -> Self:
        router = router_of(airspace, "optimistic")
        home, target = router.regions(problem.homes_m), router.regions(problem.targets_m)
        nearest_m = router.nearest_reachable(problem.homes_m, problem.base_m[None])
        return cls(home >= 0, (home[:, None] == target) & (target >= 0), np.hypot(*(nearest_m - problem.base_m).T))
