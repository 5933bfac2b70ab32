"""The energy paper's baseline ASY, assumed to close in on a line through the devices' centre and follow it."""

from fedflight._core.search import Search
from fedflight._flying_server.methods._eco import starts
from fedflight._flying_server.methods._eco.baselines import with_fixed_path
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.scenario import FlyingServerScenario


def solve(scenario: FlyingServerScenario, search: Search[Decisions]) -> Decisions:
    return with_fixed_path(scenario, starts.asymptotic, search)
