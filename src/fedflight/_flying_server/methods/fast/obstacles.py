"""No-fly zones and the fence as plain arrays, so that a compiled move can price the way round them."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fedflight._core.arrays import Array
from fedflight._numerics.compiled import Record, Records, inlined, record_type, records, routine

if TYPE_CHECKING:
    from fedflight._physics.detours import Detours

# Walls stand this far inside the closed airspace, so that a leg may end on a corner or run along an edge.
_WALL_DEPTH_M = 5e-4
_WALLS_IN_A_BOX = 8

# The last four floats of a wall bound it and the next few walls. Those of a corner point to its two neighbours.
_WALL = record_type(floats="x y dx dy west east south north")
_CORNER = record_type(floats="x y entry_s before_x before_y after_x after_y", integers="entry")


class Obstacles(NamedTuple):
    """`between_s[i, j]` is the span of the shortest way from corner i to corner j.

    A corner's `entry` and `entry_s` are scratch space, for the list of corners that a leg may start with.
    """

    walls: Records
    corners: Records
    between_s: Array


def obstacles_of(detours: "Detours | None") -> Obstacles:
    if detours is None:
        return Obstacles(records(_WALL, 0), records(_CORNER, 0), np.zeros((0, 0)))
    walls = _walls(_rings(detours.open_area.buffer(_WALL_DEPTH_M, join_style="mitre")))
    sides = {
        tuple(ring[i]): (*(ring[i - 1 if i else -2] - ring[i]), *(ring[i + 1] - ring[i]))
        for ring in _rings(detours.open_area)
        for i in range(len(ring) - 1)
    }
    rows = np.array([(*corner, *sides[tuple(corner)]) for corner in detours.corners_m]).reshape(-1, 6)
    columns = dict(zip(("x", "y", "before_x", "before_y", "after_x", "after_y"), rows.T, strict=True))
    return Obstacles(walls, records(_CORNER, len(rows), **columns), np.ascontiguousarray(detours.between))


def _rings(area: object) -> list[Array]:
    import shapely  # Slow to import, and most scenarios have no airspace.

    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area))]


def _walls(rings: list[Array]) -> Records:
    starts, ends = np.concatenate([ring[:-1] for ring in rings]), np.concatenate([ring[1:] for ring in rings])
    (x, y), (dx, dy) = starts.T, (ends - starts).T
    walls, firsts = records(_WALL, len(starts), x=x, y=y, dx=dx, dy=dy), np.arange(0, len(starts), _WALLS_IN_A_BOX)
    walls["west"][firsts], walls["south"][firsts] = np.minimum.reduceat(np.minimum(starts, ends), firsts).T
    walls["east"][firsts], walls["north"][firsts] = np.maximum.reduceat(np.maximum(starts, ends), firsts).T
    return walls


@inlined
def span_s(rules: Record, dx: float, dy: float) -> float:
    """The time of a straight leg, less the wind's drift, which is the same on every way between two points."""
    u, v = rules.stretch_xx * dx + rules.stretch_xy * dy, rules.stretch_xy * dx + rules.stretch_yy * dy
    return math.sqrt(u * u + v * v)


@routine
def is_blocked(walls: Records, ax: float, ay: float, bx: float, by: float) -> bool:
    dx, dy = bx - ax, by - ay
    for first in range(0, len(walls), _WALLS_IN_A_BOX):
        box = walls[first]
        if max(ax, bx) < box.west or min(ax, bx) > box.east or max(ay, by) < box.south or min(ay, by) > box.north:
            continue
        for index in range(first, min(first + _WALLS_IN_A_BOX, len(walls))):
            wall = walls[index]
            x, y, turn = wall.x - ax, wall.y - ay, dx * wall.dy - dy * wall.dx
            side, other_side = dx * y - dy * x, x * wall.dy - y * wall.dx
            if side * (side + turn) <= 0 and other_side * (other_side - turn) < 0:
                return True
    return False


@inlined
def _is_tangent(corner: Record, x: float, y: float) -> bool:
    """Whether the line from a point grazes the corner: a shortest way turns at no other."""
    dx, dy = corner.x - x, corner.y - y
    return (dx * corner.before_y - dy * corner.before_x) * (dx * corner.after_y - dy * corner.after_x) >= -1e-3


@routine
def detour_s(obstacles: Obstacles, rules: Record, ax: float, ay: float, bx: float, by: float) -> float:
    """The span of the shortest way by the corners, which is infinite if there is none."""
    walls, corners, entries = obstacles.walls, obstacles.corners, 0
    for index in range(len(corners)):
        corner = corners[index]
        if _is_tangent(corner, ax, ay) and not is_blocked(walls, ax, ay, corner.x, corner.y):
            corners[entries].entry, corners[entries].entry_s = index, span_s(rules, corner.x - ax, corner.y - ay)
            entries += 1
    best_s = math.inf
    for index in range(len(corners) if entries else 0):
        corner = corners[index]
        if _is_tangent(corner, bx, by):
            way_s = math.inf
            for entry in range(entries):
                way_s = min(way_s, corners[entry].entry_s + obstacles.between_s[index, corners[entry].entry])
            way_s += span_s(rules, bx - corner.x, by - corner.y)
            if way_s < best_s and not is_blocked(walls, corner.x, corner.y, bx, by):
                best_s = way_s
    return best_s
