"""A lower bound on the length of a path that may stop only a few times, and must have a stop in every disc."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array
from fedflight._numerics.compiled import Records, records
from fedflight._numerics.touring.chain import SCRATCH, Chain, dual_value, solve_chain
from fedflight._numerics.touring.geometry import Frame

_TOLERANCE = 1e-6

# The discs that each stop lies in, in the order of flight.
Stops = tuple[tuple[int, ...], ...]


class Surcharges(NamedTuple):
    """What the legs of a path with all its stops cost beyond their length, by heading.

    `legs_m` has the shortest leg that may be, at many even headings, and a longer one costs no less.
    """

    legs_m: Array
    extra_m: Array


class FewStops:
    """Branch and bound. A node orders some stops, each in some discs, and its shortest path is a cone program.

    The disc that this path's stops miss most either joins one of them, or starts a new stop anywhere in the order.
    """

    def __init__(
        self,
        ends_m: Array,
        centres_m: Array,
        radii_m: Array,
        most_stops: int,
        stretch: Array,
        surcharges: Surcharges | None = None,
    ) -> None:
        self._frame = frame = Frame(np.vstack([ends_m, centres_m]), stretch)
        self._discs = np.vstack([frame.discs(centres_m, radii_m), *map(frame.place, ends_m)])
        self._start, self._end, self._most_stops = len(radii_m), len(radii_m) + 1, most_stops
        self._surcharges = surcharges
        room = len(self._discs)
        self._members, self._owners = np.zeros((2, room), np.int64)
        self._scratch = records(SCRATCH, room)

    def least_length_m(self, enough_m: float, most_nodes: int) -> float:
        """It need not rise above `enough_m`, which it reaches if no such path exists."""
        cutoff, solved = enough_m / self._frame.unit_length_m, 0
        heap: list[tuple[float, int, Stops, Array]] = [(0.0, 0, (), self._discs[:0, :2])]
        while heap and solved < most_nodes:
            bound, _, stops, points = heap[0]
            discs = self._discs[: self._start]
            away = np.hypot(*(discs[:, None, :2] - points).T).min(axis=0, initial=np.inf) - discs[:, 2]
            away[[disc for stop in stops for disc in stop]] = 0
            if away.max() <= _TOLERANCE:
                break
            heapq.heappop(heap)
            for child in self._children(stops, int(away.argmax())):
                solved += 1
                child_bound, child_points = self._solve(child, cutoff)
                if child_bound < cutoff:
                    heapq.heappush(heap, (max(bound, child_bound), solved, child, child_points))
        return min(heap[0][0], cutoff) * self._frame.unit_length_m if heap else enough_m

    def _children(self, stops: Stops, missed: int) -> Iterator[Stops]:
        x, y, radius = self._discs[missed].tolist()
        for index, stop in enumerate(stops):
            others = self._discs[list(stop)].tolist()
            if all(math.hypot(ox - x, oy - y) <= radius + other + _TOLERANCE for ox, oy, other in others):
                yield (*stops[:index], (*stop, missed), *stops[index + 1 :])
        if len(stops) < self._most_stops:
            yield from ((*stops[:index], (missed,), *stops[index:]) for index in range(len(stops) + 1))

    def _solve(self, stops: Stops, cutoff: float) -> tuple[float, Array]:
        members = [self._start, *(stop[0] for stop in stops), self._end]
        count, owners = len(members), [index for index, stop in enumerate(stops, 1) for _ in stop[1:]]
        points, total = self._discs[members, :2], count + len(owners)
        self._members[:total] = [*members, *(disc for stop in stops for disc in stop[1:])]
        self._owners[count:total] = owners
        chain = Chain(self._members, self._owners, points, self._scratch)
        bound, _ = solve_chain(self._discs, self._frame.aspect, chain, count, total, _TOLERANCE, cutoff)
        if self._surcharges and len(stops) == self._most_stops and bound < cutoff:
            dual = dual_value(count, total, self._frame.aspect, points, self._scratch)
            bound = max(bound, dual + self._least_surcharge(self._surcharges, self._scratch[: count - 1]))
        return bound, points[1:-1]

    def _least_surcharge(self, surcharges: Surcharges, duals: Records) -> float:
        """The dual bound counts a leg d as u . d. So a leg that turns from u to a cheaper heading pays |d| - u . d."""
        frame = self._frame
        legs = (frame.points(surcharges.legs_m) - frame.points(np.zeros(2))) * [frame.aspect, 1]
        turning = np.hypot(*legs.T) - np.outer(duals["ux"], legs[:, 0]) - np.outer(duals["uy"], legs[:, 1])
        costs = turning + surcharges.extra_m / frame.unit_length_m
        # Between two headings, the cost dips by less than it moves from one to the next.
        return float(np.sum(costs.min(axis=1) - np.abs(np.diff(costs)).max(axis=1)))
