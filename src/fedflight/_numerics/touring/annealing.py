"""Kernels that build a tour by insertion, and shorten it by ruin and recreate under annealing.

A tour is its first `count` entries of `order` (discs) and `points`. The first `targets` discs must be met, and the
others are pins, which stay. A leg between two pins that are each other's `mates` stands for a stretch of the tour
that lies elsewhere: it meets no disc and is never cut.
"""

import math

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._numerics.compiled import allocating_kernel, kernel, routine
from fedflight._numerics.touring.chain import SCRATCH, path_length, solve_chain
from fedflight._numerics.touring.segments import describe_legs, detour, leg_length, nearest_leg, offset_to_segment

_MOST_RUINED = 12
_MOST_UNTANGLED = 300
_UNTANGLED_SHARE = 0.5
_ROUNDS_OF_DROPPING = 4
_SEARCH_TOLERANCE = 1e-5


@routine
def _distance(points: Array, a: int, b: int, aspect: float) -> float:
    return leg_length(points[a, 0] - points[b, 0], points[a, 1] - points[b, 1], aspect)


@routine
def _describe_open_legs(order: IntArray, points: Array, first: int, last: int, mates: IntArray, legs: Array) -> None:
    describe_legs(points, first, last, legs)
    for leg in range(first, last):
        if mates[order[leg]] == order[leg + 1]:
            legs[leg, 0], legs[leg, 4] = 1e9, 0.0


@routine
def _insert(disc: int, discs: Array, aspect: float, order: IntArray, points: Array, count: int, legs: Array) -> int:
    """Put the disc where it adds least, at its nearest point to that leg. Returns its place in the order."""
    x, y, radius = discs[disc, 0], discs[disc, 1], discs[disc, 2]
    least, place, best_x, best_y = 1e300, 1, x, y
    for leg in range(count - 1):
        added, px, py = detour(x, y, radius, legs, leg, aspect)
        if added < least and legs[leg, 4] > 0:
            least, place, best_x, best_y = added, leg + 1, px, py
    for i in range(count, place, -1):
        order[i], points[i, 0], points[i, 1] = order[i - 1], points[i - 1, 0], points[i - 1, 1]
    order[place], points[place, 0], points[place, 1] = disc, best_x, best_y
    return place


@kernel
def insert_missed(
    discs: Array,
    mates: IntArray,
    aspect: float,
    order: IntArray,
    points: Array,
    count: int,
    missed: IntArray,
    hints: IntArray,
    legs: Array,
    threshold: float,
) -> int:
    """Insert, in turn, those of `missed` that the path then misses by more than `threshold`. Returns the count."""
    for disc in missed:
        enough = discs[disc, 2] + threshold + 1e-12
        square, hints[disc] = nearest_leg(discs[disc, 0], discs[disc, 1], legs, count - 1, hints[disc], enough)
        if square > enough * enough:
            hints[disc] = _insert(disc, discs, aspect, order, points, count, legs)
            count += 1
            _describe_open_legs(order, points, hints[disc] - 1, count - 1, mates, legs)
    return count


@routine
def _find_missed(
    discs: Array, targets: int, count: int, placed: BoolArray, hints: IntArray, legs: Array, missed: IntArray
) -> tuple[int, float]:
    """List the missed discs in random order. Returns their number, and the widest miss."""
    found, widest = 0, 0.0
    for disc in range(targets):
        if placed[disc]:
            continue
        enough = discs[disc, 2] + 1e-10
        square, hints[disc] = nearest_leg(discs[disc, 0], discs[disc, 1], legs, count - 1, hints[disc], enough)
        if square > enough * enough:
            swap = int(np.random.random() * (found + 1))
            missed[found] = missed[swap]
            missed[swap] = disc
            found, widest = found + 1, max(widest, math.sqrt(square) - enough)
    return found, widest


@routine
def _untangle(order: IntArray, points: Array, count: int, mates: IntArray, aspect: float) -> None:
    """2-opt, with the points held still."""
    improved = True
    while improved:
        improved = False
        for i in range(count - 3):
            first = _distance(points, i, i + 1, aspect)
            for j in range(i + 2, count - 1):
                gain = first + _distance(points, j, j + 1, aspect) - _distance(points, i, j, aspect)
                if gain <= 0 or gain - _distance(points, i + 1, j + 1, aspect) < 1e-9:
                    continue
                if mates[order[i]] != order[i + 1] and mates[order[j]] != order[j + 1]:
                    _reverse(order, points, i + 1, j)
                    first, improved = _distance(points, i, i + 1, aspect), True


@routine
def _reverse(order: IntArray, points: Array, low: int, high: int) -> None:
    while low < high:
        order[low], order[high] = order[high], order[low]
        points[low, 0], points[high, 0] = points[high, 0], points[low, 0]
        points[low, 1], points[high, 1] = points[high, 1], points[low, 1]
        low, high = low + 1, high - 1


@routine
def _drop_slack(discs: Array, targets: int, order: IntArray, points: Array, count: int) -> int:
    """Remove the corners whose discs the path meets without them."""
    kept = 1
    for i in range(1, count):
        disc = order[i]
        if disc < targets:
            ax, ay, bx, by = points[kept - 1, 0], points[kept - 1, 1], points[i + 1, 0], points[i + 1, 1]
            dx, dy = offset_to_segment(discs[disc, 0], discs[disc, 1], ax, ay, bx, by)
            if dx * dx + dy * dy <= discs[disc, 2] ** 2:
                continue
        order[kept], points[kept, 0], points[kept, 1] = disc, points[i, 0], points[i, 1]
        kept += 1
    return kept


@allocating_kernel
def repair(
    discs: Array,
    targets: int,
    mates: IntArray,
    aspect: float,
    order: IntArray,
    points: Array,
    count: int,
    hints: IntArray,
    tolerance: float,
    limit: float,
    untangles: bool,
) -> tuple[int, float]:
    """Insert discs and pull the path taut until it meets them all. The length is infinite once it passes `limit`.

    Untangling forgets the discs that a leg meets on its way, so it can spoil a good tour.
    """
    legs, scratch = np.empty((len(order), 5)), np.empty(len(order), SCRATCH)
    missed, placed = np.empty(len(discs), np.int64), np.empty(len(discs), np.bool_)
    solves = 0
    while True:
        placed[:] = False
        for i in range(count):
            placed[order[i]] = True
        _describe_open_legs(order, points, np.int64(0), count - 1, mates, legs)
        found, widest = _find_missed(discs, targets, count, placed, hints, legs, missed)
        if solves and not found:
            return count, path_length(points, count, aspect)
        for share in (0.75, 0.5, 0.25, 0.1, 0.0):
            count = insert_missed(
                discs, mates, aspect, order, points, count, missed[:found], hints, legs, share * widest
            )
        if untangles and count <= _MOST_UNTANGLED:
            _untangle(order, points, count, mates, aspect)
        bound, _ = solve_chain(discs, order, order, count, count, aspect, points, scratch, tolerance * count, limit)
        if bound >= limit:
            return count, np.inf
        solves += 1
        if solves <= _ROUNDS_OF_DROPPING:
            count = _drop_slack(discs, targets, order, points, count)


@routine
def _ruin(targets: int, mates: IntArray, aspect: float, order: IntArray, points: Array, count: int) -> int:
    """Remove some corners that lie near each other, in the plane or along the tour. At times, reverse a stretch."""
    centre = 1 + int(np.random.random() * (count - 2))
    if np.random.random() < 0.25:
        other, least = centre, 1e300
        for i in range(1, count - 1):
            apart = _distance(points, centre, i, aspect) * (0.2 + np.random.random())
            if abs(i - centre) > 1 and apart < least:
                other, least = i, apart
        low, high = min(centre, other), max(centre, other)
        if mates[order[low - 1]] != order[low] and mates[order[high]] != order[high + 1]:
            _reverse(order, points, low, high)
    along_tour = np.random.random() < 0.3
    for _ in range(1 + int(np.random.random() ** 1.5 * _MOST_RUINED)):
        nearest, least = 0, 1e300
        for i in range(1, count - 1):
            apart = float(abs(i - centre)) if along_tour else _distance(points, centre, i, aspect)
            if 0 <= order[i] < targets and apart < least:
                nearest, least = i, apart
        if nearest:
            order[nearest] = -1
    kept = 0
    for i in range(count):
        if order[i] >= 0:
            order[kept], points[kept, 0], points[kept, 1] = order[i], points[i, 0], points[i, 1]
            kept += 1
    return kept


@routine
def _copy(order: IntArray, points: Array, count: int, to_order: IntArray, to_points: Array) -> None:
    for i in range(count):
        to_order[i], to_points[i, 0], to_points[i, 1] = order[i], points[i, 0], points[i, 1]


@allocating_kernel
def anneal(
    discs: Array,
    targets: int,
    mates: IntArray,
    aspect: float,
    order: IntArray,
    points: Array,
    count: int,
    moves: int,
    temperature: float,
) -> int:
    """Cool from `temperature`, a length, over `moves` moves. Leaves the best tour seen, and returns its count."""
    hints = np.zeros(len(discs), np.int64)
    held_order, held_points, held_count = order.copy(), points.copy(), count
    trial_order, trial_points = order.copy(), points.copy()
    best = held = path_length(points, count, aspect)
    for move in range(moves):
        if held_count == 2:
            break
        limit = held - temperature * (1 - move / moves) * math.log(1 - np.random.random())
        _copy(held_order, held_points, held_count, trial_order, trial_points)
        left = _ruin(targets, mates, aspect, trial_order, trial_points, held_count) if move else held_count
        tolerance = _SEARCH_TOLERANCE * held / held_count**2
        untangles = np.random.random() < _UNTANGLED_SHARE
        left, length = repair(
            discs, targets, mates, aspect, trial_order, trial_points, left, hints, tolerance, limit, untangles
        )
        if length < limit:
            _copy(trial_order, trial_points, left, held_order, held_points)
            held, held_count = length, left
        if length < best:
            _copy(trial_order, trial_points, left, order, points)
            best, count = length, left
    return count


@allocating_kernel
def seed_moves(seed: int) -> None:
    np.random.seed(seed)
