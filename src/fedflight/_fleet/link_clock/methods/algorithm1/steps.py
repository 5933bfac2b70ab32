"""What the three blocks share: their objective, their energy limit, and the judging of a step on the exact model."""

import cvxpy as cp
import numpy as np

from fedflight._core.arrays import Array
from fedflight._fleet.link_clock.check import check
from fedflight._fleet.link_clock.evaluate import Evaluation, evaluate
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem


def least_latency(now: Evaluation, replaced_s: Array, new_s: cp.Expression) -> cp.Minimize:
    """The sum of the rounds, once the (round, UAV) times `replaced_s` become `new_s`, over the current latency."""
    return cp.Minimize(
        cp.sum(cp.max((now.busy_s - replaced_s + new_s) / now.round_s.mean(), axis=1)) / len(now.round_s)
    )


def energy_limit(problem: Problem, now: Evaluation, replaced_j: Array, new_j: cp.Expression) -> cp.Constraint:
    """(64j), once the (round, UAV) energies `replaced_j` become `new_j`. The current point always meets it."""
    limit_j = np.maximum(problem.budget_j, now.spent_j.sum(axis=0))
    return cp.sum(now.spent_j - replaced_j + new_j, axis=0) / limit_j <= 1


def solved(expression: cp.Expression) -> Array:
    return np.asarray(expression.value, dtype=float)


def better_of(problem: Problem, plan: Decisions, now: Evaluation, step: Decisions) -> Decisions:
    verdict = check(evaluate(problem, step))
    return step if verdict.feasible and verdict.objective <= now.latency_s else plan
