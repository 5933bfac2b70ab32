"""A lower bound for a method that proves none of its own."""

from contextlib import suppress

from fedflight._core.errors import NoPlanFound
from fedflight._core.search import Search
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.link_clock.solver.planner import Planner


def certify(problem: Problem, search: Search) -> None:
    """Tight bounds need the prices of a good plan, so this runs the search of `fast` and keeps its plans to itself."""
    with suppress(NoPlanFound):
        Planner(problem, search, offer=None).run()
