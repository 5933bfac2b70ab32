"""Lower bounds on a flying server's energy. docs/flying-server-bounds.md proves each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._core.search import Search
from fedflight._flying_server.problem import Problem
from fedflight._numerics.touring import shortest_tour


@dataclass(frozen=True, eq=False)
class Route:
    """A path from the start to the end that turns at `points_m[i]` for `devices[i]`, or for a hub if that is -1."""

    devices: IntArray
    points_m: Array
    length_m: float


class Prover:
    """Proves bounds to `search`, a slice of work at a time, and shares the routes that it finds on the way."""

    def __init__(self, problem: Problem, search: Search[Any]) -> None:
        self._problem, self._search = problem, search

    def start(self) -> None:
        """The quick bounds."""
        problem = self._problem
        hover_j = problem.rounds * problem.radio.upload_time_s * problem.flight.hover_power_w
        self._search.prove(hover_j + problem.charged_idle_j + problem.vertical_j, "floor")

    def advance(self) -> bool:
        """One more slice of work. False once more would gain nothing."""
        return False

    def routes(self) -> list[Route]:
        """The best routes so far, shortest first. They ignore no-fly zones."""
        problem = self._problem
        radii_m = np.maximum(problem.uplink_reach_m(problem.min_participants, problem.upload_bits.min()), 0)
        tour = shortest_tour(problem.start_m, problem.end_m, problem.positions_m, radii_m)
        return [Route(tour.corners, tour.points_m, tour.length_m)]


def certify(problem: Problem, search: Search[Any]) -> None:
    prover = Prover(problem, search)
    prover.start()
    while not search.finished and prover.advance():
        pass
