"""Tours through plain discs, between a given start and end: a good one at once, and better ones for more work."""

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._numerics.touring.annealing import PARAMETERS, Instance, Path, anneal, insert_missed, repair, seed_moves
from fedflight._numerics.touring.branching import SLICE_WORK, Demand, TourProof
from fedflight._numerics.touring.chain import SCRATCH, Chain, path_length, solve_chain
from fedflight._numerics.touring.geometry import LEG, Frame, Tour, describe_legs, meets_any

_CLOSED_GAP = 1e-6


class TourSearch:
    """A first tour at once. `shorten` and `prove` each do one more slice of work, on the tour or on its bound."""

    def __init__(
        self,
        start_m: Array,
        end_m: Array,
        centres_m: Array,
        radii_m: Array,
        *,
        stretch: Array | None = None,
        seed: int = 0,
    ) -> None:
        self._frame = frame = Frame(np.vstack([start_m, end_m, centres_m]), stretch)
        discs = np.vstack([frame.discs(centres_m, radii_m), frame.place(start_m), frame.place(end_m)])
        self._annealer = _Annealer(discs, frame.aspect, seed)
        self._proof = TourProof(start_m, end_m, [Demand(centres_m, radii_m)], stretch)

    @property
    def tour(self) -> Tour:
        found, frame = self._annealer, self._frame
        length_m = found.length * frame.unit_length_m
        bound_m = min(self._proof.lower_bound_m, length_m)
        return Tour(found.order[1:-1], frame.points_m(found.points[1:-1]), length_m, bound_m)

    @property
    def is_closed(self) -> bool:
        """Whether the tour is proved to be the shortest."""
        tour = self.tour
        return tour.lower_bound_m >= tour.length_m * (1 - _CLOSED_GAP)

    def shorten(self) -> None:
        self._annealer.shorten()

    def prove(self, work: int = SLICE_WORK) -> None:
        if self._proof.is_finished:
            return
        self._proof.advance(self.tour.length_m * (1 - _CLOSED_GAP / 2), work)
        if self._proof.tour is not None:
            self._annealer.adopt(self._proof.tour.corners)


def shortest_tour(start_m: Array, end_m: Array, centres_m: Array, radii_m: Array, *, seed: int = 0) -> Tour:
    """A good tour at once, which is the shortest if a brief branch and bound closes."""
    search = TourSearch(start_m, end_m, centres_m, radii_m, seed=seed)
    search.prove(SLICE_WORK // 50)
    return search.tour


class _Annealer:
    """The best tour so far, ends included. `discs` are in a `Frame`, and the last two are the start and the end."""

    order: IntArray
    points: Array

    def __init__(self, discs: Array, aspect: float, seed: int) -> None:
        self._discs, self._aspect, self._targets = discs, aspect, len(discs) - 2
        self._rng = np.random.default_rng(seed)
        self._instance = Instance(discs, self._targets, np.full(len(discs), -1), aspect)
        self._hints = np.zeros(len(discs), np.int64)
        self._visits = np.zeros(len(discs), np.int64)
        self._slices = 0
        self._build()

    @property
    def length(self) -> float:
        return path_length(self.points, len(self.points), self._aspect)

    def shorten(self) -> None:
        """One slice of work. Annealing rarely changes a short tour's overall shape, so most slices start afresh."""
        self._reseed()
        heat = PARAMETERS.temperatures[self._slices % len(PARAMETERS.temperatures)]
        self._slices += 1
        before = self.length, self.order, self.points
        if len(self.order) <= PARAMETERS.whole_corners:
            if self._slices % 3:
                self._build()
            self._anneal_whole(int(PARAMETERS.slice_moves / (1 + self._targets / 2000)), heat)
        else:
            for _ in range(PARAMETERS.slice_moves // PARAMETERS.window_moves):
                self._anneal_window(PARAMETERS.window_moves, PARAMETERS.temperatures[0])
        self._tighten()
        if before[0] < self.length:
            _, self.order, self.points = before

    def adopt(self, corners: IntArray) -> None:
        """Take up an order of corners that is known to be better."""
        self._reseed()
        self.order = np.concatenate([self.order[:1], corners, self.order[-1:]])
        self.points, count = self._discs[self.order, :2].copy(), len(self.order)
        chain = Chain(self.order, self.order, self.points, np.empty(count, SCRATCH))
        solve_chain(self._discs, self._aspect, chain, count, count, PARAMETERS.final_tolerance, np.inf)
        self._tighten()

    def _build(self) -> None:
        """Insert the discs that are missed by most first, and then anneal briefly."""
        self._reseed()
        path = _with_room(self._targets + np.arange(2), self._discs[-2:, :2], len(self._discs))
        count, legs, shuffled = 2, np.empty(len(path.order), LEG), self._rng.permutation(self._targets)
        describe_legs(path.points, 0, 1, legs)
        for threshold in np.geomspace(self._rng.uniform(0.05, 0.6), 2e-4, 12):
            count = insert_missed(self._instance, path, count, shuffled, self._hints, legs, threshold)
        self.order, self.points = path.order[:count], path.points[:count]
        self._tighten(untangles=True)
        if len(self.order) <= PARAMETERS.whole_corners:
            self._anneal_whole(5 * len(self.order), PARAMETERS.temperatures[0])
        else:
            for _ in range(2 * len(self.order) // PARAMETERS.window_corners):
                self._anneal_window(PARAMETERS.first_window_moves, PARAMETERS.temperatures[0] / 10)
        self._tighten()

    def _reseed(self) -> None:
        """The kernels share one generator, which other code may have used since the last slice."""
        seed_moves(int(self._rng.integers(2**32)))

    def _tighten(self, untangles: bool = False) -> None:
        path, tolerance = _with_room(self.order, self.points, len(self._discs)), PARAMETERS.final_tolerance
        count, _ = repair(self._instance, path, len(self.order), self._hints, tolerance, np.inf, untangles)
        self.order, self.points = path.order[:count], path.points[:count]

    def _anneal_whole(self, moves: int, heat: float) -> None:
        path = _with_room(self.order, self.points, len(self._discs))
        count = anneal(self._instance, path, len(self.order), moves, heat * self.length / len(self.order))
        self.order, self.points = path.order[:count], path.points[:count]

    def _anneal_window(self, moves: int, heat: float) -> None:
        """Free the corners round the least visited one, and pin those next to them."""
        if len(self.order) <= PARAMETERS.window_corners + 2:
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
        path = _with_room(local[kept], self.points[kept], len(discs))
        temperature = heat * float(np.hypot(*np.diff(self.points, axis=0)[is_open].T).mean())
        count = anneal(Instance(discs, len(targets), mates, self._aspect), path, int(kept.sum()), moves, temperature)
        self._splice(path.order[:count], path.points[:count], targets, pins, mates)

    def _next_window(self) -> BoolArray:
        corners, size = self.order[1:-1], PARAMETERS.window_corners
        centre = self.points[1 + np.argmin(self._visits[corners] + self._rng.random(len(corners)))]
        apart = ((self.points[1:-1] - centre) ** 2).sum(axis=1)
        nearest = np.argpartition(apart, (size // 2, size))[:size]
        self._visits[corners[nearest[: size // 2]]] += 1
        free = np.zeros(len(self.order), bool)
        free[nearest + 1] = True
        return free

    def _left_to(self, is_open: BoolArray, freed: IntArray, held: IntArray) -> IntArray:
        """The discs that only the open legs meet, in rising order."""
        legs = np.empty(len(is_open), LEG)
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


def _with_room(order: IntArray, points: Array, discs: int) -> Path:
    """Copies that every disc could be inserted into."""
    return Path(np.append(order, np.zeros(discs, np.int64)), np.vstack([points, np.zeros((discs, 2))]))
