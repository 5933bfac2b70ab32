"""A lower bound on a tour's length that rises with each slice of work, and at last meets the shortest tour."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedflight._core.arrays import Array
from fedflight._numerics.touring import branching
from fedflight._numerics.touring.chain import path_length
from fedflight._numerics.touring.frame import Frame, Tour

SLICE_WORK = 2_000_000
_MOST_NODES = 6_000_000


@dataclass(frozen=True, eq=False)
class Demand:
    """Discs that a path must each meet, at a point that `depth` of them share. For a hub, one such point is enough."""

    centres_m: Array
    radii_m: Array
    depth: int = 1
    is_hub: bool = False


class TourProof:
    """Branch and bound on the paths that meet all `demands`. A start or an end that is None may be anywhere.

    `tour` is the shortest path once that is known. Its corners count the demands' discs in a row, and are -1 for a hub.
    """

    def __init__(
        self, start_m: Array | None, end_m: Array | None, demands: Sequence[Demand], stretch: Array | None = None
    ) -> None:
        ends_m = [place_m for place_m in (start_m, end_m) if place_m is not None]
        self._frame = frame = Frame(np.vstack([*ends_m, *(demand.centres_m for demand in demands)]), stretch)
        sizes = [len(demand.radii_m) for demand in demands]
        hubs = [row for row, demand in enumerate(demands) if demand.is_hub]
        self._listed = sum(sizes)
        self._discs = np.vstack(
            [frame.discs(demand.centres_m, demand.radii_m) for demand in demands]
            + [frame.place(place_m) for place_m in (*[None] * len(hubs), start_m, end_m)]
        )
        stops = np.cumsum(sizes)
        self._families = np.column_stack([stops - sizes, stops, [d.depth for d in demands], np.full(len(sizes), -1)])
        self._families[hubs, 3] = self._listed + np.arange(len(hubs))
        self._family_of = np.append(np.repeat(np.arange(len(sizes)), sizes), np.array(hubs, np.int64))
        self._tree, self._keys, self._heap = np.zeros((1, 3), np.int32), np.zeros(1), np.zeros(1, np.int32)
        self._counters = np.array([1, 1, 0])
        self._cutoff = math.inf
        self._grow()
        self.is_finished = False
        self.tour: Tour | None = None

    @property
    def lower_bound_m(self) -> float:
        """Infinite if no path meets the demands."""
        least_open = self._keys[0] if self._counters[branching.OPEN] else math.inf
        return float(min(least_open, self._cutoff)) * self._frame.unit_length_m

    def advance(self, enough_m: float = math.inf, work: int = SLICE_WORK) -> None:
        """Search on. The bound need never rise above `enough_m`, which saves time and memory."""
        if self.is_finished:
            return
        self._cutoff = min(self._cutoff, enough_m / self._frame.unit_length_m)
        members, points = np.zeros(branching.MOST_MEMBERS + 1, np.int64), np.zeros((branching.MOST_MEMBERS + 1, 2))
        reversible = bool((self._discs[-1] == self._discs[-2]).all())
        while True:
            state = branching.branch(
                *(self._discs, self._families, self._family_of, self._frame.aspect, reversible),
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
