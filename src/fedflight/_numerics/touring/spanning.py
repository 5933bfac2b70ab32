"""A bound for scattered discs: Held and Karp's, with a correction for the corners that a path cuts.

A leg is at least as long as its shadow on the line between its discs' centres. So a path is at least as long as the
path through the centres, less r |u + v| at each disc, where u and v are the unit vectors to the centres before and
after. The path is relaxed to a spanning tree, and each disc picks its own two neighbours. Prices on the ends of the
edges make the two agree, and any prices give a bound.
"""

import math

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

from fedflight._core.arrays import Array, IntArray
from fedflight._numerics.compiled import strict_kernel

_NEIGHBOURS = 9
_STAGE_STEPS = 30


class SpanningBound:
    """`discs`, more than ten and all apart, and the two `ends` are in a `Frame`.

    A disc has a price for each of its nearest neighbours, and one in a last slot for all the others.
    """

    def __init__(self, discs: Array, ends: Array, aspect: float) -> None:
        count, radii = len(discs), discs[:, 2]
        self._centres = centres = discs[:, :2] * [aspect, 1]
        distances, nearest = KDTree(centres).query(centres, range(2, _NEIGHBOURS + 2))
        self._nearest = np.ascontiguousarray(nearest, np.int64)
        pulls = (centres[nearest] - centres[:, None]) / distances[..., None] * [aspect, 1]
        self._firsts, self._seconds = np.triu_indices(_NEIGHBOURS + 1, 1)
        self._firsts, self._seconds = np.append(self._firsts, _NEIGHBOURS), np.append(self._seconds, _NEIGHBOURS)
        self._cuts = np.full((count, len(self._firsts)), 2 * aspect) * radii[:, None]
        near = self._seconds < _NEIGHBOURS
        turns = np.linalg.norm(pulls[:, self._firsts[near]] + pulls[:, self._seconds[near]], axis=-1)
        self._cuts[:, near] = turns * radii[:, None]
        to_ends = np.linalg.norm(centres - ends[:, None, :2] * [aspect, 1], axis=-1)
        self._to_ends = np.maximum(to_ends - aspect * ends[:, 2:], 0)
        self._prices = np.repeat(aspect * radii[:, None], _NEIGHBOURS + 1, axis=1)
        self._prices[:, :-1] *= 0.7
        self._edges = np.column_stack([np.repeat(np.arange(count), _NEIGHBOURS), nearest.ravel()])
        self._step = 0.04 * float(np.median(distances[:, 1]))
        self._heading = np.zeros_like(self._prices)
        self.value = 0.0
        self._span()

    def advance(self) -> None:
        """Improve the prices on a sparse graph, and then take the bound over all edges."""
        self._ascend()
        self._span()

    def _span(self) -> None:
        tree = _spanning_tree(self._centres, self._nearest, self._prices)
        self.value = max(self.value, self._dual(tree, self._slots(tree))[0])
        self._edges = np.unique(np.sort(np.vstack([self._edges, tree]), axis=1), axis=0)

    def _ascend(self) -> None:
        edges, slots, count = self._edges, self._slots(self._edges), len(self._centres)
        lengths, keys = self._lengths(edges), edges @ [count, 1]
        for _ in range(_STAGE_STEPS):
            costs = lengths - self._prices[edges, slots].sum(axis=1)
            graph = coo_array((costs - costs.min() + 1, edges.T.astype(np.int32)), (count, count))
            tree = np.searchsorted(keys, np.sort(minimum_spanning_tree(graph).nonzero(), axis=0).T @ [count, 1])
            slope = self._dual(edges[tree], slots[tree])[1]
            self._heading = 0.5 * self._heading + slope + 0.5 * slope.sum(axis=1, keepdims=True)
            self._prices += self._step * self._heading
            self._step *= 0.98

    def _dual(self, tree: IntArray, slots: IntArray) -> tuple[float, Array]:
        """The value with this tree, and its slope in each price."""
        prices, everyone = self._prices, np.arange(len(self._centres))
        pairs = prices[:, self._firsts] + prices[:, self._seconds] - self._cuts
        picks, to_ends = pairs.argmin(axis=1), self._to_ends - prices[:, -1]
        slope = np.zeros_like(prices)
        slope[everyone, self._firsts[picks]] += 1
        slope[everyone, self._seconds[picks]] += 1
        np.subtract.at(slope, (tree, slots), 1)
        np.subtract.at(slope[:, -1], to_ends.argmin(axis=1), 1)
        edges = self._lengths(tree).sum() - prices[tree, slots].sum() + to_ends.min(axis=1).sum()
        return float(edges + pairs[everyone, picks].sum()), slope

    def _lengths(self, edges: IntArray) -> Array:
        return np.hypot(*(self._centres[edges[:, 0]] - self._centres[edges[:, 1]]).T)

    def _slots(self, edges: IntArray) -> IntArray:
        """For both ends of each edge, the slot that the other end has there."""
        matches = self._nearest[edges] == edges[:, ::-1, None]
        return np.where(matches.any(axis=-1), matches.argmax(axis=-1), _NEIGHBOURS)


@strict_kernel
def _spanning_tree(centres: Array, nearest: IntArray, prices: Array) -> IntArray:
    """Prim's method over all edges, each less the prices at its ends."""
    count, far = nearest.shape
    tree, costs = np.zeros((count, 2), np.int64), np.full(count, np.inf)
    for i in range(count):
        tree[i, 0] = i
    dearest, slot_of = np.full(count, -np.inf), np.full(count, far)
    for i in range(count):
        for slot in range(far + 1):
            dearest[i] = max(dearest[i], prices[i, slot])
    for joined in range(1, count):
        new, best = tree[joined - 1, 0], joined
        for slot in range(far):
            slot_of[nearest[new, slot]] = slot
        for row in range(joined, count):
            other = tree[row, 0]
            cost = math.sqrt((centres[new, 0] - centres[other, 0]) ** 2 + (centres[new, 1] - centres[other, 1]) ** 2)
            cost -= prices[new, slot_of[other]]
            if cost - dearest[other] < costs[row]:
                slot = 0
                while slot < far and nearest[other, slot] != new:
                    slot += 1
                if cost - prices[other, slot] < costs[row]:
                    costs[row], tree[row, 1] = cost - prices[other, slot], new
            if costs[row] < costs[best]:
                best = row
        for slot in range(far):
            slot_of[nearest[new, slot]] = far
        costs[joined], costs[best] = costs[best], costs[joined]
        for end in range(2):
            tree[joined, end], tree[best, end] = tree[best, end], tree[joined, end]
    return tree[1:]
