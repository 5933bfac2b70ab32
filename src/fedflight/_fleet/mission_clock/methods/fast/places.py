"""The places that legs join. Everything here is measured from the base."""

import numpy as np

from fedflight._fleet.mission_clock.problem import Problem
from fedflight._physics.router import router_of


class Places:
    """`points_m` and `home` follow the problem's places, and `router` finds the legal ways between them.

    `detour_m` is (place, place): what closed airspace adds to the straight way, or infinity if there is no way.
    `anchor_m` is (UAV, 2): the nearest to the base that each can get.
    """

    def __init__(self, problem: Problem) -> None:
        self.points_m, self.home = problem.places_m - problem.base_m, problem.home
        self.router = router_of(problem.scenario.airspace, origin_m=problem.base_m)
        straight_m = np.linalg.norm(self.points_m[:, None] - self.points_m, axis=-1)
        self.detour_m = self.router.lengths(self.points_m) - straight_m
        self.anchor_m = self.router.nearest_reachable(self.points_m[self.home], np.zeros((1, 2)))
