"""The link clock's methods and proofs. Its scenarios have no options."""

from contextlib import suppress
from functools import partial

from fedflight._core.errors import NoPlanFound
from fedflight._core.search import Offer, Search
from fedflight._fleet.link_clock.infeasibility import refute
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.link_clock.solver.planner import Planner
from fedflight._plans.kind import Solver, Solvers


def _fast(problem: Problem, search: Search) -> Offer:
    """Closed forms for paths and the base, time penalties for powers and clocks, and turns on the targets."""
    search.stop_reason = Planner(problem, search, search.offer).run()
    if search.best is None:
        raise NoPlanFound("No plan was found: uavs.energy_budget or radio.min_sinr leaves no room for rounding.")
    return search.best


def _certify(problem: Problem, search: Search) -> None:
    """A bound for a method that proves none. Its multipliers need a good plan, so this runs `fast` in silence."""
    with suppress(NoPlanFound):
        Planner(problem, search, offer=None).run()


def _of_the_paper(name: str, problem: Problem, search: Search) -> Offer:
    from fedflight._fleet.link_clock.methods.algorithm1 import run_scheme  # CVXPY is slow to import.

    return run_scheme(name, problem.scenario, search)


SOLVERS = Solvers(
    refute=refute,
    bound=Solver(_certify),
    methods={
        "fast": Solver(_fast),
        **{name: Solver(partial(_of_the_paper, name)) for name in ("t-opt", "uav-ss-pc", "uav-t-ra", "bs-ra")},
    },
)
