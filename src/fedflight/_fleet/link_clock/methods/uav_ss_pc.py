"""The latency paper's baseline that chooses only the sensing schedule and the sensing power."""

from fedflight._core.search import Search
from fedflight._fleet.link_clock.methods._algorithm1.schemes import run_scheme
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.scenario import FleetScenario


def solve(scenario: FleetScenario, search: Search[Decisions]) -> Decisions:
    return run_scheme("uav-ss-pc", scenario, search)
