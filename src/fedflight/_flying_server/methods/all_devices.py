"""The energy paper's fixed participation: every device takes part in every round."""

import numpy as np

from fedflight._core.search import Search
from fedflight._flying_server.methods._eco.baselines import with_fixed_participants
from fedflight._flying_server.methods._eco.model import ScaledProblem
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.scenario import FlyingServerScenario


def solve(scenario: FlyingServerScenario, search: Search[Decisions]) -> Decisions:
    scaled = ScaledProblem(scenario)
    return with_fixed_participants(scaled, np.ones((scaled.problem.rounds, scaled.problem.devices), dtype=bool), search)
