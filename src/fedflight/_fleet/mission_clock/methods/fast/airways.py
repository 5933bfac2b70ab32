"""The places that legs join, and the legal ways between them. Everything here is measured from the base."""

import numpy as np

from fedflight._core.arrays import Array, BoolArray
from fedflight._fleet.mission_clock.problem import Problem


class Airways:
    """Open sky. `places_m` and `home` follow the problem's.

    `detour_m` is (place, place): what closed airspace adds to the straight way, or infinity if there is no way.
    `anchor_m` is (UAV, 2): the nearest to the base that each can get.
    """

    def __init__(self, problem: Problem) -> None:
        self.places_m, self.home = problem.places_m - problem.base_m, problem.home
        self.detour_m = np.zeros((len(self.places_m), len(self.places_m)))
        self.anchor_m = np.zeros((problem.uavs, 2))

    def is_clear(self, starts_m: Array, ends_m: Array) -> BoolArray:
        return np.ones(len(starts_m), dtype=bool)

    def nearest_open(self, points_m: Array) -> Array:
        return points_m

    def way(self, start_m: Array, end_m: Array) -> Array | None:
        """The (n, 2) points of the shortest legal way, with both ends, or None if there is none."""
        return np.stack([start_m, end_m])


class ClosedAirways(Airways):
    """Airways among no-fly zones or inside a fence."""

    def __init__(self, problem: Problem) -> None:
        import shapely  # Slow to import, and most scenarios have no airspace.

        from fedflight._physics.clearance import trespass_m
        from fedflight._physics.detours import Detours

        super().__init__(problem)
        self._base_m, self._detours = problem.base_m, Detours(problem.scenario.airspace)
        if self._detours.open_area.is_empty:
            self.detour_m[:] = np.inf
            return
        # Detours keep a little more than the margin. A legal place in that strip leaves it by the shortest step.
        places_m, gates_m = self.places_m + self._base_m, self.nearest_open(self.places_m) + self._base_m
        legal = np.sum(list(trespass_m(problem.scenario.airspace, places_m, gates_m).values()), axis=0) <= 1e-7
        straight_m = np.linalg.norm(gates_m[:, None] - gates_m, axis=-1)
        self.detour_m = np.where(legal[:, None] & legal, self._detours.lengths(gates_m, gates_m) - straight_m, np.inf)
        regions = shapely.get_parts(self._detours.open_area)
        own = np.argmin(shapely.distance(regions, shapely.points(gates_m[self.home])[:, None]), axis=1)
        to_base = shapely.shortest_line(regions[own], shapely.points(self._base_m))
        self.anchor_m = shapely.get_coordinates(to_base)[::2] - self._base_m

    def is_clear(self, starts_m: Array, ends_m: Array) -> BoolArray:
        return self._detours.in_sight(starts_m + self._base_m, ends_m + self._base_m)

    def nearest_open(self, points_m: Array) -> Array:
        is_open = self._detours.is_open(points_m + self._base_m)
        return np.where(is_open[:, None], points_m, self._detours.nearest_open(points_m + self._base_m) - self._base_m)

    def way(self, start_m: Array, end_m: Array) -> Array | None:
        if (start_m == end_m).all():
            return np.stack([start_m, end_m])
        entry_m, exit_m = self.nearest_open(np.stack([start_m, end_m]))
        corners_m = self._detours.corners_between(entry_m + self._base_m, exit_m + self._base_m)
        if corners_m is None:
            return None
        points_m = np.vstack([start_m, entry_m, corners_m - self._base_m, exit_m, end_m])
        return points_m[np.append(True, np.diff(points_m, axis=0).any(axis=1))]


def airways_of(problem: Problem) -> Airways:
    return Airways(problem) if problem.scenario.airspace.is_open else ClosedAirways(problem)
