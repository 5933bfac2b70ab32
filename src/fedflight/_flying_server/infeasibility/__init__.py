"""Proofs that no plan exists, with their remedies. docs/flying-server-bounds.md gives each argument.

Those that need a tour, on the mission's time and the battery, are raised by the bounds.
"""

from functools import partial

from fedflight._core.errors import Infeasible
from fedflight._flying_server.infeasibility import airspace, reach, schedule
from fedflight._flying_server.infeasibility.remedies import Obstacle, smallest_changes
from fedflight._flying_server.problem import Problem

# Each proof may assume that those before it found nothing.
_OBSTACLES = (airspace.WIND, reach.UPLINK, reach.BROADCAST, airspace.CLOSED, schedule.ACCURACY, schedule.ROUNDS)


def refute(problem: Problem) -> None:
    """Raises Infeasible if a cheap proof applies."""
    for number, obstacle in enumerate(_OBSTACLES, 1):
        if cause := obstacle.cause(problem):
            is_clear = partial(_is_clear, _OBSTACLES[:number])
            raise Infeasible(cause, smallest_changes(obstacle.dials(problem), is_clear))


def _is_clear(obstacles: tuple[Obstacle, ...], problem: Problem) -> bool:
    return not any(obstacle.cause(problem) for obstacle in obstacles)
