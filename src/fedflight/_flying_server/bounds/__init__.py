"""Lower bounds on a flying server's energy, in the order of their cost. docs/flying-server-bounds.md proves each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._core.remedies import Obstacle, Refuted
from fedflight._core.search import Search
from fedflight._flying_server.bounds.length import LengthProof
from fedflight._flying_server.bounds.tube import flight_and_radio_j
from fedflight._flying_server.infeasibility.flight import Needs, short_endurance
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.relaxation import (
    FlightCost,
    fixed_j,
    least_busy_s,
    least_radio_j,
    lightest_by_lap,
    total_compute_s,
)
from fedflight._numerics.touring import SLICE_WORK, TourSearch

_MOST_SLICES = 48
_SHORTENING_SLICES = 6
_SHARPENING_SLICES = 8
# The search gives up once doubling its work has closed less than this share of the gap that is left.
_LEAST_PROGRESS = 0.04
_NEARLY_STRAIGHT = 1e-4


@dataclass(frozen=True, eq=False)
class Route:
    """A path from the start to the end that turns at `points_m[i]` for `devices[i]`, or for a hub if that is -1."""

    devices: IntArray
    points_m: Array
    length_m: float


class Prover:
    """Proves bounds to `search`, and shares the routes that it finds on the way.

    `start` and `advance` raise Infeasible once a bound passes the mission's time or the battery.
    """

    def __init__(self, problem: Problem, search: Search) -> None:
        self._problem, self._search = problem, search
        self._cost = FlightCost(problem)
        self._length = LengthProof(problem, self._cost.stretch)
        self._busy_s = float(total_compute_s(problem).max())
        self._fixed_j, self._radio_j = fixed_j(problem), least_radio_j(problem)
        self._slices = self._further_work()

    def start(self) -> None:
        """The quick bounds."""
        self._length.advance(SLICE_WORK // 10)
        if self._computing_may_matter:
            self._busy_s = least_busy_s(self._problem)
        self._publish()
        if self._length_m <= self._cost.direct_m * (1 + _NEARLY_STRAIGHT) + 1e-3:
            self._search.prove(self._fixed_j + flight_and_radio_j(self._problem, self._cost, self._busy_s), "tube")

    def advance(self) -> bool:
        """One more slice of work, unless more would gain too little."""
        return next(self._slices, False)

    @property
    def route(self) -> Route:
        """The best route of one lap so far, which ignores no-fly zones.

        Once the shortest is proved, it meets each disc where enough others are in reach.
        Until then, it merely meets each disc.
        """
        tour = self._length.whole.tour
        if tour is None or (tour.corners >= self._problem.devices).any():
            tour = self._tours.tour
        return Route(tour.corners, tour.points_m, tour.length_m)

    @cached_property
    def _tours(self) -> TourSearch:
        problem = self._problem
        radii_m = np.maximum(problem.uplink_reach_m(problem.min_participants, lightest_by_lap(problem).max()), 0)
        return TourSearch(
            problem.start_m,
            problem.end_m,
            problem.positions_m,
            radii_m,
            stretch=self._cost.stretch,
            seed=self._search.seed,
        )

    @property
    def _length_m(self) -> float:
        return max(self._length.lower_bound_m, self._cost.direct_m)

    @property
    def _computing_may_matter(self) -> bool:
        most_s = float(total_compute_s(self._problem).sum()) / self._problem.min_participants
        return self._cost.least_j(self._length_m, most_s) > self._cost.least_j(self._length_m, self._busy_s)

    def _further_work(self) -> Iterator[bool]:
        bounds_j = []
        for done in range(_MOST_SLICES):
            bounds_j.append(self._search.lower_bound)
            if self._length.is_finished or (done >= 6 and self._is_stalled(bounds_j[done] - bounds_j[done // 2])):
                return
            self._length.advance(SLICE_WORK)
            if done < _SHORTENING_SLICES and self._length.whole.tour is None:
                self._tours.shorten()
            self._publish()
            yield True

    def _is_stalled(self, gained_j: float) -> bool:
        return self._search.best is not None and gained_j < _LEAST_PROGRESS * (
            self._search.objective - self._search.lower_bound
        )

    def _publish(self) -> None:
        cost, length_m = self._cost, self._length_m
        if obstacle := short_endurance(self._problem, Needs(cost, length_m, self._busy_s)):
            raise Refuted(self._sharpened() or obstacle)
        moving_j = cost.least_j(length_m, self._busy_s)
        name = "time" if moving_j > cost.least_j(length_m, 0.0) * (1 + 1e-9) else "tour"
        self._search.prove(self._fixed_j + moving_j + self._radio_j, name)

    def _sharpened(self) -> Obstacle | None:
        """The same obstacle with a truer figure of what is needed, unless the caller has no use for tight bounds."""
        for _ in range(_SHARPENING_SLICES):
            if self._search.gap < 1 and not self._search.out_of_time:
                self._length.advance(SLICE_WORK)
        return short_endurance(self._problem, Needs(self._cost, self._length_m, least_busy_s(self._problem)))


def certify(problem: Problem, search: Search) -> None:
    """Prove bounds until the gap is reached or the work is spent. Raises Infeasible if they pass a limit."""
    prover = Prover(problem, search)
    prover.start()
    while not search.finished and prover.advance():
        pass
