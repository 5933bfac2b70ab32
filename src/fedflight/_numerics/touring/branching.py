"""Best-first branch and bound over the order in which a path meets its discs.

A node is a chain of points, each held in some discs, and stands for the paths that pass such points in that order.
Its children hold all of those that are valid, so the least open node bounds the shortest valid path.
The tree stores only each node's parent and its one change. The last two discs are the start and the end.
"""

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._numerics.compiled import Count, allocating_kernel, routine
from fedflight._numerics.touring.chain import SCRATCH, solve_chain
from fedflight._numerics.touring.faults import list_children

MOST_MEMBERS = 256
# The counters that the search keeps between calls, and the states in which it returns.
NODES, OPEN, CORNERS = range(3)
PAUSED, FULL, SOLVED, TOO_DEEP, EXHAUSTED = range(5)

_PARENT, _DISC, _SLOT = range(3)
_TOLERANCE = 1e-8
# A child is solved roughly, and only until it is this much longer than its parent. Most are never looked at again.
_CHILD_HORIZON = 1.02
_CHILD_TOLERANCE = 1e-3


@routine
def _push(keys: Array, heap: IntArray, size: int, key: float, node: int) -> None:
    while size and keys[(size - 1) // 2] > key:
        keys[size], heap[size] = keys[(size - 1) // 2], heap[(size - 1) // 2]
        size = (size - 1) // 2
    keys[size], heap[size] = key, node


@routine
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


@routine
def _apply(disc: int, slot: int, members: IntArray, owners: IntArray, count: int, total: int) -> int:
    """Make one of a child's changes. Returns the new number of points."""
    if slot < 0:
        members[total], owners[total] = disc, -1 - slot
        return count
    for j in range(total, slot, -1):
        members[j] = members[j - 1]
        owners[j] = owners[j - 1] + (owners[j - 1] >= slot)
    members[slot] = disc
    return count + 1


@routine
def _rebuild(
    node: int, tree: IntArray, discs: int, members: IntArray, owners: IntArray, trail: IntArray
) -> tuple[int, int]:
    """Replay the node's ancestors. Returns the numbers of points and of members."""
    depth = 0
    while node:
        trail[depth], node, depth = node, tree[node, _PARENT], depth + 1
    members[0], members[1] = discs - 2, discs - 1
    count: Count = np.int64(2)
    for step in range(depth):
        node = trail[depth - 1 - step]
        count = _apply(np.int64(tree[node, _DISC]), np.int64(tree[node, _SLOT]), members, owners, count, step + 2)
    return count, depth + 2


@routine
def _requeue(keys: Array, heap: IntArray, size: int, key: float) -> None:
    node = np.int64(heap[0])
    _pop(keys, heap, size - 1)
    _push(keys, heap, size - 1, key, node)


@allocating_kernel
def branch(
    discs: Array,
    families: IntArray,
    family_of: IntArray,
    walls: Array,
    aspect: float,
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

    The lesser of `keys[0]` and `cutoff` is a bound. When SOLVED, `members` and `points` hold the shortest path.
    """
    size = len(members)
    owners, trail, scratch = np.zeros(size, np.int64), np.zeros(size, np.int64), np.empty(size, SCRATCH)
    child_members, child_owners, child_points = members.copy(), owners.copy(), points.copy()
    hints, children = np.zeros(len(discs), np.int64), np.zeros((len(discs) + size, 4), np.int64)
    while work > 0:
        if not counters[OPEN] or keys[0] >= cutoff:
            return EXHAUSTED
        if counters[NODES] + len(children) > len(tree):
            return FULL
        node = np.int64(heap[0])
        count, total = _rebuild(node, tree, len(discs), members, owners, trail)
        for i in range(count):
            is_small = discs[members[i], 2] <= 1
            points[i, 0], points[i, 1] = is_small * discs[members[i], 0], is_small * discs[members[i], 1]
        bound, steps = solve_chain(discs, members, owners, count, total, aspect, points, scratch, _TOLERANCE, cutoff)
        work -= steps * total
        if bound >= cutoff or bound > keys[0] * (1 + _CHILD_TOLERANCE):
            _requeue(keys, heap, counters[OPEN], bound)
            continue
        listed = list_children(
            discs, families, family_of, walls, members, owners, count, total, points, hints, children
        )
        work -= (len(family_of) + len(walls) * count // 8) // 4
        if listed < 0 and bound > keys[0]:
            _requeue(keys, heap, counters[OPEN], bound)
            continue
        if listed < 0 or total + 2 > size:
            counters[CORNERS] = count
            return SOLVED if listed < 0 else TOO_DEEP
        bound = max(bound, keys[0])
        counters[OPEN] -= 1
        _pop(keys, heap, counters[OPEN])
        rough, horizon = _CHILD_TOLERANCE * bound + _TOLERANCE, min(bound * _CHILD_HORIZON, cutoff)
        for child in range(listed):
            for j in range(total):
                child_members[j], child_owners[j] = members[j], owners[j]
            parent, new, grown, held = node, counters[NODES], count, total
            for column in range(0, 4 if children[child, 2] >= 0 else 2, 2):
                disc, slot = children[child, column], children[child, column + 1]
                tree[new, _PARENT], tree[new, _DISC], tree[new, _SLOT] = parent, disc, slot
                grown = _apply(disc, slot, child_members, child_owners, grown, held)
                parent, new, held = new, new + 1, held + 1
            for i in range(grown):
                old = i - (0 < children[child, 1] <= i)
                child_points[i, 0], child_points[i, 1] = points[old, 0], points[old, 1]
            key, steps = solve_chain(
                discs, child_members, child_owners, grown, held, aspect, child_points, scratch, rough, horizon
            )
            work -= steps * held
            if key < cutoff:
                _push(keys, heap, counters[OPEN], max(key, bound), parent)
                counters[NODES], counters[OPEN] = new, counters[OPEN] + 1
    return PAUSED
