"""A link-clock plan as a timeline. It has no tracks: this clock gives flight no time."""

import numpy as np

from fedflight._core.timeline import Timeline
from fedflight._fleet.link_clock.evaluate import evaluate
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem


def timeline(problem: Problem, decisions: Decisions) -> Timeline:
    outcome = evaluate(problem, decisions)
    end_s, energy_j = np.cumsum(outcome.round_s), np.cumsum(outcome.spent_j.sum(axis=1))
    return Timeline(
        clients=problem.clients(),
        rounds=problem.learning_rounds(end_s, energy_j),
        duration_s=float(end_s[-1]),
        energy_j=float(energy_j[-1]),
        base_steps=problem.scenario.base.steps,
        origin=problem.scenario.mission.origin,
    )
