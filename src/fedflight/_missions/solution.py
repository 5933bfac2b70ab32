"""A scenario, decisions for it, and all that is known about them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fedflight._core.errors import FedflightError
from fedflight._core.scenario import Scenario
from fedflight._core.search import Iteration, relative_gap
from fedflight._core.timeline import Timeline
from fedflight._core.verdict import Verdict, Violation
from fedflight._missions.kinds import kind_of


@dataclass(frozen=True, eq=False)
class Solution:
    """Feasible, converged and near-optimal are three claims: `feasible`, `stop_reason` and `gap` make one each.

    A plan from elsewhere may have no method and no bound.
    """

    scenario: Scenario = field(repr=False)
    decisions: Any = field(repr=False)
    verdict: Verdict = field(repr=False)
    method: str | None = None
    seed: int | None = None
    lower_bound: float | None = None
    bound: str | None = None
    stop_reason: str | None = None
    solve_seconds: float | None = None
    notes: tuple[str, ...] = ()
    iterations: tuple[Iteration, ...] = field(default=(), repr=False)

    @property
    def objective(self) -> float:
        """Joules for a flying server and seconds for a fleet, as `check` scores the plan."""
        return self.verdict.objective

    @property
    def feasible(self) -> bool:
        return self.verdict.feasible

    @property
    def violations(self) -> tuple[Violation, ...]:
        return self.verdict.violations

    @property
    def gap(self) -> float | None:
        """The largest share of the objective that any other plan could save."""
        return (
            relative_gap(self.objective, self.lower_bound) if self.feasible and self.lower_bound is not None else None
        )

    @cached_property
    def _problem(self) -> Any:
        return kind_of(self.scenario).problem(self.scenario)

    def summary(self) -> dict[str, Any]:
        """The plan file's `result` table."""
        return {
            "method": self.method,
            "objective": self.objective,
            "unit": self.verdict.unit,
            "lower_bound": self.lower_bound,
            "gap": self.gap,
            "bound": self.bound,
            "stop_reason": self.stop_reason,
            "solve_seconds": self.solve_seconds,
            "seed": self.seed,
            "notes": list(self.notes),
        }


def problem_of(solution: Solution) -> Any:
    """The scenario as its kind's arrays."""
    return solution._problem


def require_feasible(solution: Solution, purpose: str) -> None:
    """`purpose` completes "so it cannot be ..."."""
    if violations := solution.violations:
        count = f"{len(violations)} limit{'s' * (len(violations) > 1)}"
        raise FedflightError(f"This plan breaks {count}, so it cannot be {purpose}. The first is {violations[0]}.")


def timeline_of(solution: Solution, purpose: str) -> Timeline:
    require_feasible(solution, purpose)
    return kind_of(solution.scenario).timeline(problem_of(solution), solution.decisions)
