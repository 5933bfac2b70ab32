"""The coordinates in which the kernels work, the tours that come out of them, and how near a leg comes to a disc."""

import math
from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._numerics.compiled import Record, Records, allocating_kernel, kernel, record_type, routine

# A leg's start, its vector, and the inverse of its squared length.
LEG = record_type(floats="x y dx dy inverse_square")
# The barrier needs an inside, so a point is a disc this small a share of the site.
_LEAST_RADIUS = 1e-10


@dataclass(frozen=True, eq=False)
class Tour:
    """A path that turns at `points_m[i]`, in the disc `corners[i]`. No path is shorter than `lower_bound_m`.

    The start and the end are not listed. Lengths are |stretch d|, summed over the legs d.
    """

    corners: IntArray
    points_m: Array
    length_m: float
    lower_bound_m: float


class Frame:
    """Turns and scales a site into a box with a diagonal of one, where a leg is hypot(aspect dx, dy) long.

    Clamping a path to the box lengthens no leg and moves no point away from a centre. So the shortest path stays in
    the box, and a radius of one is as good as any larger.
    """

    def __init__(self, places_m: Array, stretch: Array | None) -> None:
        stretch = np.eye(2) if stretch is None else stretch
        _, (longer, shorter), self._axes = np.linalg.svd(stretch)
        turned_m = places_m @ self._axes.T
        self._middle_m = (turned_m.min(axis=0) + turned_m.max(axis=0)) / 2
        self._diagonal_m = max(float(np.hypot(*np.ptp(turned_m, axis=0))), 1e-3)
        self.aspect = float(longer / shorter)
        self.unit_length_m = float(shorter) * self._diagonal_m

    def points(self, points_m: Array) -> Array:
        return (points_m @ self._axes.T - self._middle_m) / self._diagonal_m

    def discs(self, centres_m: Array, radii_m: Array) -> Array:
        """Rows of x, y and radius."""
        return np.column_stack([self.points(centres_m), np.clip(radii_m / self._diagonal_m, _LEAST_RADIUS, 1)])

    def place(self, point_m: Array | None) -> Array:
        """One disc: the point, or the whole box for None."""
        return np.array([[0.0, 0.0, 1.0]]) if point_m is None else self.discs(point_m[None], np.zeros(1))

    def points_m(self, points: Array) -> Array:
        return (points * self._diagonal_m + self._middle_m) @ self._axes


@routine
def leg_length(dx: float, dy: float, aspect: float) -> float:
    return math.sqrt(aspect * aspect * dx * dx + dy * dy)


@routine
def offset_to_segment(x: float, y: float, ax: float, ay: float, bx: float, by: float) -> tuple[float, float]:
    """The vector from (x, y) to the nearest point between a and b."""
    dx, dy = bx - ax, by - ay
    along = min(max(((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy + 1e-300), 0.0), 1.0)
    return ax + along * dx - x, ay + along * dy - y


@routine
def detour(x: float, y: float, radius: float, leg: Record, aspect: float) -> tuple[float, float, float]:
    """What a leg gains in length if it turns at the disc's nearest point, and that point."""
    ax, ay, dx, dy = leg.x, leg.y, leg.dx, leg.dy
    ex, ey = offset_to_segment(x, y, ax, ay, ax + dx, ay + dy)
    share = min(radius / math.sqrt(ex * ex + ey * ey + 1e-300), 1.0)
    x, y = x + share * ex, y + share * ey
    there, on = leg_length(x - ax, y - ay, aspect), leg_length(x - ax - dx, y - ay - dy, aspect)
    return there + on - leg_length(dx, dy, aspect), x, y


@routine
def nearest_leg(x: float, y: float, legs: Records, count: int, hint: int, enough: float) -> tuple[float, int]:
    """The squared distance to the nearest of `count` legs, and its index, or those of any leg within `enough`.

    The search spreads from the leg `hint`.
    """
    least, nearest = 1e300, 0
    hint = min(hint, count - 1)
    for turn in range(count):
        index = hint + (turn + 1) // 2 if turn & 1 else hint - turn // 2
        index += count if index < 0 else -count if index >= count else 0
        leg = legs[index]
        ex, ey = x - leg.x, y - leg.y
        along = min(max((ex * leg.dx + ey * leg.dy) * leg.inverse_square, 0.0), 1.0)
        square = (ex - along * leg.dx) ** 2 + (ey - along * leg.dy) ** 2
        if square < least:
            least, nearest = square, index
            if square <= enough * enough:
                break
    return least, nearest


@kernel
def describe_legs(points: Array, first: int, last: int, legs: Records) -> None:
    """Fill the `LEG` records from `first` up to `last`."""
    for i in range(first, last):
        leg = legs[i]
        leg.x, leg.y = points[i, 0], points[i, 1]
        leg.dx, leg.dy = points[i + 1, 0] - leg.x, points[i + 1, 1] - leg.y
        leg.inverse_square = 1 / (leg.dx * leg.dx + leg.dy * leg.dy + 1e-300)


@allocating_kernel
def meets_any(discs: Array, legs: Records, slack: float) -> BoolArray:
    """Whether each disc, widened by `slack`, meets one of the legs."""
    left = bottom = 1e300
    right = top = -1e300
    for leg in legs:
        left, right = min(left, leg.x + min(leg.dx, 0)), max(right, leg.x + max(leg.dx, 0))
        bottom, top = min(bottom, leg.y + min(leg.dy, 0)), max(top, leg.y + max(leg.dy, 0))
    met, hint = np.zeros(len(discs), np.bool_), np.int64(0)
    for disc in range(len(discs)):
        x, y, radius = discs[disc, 0], discs[disc, 1], discs[disc, 2] + slack
        if left - radius <= x <= right + radius and bottom - radius <= y <= top + radius:
            square, hint = nearest_leg(x, y, legs, len(legs), hint, radius)
            met[disc] = square <= radius * radius
    return met
