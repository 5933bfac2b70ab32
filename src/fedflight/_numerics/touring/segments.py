"""How near a path comes to a disc."""

import math

import numpy as np

from fedflight._core.arrays import Array, BoolArray
from fedflight._numerics.compiled import allocating_kernel, kernel, routine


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
def detour(x: float, y: float, radius: float, legs: Array, leg: int, aspect: float) -> tuple[float, float, float]:
    """What a leg gains in length if it turns at the disc's nearest point, and that point."""
    ax, ay, dx, dy = legs[leg, 0], legs[leg, 1], legs[leg, 2], legs[leg, 3]
    ex, ey = offset_to_segment(x, y, ax, ay, ax + dx, ay + dy)
    share = min(radius / math.sqrt(ex * ex + ey * ey + 1e-300), 1.0)
    x, y = x + share * ex, y + share * ey
    there, on = leg_length(x - ax, y - ay, aspect), leg_length(x - ax - dx, y - ay - dy, aspect)
    return there + on - leg_length(dx, dy, aspect), x, y


@routine
def nearest_leg(x: float, y: float, legs: Array, count: int, hint: int, enough: float) -> tuple[float, int]:
    """The squared distance to the nearest of `count` legs, and its index, or those of any leg within `enough`.

    The search spreads from the leg `hint`. `legs` is as `describe_legs` fills it.
    """
    least, nearest = 1e300, 0
    hint = min(hint, count - 1)
    for turn in range(count):
        leg = hint + (turn + 1) // 2 if turn & 1 else hint - turn // 2
        leg += count if leg < 0 else -count if leg >= count else 0
        ex, ey = x - legs[leg, 0], y - legs[leg, 1]
        along = min(max((ex * legs[leg, 2] + ey * legs[leg, 3]) * legs[leg, 4], 0.0), 1.0)
        square = (ex - along * legs[leg, 2]) ** 2 + (ey - along * legs[leg, 3]) ** 2
        if square < least:
            least, nearest = square, leg
            if square <= enough * enough:
                break
    return least, nearest


@kernel
def describe_legs(points: Array, first: int, last: int, legs: Array) -> None:
    """Fill the rows from `first` up to `last` with each leg's start, its vector and its inverse squared length."""
    for leg in range(first, last):
        dx, dy = points[leg + 1, 0] - points[leg, 0], points[leg + 1, 1] - points[leg, 1]
        legs[leg, 0], legs[leg, 1], legs[leg, 2], legs[leg, 3] = points[leg, 0], points[leg, 1], dx, dy
        legs[leg, 4] = 1 / (dx * dx + dy * dy + 1e-300)


@allocating_kernel
def meets_any(discs: Array, legs: Array, slack: float) -> BoolArray:
    """Whether each disc, widened by `slack`, meets one of the legs."""
    left = bottom = 1e300
    right = top = -1e300
    for leg in range(len(legs)):
        left, right = min(left, legs[leg, 0] + min(legs[leg, 2], 0)), max(right, legs[leg, 0] + max(legs[leg, 2], 0))
        bottom, top = min(bottom, legs[leg, 1] + min(legs[leg, 3], 0)), max(top, legs[leg, 1] + max(legs[leg, 3], 0))
    met, hint = np.zeros(len(discs), np.bool_), np.int64(0)
    for disc in range(len(discs)):
        x, y, radius = discs[disc, 0], discs[disc, 1], discs[disc, 2] + slack
        if left - radius <= x <= right + radius and bottom - radius <= y <= top + radius:
            square, hint = nearest_leg(x, y, legs, len(legs), hint, radius)
            met[disc] = square <= radius * radius
    return met
