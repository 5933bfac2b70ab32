"""Successive convex approximation: the one loop, and the one reading of a solver's status, for both papers."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import cvxpy as cp
import numpy as np

from fedflight._core.search import Offer, Search, StopReason

P = TypeVar("P")

_MAX_RESIDUAL = 1e-5


@dataclass(frozen=True)
class Descent(Generic[P]):
    """The cheapest point that a loop reached, its cost, and why the loop stopped."""

    point: P
    cost: float
    stop_reason: StopReason


def descend(
    search: Search,
    phase: str,
    start: P,
    blocks: Sequence[Callable[[P], P | None]],
    *,
    decisions: Callable[[P], Offer],
    min_gain: float,
    max_iterations: int,
    cost: Callable[[P], float] | None = None,
) -> Descent[P]:
    """Pass a point through `blocks`, again and again, until an iteration gains at most `min_gain` of the cost.

    A block solves one convex program about a point and gives the next point, or None if its solver failed. The
    `decisions` of the start and of each iteration are recorded under `phase` with their exact objective, which is
    also the cost unless `cost` gives another, such as that of a relaxation. An infinite cost marks a start that is
    no solution yet. "converged" means that every block was solved and the gain was small.
    """

    def record(point: P) -> float:
        objective = search.record(phase, decisions(point)).objective
        return cost(point) if cost else objective

    search.announce(phase)
    best, best_cost = start, record(start)
    for _ in range(max_iterations):
        point, solved = best, 0
        for block in blocks:
            if search.out_of_time:
                break
            if (moved := block(point)) is not None:
                point, solved = moved, solved + 1
        point_cost = record(point) if solved else best_cost
        gain = best_cost - point_cost
        if gain > 0:
            best, best_cost = point, point_cost
        if search.out_of_time:
            return Descent(best, best_cost, "time limit")
        if not gain > min_gain * abs(best_cost):
            return Descent(best, best_cost, "converged" if solved == len(blocks) else "solver failed")
    return Descent(best, best_cost, "work limit")


def solve_convex(program: cp.Problem, **settings: float) -> bool:
    """Solve a well-scaled `program` with Clarabel and its `settings`, and say whether the variables hold a solution.

    CVXPY fills in the variables, and only warns, when a solve is inaccurate or runs out of iterations. An inaccurate
    solution counts here only if it meets the constraints; infeasible, unbounded and unfinished solves never count.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            program.solve(solver=cp.CLARABEL, **settings)
        except cp.SolverError:
            return False
    if program.status == cp.OPTIMAL_INACCURATE:
        return all(np.all(constraint.violation() <= _MAX_RESIDUAL) for constraint in program.constraints)
    return bool(program.status == cp.OPTIMAL)
