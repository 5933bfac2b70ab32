"""Cheap proofs that no plan exists."""

from fedflight._core.errors import Infeasible
from fedflight._flying_server.problem import Problem


def refute(problem: Problem) -> None:
    if problem.min_participants > problem.devices:
        raise Infeasible(
            f"every round needs {problem.min_participants} participants, and there are {problem.devices} devices",
            [f"learning.min_participants = {problem.devices}"],
        )
