"""Tours through plain discs, between a given start and end."""

import numpy as np

from fedflight._core.arrays import Array
from fedflight._numerics.touring.chain import SCRATCH, path_length, solve_chain
from fedflight._numerics.touring.frame import Frame, Tour
from fedflight._numerics.touring.proof import SLICE_WORK, Demand, TourProof
from fedflight._numerics.touring.shortening import Shortener

_CLOSED_GAP = 1e-6
# Branch and bound does not close on tours with more corners than this.
_MOST_PROVED_CORNERS = 60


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
        self._frame, discs = _in_frame(start_m, end_m, centres_m, radii_m, stretch)
        self._shortener = Shortener(discs, self._frame.aspect, seed)
        self._proof = TourProof(start_m, end_m, [Demand(centres_m, radii_m)], stretch)

    @property
    def tour(self) -> Tour:
        found, frame = self._shortener, self._frame
        length_m = found.length * frame.unit_length_m
        bound_m = min(self._proof.lower_bound_m, length_m)
        return Tour(found.order[1:-1], frame.points_m(found.points[1:-1]), length_m, bound_m)

    @property
    def is_closed(self) -> bool:
        """Whether the tour is proved to be the shortest."""
        tour = self.tour
        return tour.lower_bound_m >= tour.length_m * (1 - _CLOSED_GAP)

    def shorten(self) -> None:
        self._shortener.shorten()

    def prove(self, work: int = SLICE_WORK) -> None:
        if self._proof.is_finished:
            return
        self._proof.advance(self.tour.length_m * (1 - _CLOSED_GAP / 2), work)
        if self._proof.tour is not None:
            self._shortener.adopt(self._proof.tour.corners)


def shortest_tour(
    start_m: Array,
    end_m: Array,
    centres_m: Array,
    radii_m: Array,
    *,
    stretch: Array | None = None,
    seed: int = 0,
    work: int = 0,
) -> Tour:
    """The best tour after at most `work` slices of search."""
    search = TourSearch(start_m, end_m, centres_m, radii_m, stretch=stretch, seed=seed)
    search.prove(SLICE_WORK // 50)
    for _ in range(work):
        if search.is_closed:
            break
        search.shorten()
        if len(search.tour.corners) <= _MOST_PROVED_CORNERS:
            search.prove(SLICE_WORK // 4)
    return search.tour


def solve_order(start_m: Array, end_m: Array, centres_m: Array, radii_m: Array, stretch: Array | None = None) -> Tour:
    """The shortest path with a point in each disc, in the order given. The bound holds for that order alone."""
    frame, discs = _in_frame(start_m, end_m, centres_m, radii_m, stretch)
    count = len(discs)
    order = np.roll(np.append(np.delete(np.arange(count), -2), count - 2), 1)
    points, scratch = discs[order, :2].copy(), np.empty(count, SCRATCH)
    bound, _ = solve_chain(discs, order, order, count, count, frame.aspect, points, scratch, 1e-9 * count, np.inf)
    length = path_length(points, count, frame.aspect)
    return Tour(order[1:-1], frame.points_m(points[1:-1]), length * frame.unit_length_m, bound * frame.unit_length_m)


def _in_frame(
    start_m: Array, end_m: Array, centres_m: Array, radii_m: Array, stretch: Array | None
) -> tuple[Frame, Array]:
    frame = Frame(np.vstack([start_m, end_m, centres_m]), stretch)
    return frame, np.vstack([frame.discs(centres_m, radii_m), frame.place(start_m), frame.place(end_m)])
