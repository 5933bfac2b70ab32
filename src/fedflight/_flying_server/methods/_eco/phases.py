"""The paper's two phases, each a run of the one loop of successive convex approximation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter

from fedflight._core.search import Search
from fedflight._flying_server.methods._eco.model import Model, Point
from fedflight._flying_server.methods._eco.program import improve
from fedflight._flying_server.methods._eco.rounding import round_off
from fedflight._flying_server.plan import Decisions
from fedflight._numerics.sca import Descent, descend

MIN_GAIN = 1e-3
MAX_ITERATIONS = 30


def run_both_phases(model: Model, start: Point, search: Search[Decisions]) -> Decisions:
    """Phase I relaxes who takes part. Its history holds the plan that each of its points rounds to.

    Phase II is left out if even the relaxation could not be made to meet the limits.
    """
    first = _run(model, start, search, lambda point: model.decisions(round_off(model, point)), relaxed=True)
    rounded = round_off(model, first.point)
    if first.point.shortfall:
        search.stop_reason = first.stop_reason
        return model.decisions(rounded)
    decisions = run_second_phase(model, rounded, search)
    if search.stop_reason == "converged":
        search.stop_reason = first.stop_reason
    return decisions


def run_second_phase(model: Model, start: Point, search: Search[Decisions]) -> Decisions:
    """Phase II keeps the participants of `start`. Its decisions may break a limit."""
    second = _run(model, start, search, model.decisions, relaxed=False)
    search.stop_reason = second.stop_reason
    return model.decisions(second.point)


def _run(
    model: Model, start: Point, search: Search[Decisions], decisions: Callable[[Point], Decisions], *, relaxed: bool
) -> Descent[Point]:
    if search.offer(model.decisions(start)).feasible:
        start = replace(start, shortfall=0.0)
    return descend(
        search,
        "phase I" if relaxed else "phase II",
        start,
        [partial(improve, model, search, relaxed=relaxed)],
        decisions=decisions,
        cost=attrgetter("cost_j"),
        min_gain=MIN_GAIN,
        max_iterations=MAX_ITERATIONS,
    )
