"""Segments that lie wholly in closed airspace, so that no path crosses one."""

import math

import numpy as np
import shapely

from fedflight._core.arrays import Array
from fedflight._flying_server.problem import Problem
from fedflight._physics.detours import Detours

_MOST_WALLS = 1200
_MOST_AREAS = 200
_MOST_CORNERS = 32
_SHORTEST_M = 1.0
# Rounding may put a wall along an edge just outside it. The optimistic outlines have more room than this to spare.
_SKIN_M = 1e-3


def walls_m(problem: Problem) -> Array:
    """Edges and diagonals of the largest closed areas near the site, with shape (wall, 2, 2)."""
    sites_m = np.vstack([problem.start_m, problem.end_m, problem.positions_m])
    pad_m = float(np.ptp(sites_m, axis=0).max()) + _SHORTEST_M
    around = shapely.box(*(sites_m.min(axis=0) - pad_m), *(sites_m.max(axis=0) + pad_m))
    closed = shapely.get_parts(around.difference(Detours(problem.scenario.airspace, side="optimistic").open_area))
    closed = closed[np.argsort(-shapely.length(closed))[:_MOST_AREAS]]
    corners = min(int(math.sqrt(2 * _MOST_WALLS / max(len(closed), 1))), _MOST_CORNERS)
    return np.concatenate([np.zeros((0, 2, 2)), *(_chords_m(area, corners) for area in closed)])


def _chords_m(area: shapely.Geometry, most_corners: int) -> Array:
    """The chords between corners of a simpler outline, which keeps some of the area's own."""
    for share in np.geomspace(1e-4, 0.3, 16):
        outline = shapely.simplify(area, share * area.length)
        if len(corners_m := np.unique(shapely.get_coordinates(outline), axis=0)) <= most_corners:
            break
    chords_m = corners_m[np.column_stack(np.triu_indices(min(len(corners_m), 2 * most_corners), 1))]
    chords = shapely.linestrings(chords_m)
    lenient = area.buffer(_SKIN_M, join_style="bevel")
    shapely.prepare(lenient)
    return chords_m[shapely.covers(lenient, chords) & (shapely.length(chords) >= _SHORTEST_M)]
