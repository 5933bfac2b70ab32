"""The latency paper's baseline that chooses only the base's power and clock."""

from fedflight._core.search import Search
from fedflight._fleet.link_clock.methods._algorithm1.schemes import run_scheme
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.scenario import FleetScenario


def solve(scenario: FleetScenario, search: Search[Decisions]) -> Decisions:
    return run_scheme("bs-ra", scenario, search)
