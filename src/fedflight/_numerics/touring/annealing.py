"""Kernels that build a tour by insertion, and shorten it by ruin and recreate under annealing."""

import math
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._numerics.compiled import Records, allocating_kernel, kernel, routine
from fedflight._numerics.touring.chain import SCRATCH, Chain, path_length, solve_chain
from fedflight._numerics.touring.geometry import LEG, describe_legs, detour, leg_length, nearest_leg, offset_to_segment


class Parameters(NamedTuple):
    """The annealer's parameters. This is a tuple, since compiled code cannot read a dataclass."""

    slice_moves: int = 1500
    temperatures: tuple[float, ...] = (0.1, 0.3, 0.05, 0.6)  # As shares of the mean leg. Slices take them in turn.
    whole_corners: int = 80  # A tour with more corners is annealed a window of neighbouring corners at a time.
    window_corners: int = 40
    window_moves: int = 120
    first_window_moves: int = 12
    most_ruined: int = 12  # Corners that one move removes.
    along_tour_odds: float = 0.3  # That they are neighbours along the tour, and not in the plane.
    reversal_odds: float = 0.25  # That a move first reverses a stretch.
    untangling_odds: float = 0.5  # That it ends with 2-opt, in a tour of up to `most_untangled` corners.
    most_untangled: int = 300
    rounds_of_dropping: int = 4  # After these, a repair only adds corners, and so it ends.
    search_tolerance: float = 1e-5  # On the length of a move's tour, and then of a tour that is kept.
    final_tolerance: float = 1e-9


PARAMETERS = Parameters()


class Instance(NamedTuple):
    """Discs in a `Frame`. The first `targets` must be met, and the others are pins, which stay in the tour.

    A leg between two pins that are each other's `mates` stands for a stretch of the tour that lies elsewhere: it
    meets no disc and is never cut.
    """

    discs: Array
    targets: int
    mates: IntArray
    aspect: float


class Path(NamedTuple):
    """Room for a tour, which is the first `count` entries of `order` (discs) and `points`."""

    order: IntArray
    points: Array


@routine
def _distance(points: Array, a: int, b: int, aspect: float) -> float:
    return leg_length(points[a, 0] - points[b, 0], points[a, 1] - points[b, 1], aspect)


@routine
def _describe_open_legs(path: Path, first: int, last: int, mates: IntArray, legs: Records) -> None:
    order, points = path
    describe_legs(points, first, last, legs)
    for leg in range(first, last):
        if mates[order[leg]] == order[leg + 1]:
            legs[leg].x, legs[leg].inverse_square = 1e9, 0.0


@routine
def _insert(disc: int, discs: Array, aspect: float, path: Path, count: int, legs: Records) -> int:
    """Put the disc where it adds least, at its nearest point to that leg. Returns its place in the order."""
    order, points = path
    x, y, radius = discs[disc, 0], discs[disc, 1], discs[disc, 2]
    least, place, best_x, best_y = 1e300, 1, x, y
    for leg in range(count - 1):
        added, px, py = detour(x, y, radius, legs[leg], aspect)
        if added < least and legs[leg].inverse_square > 0:
            least, place, best_x, best_y = added, leg + 1, px, py
    for i in range(count, place, -1):
        order[i], points[i, 0], points[i, 1] = order[i - 1], points[i - 1, 0], points[i - 1, 1]
    order[place], points[place, 0], points[place, 1] = disc, best_x, best_y
    return place


@kernel
def insert_missed(
    instance: Instance, path: Path, count: int, missed: IntArray, hints: IntArray, legs: Records, threshold: float
) -> int:
    """Insert, in turn, those of `missed` that the path then misses by more than `threshold`. Returns the count."""
    discs, _, mates, aspect = instance
    for disc in missed:
        enough = discs[disc, 2] + threshold + 1e-12
        square, hints[disc] = nearest_leg(discs[disc, 0], discs[disc, 1], legs, count - 1, hints[disc], enough)
        if square > enough * enough:
            hints[disc] = _insert(disc, discs, aspect, path, count, legs)
            count += 1
            _describe_open_legs(path, hints[disc] - 1, count - 1, mates, legs)
    return count


@routine
def _find_missed(
    discs: Array, targets: int, count: int, placed: BoolArray, hints: IntArray, legs: Records, missed: IntArray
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
    instance: Instance, path: Path, count: int, hints: IntArray, tolerance: float, limit: float, untangles: bool
) -> tuple[int, float]:
    """Insert discs and pull the path taut until it meets them all. The length is infinite once it passes `limit`.

    Untangling forgets the discs that a leg meets on its way, so it can spoil a good tour.
    """
    (discs, targets, mates, aspect), (order, points) = instance, path
    legs, chain = np.empty(len(order), LEG), Chain(order, order, points, np.empty(len(order), SCRATCH))
    missed, placed = np.empty(len(discs), np.int64), np.empty(len(discs), np.bool_)
    solves = 0
    while True:
        placed[:] = False
        for i in range(count):
            placed[order[i]] = True
        _describe_open_legs(path, np.int64(0), count - 1, mates, legs)
        found, widest = _find_missed(discs, targets, count, placed, hints, legs, missed)
        if solves and not found:
            return count, path_length(points, count, aspect)
        for share in (0.75, 0.5, 0.25, 0.1, 0.0):
            count = insert_missed(instance, path, count, missed[:found], hints, legs, share * widest)
        if untangles and count <= PARAMETERS.most_untangled:
            _untangle(order, points, count, mates, aspect)
        bound, _ = solve_chain(discs, aspect, chain, count, count, tolerance * count, limit)
        if bound >= limit:
            return count, np.inf
        solves += 1
        if solves <= PARAMETERS.rounds_of_dropping:
            count = _drop_slack(discs, targets, order, points, count)


@routine
def _ruin(instance: Instance, path: Path, count: int) -> int:
    """Remove some corners that lie near each other, in the plane or along the tour. At times, reverse a stretch."""
    (_, targets, mates, aspect), (order, points) = instance, path
    centre = 1 + int(np.random.random() * (count - 2))
    if np.random.random() < PARAMETERS.reversal_odds:
        other, least = centre, 1e300
        for i in range(1, count - 1):
            apart = _distance(points, centre, i, aspect) * (0.2 + np.random.random())
            if abs(i - centre) > 1 and apart < least:
                other, least = i, apart
        low, high = min(centre, other), max(centre, other)
        if mates[order[low - 1]] != order[low] and mates[order[high]] != order[high + 1]:
            _reverse(order, points, low, high)
    along_tour = np.random.random() < PARAMETERS.along_tour_odds
    for _ in range(1 + int(np.random.random() ** 1.5 * PARAMETERS.most_ruined)):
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
def _copy(path: Path, count: int, to: Path) -> None:
    for i in range(count):
        to.order[i], to.points[i, 0], to.points[i, 1] = path.order[i], path.points[i, 0], path.points[i, 1]


@allocating_kernel
def anneal(instance: Instance, best: Path, count: int, moves: int, temperature: float) -> int:
    """Cool from `temperature`, a length, over `moves` moves. Leaves the best tour seen, and returns its count."""
    hints = np.zeros(len(instance.discs), np.int64)
    held, held_count = Path(best.order.copy(), best.points.copy()), count
    trial = Path(best.order.copy(), best.points.copy())
    best_length = held_length = path_length(best.points, count, instance.aspect)
    for move in range(moves):
        if held_count == 2:
            break
        limit = held_length - temperature * (1 - move / moves) * math.log(1 - np.random.random())
        _copy(held, held_count, trial)
        left = _ruin(instance, trial, held_count) if move else held_count
        tolerance = PARAMETERS.search_tolerance * held_length / held_count**2
        untangles = np.random.random() < PARAMETERS.untangling_odds
        left, length = repair(instance, trial, left, hints, tolerance, limit, untangles)
        if length < limit:
            _copy(trial, left, held)
            held_length, held_count = length, left
        if length < best_length:
            _copy(trial, left, best)
            best_length, count = length, left
    return count


@allocating_kernel
def seed_moves(seed: int) -> None:
    np.random.seed(seed)
