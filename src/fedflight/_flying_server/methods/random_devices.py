"""The energy paper's random participation: two devices a round, or `min_participants` if that is more."""

import numpy as np

from fedflight._core.search import Search
from fedflight._flying_server.methods._eco.baselines import with_fixed_participants
from fedflight._flying_server.methods._eco.model import ScaledProblem
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.scenario import FlyingServerScenario


def solve(scenario: FlyingServerScenario, search: Search[Decisions]) -> Decisions:
    scaled = ScaledProblem(scenario)
    problem = scaled.problem
    chosen = np.tile(np.arange(problem.devices) < max(2, problem.min_participants), (problem.rounds, 1))
    return with_fixed_participants(scaled, np.random.default_rng(search.seed).permuted(chosen, axis=1), search)
