"""T-OPT, the latency paper's Algorithm 1: sensing, then flight, then the base, until they converge."""

from fedflight._core.search import Search
from fedflight._fleet.link_clock.methods._algorithm1.schemes import run_scheme
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.scenario import FleetScenario


def solve(scenario: FleetScenario, search: Search[Decisions]) -> Decisions:
    return run_scheme("t-opt", scenario, search)
