"""A good tour at once, and better ones for more work."""

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._numerics.touring.annealing import anneal, insert_missed, repair, seed_moves
from fedflight._numerics.touring.chain import SCRATCH, path_length, solve_chain
from fedflight._numerics.touring.segments import describe_legs, meets_any

# A tour with more corners than this is annealed a window of neighbouring corners at a time.
_WHOLE_CORNERS = 80
_WINDOW_CORNERS = 40
_WINDOW_MOVES = 120
_FIRST_MOVES = 12
_SLICE_MOVES = 1500
# Temperatures, as shares of the mean leg, that the slices take in turn.
_WARMTHS = (0.1, 0.3, 0.05, 0.6)
_FINAL_TOLERANCE = 1e-9


class Shortener:
    """`discs` are in a `Frame`, and the last two are the start and the end. `order` and `points` include those."""

    def __init__(self, discs: Array, aspect: float, seed: int) -> None:
        self._discs, self._aspect, self._targets = discs, aspect, len(discs) - 2
        self._rng = np.random.default_rng(seed)
        self._no_mates = np.full(len(discs), -1)
        self._hints = np.zeros(len(discs), np.int64)
        self._visits = np.zeros(len(discs), np.int64)
        self._slices = 0
        self.order: IntArray
        self.points: Array
        self._build()

    @property
    def length(self) -> float:
        return path_length(self.points, len(self.points), self._aspect)

    def shorten(self) -> None:
        """One slice of work. Annealing rarely changes a short tour's overall shape, so most slices start afresh."""
        self._reseed()
        warmth = _WARMTHS[self._slices % len(_WARMTHS)]
        self._slices += 1
        before = self.length, self.order, self.points
        if len(self.order) <= _WHOLE_CORNERS:
            if self._slices % 3:
                self._build()
            self._anneal_whole(int(_SLICE_MOVES / (1 + self._targets / 2000)), warmth)
        else:
            for _ in range(_SLICE_MOVES // _WINDOW_MOVES):
                self._anneal_window(_WINDOW_MOVES, _WARMTHS[0])
        self._tighten()
        if before[0] < self.length:
            _, self.order, self.points = before

    def adopt(self, corners: IntArray) -> None:
        """Take up an order of corners that is known to be better."""
        self._reseed()
        order = np.concatenate([self.order[:1], corners, self.order[-1:]])
        points, scratch = self._discs[order, :2].copy(), np.empty(len(order), SCRATCH)
        count = len(order)
        solve_chain(self._discs, order, order, count, count, self._aspect, points, scratch, _FINAL_TOLERANCE, np.inf)
        self.order, self.points = order, points
        self._tighten()

    def _build(self) -> None:
        """Insert the discs that are missed by most first, and then anneal briefly."""
        self._reseed()
        order, points = _with_room(self._targets + np.arange(2), self._discs[-2:, :2], len(self._discs))
        count, legs, shuffled = 2, np.empty((len(order), 5)), self._rng.permutation(self._targets)
        describe_legs(points, 0, 1, legs)
        for threshold in np.geomspace(self._rng.uniform(0.05, 0.6), 2e-4, 12):
            count = insert_missed(
                self._discs, self._no_mates, self._aspect, order, points, count, shuffled, self._hints, legs, threshold
            )
        self.order, self.points = order[:count], points[:count]
        self._tighten(untangles=True)
        if len(self.order) <= _WHOLE_CORNERS:
            self._anneal_whole(5 * len(self.order), _WARMTHS[0])
        else:
            for _ in range(2 * len(self.order) // _WINDOW_CORNERS):
                self._anneal_window(_FIRST_MOVES, _WARMTHS[0] / 10)
        self._tighten()

    def _reseed(self) -> None:
        """The kernels share one generator, which other code may have used since the last slice."""
        seed_moves(int(self._rng.integers(2**32)))

    def _tighten(self, untangles: bool = False) -> None:
        order, points = _with_room(self.order, self.points, len(self._discs))
        count, _ = repair(
            *(self._discs, self._targets, self._no_mates, self._aspect),
            *(order, points, len(self.order), self._hints, _FINAL_TOLERANCE, np.inf, untangles),
        )
        self.order, self.points = order[:count], points[:count]

    def _anneal_whole(self, moves: int, warmth: float) -> None:
        order, points = _with_room(self.order, self.points, len(self._discs))
        temperature = warmth * self.length / len(self.order)
        count = anneal(
            self._discs, self._targets, self._no_mates, self._aspect, order, points, len(self.order), moves, temperature
        )
        self.order, self.points = order[:count], points[:count]

    def _anneal_window(self, moves: int, warmth: float) -> None:
        """Free the corners round the least visited one, and pin those next to them."""
        if len(self.order) <= _WINDOW_CORNERS + 2:
            return
        free = self._next_window()
        is_open = free[:-1] | free[1:]
        kept = np.append(is_open, True) | np.append(True, is_open)
        pins = np.flatnonzero(kept & ~free)
        targets = self._left_to(is_open, self.order[free], self.order[~free])
        discs = np.vstack([self._discs[targets], np.column_stack([self.points[pins], np.full(len(pins), 1e-10)])])
        local = np.searchsorted(targets, self.order)
        local[pins] = len(targets) + np.arange(len(pins))
        mates, leaves = np.full(len(discs), -1), pins[:-1][~is_open[pins[:-1]]]
        mates[local[leaves]], mates[local[leaves] + 1] = local[leaves] + 1, local[leaves]
        order, points = _with_room(local[kept], self.points[kept], len(discs))
        temperature = warmth * float(np.hypot(*np.diff(self.points, axis=0)[is_open].T).mean())
        count = anneal(discs, len(targets), mates, self._aspect, order, points, int(kept.sum()), moves, temperature)
        self._splice(order[:count], points[:count], targets, pins, mates)

    def _next_window(self) -> BoolArray:
        corners = self.order[1:-1]
        centre = self.points[1 + np.argmin(self._visits[corners] + self._rng.random(len(corners)))]
        apart = ((self.points[1:-1] - centre) ** 2).sum(axis=1)
        nearest = np.argpartition(apart, (_WINDOW_CORNERS // 2, _WINDOW_CORNERS))[:_WINDOW_CORNERS]
        self._visits[corners[nearest[: _WINDOW_CORNERS // 2]]] += 1
        free = np.zeros(len(self.order), bool)
        free[nearest + 1] = True
        return free

    def _left_to(self, is_open: BoolArray, freed: IntArray, held: IntArray) -> IntArray:
        """The discs that only the open legs meet, in rising order."""
        legs = np.empty((len(is_open), 5))
        describe_legs(self.points, 0, len(legs), legs)
        met = meets_any(self._discs, legs[is_open], 1e-9)
        met[held] = False
        met[met] = ~meets_any(self._discs[met], legs[~is_open], 0.0)
        met[freed] = True
        return np.flatnonzero(met)

    def _splice(self, order: IntArray, points: Array, targets: IntArray, pins: IntArray, mates: IntArray) -> None:
        """Take over a window's tour, with the stretches between mated pins put back."""
        rows, pinned = [], (order - len(targets)).tolist()
        for place, pin in enumerate(pinned):
            if pin < 0:
                rows.append(np.array([len(self.order) + place]))
            elif place and mates[order[place]] == order[place - 1]:
                before = pins[pinned[place - 1]]
                step = np.sign(pins[pin] - before)
                rows.append(np.arange(before + step, pins[pin] + step, step))
            else:
                rows.append(pins[pin : pin + 1])
        chosen = np.concatenate(rows)
        self.order = np.append(self.order, targets[np.minimum(order, len(targets) - 1)])[chosen]
        self.points = np.vstack([self.points, points])[chosen]


def _with_room(order: IntArray, points: Array, discs: int) -> tuple[IntArray, Array]:
    """Copies that every disc could be inserted into."""
    return np.append(order, np.zeros(discs, np.int64)), np.vstack([points, np.zeros((discs, 2))])
