"""How a search and its result look in a terminal."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from fedflight._api.result import Result
from fedflight._cli.output import progress_bar
from fedflight._core.scenario import Scenario
from fedflight._core.search import Progress
from fedflight._missions.kinds import kind_of


@contextmanager
def search_display(scenario: Scenario) -> Iterator[Callable[[Progress], None]]:
    unit = kind_of(scenario).unit
    with progress_bar("Working") as update:

        def show(state: Progress) -> None:
            found = math.isfinite(state.objective)
            best = f"best {state.objective:,.1f} {unit}, gap {state.gap:.3%}" if found else "no plan yet"
            update(0, None, f"{best} | {state.stage}")

        yield show


def verdict_summary(result: Result) -> dict[str, Any]:
    violations = [asdict(violation) for violation in result.violations]
    return {"feasible": result.feasible, "violations": violations, "warnings": result.verdict.warnings}


def describe(result: Result) -> str:
    """The plan's cost and its gap, or every limit that it breaks."""
    unit, count = result.verdict.unit, len(result.violations)
    cost = f"{kind_of(result.scenario).objective} {result.objective:,.2f} {unit}"
    if count:
        lines = [f"Infeasible: {cost}, with {count} violation{'s' * (count > 1)}."]
        lines += [f"  {violation}" for violation in result.violations]
    else:
        lines = [f"Feasible: {cost}."]
        if result.gap is not None:
            lines.append(f"No plan is below {result.lower_bound:,.2f} {unit}: a gap of {100 * result.gap:.3g}%.")
    if result.stop_reason in ("interrupted", "time limit"):
        lines.append(f"The search was cut short ({result.stop_reason}); this is the best checked plan by then.")
    return "\n".join([*lines, *result.notes, *(f"Warning: {warning}" for warning in result.verdict.warnings)])
