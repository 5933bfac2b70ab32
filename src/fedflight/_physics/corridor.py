"""Ways over real ground: in three dimensions, between the clearance and the ceiling, and with few waypoints."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from fedflight._core.arrays import Array, IntArray
from fedflight._physics.aircraft import Aircraft
from fedflight._physics.router import Router
from fedflight._physics.terrain import Ground

# Beyond the waypoint radius, this much is kept from both limits, for the ground between its samples.
_GUARD_M = 1.0
# A stop may lie on a limit. The guard then grows by this much for each metre from it.
_GUARD_SLOPE = 0.2
# Ground that varies by less than this needs only a share of the guard.
_ROUGH_M = 5.0
# How far inside the limit a waypoint is put. More room takes fewer waypoints.
_ROOMS_M = (3.0, 15.0)
# A way round is looked for if the ground between its ends adds this share to a leg's time.
_NOTABLE_SHARE = 0.05
# It is taken if it saves this much.
_NOTABLE_S = 2.0
_GRID_SIDE = 72
_MOVES = np.array([(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (2, -1), (1, 2), (1, -2)])


@dataclass(frozen=True, eq=False)
class Corridor:
    """The air in which a drone may fly. Ways start and end at its altitude above the ground, and have shape (n, 3)."""

    aircraft: Aircraft
    airspeed_mps: float
    ground: Ground
    clearance_m: float
    ceiling_m: float
    router: Router
    _quickest: dict[bytes, Array] = field(default_factory=dict, repr=False)

    def raised_m(self, points_m: Array) -> Array:
        """(n, 2) points at the drone's altitude above the ground, or above the datum where that is unknown."""
        return np.column_stack([points_m, np.nan_to_num(self.ground.height_m(points_m)) + self.aircraft.altitude_m])

    def corners_m(self, waypoints_m: Array, turns_m: Sequence[Array] | None = None) -> tuple[Array, ...]:
        """The corners of each leg between (n, 2) waypoints, on the way through its turns or on a quicker one."""
        corners_m = [np.zeros((0, 3))] * (len(waypoints_m) - 1)
        for leg in np.flatnonzero(np.diff(waypoints_m, axis=0).any(axis=1)).tolist():
            track_m = np.vstack([waypoints_m[leg], *(turns_m[leg] if turns_m else ()), waypoints_m[leg + 1]])
            corners_m[leg] = self.quickest_m(track_m)[1:-1]
        return tuple(corners_m)

    def quickest_m(self, track_m: Array) -> Array:
        """The way over a legal (n, 2) track, or round the hills and gaps on it if that is quicker.

        If no way has known ground below it, the track comes back as it is, for `check` to name.
        """
        if (key := track_m.tobytes()) not in self._quickest:
            way_m, time_s = self.over(track_m)
            if time_s > (1 + _NOTABLE_SHARE) * self._time_s(self._even_m(track_m)):
                other_m, other_s = self._round(track_m[0], track_m[-1])
                way_m = other_m if other_s < time_s - _NOTABLE_S else way_m
            self._quickest[key] = way_m
        return self._quickest[key]

    def _time_s(self, way_m: Array) -> float:
        legs = len(way_m) - 1
        return float(self.aircraft.cruise(way_m, np.full(legs, self.airspeed_mps), np.zeros(legs, bool))[0].sum())

    def _even_m(self, track_m: Array) -> Array:
        """The track on one even slope between its ends."""
        along_m = _along_m(track_m)
        return np.column_stack([track_m, np.interp(along_m, along_m[[0, -1]], self.raised_m(track_m[[0, -1]])[:, 2])])

    def over(self, track_m: Array) -> tuple[Array, float]:
        """The way that keeps to a track, and its time, which is infinite over unknown ground."""
        turns_m = _along_m(track_m)
        samples = [self.ground.under(*ends_m) for ends_m in pairwise(track_m)]
        along_m = np.concatenate(
            [shares * length_m for (shares, _), length_m in zip(samples, np.diff(turns_m), strict=True)]
        )
        along_m += np.repeat(turns_m[:-1], [len(shares) for shares, _ in samples])
        ground_m = np.concatenate([heights_m for _, heights_m in samples])
        if np.isnan(ground_m).any():
            return self.raised_m(track_m), math.inf

        altitude_m, autopilot = self.aircraft.altitude_m, self.aircraft.autopilot
        guard_m = _GUARD_M + (autopilot.waypoint_radius_m if autopilot else 0.0)
        guard_m = guard_m * min(np.ptp(ground_m) / _ROUGH_M, 1) + self.ground.patch.error_m
        leeway_m = _GUARD_SLOPE * np.minimum(along_m, along_m[-1] - along_m)
        low_m = ground_m + np.minimum(self.clearance_m + guard_m, altitude_m + leeway_m)
        high_m = ground_m + np.maximum(self.ceiling_m - guard_m, altitude_m - leeway_m)

        ways_m = []
        for room_m in _ROOMS_M:
            knots, heights_m = _profile(along_m, low_m, high_m, ground_m[[0, -1]] + altitude_m, room_m)
            at_m = np.union1d(turns_m, along_m[knots])
            at_m = at_m[np.append(True, np.diff(at_m) > 1e-6)] if len(knots) > 2 else turns_m
            places_m = [np.interp(at_m, turns_m, axis) for axis in track_m.T]
            ways_m.append(np.column_stack([*places_m, np.interp(at_m, along_m[knots], heights_m)]))
            if len(knots) == 2:
                break
        return min(((way_m, self._time_s(way_m)) for way_m in ways_m), key=lambda way: way[1])

    def _round(self, start_m: Array, end_m: Array) -> tuple[Array, float]:
        """The quickest way along the ground on a coarse grid, less every corner that saves no time."""
        nodes_m, graph = self._grid
        first, last = (self._entry(nodes_m, point_m) for point_m in (start_m, end_m))
        route, before = [last], dijkstra(graph, indices=first, return_predecessors=True)[1]
        while before[route[-1]] >= 0:
            route.append(before[route[-1]])
        track_m = np.vstack([start_m, nodes_m[route[::-1]], end_m])
        if route[-1] != first or not self.router.is_clear(track_m[:-1], track_m[1:]).all():
            return self.raised_m(track_m), math.inf

        legs_m = np.diff(track_m, axis=0)
        turns = np.abs(legs_m[:-1, 0] * legs_m[1:, 1] - legs_m[:-1, 1] * legs_m[1:, 0]) > 1e-6
        track_m = track_m[np.concatenate([[True], turns, [True]])]
        best, corner = self.over(track_m), 1
        while corner < len(track_m) - 1:
            shorter_m = np.delete(track_m, corner, axis=0)
            is_clear = self.router.is_clear(shorter_m[[corner - 1]], shorter_m[[corner]])[0]
            if is_clear and (tried := self.over(shorter_m))[1] <= best[1]:
                track_m, best, corner = shorter_m, tried, max(corner - 1, 1)
            else:
                corner += 1
        return best

    def _entry(self, nodes_m: Array, point_m: Array) -> int:
        """The nearest node to which a point has a clear way over known ground, if there is one close by."""
        nearest = np.argsort(np.hypot(*(nodes_m - point_m).T))[:16]
        is_clear = self.router.is_clear(np.tile(point_m, (len(nearest), 1)), nodes_m[nearest])
        known = (node for node in nearest[is_clear] if np.isfinite(self.ground.under(point_m, nodes_m[node])[1]).all())
        return int(next(known, nearest[0]))

    @cached_property
    def _grid(self) -> tuple[Array, csr_array]:
        """Nodes over the patch, and the time of following the ground between neighbours."""
        cells = np.indices((_GRID_SIDE, _GRID_SIDE)).reshape(2, -1).T
        low_m, high_m = self.ground.box_m
        nodes_m = low_m + (cells + 0.5) / _GRID_SIDE * (high_m - low_m)
        ends = cells[:, None] + _MOVES
        tails, moves = np.nonzero(((ends >= 0) & (ends < _GRID_SIDE)).all(axis=2))
        heads = ends[tails, moves] @ [_GRID_SIDE, 1]
        legs_m, shares = nodes_m[heads] - nodes_m[tails], np.linspace(0, 1, 9)[:, None, None]
        ground_m = self.ground.height_m(nodes_m[tails] + shares * legs_m)
        is_open = np.isfinite(ground_m).all(axis=0) & self.router.is_clear(nodes_m[tails], nodes_m[heads])
        legs_m = np.column_stack([legs_m, ground_m[-1] - ground_m[0]])[is_open]
        pairs = np.array([tails, heads])[:, is_open]
        times_s = self.aircraft.steady_s(np.vstack([legs_m, -legs_m]), self.airspeed_mps)
        return nodes_m, csr_array((times_s, np.hstack([pairs, pairs[::-1]])), shape=(len(cells), len(cells)))


def _along_m(track_m: Array) -> Array:
    return np.append(0.0, np.cumsum(np.hypot(*np.diff(track_m, axis=0).T)))


def _profile(along_m: Array, low_m: Array, high_m: Array, ends_m: Array, room_m: float) -> tuple[IntArray, Array]:
    """The samples at which a line between two limits bends, and its heights there.

    A stretch is split where it strays most. Then each bend goes that its neighbours can do without.
    """
    heights_m = {0: ends_m[0], len(along_m) - 1: ends_m[1]}

    def worst(first: int, last: int) -> tuple[int, float] | None:
        span = slice(first, last + 1)
        line_m = np.interp(along_m[span], along_m[[first, last]], [heights_m[first], heights_m[last]])
        strays_m = np.maximum(low_m[span] - line_m, line_m - high_m[span])[1:-1]
        if not len(strays_m) or strays_m.max() <= 1e-6:
            return None
        at = first + 1 + int(strays_m.argmax())
        inside_m = min(room_m, (high_m[at] - low_m[at]) / 2)
        return at, float(np.clip(line_m[at - first], low_m[at] + inside_m, high_m[at] - inside_m))

    stretches = [(0, len(along_m) - 1)]
    while stretches:
        first, last = stretches.pop()
        if bend := worst(first, last):
            heights_m[bend[0]] = bend[1]
            stretches += [(first, bend[0]), (bend[0], last)]
    knots = [0]
    for knot, following in pairwise(sorted(heights_m)[1:]):
        if worst(knots[-1], following):
            knots.append(knot)
    knots.append(len(along_m) - 1)
    return np.array(knots), np.array([heights_m[knot] for knot in knots])
