"""Lower bounds on the mission time."""

from typing import Any

from fedflight._core.search import Search
from fedflight._fleet.mission_clock.problem import Problem


def certify(problem: Problem, search: Search[Any]) -> None:
    slowest_s = (problem.least_sensing_s + problem.least_training_s).max(axis=1)
    search.prove(float(slowest_s.sum() + problem.rounds * problem.least_base_s), "round by round")
