"""A lower bound on a tour's length that rises with each slice of work, and on short tours meets the shortest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._numerics.touring import branching
from fedflight._numerics.touring.chain import path_length
from fedflight._numerics.touring.frame import Frame, Tour
from fedflight._numerics.touring.walls import wall_discs
from fedflight._numerics.touring.wide import WideBounds

SLICE_WORK = 2_000_000
_MOST_NODES = 6_000_000
# Branch and bound is given up if it is still this far under the bounds for large tours, once those are done.
_HOPELESS_SHARE = 0.85


@dataclass(frozen=True, eq=False)
class Demand:
    """Discs that a path must each meet, at a point that `depth` of them share. For a hub, one such point is enough."""

    centres_m: Array
    radii_m: Array
    depth: int = 1
    is_hub: bool = False


class TourProof:
    """Bounds the paths that meet all `demands` and cross none of `walls_m`, which has shape (wall, 2, 2).

    A start or an end that is None may be anywhere. `tour` is the shortest path once that is known, though it may
    still clip a wall. Its corners count the demands' discs in a row, and are -1 for a hub or the end of a wall.
    """

    def __init__(
        self,
        start_m: Array | None,
        end_m: Array | None,
        demands: Sequence[Demand],
        stretch: Array | None = None,
        walls_m: Array | None = None,
    ) -> None:
        wall_ends_m = np.zeros((0, 2)) if walls_m is None else walls_m.reshape(-1, 2)
        ends_m = [place_m for place_m in (start_m, end_m) if place_m is not None]
        self._frame = frame = Frame(np.vstack([*ends_m, wall_ends_m, *(d.centres_m for d in demands)]), stretch)
        self._families, self._family_of = _families(demands)
        self._walls = frame.points(wall_ends_m).reshape(-1, 4)
        listed = [frame.discs(demand.centres_m, demand.radii_m) for demand in demands]
        hubs = [frame.place(None) for demand in demands if demand.is_hub]
        self._listed = sum(map(len, listed))
        self._discs = np.vstack([*listed, *hubs, wall_discs(self._walls), frame.place(start_m), frame.place(end_m)])
        needed = np.vstack([discs for discs, demand in zip(listed, demands, strict=True) if not demand.is_hub])
        self._wide = WideBounds(needed, self._discs[-2:], frame.aspect)
        self._tree, self._keys, self._heap = np.zeros((1, 3), np.int32), np.zeros(1), np.zeros(1, np.int32)
        self._counters = np.array([1, 1, 0])
        self._cutoff, self._work_done = math.inf, 0
        self.is_finished = False
        self.tour: Tour | None = None

    @property
    def lower_bound_m(self) -> float:
        """Infinite if no path meets the demands."""
        return max(self._least_open, self._wide.value) * self._frame.unit_length_m

    def advance(self, enough_m: float = math.inf, work: int = SLICE_WORK) -> None:
        """Search on. The bound need never rise above `enough_m`, which saves time and memory."""
        if self.is_finished:
            return
        self._cutoff = min(self._cutoff, enough_m / self._frame.unit_length_m)
        self._branch(work)
        self._work_done += work
        if not self.is_finished and self._work_done >= SLICE_WORK and not self._wide.advance():
            self.is_finished = self._least_open < _HOPELESS_SHARE * self._wide.value

    @property
    def _least_open(self) -> float:
        return float(min(self._keys[0] if self._counters[branching.OPEN] else math.inf, self._cutoff))

    def _branch(self, work: int) -> None:
        members, points = np.zeros(branching.MOST_MEMBERS, np.int64), np.zeros((branching.MOST_MEMBERS, 2))
        while True:
            state = branching.branch(
                *(self._discs, self._families, self._family_of, self._walls, self._frame.aspect),
                *(self._tree, self._keys, self._heap, self._counters, members, points, work, self._cutoff),
            )
            if state != branching.FULL or len(self._tree) >= _MOST_NODES:
                break
            self._grow()
        self.is_finished = state != branching.PAUSED
        if state == branching.SOLVED:
            count = int(self._counters[branching.CORNERS])
            corners = members[1 : count - 1]
            self.tour = Tour(
                np.where(corners < self._listed, corners, -1),
                self._frame.points_m(points[1 : count - 1]),
                path_length(points, count, self._frame.aspect) * self._frame.unit_length_m,
                self.lower_bound_m,
            )

    def _grow(self) -> None:
        more = min(3 * len(self._tree) + 4 * len(self._discs) + 20_000, _MOST_NODES - len(self._tree))
        self._tree = np.pad(self._tree, ((0, more), (0, 0)))
        self._keys, self._heap = np.pad(self._keys, (0, more)), np.pad(self._heap, (0, more))


def _families(demands: Sequence[Demand]) -> tuple[IntArray, IntArray]:
    """The table of families, and each disc's row in it. The hubs' own discs follow all the others."""
    sizes = [len(demand.radii_m) for demand in demands]
    stops, hubs = np.cumsum(sizes), np.flatnonzero([demand.is_hub for demand in demands])
    families = np.column_stack([stops - sizes, stops, [demand.depth for demand in demands], np.full(len(sizes), -1)])
    families[hubs, 3] = stops[-1] + np.arange(len(hubs))
    return families, np.append(np.repeat(np.arange(len(sizes)), sizes), hubs)
