"""The airspace router: where a UAV may be, and the shortest legal ways between places."""

from functools import cached_property
from typing import Literal

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._numerics.visibility import Obstacles, obstacles_of
from fedflight._physics.airspace import AirspaceTable

Side = Literal["safe", "optimistic"]


def router_of(
    airspace: AirspaceTable, side: Side = "safe", *, stretch: Array | None = None, origin_m: Array | None = None
) -> "Router":
    """On the "safe" side every way passes `check`. On the "optimistic" side no way that passes `check` is shorter.

    The length of a segment d is |stretch d|, and all points are measured from `origin_m`.
    """
    if airspace.is_open:
        return Router(stretch)
    from fedflight._physics.detours import Detours  # Shapely is slow to import.

    return Detours(airspace, stretch, side, origin_m)


class Router:
    """The router of open sky. `Detours` answers the same questions among zones. Points have shape (n, 2)."""

    def __init__(self, stretch: Array | None = None) -> None:
        self._stretch = np.eye(2) if stretch is None else stretch

    @cached_property
    def obstacles(self) -> Obstacles:
        """What compiled code passes to `is_open`, `is_blocked` and `shortest_way` of `_numerics.visibility`."""
        return obstacles_of([], [], is_fenced=False, stretch=self._stretch)

    def is_open(self, points_m: Array) -> BoolArray:
        return np.ones(len(points_m), dtype=bool)

    def is_clear(self, starts_m: Array, ends_m: Array) -> BoolArray:
        """Whether each straight segment stays in open airspace."""
        return np.ones(len(starts_m), dtype=bool)

    def nearest_open(self, points_m: Array) -> Array:
        """The points, with those in closed airspace moved to its edge. They stay if nothing is open."""
        return points_m

    def regions(self, points_m: Array) -> IntArray:
        """A number for each point, which two share if a way joins them. It is -1 where no UAV may be."""
        return np.zeros(len(points_m), dtype=np.int64)

    def nearest_reachable(self, starts_m: Array, goals_m: Array) -> Array:
        """The nearest to each goal that a UAV can get from its start. One start, or one goal, serves for all."""
        return np.broadcast_arrays(starts_m, goals_m)[1].copy()

    def lengths(self, points_m: Array) -> Array:
        """(point, point): the length of the shortest way, which is infinite if there is none.

        For hundreds of points among thousands of corners, the straight distance stands in for each way that exists.
        """
        return np.linalg.norm((points_m[:, None] - points_m) @ self._stretch.T, axis=-1)

    def corners_between(self, start_m: Array, end_m: Array) -> Array | None:
        """The turning points of the shortest way between two open points, in order, or None if there is no way."""
        return np.zeros((0, 2))

    def way_m(self, start_m: Array, end_m: Array) -> Array | None:
        """The shortest way with both its ends, which need only be in one of the `regions`. None if there is none."""
        return np.array([start_m, end_m])

    def walls_m(self, sites_m: Array) -> Array:
        """Segments near the sites that lie wholly in closed airspace, with shape (wall, 2, 2)."""
        return np.zeros((0, 2, 2))

    def corners_m(self, waypoints_m: Array) -> list[Array]:
        """Each leg's turning points. A leg that has no legal way is left straight, for `check` to name."""
        corners = [np.zeros((0, 2))] * (len(waypoints_m) - 1)
        for leg in np.flatnonzero(~self.is_clear(waypoints_m[:-1], waypoints_m[1:])):
            if (turns_m := self.corners_between(waypoints_m[leg], waypoints_m[leg + 1])) is not None:
                corners[leg] = turns_m
        return corners

    def path_m(self, waypoints_m: Array) -> tuple[Array, IntArray]:
        """The legal polyline through the waypoints, and the index in it of each of them."""
        indices = np.arange(len(waypoints_m))
        if self.is_clear(waypoints_m[:-1], waypoints_m[1:]).all():
            return waypoints_m, indices
        corners = self.corners_m(waypoints_m)
        turns = np.array([len(turns_m) for turns_m in corners])
        points_m = np.insert(waypoints_m, np.repeat(indices[1:], turns), np.concatenate(corners), axis=0)
        return points_m, indices + np.append(0, np.cumsum(turns))
