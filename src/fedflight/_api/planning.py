"""Loading, planning and checking."""

from collections.abc import Callable
from typing import Any

from fedflight._api.result import PlanSource, Result, as_result
from fedflight._core.search import DEFAULT_GAP, Progress
from fedflight._core.verdict import Verdict
from fedflight._files.overrides import Overrides
from fedflight._missions.kinds import Method
from fedflight._missions.loading import ScenarioSource, load_scenario, open_plan


def load_plan(source: PlanSource, scenario: ScenarioSource | None = None, overrides: Overrides | None = None) -> Result:
    """A plan, scored afresh against its own scenario or against `scenario`, with any `overrides`.

    `source` is a result, a plan file, that file's content as a mapping, or a mapping of decisions alone.
    """
    return as_result(open_plan(source, scenario, overrides))


def plan(
    scenario: ScenarioSource,
    method: str | Method = "fast",
    *,
    seed: int = 0,
    gap: float = DEFAULT_GAP,
    time_limit_s: float | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Result:
    """Plan a mission, check it, and prove how far it can be from the best.

    `method` is a built-in name, or a function `(scenario, search) -> decisions`. If it gives a plan that breaks a
    limit, the result has `feasible` false. Raises `Infeasible` when no plan exists, and `NoPlanFound` when none
    was found. An interrupt returns the best checked plan so far.
    """
    from fedflight._missions.solve import solve  # Numba is slow to import, and checking does not need it.

    options: dict[str, Any] = {"seed": seed, "gap": gap, "time_limit_s": time_limit_s, "on_progress": on_progress}
    return as_result(solve(load_scenario(scenario), method, finds_remedies=True, **options))


def check(plan: PlanSource, scenario: ScenarioSource | None = None) -> Verdict:
    """Score a result, a plan file or a mapping of decisions, and list every limit that it breaks."""
    return load_plan(plan, scenario).verdict
