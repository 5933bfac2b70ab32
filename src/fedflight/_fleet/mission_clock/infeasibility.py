"""Cheap proofs that no plan exists."""

from fedflight._fleet.infeasibility import refute_too_few_targets
from fedflight._fleet.mission_clock.problem import Problem


def refute(problem: Problem) -> None:
    refute_too_few_targets(problem)
