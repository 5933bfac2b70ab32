"""The router among no-fly zones, inside a fence and within sight."""

import math
from functools import cached_property

import numpy as np
import shapely

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._core.slack import CLEARANCE_M, GRAZE_M, TOLERANCE, ZONE_LENIENCE_M
from fedflight._numerics.visibility import Obstacles, obstacles_of, search_work, way_corners, way_lengths
from fedflight._physics.airspace import AirspaceTable
from fedflight._physics.clearance import WORLD_M, known_area, open_area
from fedflight._physics.router import Router, Side

# The margin rounds a right angle with this many chords, or with one on a site that has many corners.
_ARC_CHORDS, _MANY_CORNERS = 4, 400
# GEOS's buffers may be off by these shares of their width: outward, since it skips dents, and inward at slight bends.
_BUFFER_EXCESS, _BUFFER_SHORTFALL = 0.01, 0.002
# About a second of searching.
_MOST_WORK = 100_000_000

_MOST_WALLS, _MOST_WALLED_AREAS, _MOST_WALL_ENDS = 1200, 200, 32
_SHORTEST_WALL_M = 1.0
_SIMPLER_SHARES = np.geomspace(1e-4, 0.3, 16)


class Detours(Router):
    """The margin's round corners become polygons: outside the arcs on the safe side, and inside on the optimistic.

    The safe side thus closes a thin strip that `check` allows. A way leaves or enters it by the shortest step.
    """

    def __init__(
        self,
        airspace: AirspaceTable,
        stretch: Array | None = None,
        side: Side = "safe",
        origin_m: Array | None = None,
        closed: shapely.Geometry | None = None,
    ) -> None:
        super().__init__(stretch)
        self._airspace, self._side = airspace, side
        self._origin_m = np.zeros(2) if origin_m is None else origin_m
        self._is_clipped = side == "safe" and airspace.extent is not None
        area = open_area(airspace) & known_area(airspace) if self._is_clipped else open_area(airspace)
        area = (_safe_area if side == "safe" else _optimistic_area)(area, airspace.margin_m)
        self.open_area = shapely.transform(area, lambda points_m: points_m - self._origin_m)
        if closed is not None:  # A further area to stay out of, measured from the origin and with no margin.
            area = self.open_area = self.open_area.difference(closed)
        self._lenient_area = self.open_area.buffer(GRAZE_M, join_style="mitre")
        self._regions = shapely.get_parts(self.open_area) if not area.is_empty else np.array([], dtype=object)
        shapely.prepare(self._lenient_area)

    @cached_property
    def obstacles(self) -> Obstacles:
        is_fenced = self._airspace.is_enclosed or self._is_clipped
        return obstacles_of(
            _rings(self._lenient_area), _rings(self.open_area), is_fenced=is_fenced, stretch=self._stretch
        )

    def is_open(self, points_m: Array) -> BoolArray:
        return shapely.intersects_xy(self._lenient_area, points_m[:, 0], points_m[:, 1])

    def is_clear(self, starts_m: Array, ends_m: Array) -> BoolArray:
        return shapely.covers(self._lenient_area, shapely.linestrings(np.stack([starts_m, ends_m], axis=1)))

    def nearest_open(self, points_m: Array) -> Array:
        moved_m, is_closed = points_m.copy(), ~self.is_open(points_m)
        if is_closed.any() and len(self._regions):
            moved_m[is_closed] = _nearest_m(self.open_area, points_m[is_closed])
        return moved_m

    def regions(self, points_m: Array) -> IntArray:
        # A planner must step from the point to open airspace. A proof needs only that a UAV may be near the point.
        gates_m = self.nearest_open(points_m) if self._side == "safe" else points_m
        strays = self._airspace.trespass_m(points_m + self._origin_m, gates_m + self._origin_m)
        forgiven_m = TOLERANCE / 10 if self._side == "safe" else ZONE_LENIENCE_M
        is_legal = np.max([np.zeros(len(points_m)), *strays.values()], axis=0) <= forgiven_m
        return np.where(is_legal, self._nearest_regions(points_m), -1)

    def nearest_reachable(self, starts_m: Array, goals_m: Array) -> Array:
        if not len(self._regions):
            return np.broadcast_arrays(starts_m, goals_m)[0].copy()
        return _nearest_m(self._regions[self._nearest_regions(starts_m)], goals_m)

    def lengths(self, points_m: Array) -> Array:
        gates_m, regions = self.nearest_open(points_m), self.regions(points_m)
        is_legal = regions >= 0
        if len(points_m) * search_work(self.obstacles) > _MOST_WORK:
            return np.where((regions[:, None] == regions) & is_legal, super().lengths(points_m), np.inf)
        steps = np.linalg.norm((gates_m - points_m) @ self._stretch.T, axis=-1) * (1 if self._side == "safe" else -1)
        lengths = np.full((len(points_m), len(points_m)), np.inf)
        lengths[np.ix_(is_legal, is_legal)] = way_lengths(self.obstacles, gates_m[is_legal])
        return np.maximum(lengths + (steps[:, None] + steps) * ~np.eye(len(steps), dtype=bool), 0)

    def corners_between(self, start_m: Array, end_m: Array) -> Array | None:
        return way_corners(self.obstacles, start_m, end_m)

    def way_m(self, start_m: Array, end_m: Array) -> Array | None:
        ends_m = np.stack([start_m, end_m])
        if (start_m == end_m).all():
            return ends_m
        gates_m = self.nearest_open(ends_m)
        if (corners_m := self.corners_between(*gates_m)) is None:
            return None
        points_m = np.vstack([start_m, gates_m[0], corners_m, gates_m[1], end_m])
        return points_m[np.append(True, np.diff(points_m, axis=0).any(axis=1))]

    def walls_m(self, sites_m: Array) -> Array:
        """Edges and diagonals of the largest closed areas."""
        pad_m = float(np.ptp(sites_m, axis=0).max()) + _SHORTEST_WALL_M
        around = shapely.box(*(sites_m.min(axis=0) - pad_m), *(sites_m.max(axis=0) + pad_m))
        closed = shapely.get_parts(around.difference(self.open_area))
        closed = closed[np.argsort(-shapely.length(closed))[:_MOST_WALLED_AREAS]]
        most_ends = min(int(math.sqrt(2 * _MOST_WALLS / max(len(closed), 1))), _MOST_WALL_ENDS)
        return np.concatenate([np.zeros((0, 2, 2)), *(_chords_m(area, most_ends) for area in closed)])

    def _nearest_regions(self, points_m: Array) -> IntArray:
        if len(self._regions) < 2:
            return np.full(len(points_m), len(self._regions) - 1)
        return shapely.STRtree(self._regions).nearest(shapely.points(points_m))


def _safe_area(area: shapely.Geometry, margin_m: float) -> shapely.Geometry:
    margin_m = margin_m * (1 + _BUFFER_SHORTFALL) + CLEARANCE_M
    safe = area.buffer(-margin_m, join_style="mitre", mitre_limit=1.05)
    if shapely.get_num_coordinates(area) <= _MANY_CORNERS:
        # GEOS rounds the number of chords in an arc, so one chord may span one and a half of its usual angle.
        radius_m = margin_m / math.cos(1.5 * math.pi / (4 * _ARC_CHORDS))
        safe = safe.union(area.buffer(-radius_m, quad_segs=_ARC_CHORDS))
    # Arcs of a tiny margin would multiply the corners for nothing.
    return safe.simplify(CLEARANCE_M / 2)


def _optimistic_area(area: shapely.Geometry, margin_m: float) -> shapely.Geometry:
    margin_m = margin_m * (1 - _BUFFER_EXCESS) - ZONE_LENIENCE_M - GRAZE_M
    if margin_m <= 0:
        return area.buffer(-margin_m, join_style="mitre")
    return area.buffer(-margin_m, quad_segs=_ARC_CHORDS if shapely.get_num_coordinates(area) <= _MANY_CORNERS else 1)


def _nearest_m(areas: shapely.Geometry, points_m: Array) -> Array:
    return shapely.get_coordinates(shapely.shortest_line(areas, shapely.points(points_m)))[::2]


def _rings(area: shapely.Geometry) -> list[Array]:
    """The outlines, each with the area on its left, less the edge of the world."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shapely.remove_repeated_points(area))))
    return [shapely.get_coordinates(ring) for ring in rings if ring.envelope.area < 9 * WORLD_M**2 / 4]


def _chords_m(area: shapely.Geometry, most_ends: int) -> Array:
    """The chords between corners of a simpler outline, which keeps some of the area's own."""
    for share in _SIMPLER_SHARES:
        outline = shapely.simplify(area, share * area.length)
        if len(set(map(tuple, shapely.get_coordinates(outline).tolist()))) <= most_ends:
            break
    ends_m = np.unique(shapely.get_coordinates(outline), axis=0)
    chords_m = ends_m[np.column_stack(np.triu_indices(min(len(ends_m), 2 * most_ends), 1))]
    chords = shapely.linestrings(chords_m)
    # Rounding may put a chord along an edge just outside it.
    lenient = area.buffer(GRAZE_M, join_style="bevel")
    shapely.prepare(lenient)
    return chords_m[shapely.covers(lenient, chords) & (shapely.length(chords) >= _SHORTEST_WALL_M)]
