"""The energy paper's fixed participation: every device takes part in every round."""

import numpy as np

from fedflight._core.search import Search
from fedflight._flying_server.methods._eco.baselines import with_fixed_participants
from fedflight._flying_server.methods._eco.model import Model
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.scenario import FlyingServerScenario


def solve(scenario: FlyingServerScenario, search: Search[Decisions]) -> Decisions:
    model = Model(scenario)
    return with_fixed_participants(model, np.ones((model.problem.rounds, model.problem.devices), dtype=bool), search)
