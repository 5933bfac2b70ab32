"""The default method: closed forms for paths and the base, prices for powers and clocks, and turns on the targets."""

from fedflight._core.errors import NoPlanFound
from fedflight._core.search import Search
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.link_clock.solver.planner import Planner
from fedflight._fleet.scenario import FleetScenario


def solve(scenario: FleetScenario, search: Search[Decisions]) -> Decisions:
    search.stop_reason = Planner(Problem(scenario), search, search.offer).run()
    if search.best is None:
        raise NoPlanFound("No plan was found: uavs.energy_budget or radio.min_sinr leaves no room for rounding.")
    return search.best
