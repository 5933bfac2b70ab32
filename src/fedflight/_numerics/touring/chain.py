"""The shortest path through points that each lie in some discs, in a fixed order, with a proof of its length.

A disc is a row (x, y, radius), and a leg (dx, dy) is hypot(aspect dx, dy) long. Point i lies in disc `members[i]`.
Each further member j, from `count` to `total`, holds the point `owners[j]` as well.

The method is Newton's, on the primal and dual together, with smoothed legs and a barrier in each disc.
Its matrix is block tridiagonal. For any vectors u of length one at most, a leg is at least u . leg long,
so every iteration gives a valid bound, whether or not it has converged.
"""

import math

import numpy as np
from numba import njit

from fedflight._core.arrays import Array, IntArray

kernel = njit(cache=True, error_model="numpy", nogil=True, fastmath={"contract", "arcp", "nsz", "reassoc"})

# The columns of the scratch array. A row serves the point, the leg after it, and the member of the same index.
_UX, _UY, _HXX, _HXY, _HYY, _AXX, _AXY, _AYY, _STEP_X, _STEP_Y, _PRICE, _SLACK, _PULL_X, _PULL_Y = range(14)
SCRATCH_COLUMNS = 14

_MAX_ITERATIONS = 80
_BOLD_ITERATIONS = 16
# Points keep a share of the radius clear of a disc's edge at first, and no more in discs larger than this.
_ROOMY = 0.25


@kernel
def path_length(points: Array, count: int, aspect: float) -> float:
    length = 0.0
    for i in range(count - 1):
        length += math.sqrt((aspect * (points[i + 1, 0] - points[i, 0])) ** 2 + (points[i + 1, 1] - points[i, 1]) ** 2)
    return length


@kernel
def solve_chain(
    discs: Array,
    members: IntArray,
    owners: IntArray,
    count: int,
    total: int,
    aspect: float,
    points: Array,
    scratch: Array,
    tolerance: float,
    cutoff: float,
) -> tuple[float, int]:
    """Move `points` until their path is within `tolerance` of the bound, or the bound passes `cutoff`.

    Returns the bound, and the number of iterations. Each point always stays in its first disc.
    """
    smoothing = _start(discs, members, owners, count, total, aspect, points, scratch)
    bound, iteration = 0.0, 0
    while iteration < _MAX_ITERATIONS:
        iteration += 1
        _assemble(discs, members, owners, count, total, aspect, points, scratch, smoothing)
        _solve_tridiagonal(count, scratch)
        damping = 1.0 if iteration <= _BOLD_ITERATIONS else 0.5
        outside = _step(discs, members, owners, count, total, aspect, points, scratch, smoothing, damping)
        bound = max(bound, _dual_value(discs, members, owners, count, total, aspect, points, scratch))
        gap = abs(path_length(points, count, aspect) - bound) + 4 * outside
        if gap <= tolerance or bound >= cutoff:
            break
        smoothing = min(smoothing, max(0.1 / damping**2 * gap / count, 0.05 * smoothing))
    return bound, iteration


@kernel
def _start(
    discs: Array,
    members: IntArray,
    owners: IntArray,
    count: int,
    total: int,
    aspect: float,
    points: Array,
    scratch: Array,
) -> float:
    """Draw the points off their discs' edges, and guess the dual. Returns the first smoothing."""
    radii = 0.0
    for i in range(count):
        x, y, radius = discs[members[i], 0], discs[members[i], 1], discs[members[i], 2]
        dx, dy = points[i, 0] - x, points[i, 1] - y
        shrink = min(1.0, (radius - 0.05 * min(radius, _ROOMY)) / (math.sqrt(dx * dx + dy * dy) + 1e-300))
        points[i, 0], points[i, 1] = x + shrink * dx, y + shrink * dy
        radii += min(radius, _ROOMY)
    smoothing = 0.02 * radii / count
    for i in range(count - 1):
        dx, dy = aspect * (points[i + 1, 0] - points[i, 0]), points[i + 1, 1] - points[i, 1]
        length = math.sqrt(dx * dx + dy * dy + smoothing**2)
        scratch[i, _UX], scratch[i, _UY] = dx / length, dy / length
    for j in range(total):
        i, radius = j if j < count else owners[j], discs[members[j], 2]
        square = (points[i, 0] - discs[members[j], 0]) ** 2 + (points[i, 1] - discs[members[j], 1]) ** 2
        scratch[j, _SLACK] = max((radius - square / radius) / 2, 0.04 * min(radius, _ROOMY))
        scratch[j, _PRICE] = smoothing / scratch[j, _SLACK]
    return smoothing


@kernel
def _assemble(
    discs: Array,
    members: IntArray,
    owners: IntArray,
    count: int,
    total: int,
    aspect: float,
    points: Array,
    scratch: Array,
    smoothing: float,
) -> None:
    """Newton's system: diagonal blocks A, blocks -H beside them, and the right-hand side in the step's place."""
    hxx = hxy = hyy = gx = gy = 0.0
    for i in range(count):
        scratch[i, _AXX], scratch[i, _AXY], scratch[i, _AYY] = hxx, hxy, hyy
        scratch[i, _STEP_X], scratch[i, _STEP_Y] = -gx, -gy
        if i == count - 1:
            break
        dx, dy = aspect * (points[i + 1, 0] - points[i, 0]), points[i + 1, 1] - points[i, 1]
        inverse = 1 / math.sqrt(dx * dx + dy * dy + smoothing**2)
        gx, gy, ux, uy = dx * inverse, dy * inverse, scratch[i, _UX], scratch[i, _UY]
        hxx, hyy = (1 - ux * gx) * inverse * aspect**2, (1 - uy * gy) * inverse
        hxy = -(ux * gy + uy * gx) / 2 * inverse * aspect
        scratch[i, _UX], scratch[i, _UY] = gx, gy
        gx *= aspect
        scratch[i, _HXX], scratch[i, _HXY], scratch[i, _HYY] = hxx, hxy, hyy
        scratch[i, _AXX] += hxx
        scratch[i, _AXY] += hxy
        scratch[i, _AYY] += hyy
        scratch[i, _STEP_X] += gx
        scratch[i, _STEP_Y] += gy
    for j in range(total):
        i, radius = j if j < count else owners[j], discs[members[j], 2]
        ex, ey = (points[i, 0] - discs[members[j], 0]) / radius, (points[i, 1] - discs[members[j], 1]) / radius
        price, slack = scratch[j, _PRICE], scratch[j, _SLACK]
        stiffness, curvature = price / slack, price / radius
        push = smoothing / slack - stiffness * (radius * (1 - ex * ex - ey * ey) / 2 - slack)
        scratch[i, _AXX] += curvature + stiffness * ex * ex
        scratch[i, _AXY] += stiffness * ex * ey
        scratch[i, _AYY] += curvature + stiffness * ey * ey
        scratch[i, _STEP_X] -= push * ex
        scratch[i, _STEP_Y] -= push * ey


@kernel
def _solve_tridiagonal(count: int, scratch: Array) -> None:
    """Block elimination. Each A is replaced by the inverse of its pivot."""
    for i in range(count):
        xx, xy, yy = scratch[i, _AXX], scratch[i, _AXY], scratch[i, _AYY]
        inverse = 1 / max(xx * yy - xy * xy, 1e-15 * xx * yy)
        xx, xy, yy = yy * inverse, -xy * inverse, xx * inverse
        scratch[i, _AXX], scratch[i, _AXY], scratch[i, _AYY] = xx, xy, yy
        if i < count - 1:
            hxx, hxy, hyy = scratch[i, _HXX], scratch[i, _HXY], scratch[i, _HYY]
            a, b, c, d = hxx * xx + hxy * xy, hxx * xy + hxy * yy, hxy * xx + hyy * xy, hxy * xy + hyy * yy
            scratch[i + 1, _AXX] -= a * hxx + b * hxy
            scratch[i + 1, _AXY] -= a * hxy + b * hyy
            scratch[i + 1, _AYY] -= c * hxy + d * hyy
            scratch[i + 1, _STEP_X] += a * scratch[i, _STEP_X] + b * scratch[i, _STEP_Y]
            scratch[i + 1, _STEP_Y] += c * scratch[i, _STEP_X] + d * scratch[i, _STEP_Y]
    for i in range(count - 1, -1, -1):
        x, y = scratch[i, _STEP_X], scratch[i, _STEP_Y]
        if i < count - 1:
            x += scratch[i, _HXX] * scratch[i + 1, _STEP_X] + scratch[i, _HXY] * scratch[i + 1, _STEP_Y]
            y += scratch[i, _HXY] * scratch[i + 1, _STEP_X] + scratch[i, _HYY] * scratch[i + 1, _STEP_Y]
        scratch[i, _STEP_X] = scratch[i, _AXX] * x + scratch[i, _AXY] * y
        scratch[i, _STEP_Y] = scratch[i, _AXY] * x + scratch[i, _AYY] * y


@kernel
def _step(
    discs: Array,
    members: IntArray,
    owners: IntArray,
    count: int,
    total: int,
    aspect: float,
    points: Array,
    scratch: Array,
    smoothing: float,
    damping: float,
) -> float:
    """Take the step, bent to stay in each point's first disc. Returns how far points lie outside their others."""
    for i in range(count - 1):
        dx, dy = scratch[i + 1, _STEP_X] - scratch[i, _STEP_X], scratch[i + 1, _STEP_Y] - scratch[i, _STEP_Y]
        ux = scratch[i, _UX] + (scratch[i, _HXX] * dx + scratch[i, _HXY] * dy) / aspect
        uy = scratch[i, _UY] + scratch[i, _HXY] * dx + scratch[i, _HYY] * dy
        shrink = 1 / math.sqrt(max(ux * ux + uy * uy, 1.0))
        scratch[i, _UX], scratch[i, _UY] = ux * shrink, uy * shrink
    outside = 0.0
    for j in range(total - 1, -1, -1):
        i, radius = j if j < count else owners[j], discs[members[j], 2]
        ex, ey = (points[i, 0] - discs[members[j], 0]) / radius, (points[i, 1] - discs[members[j], 1]) / radius
        dx, dy, price, slack = scratch[i, _STEP_X], scratch[i, _STEP_Y], scratch[j, _PRICE], scratch[j, _SLACK]
        change = radius * (1 - ex * ex - ey * ey) / 2 - slack - ex * dx - ey * dy
        wanted = (smoothing - price * change) / slack
        scratch[j, _PRICE] = max(price + damping * (wanted - price), 0.1 * price)
        slack = max(slack + damping * change, 0.05 * slack, 1e-14)
        ex, ey = ex + damping * dx / radius, ey + damping * dy / radius
        square = ex * ex + ey * ey
        room = radius * (1 - square) / 2
        if j >= count:
            outside += max(-room, 0.0)
        else:
            if room < slack:
                slack = min(slack, max(0.05 * min(radius, _ROOMY), room))
                shrink = math.sqrt((1 - 2 * slack / radius) / max(square, 1e-300))
                ex, ey = ex * shrink, ey * shrink
            points[i, 0], points[i, 1] = discs[members[j], 0] + radius * ex, discs[members[j], 1] + radius * ey
        scratch[j, _SLACK] = max(slack, room)
    return outside


@kernel
def _dual_value(
    discs: Array,
    members: IntArray,
    owners: IntArray,
    count: int,
    total: int,
    aspect: float,
    points: Array,
    scratch: Array,
) -> float:
    """A point's pull, the u before it less the u after it, is shared among its discs, and each share minimised."""
    before_x = before_y = value = 0.0
    for i in range(count):
        after_x, after_y = (aspect * scratch[i, _UX], scratch[i, _UY]) if i < count - 1 else (0.0, 0.0)
        scratch[i, _PULL_X], scratch[i, _PULL_Y] = before_x - after_x, before_y - after_y
        before_x, before_y = after_x, after_y
    for j in range(total - 1, -1, -1):
        x, y, radius = discs[members[j], 0], discs[members[j], 1], discs[members[j], 2]
        if j < count:
            pull_x, pull_y = scratch[j, _PULL_X], scratch[j, _PULL_Y]
        else:
            i, share = owners[j], min(scratch[j, _PRICE], 1e4) / radius
            pull_x, pull_y = share * (x - points[i, 0]), share * (y - points[i, 1])
            scratch[i, _PULL_X] -= pull_x
            scratch[i, _PULL_Y] -= pull_y
        value += pull_x * x + pull_y * y - radius * math.sqrt(pull_x * pull_x + pull_y * pull_y)
    return value if np.isfinite(value) else 0.0
