"""What a node's shortest path violates, and the children that between them hold every path that does not.

A child is one or two changes, each a disc and a slot. A slot s of zero or more inserts a point in the disc, at the
place s. A negative one holds the point -1 - s in the disc too.
"""

import math
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._numerics.compiled import Count, Record, Records, record_type, routine, spliced
from fedflight._numerics.touring.chain import Chain
from fedflight._numerics.touring.geometry import LEG, describe_legs, detour, nearest_leg

# Each disc from `first` up to `stop` must be met at a point that `depth` of them share. If `hub` is not negative, it
# is a disc that covers the site, and only that must be met so.
FAMILY = record_type(floats="", integers="first stop depth hub")

_NO_DISC = np.int64(-1)
_TOUCH = 1e-7
_DISCS_PER_WALL = 6
_LENS_RADIUS = 8.0
_SIDE_RADIUS = 2000.0
# A side's disc bulges over the line by half of this, so points that near it cannot be pushed across.
_NEAR_THE_LINE = 1 / _SIDE_RADIUS
_LEAST_DETOUR = 5e-5


class Rules(NamedTuple):
    """What a valid path must do, in a `Frame`. A wall, which it may not cross, is a row of both its ends."""

    discs: Array  # The families' own, the hubs, the walls', the start and the end.
    families: Records
    family_of: IntArray
    walls: Array
    aspect: float


def wall_discs(walls: Array) -> Array:
    """For each wall in turn: two discs for the ray beyond each end, and then one for each side.

    Between two of its points, a path either stays on one side of a wall's line, or meets that line beyond one of the
    wall's ends. Within the frame, one large disc holds each side, and the thin lens of two discs holds each ray.
    """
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
def _worst_crossing(walls: Array, points: Array, count: int, at_least: float) -> tuple[int, int]:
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


@routine
def _add_child(children: IntArray, row: int, disc: int, slot: int, second_disc: int, second_slot: int) -> int:
    children[row, 0], children[row, 1], children[row, 2], children[row, 3] = disc, slot, second_disc, second_slot
    return row + 1


@routine
def _least_detour(x: float, y: float, radius: float, legs: Records, count: int, hint: int, enough: float) -> float:
    """About what the disc adds to the path at its best place, or at any where that is no more than `enough`."""
    least = 1e300
    for turn in range(count):
        least = min(least, detour(x, y, radius, legs[(hint + turn) % count], 1.0)[0])
        if least <= enough:
            break
    return least


@routine
def _worst_miss(rules: Rules, placed: BoolArray, legs: Records, count: int, hints: IntArray) -> tuple[int, float]:
    """The disc to branch on, and how far the path misses it.

    It has the largest sum of that distance and its detour, which raises the bound faster than either alone.
    A detour is at most twice the distance.
    """
    discs, worst, worst_miss, worst_sum = rules.discs, -1, 0.0, 0.0
    for family in rules.families:
        if family.hub >= 0:
            continue
        for disc in range(family.first, family.stop):
            x, y, radius = discs[disc, 0], discs[disc, 1], discs[disc, 2]
            enough = radius + max(worst_sum / 3, _TOUCH)
            square, hint = nearest_leg(x, y, legs, count - 1, hints[disc], enough)
            hints[disc] = hint
            if square > enough * enough and not placed[disc]:
                miss = math.sqrt(square) - radius
                total = miss + max(_least_detour(x, y, radius, legs, count - 1, hint, worst_sum - miss), 0.0)
                if total > worst_sum:
                    worst, worst_miss, worst_sum = disc, miss, total
    return worst, worst_miss


@routine
def _needs_company(family: Record) -> bool:
    return family.depth > 1 or family.hub >= 0


@routine
def _companions(
    point: int, rules: Rules, chain: Chain, count: int, total: int, children: IntArray
) -> tuple[int, float]:
    """A child for each disc that could join a point that too few hold.

    Returns their number and the nearest one's distance, which is zero if enough discs hold the point.
    """
    discs, (members, owners, points, _) = rules.discs, chain
    family, holding, nearest = rules.families[rules.family_of[members[point]]], 0, 1e300
    listed: Count = np.int64(0)
    for disc in range(family.first, family.stop):
        x, y, radius = discs[disc, 0], discs[disc, 1], discs[disc, 2] + _TOUCH
        square = (points[point, 0] - x) ** 2 + (points[point, 1] - y) ** 2
        holds, fits = square <= radius * radius, True
        for j in range(count - 1, total):
            if holds or not fits:
                break
            if j < count or owners[j] == point:
                member = members[point if j < count else j]
                holds = member == disc
                fits = (discs[member, 0] - x) ** 2 + (discs[member, 1] - y) ** 2 <= (radius + discs[member, 2]) ** 2
        if holds:
            holding += 1
            if holding >= family.depth:
                return 0, 0.0
        elif fits:
            listed = _add_child(children, listed, disc, -1 - point, _NO_DISC, _NO_DISC)
            nearest = min(nearest, math.sqrt(square) - radius + _TOUCH)
    return (listed, nearest) if holding + listed >= family.depth else (0, 1e300)


@spliced
def _met_too_thinly(discs: Array, family: Record, placed: BoolArray, legs: Records, count: int) -> int:
    """A disc of the family, or its hub, that the path nowhere meets at the depth needed. Otherwise -1.

    Along a leg each disc is an interval, and the deepest points include the intervals' first ends.
    """
    first, size, hub = family.first, family.stop - family.first, family.hub
    if hub >= 0 and placed[hub]:
        return -1
    served, deep = np.zeros(size, np.bool_), np.empty(size)
    hit, enters, leaves = np.empty(size, np.int64), np.empty(size), np.empty(size)
    for leg in range(count - 1):
        hits = deeps = 0
        length = math.sqrt(legs[leg].dx ** 2 + legs[leg].dy ** 2)
        ux, uy = (legs[leg].dx / length, legs[leg].dy / length) if length > 0 else (1.0, 0.0)
        for k in range(size):
            ex, ey = discs[first + k, 0] - legs[leg].x, discs[first + k, 1] - legs[leg].y
            square = (discs[first + k, 2] + _TOUCH) ** 2 - (ex * uy - ey * ux) ** 2
            if square >= 0:
                middle, half = ex * ux + ey * uy, math.sqrt(square)
                hit[hits], enters[hits], leaves[hits] = k, max(middle - half, 0.0), min(middle + half, length)
                hits += enters[hits] <= leaves[hits]
        for i in range(hits):
            depth = 0
            for j in range(hits):
                depth += enters[j] <= enters[i] <= leaves[j]
                if depth >= family.depth:
                    deep[deeps], deeps, served[hit[i]] = enters[i], deeps + 1, True
                    break
        if hub >= 0 and deeps:
            return -1
        for i in range(hits):
            for j in range(0 if served[hit[i]] else deeps):
                served[hit[i]] |= enters[i] <= deep[j] <= leaves[i]
    for k in range(size):
        if hub < 0 and not served[k] and not placed[first + k]:
            return first + k
    return hub


@routine
def _ways_past(first: int, leg: int, discs: Array, members: IntArray, children: IntArray) -> int:
    """The leg goes round one end of the wall or the other, or both its points lie on one side."""
    listed: Count = np.int64(0)
    for ray in (first, first + 2):
        listed = _add_child(children, listed, ray, leg + 1, ray + 1, -2 - leg)
    for side in (first + 4, first + 5):
        fits = True
        for disc in (members[leg], members[leg + 1]):
            apart = math.hypot(discs[disc, 0] - discs[side, 0], discs[disc, 1] - discs[side, 1])
            fits &= apart <= discs[disc, 2] + discs[side, 2] + _TOUCH
        if fits:
            listed = _add_child(children, listed, side, -1 - leg, side, -2 - leg)
    return listed


@spliced
def list_children(rules: Rules, chain: Chain, count: int, total: int, hints: IntArray, children: IntArray) -> int:
    """Fill `children` for the worst violation, and return their number, or -1 if the path is valid."""
    (discs, families, family_of, walls, _), members, points = rules, chain.members, chain.points
    placed, legs = np.zeros(len(discs), np.bool_), np.empty(count, LEG)
    for i in range(count):
        placed[members[i]] = True
    describe_legs(points, np.int64(0), count - 1, legs)
    disc, worst = _worst_miss(rules, placed, legs, count, hints)
    thinnest: Count = np.int64(0)
    for point in range(1, count - 1):
        if members[point] < len(family_of) and _needs_company(families[family_of[members[point]]]):
            _, distance = _companions(point, rules, chain, count, total, children)
            if distance > worst:
                thinnest, worst = point, distance
    wall, leg = _worst_crossing(walls, points, count, worst)
    if wall >= 0:
        return _ways_past(len(family_of) + _DISCS_PER_WALL * wall, leg, discs, members, children)
    if thinnest:
        return _companions(thinnest, rules, chain, count, total, children)[0]
    for row in range(len(families)):
        if disc < 0 and _needs_company(families[row]):
            disc = _met_too_thinly(discs, families[row], placed, legs, count)
    if disc < 0:
        return -1
    # A closed tour with one corner is the same both ways round.
    is_closed = discs[-1, 0] == discs[-2, 0] and discs[-1, 1] == discs[-2, 1] and discs[-1, 2] == discs[-2, 2]
    places = 1 if is_closed and total == 3 else count - 1
    for place in range(places):
        _add_child(children, place, disc, place + 1, _NO_DISC, _NO_DISC)
    return places
