"""A plan as the search holds it, and the decisions that follow from it."""

from typing import NamedTuple, Self

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._flying_server.evaluate import complete, compute_time_s
from fedflight._flying_server.methods.fast.speeds import best_airspeeds_mps
from fedflight._flying_server.methods.fast.tables import Tables
from fedflight._flying_server.plan import Decisions, Visits
from fedflight._flying_server.problem import Problem
from fedflight._physics.router import Router


class Candidate(NamedTuple):
    """Round n stops at `stops_m[n]` for the devices `members[n, :sizes[n]]`.

    A device trains on the least data that its visits allow, or on its `level_bits` if that is more.
    """

    stops_m: Array
    members: IntArray
    sizes: IntArray
    level_bits: Array

    @classmethod
    def of(cls, stops_m: Array, groups: list[IntArray], *, width: int, devices: int) -> Self:
        sizes = np.array([len(group) for group in groups], dtype=np.int64)
        candidate = cls(
            np.array(stops_m, order="C"), np.zeros((len(groups), width), np.int64), sizes, np.zeros(devices)
        )
        candidate.members[candidate.seated] = np.concatenate(groups)
        return candidate

    @property
    def seated(self) -> BoolArray:
        """Which entries of `members` count."""
        return np.arange(self.members.shape[1]) < self.sizes[:, None]

    @property
    def visits(self) -> Visits:
        return Visits(np.repeat(np.arange(len(self.sizes)), self.sizes), self.members[self.seated], self.sizes)

    @property
    def visit_counts(self) -> IntArray:
        return np.bincount(self.members[self.seated], minlength=len(self.level_bits))

    def copy(self) -> "Candidate":
        return Candidate(self.stops_m.copy(), self.members.copy(), self.sizes.copy(), self.level_bits.copy())

    def data_bits(self, problem: Problem) -> Array:
        wanted_bits = np.maximum(problem.min_data_bits / self.visit_counts, self.level_bits)
        return np.minimum(wanted_bits, problem.max_data_bits)

    def compute_s(self, problem: Problem) -> Array:
        """How long the slowest device computes during each leg, of which the last has none."""
        visits = self.visits
        return np.append(visits.max_by_round(compute_time_s(problem, visits, self.data_bits(problem))), 0.0)


def decisions_of(problem: Problem, tables: Tables, router: Router, candidate: Candidate) -> Decisions:
    visits = candidate.visits
    participants = visits.split(visits.device[np.lexsort((visits.device, visits.round))])
    airspeed_mps = corners_m = None
    if problem.airspeed_mps is None:
        points_m, indices = router.path_m(tables.waypoints_m(candidate.stops_m))
        points_m = np.vstack([problem.start_m, points_m, problem.end_m])
        airspeed_mps = best_airspeeds_mps(
            problem, points_m, np.append(0, indices[1:-1] + 1), candidate.compute_s(problem)
        )
    if len(tables.obstacles.walls):
        corners = router.corners_m(tables.waypoints_m(candidate.stops_m))
        if (tables.ends_m != [problem.start_m, problem.end_m]).any():
            corners[0] = np.vstack([tables.ends_m[0], corners[0]])
            corners[-1] = np.vstack([corners[-1], tables.ends_m[1]])
        corners_m = tuple(corners)
    return complete(problem, candidate.stops_m, participants, candidate.data_bits(problem), airspeed_mps, corners_m)
