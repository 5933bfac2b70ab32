"""The link clock's methods and proofs. Its scenarios have no options."""

from functools import partial

from fedflight._core.errors import NoPlanFound
from fedflight._core.search import Offer, Search
from fedflight._fleet.link_clock.bounds import certify
from fedflight._fleet.link_clock.infeasibility import refute
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.link_clock.solver.planner import Planner
from fedflight._plans.kind import Solver, Solvers


def _fast(problem: Problem, search: Search) -> Offer:
    """Closed forms for paths and the base, prices for powers and clocks, and turns on the targets."""
    search.stop_reason = Planner(problem, search, search.offer).run()
    if search.best is None:
        raise NoPlanFound("No plan was found: uavs.energy_budget or radio.min_sinr leaves no room for rounding.")
    return search.best


def _of_the_paper(name: str, problem: Problem, search: Search) -> Offer:
    from fedflight._fleet.link_clock.methods.algorithm1.schemes import run_scheme  # CVXPY is slow to import.

    return run_scheme(name, problem.scenario, search)


SOLVERS = Solvers(
    refute=refute,
    bound=Solver(certify),
    methods={
        "fast": Solver(_fast),
        **{name: Solver(partial(_of_the_paper, name)) for name in ("t-opt", "uav-ss-pc", "uav-t-ra", "bs-ra")},
    },
)
