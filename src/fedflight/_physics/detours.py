"""Shortest ways round no-fly zones and inside a fence, on a visibility graph."""

from functools import cached_property
from typing import Literal

import numpy as np
import shapely
from scipy.sparse.csgraph import shortest_path

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._core.limits import MAX_COORDINATE_M
from fedflight._physics.airspace import AirspaceTable

_ARC_SEGMENTS = 4
_CLEARANCE_M = 1e-2
_SKIN_M = 1e-3


class Detours:
    """Paths through the open airspace, whose lengths are |stretch d| summed over their segments d.

    The margin's round corners become polygons. On the "safe" side these enclose the arcs, so every path is legal.
    On the "optimistic" side they lie within the arcs, so no legal path is shorter: use that side for bounds.
    """

    def __init__(
        self, airspace: AirspaceTable, stretch: Array | None = None, side: Literal["safe", "optimistic"] = "safe"
    ) -> None:
        self._stretch = np.eye(2) if stretch is None else stretch
        if side == "safe":
            # GEOS rounds the number of chords in an arc, so one chord may span one and a half of its usual angle.
            margin_m = airspace.margin_m / np.cos(1.5 * np.pi / (4 * _ARC_SEGMENTS)) + _CLEARANCE_M
        else:
            margin_m = airspace.margin_m * 0.99 - _CLEARANCE_M
        self.open_area = _open_area(airspace, margin_m)
        self._lenient_area = self.open_area.buffer(_SKIN_M, join_style="mitre")
        shapely.prepare(self._lenient_area)
        self.corners_m = _turning_points(self.open_area)

    @property
    def between(self) -> Array:
        """The shortest length from each of `corners_m` to each other."""
        return self._graph[0]

    @cached_property
    def _graph(self) -> tuple[Array, IntArray]:
        return shortest_path(self._hops(self.corners_m), directed=False, return_predecessors=True)

    def is_open(self, points_m: Array) -> BoolArray:
        """Whether a UAV may be at each of the (n, 2) points."""
        return shapely.intersects_xy(self._lenient_area, points_m[:, 0], points_m[:, 1])

    def nearest_open(self, points_m: Array) -> Array:
        """The (n, 2) points, with those in closed airspace moved to its edge."""
        moved, closed = points_m.copy(), ~self.is_open(points_m)
        ways_out = shapely.shortest_line(self.open_area, shapely.points(points_m[closed]))
        moved[closed] = shapely.get_coordinates(ways_out)[::2]
        return moved

    def in_sight(self, starts_m: Array, ends_m: Array) -> BoolArray:
        """Whether each straight segment stays in open airspace. The (..., 2) arrays broadcast together."""
        segments = shapely.linestrings(np.stack(np.broadcast_arrays(starts_m, ends_m), axis=-2))
        return shapely.covers(self._lenient_area, segments)

    def lengths(self, starts_m: Array, ends_m: Array) -> Array:
        """The shortest length from each start to each end, with shape (start, end). Infinite if there is no way."""
        direct = self._sight_lengths(starts_m[:, None], ends_m[None])
        entries, exits = self._hops(starts_m), self._hops(ends_m)
        for row, entry in zip(direct, entries, strict=True):
            to_corners = np.min(entry[:, None] + self.between, axis=0, initial=np.inf)
            np.minimum(row, np.min(to_corners + exits, axis=1, initial=np.inf), out=row)
        return direct

    def corners_between(self, start_m: Array, end_m: Array) -> Array | None:
        """The (n, 2) turning points of the shortest way, in order, or None if there is no way."""
        if self.in_sight(start_m, end_m):
            return np.zeros((0, 2))
        entry, exit_ = self._hops(np.stack([start_m, end_m]))
        total = entry[:, None] + self.between + exit_
        if not np.isfinite(total).any():
            return None
        first, last = np.unravel_index(np.argmin(total), total.shape)
        backwards = [last]
        while backwards[-1] != first:
            backwards.append(self._graph[1][first, backwards[-1]])
        return self.corners_m[backwards[::-1]]

    def _hops(self, points_m: Array) -> Array:
        return self._sight_lengths(points_m[:, None], self.corners_m[None])

    def _sight_lengths(self, starts_m: Array, ends_m: Array) -> Array:
        lengths = np.linalg.norm((ends_m - starts_m) @ self._stretch.T, axis=-1)
        return np.where(self.in_sight(starts_m, ends_m), lengths, np.inf) if lengths.size else lengths


def _open_area(airspace: AirspaceTable, margin_m: float) -> shapely.Geometry:
    if airspace.boundary is None:
        area = shapely.box(*[-2 * MAX_COORDINATE_M] * 2, *[2 * MAX_COORDINATE_M] * 2)
    else:
        area = shapely.Polygon(airspace.boundary.corners_m).buffer(-margin_m, quad_segs=_ARC_SEGMENTS)
    zones = [shapely.Polygon(zone.corners_m).buffer(margin_m, quad_segs=_ARC_SEGMENTS) for zone in airspace.zones]
    # Arcs of a tiny margin would multiply the corners for nothing.
    return area.difference(shapely.union_all(zones)).simplify(_CLEARANCE_M / 2)


def _turning_points(area: shapely.Geometry) -> Array:
    """The corners that jut into the open area: a shortest path turns nowhere else."""
    points = [np.zeros((0, 2))]
    for ring in shapely.get_rings(shapely.get_parts(shapely.orient_polygons(area))):
        corners = shapely.get_coordinates(ring)[:-1]
        before, after = corners - np.roll(corners, 1, axis=0), np.roll(corners, -1, axis=0) - corners
        points.append(corners[before[:, 0] * after[:, 1] < before[:, 1] * after[:, 0]])
    return np.concatenate(points)
