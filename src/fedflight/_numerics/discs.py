"""Which discs overlap, and how deeply. A negative radius means that there is no disc."""

import math

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._numerics.compiled import strict_kernel

# A cell is halved at most this often, down to a ten-millionth of the site.
_LEVELS = 24


def in_deep_overlap(centres_m: Array, radii_m: Array, depth: int) -> BoolArray:
    """Whether each disc has a point that `depth` discs share. A near tie counts as shared, so False is a proof."""
    if depth <= 1 or np.count_nonzero(radii_m >= 0) < depth:
        return (radii_m >= 0) & (depth <= 1)
    low_m, high_m = centres_m.min(axis=0), centres_m.max(axis=0)
    discs = np.column_stack([centres_m - (low_m + high_m) / 2, radii_m])
    return _mark_deep(discs, np.flatnonzero(radii_m >= 0), depth, float((high_m - low_m).max()) / 2)


@strict_kernel
def _mark_deep(discs: Array, present: IntArray, depth: int, half_side: float) -> BoolArray:
    """Search a quadtree, depth first. Row l of `touching` lists the discs that touch the cell's l-th ancestor."""
    marked = np.zeros(len(discs), np.bool_)
    touching, counts = np.empty((_LEVELS + 2, len(present)), np.int64), np.zeros(_LEVELS + 2, np.int64)
    for i in range(len(present)):
        touching[0, i] = present[i]
    counts[0] = len(present)
    cells = [(0.0, 0.0, 0)]
    while cells:
        x, y, level = cells.pop()
        half, count, holding = half_side / 2.0**level, 0, 0
        for disc in touching[level, : counts[level]]:
            dx, dy, square = abs(discs[disc, 0] - x), abs(discs[disc, 1] - y), discs[disc, 2] ** 2
            if max(dx - half, 0.0) ** 2 + max(dy - half, 0.0) ** 2 <= square:
                touching[level + 1, count], count = disc, count + 1
                holding += dx * dx + dy * dy <= square
        if count < depth:
            continue
        counts[level + 1], undecided = count, False
        for disc in touching[level + 1, :count]:
            holds = holding >= depth and math.hypot(discs[disc, 0] - x, discs[disc, 1] - y) <= discs[disc, 2]
            marked[disc] |= holds or level == _LEVELS
            undecided |= not marked[disc]
        for quarter in range(4 if undecided else 0):
            cells.append((x + (quarter % 2 - 0.5) * half, y + (quarter // 2 - 0.5) * half, level + 1))
    return marked


@strict_kernel
def apart(centres_m: Array, radii_m: Array, order: IntArray) -> IntArray:
    """Discs of which no two meet, taken greedily in `order`."""
    chosen, count = np.empty(len(order), np.int64), 0
    for disc in order:
        x, y, radius = centres_m[disc, 0], centres_m[disc, 1], radii_m[disc]
        for i in range(count - 1, -1, -1):
            other = chosen[i]
            if (centres_m[other, 0] - x) ** 2 + (centres_m[other, 1] - y) ** 2 <= (radii_m[other] + radius) ** 2:
                break
        else:
            chosen[count], count = disc, count + 1
    return chosen[:count]
