"""The airspace as `fast` asks about it, whether or not the scenario closes any."""

from typing import TYPE_CHECKING

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._flying_server.problem import Problem

if TYPE_CHECKING:
    from fedflight._physics.detours import Detours


class Airways:
    """`ends_m` are the start and the end, moved out of the sliver by which detours overstate the margin."""

    def __init__(self, problem: Problem, stretch: Array) -> None:
        self.detours: Detours | None = None
        if not problem.scenario.airspace.is_open:
            from fedflight._physics import detours  # Shapely is slow to import.

            self.detours = detours.Detours(problem.scenario.airspace, stretch)
        self.ends_m = self.nearest_open(np.stack([problem.start_m, problem.end_m]))

    def nearest_open(self, points_m: Array) -> Array:
        return points_m if self.detours is None else self.detours.nearest_open(points_m)

    def waypoints_m(self, stops_m: Array) -> Array:
        return np.concatenate([self.ends_m[:1], stops_m, self.ends_m[1:]])

    def corners_m(self, waypoints_m: Array) -> list[Array]:
        """Each leg's turning points. A leg that has no legal way is left straight, for `check` to name."""
        corners = [np.zeros((0, 2))] * (len(waypoints_m) - 1)
        if self.detours is not None:
            for leg in np.flatnonzero(~self.detours.in_sight(waypoints_m[:-1], waypoints_m[1:])):
                if (way := self.detours.corners_between(waypoints_m[leg], waypoints_m[leg + 1])) is not None:
                    corners[leg] = way
        return corners

    def path_m(self, waypoints_m: Array) -> tuple[Array, IntArray]:
        """The legal polyline through the waypoints, and the index in it of each of them."""
        indices = np.arange(len(waypoints_m))
        if self.detours is None:
            return waypoints_m, indices
        corners = self.corners_m(waypoints_m)
        turns = np.array([len(way) for way in corners])
        points_m = np.insert(waypoints_m, np.repeat(indices[1:], turns), np.concatenate(corners), axis=0)
        return points_m, indices + np.append(0, np.cumsum(turns))
