"""Best-first branch and bound over the order in which a path meets its discs.

A node is a chain of points, each held in some discs, and stands for the paths that pass such points in that order.
If its shortest path misses a disc, the children insert that disc at each place. If a point lies in too few discs of
its family, the children add each disc that could make up the number. So the open nodes cover every path.

A row of `families` is (first disc, last disc + 1, depth, hub). Each disc of the family must be met at a point that
`depth` of them share. If `hub` is not negative, it is a disc that covers the site, and only that must be met so.
"""

import math

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._numerics.touring.chain import SCRATCH_COLUMNS, kernel, solve_chain
from fedflight._numerics.touring.segments import describe_legs, nearest_leg

MOST_MEMBERS = 256
# The counters that the search keeps between calls, and the states in which it returns.
NODES, OPEN, CORNERS = range(3)
PAUSED, FULL, SOLVED, TOO_DEEP, EXHAUSTED = range(5)

_PARENT, _DISC, _SLOT = range(3)
_TOLERANCE = 1e-8
_TOUCH = 1e-7
# A child is solved roughly, and only until it is this much longer than its parent. Most are never looked at again.
_CHILD_HORIZON = 1.02
_CHILD_TOLERANCE = 1e-3


@kernel
def _push(keys: Array, heap: IntArray, size: int, key: float, node: int) -> None:
    while size and keys[(size - 1) // 2] > key:
        keys[size], heap[size] = keys[(size - 1) // 2], heap[(size - 1) // 2]
        size = (size - 1) // 2
    keys[size], heap[size] = key, node


@kernel
def _pop(keys: Array, heap: IntArray, size: int) -> None:
    """Remove the least entry, which leaves `size` entries."""
    key, node, hole = keys[size], heap[size], 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += child + 1 < size and keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[hole], heap[hole], hole = keys[child], heap[child], child
    keys[hole], heap[hole] = key, node


@kernel
def _apply(disc: int, slot: int, members: IntArray, owners: IntArray, count: int, total: int) -> int:
    """Insert a point in `disc` at the place `slot`, or add `disc` to the point -`slot`. Returns the new count."""
    if slot < 0:
        members[total], owners[total] = disc, -slot
        return count
    for j in range(total, slot, -1):
        members[j] = members[j - 1]
        owners[j] = owners[j - 1] + (owners[j - 1] >= slot)
    members[slot] = disc
    return count + 1


@kernel
def _rebuild(
    node: int, tree: IntArray, discs: int, members: IntArray, owners: IntArray, trail: IntArray
) -> tuple[int, int]:
    """Replay the node's ancestors. Returns the numbers of points and of members."""
    depth = 0
    while node:
        trail[depth], node, depth = node, tree[node, _PARENT], depth + 1
    members[0], members[1], count = discs - 2, discs - 1, np.int64(2)
    for step in range(depth):
        node = trail[depth - 1 - step]
        count = _apply(np.int64(tree[node, _DISC]), np.int64(tree[node, _SLOT]), members, owners, count, step + 2)
    return count, depth + 2


@kernel
def _farthest_miss(
    discs: Array, families: IntArray, placed: BoolArray, legs: Array, count: int, hints: IntArray
) -> tuple[int, float]:
    farthest, widest = -1, _TOUCH
    for family in range(len(families)):
        if families[family, 3] >= 0:
            continue
        for disc in range(families[family, 0], families[family, 1]):
            enough = discs[disc, 2] + widest
            square, hints[disc] = nearest_leg(discs[disc, 0], discs[disc, 1], legs, count - 1, hints[disc], enough)
            if square > enough * enough and not placed[disc]:
                farthest, widest = disc, math.sqrt(square) - discs[disc, 2]
    return farthest, widest


@kernel
def _companions(
    point: int,
    discs: Array,
    family: IntArray,
    members: IntArray,
    owners: IntArray,
    count: int,
    total: int,
    points: Array,
    found: IntArray,
) -> tuple[int, float]:
    """List the discs that could join a point that too few hold. Returns their number and the nearest one's distance.

    The distance is zero if enough discs hold the point.
    """
    holding, listed, nearest = 0, 0, 1e300
    for disc in range(family[0], family[1]):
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
            if holding >= family[2]:
                return 0, 0.0
        elif fits:
            found[listed], listed, nearest = disc, listed + 1, min(nearest, math.sqrt(square) - radius + _TOUCH)
    return (listed, nearest) if holding + listed >= family[2] else (0, 1e300)


@kernel
def _met_too_thinly(discs: Array, family: IntArray, placed: BoolArray, legs: Array, count: int) -> int:
    """A disc of the family, or its hub, that the path nowhere meets at the depth needed. Otherwise -1.

    Along a leg each disc is an interval, and the deepest points include the intervals' first ends.
    """
    first, size, hub = family[0], family[1] - family[0], family[3]
    if hub >= 0 and placed[hub]:
        return -1
    served, deep = np.zeros(size, np.bool_), np.empty(size)
    hit, enters, leaves = np.empty(size, np.int64), np.empty(size), np.empty(size)
    for leg in range(count - 1):
        hits = deeps = 0
        length = math.sqrt(legs[leg, 2] ** 2 + legs[leg, 3] ** 2)
        ux, uy = (legs[leg, 2] / length, legs[leg, 3] / length) if length > 0 else (1.0, 0.0)
        for k in range(size):
            ex, ey = discs[first + k, 0] - legs[leg, 0], discs[first + k, 1] - legs[leg, 1]
            square = (discs[first + k, 2] + _TOUCH) ** 2 - (ex * uy - ey * ux) ** 2
            if square >= 0:
                middle, half = ex * ux + ey * uy, math.sqrt(square)
                hit[hits], enters[hits], leaves[hits] = k, max(middle - half, 0.0), min(middle + half, length)
                hits += enters[hits] <= leaves[hits]
        for i in range(hits):
            depth = 0
            for j in range(hits):
                depth += enters[j] <= enters[i] <= leaves[j]
                if depth >= family[2]:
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


@kernel
def _choose_branch(
    discs: Array,
    families: IntArray,
    family_of: IntArray,
    members: IntArray,
    owners: IntArray,
    count: int,
    total: int,
    points: Array,
    hints: IntArray,
    found: IntArray,
) -> tuple[int, int]:
    """(disc, 0) to insert a disc, (n, point) to add each of the first n of `found` to a point, or (-1, 0) if done."""
    placed, legs = np.zeros(len(discs), np.bool_), np.empty((count, 5))
    for i in range(count):
        placed[members[i]] = True
    describe_legs(points, np.int64(0), count - 1, legs)
    disc, widest = _farthest_miss(discs, families, placed, legs, count, hints)
    thinnest = np.int64(0)
    for point in range(1, count - 1):
        family = families[family_of[members[point]]]
        if family[2] > 1:
            _, distance = _companions(point, discs, family, members, owners, count, total, points, found)
            if distance > (widest if disc >= 0 or thinnest else 0.0):
                thinnest, widest = point, distance
    if thinnest:
        family = families[family_of[members[thinnest]]]
        return _companions(thinnest, discs, family, members, owners, count, total, points, found)[0], thinnest
    for row in range(len(families)):
        if disc < 0 and families[row, 2] > 1:
            disc = _met_too_thinly(discs, families[row], placed, legs, count)
    return disc, 0


@kernel
def branch(
    discs: Array,
    families: IntArray,
    family_of: IntArray,
    aspect: float,
    reversible: bool,
    tree: IntArray,
    keys: Array,
    heap: IntArray,
    counters: IntArray,
    members: IntArray,
    points: Array,
    work: int,
    cutoff: float,
) -> int:
    """Expand the least open nodes for `work` point iterations, and drop those that reach `cutoff`.

    The least of `keys[0]` and `cutoff` is a bound. When SOLVED, `members` and `points` hold the shortest path.
    """
    size = MOST_MEMBERS + 1
    owners, trail, scratch = np.zeros(size, np.int64), np.zeros(size, np.int64), np.empty((size, SCRATCH_COLUMNS))
    child_members, child_owners, child_points = members.copy(), owners.copy(), points.copy()
    hints, found = np.zeros(len(discs), np.int64), np.zeros(len(discs), np.int64)
    while work > 0:
        if not counters[OPEN] or keys[0] >= cutoff:
            return EXHAUSTED
        if counters[NODES] + len(discs) + size > len(tree):
            return FULL
        node = np.int64(heap[0])
        count, total = _rebuild(node, tree, len(discs), members, owners, trail)
        for i in range(count):
            points[i, 0], points[i, 1] = discs[members[i], 0], discs[members[i], 1]
        bound, steps = solve_chain(discs, members, owners, count, total, aspect, points, scratch, _TOLERANCE, cutoff)
        work -= steps * total
        if bound > keys[0] + _TOLERANCE and (bound >= cutoff or bound > keys[0] * (1 + _CHILD_TOLERANCE)):
            _pop(keys, heap, counters[OPEN] - 1)
            _push(keys, heap, counters[OPEN] - 1, bound, node)
            continue
        choice, point = _choose_branch(discs, families, family_of, members, owners, count, total, points, hints, found)
        work -= len(discs) // 4
        if choice < 0 and bound > keys[0]:
            _pop(keys, heap, counters[OPEN] - 1)
            _push(keys, heap, counters[OPEN] - 1, bound, node)
            continue
        if choice < 0 or total == MOST_MEMBERS:
            counters[CORNERS] = count
            return SOLVED if choice < 0 else TOO_DEEP
        bound = max(bound, keys[0])
        counters[OPEN] -= 1
        _pop(keys, heap, counters[OPEN])
        rough, horizon = _CHILD_TOLERANCE * bound + _TOLERANCE, min(bound * _CHILD_HORIZON, cutoff)
        for child in range(choice if point else 1 if reversible and count == 3 else count - 1):
            disc, slot = (found[child], -point) if point else (choice, child + 1)
            for j in range(total):
                child_members[j], child_owners[j] = members[j], owners[j]
            grown = _apply(disc, slot, child_members, child_owners, count, total)
            for i in range(grown):
                old = i - (0 < slot <= i)
                child_points[i, 0], child_points[i, 1] = points[old, 0], points[old, 1]
            key, steps = solve_chain(
                discs, child_members, child_owners, grown, total + 1, aspect, child_points, scratch, rough, horizon
            )
            work -= steps * total
            if key < cutoff:
                new = counters[NODES]
                tree[new, _PARENT], tree[new, _DISC], tree[new, _SLOT] = node, disc, slot
                _push(keys, heap, counters[OPEN], max(key, bound), new)
                counters[NODES] += 1
                counters[OPEN] += 1
    return PAUSED
