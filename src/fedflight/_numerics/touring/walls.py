"""Segments that a path may not cross. A wall is a row of both its ends, in a `Frame`.

Between two of its points, a path either stays on one side of a wall's line, or meets that line beyond one of the
wall's ends. Within the frame, one large disc holds each side, and the thin lens of two discs holds each ray.
"""

import math

import numpy as np

from fedflight._core.arrays import Array
from fedflight._numerics.compiled import routine

DISCS_PER_WALL = 6
_LENS_RADIUS = 8.0
_SIDE_RADIUS = 2000.0
# A side's disc bulges over the line by half of this, so points that near it cannot be pushed across.
_NEAR_THE_LINE = 1 / _SIDE_RADIUS
_LEAST_DETOUR = 5e-5


def wall_discs(walls: Array) -> Array:
    """For each wall in turn: two discs for the ray beyond each end, and then one for each side."""
    first, second = walls[:, :2], walls[:, 2:]
    along = (second - first) / np.linalg.norm(second - first, axis=1, keepdims=True)
    across = along[:, ::-1] * [-1, 1]
    chords = ((first - along / 2, 0.5, _LENS_RADIUS), (second + along / 2, 0.5, _LENS_RADIUS), (first, 1, _SIDE_RADIUS))
    discs = [
        np.column_stack([middle + side * math.sqrt(radius**2 - half**2) * across, np.full(len(walls), radius)])
        for middle, half, radius in chords
        for side in (1, -1)
    ]
    return np.stack(discs, axis=1).reshape(-1, 3)


@routine
def worst_crossing(walls: Array, points: Array, count: int, at_least: float) -> tuple[int, int]:
    """The wall and the leg whose crossing looks dearest to undo, or a wall of -1 if none passes `at_least`."""
    worst, worst_wall, worst_leg = max(at_least, _LEAST_DETOUR), -1, 0
    for wall in range(len(walls)):
        ax, ay, bx, by = walls[wall, 0], walls[wall, 1], walls[wall, 2], walls[wall, 3]
        inverse = 1 / math.sqrt((bx - ax) ** 2 + (by - ay) ** 2)
        across_x, across_y = (ay - by) * inverse, (bx - ax) * inverse
        after = (points[0, 0] - ax) * across_x + (points[0, 1] - ay) * across_y
        for leg in range(count - 1):
            px, py, qx, qy = points[leg, 0], points[leg, 1], points[leg + 1, 0], points[leg + 1, 1]
            before, after = after, (qx - ax) * across_x + (qy - ay) * across_y
            depth = min(abs(before), abs(after))
            if before * after >= 0 or depth <= max(worst, _NEAR_THE_LINE):
                continue
            dx, dy = qx - px, qy - py
            if ((ax - px) * dy - (ay - py) * dx) * ((bx - px) * dy - (by - py) * dx) < 0:
                by_a = math.hypot(ax - px, ay - py) + math.hypot(qx - ax, qy - ay)
                by_b = math.hypot(bx - px, by - py) + math.hypot(qx - bx, qy - by)
                cost = min(min(by_a, by_b) - math.hypot(dx, dy), depth)
                if cost > worst:
                    worst, worst_wall, worst_leg = cost, wall, leg
    return worst_wall, worst_leg
