"""The default method: match UAVs to targets round by round, then polish every path at once, then bound the result."""

from fedflight._core.errors import Infeasible, NoPlanFound
from fedflight._core.search import Search
from fedflight._fleet.mission_clock.bounds import Prover
from fedflight._fleet.mission_clock.methods.fast.planner import Planner
from fedflight._fleet.mission_clock.plan import Decisions
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._fleet.scenario import FleetScenario


def solve(scenario: FleetScenario, search: Search[Decisions]) -> Decisions:
    problem = Problem(scenario)
    planner, prover = Planner(problem, search), Prover(problem, search)
    try:
        prover.start()
        goes_on = planner.attempt()
        search.announce("bounding")
        prover.tighten()
    except Infeasible as proof:
        # The proof's own remedy is necessary, but only a plan can show how much is enough.
        raise Infeasible(proof.cause, planner.battery_remedies() or proof.remedies) from None
    while goes_on and not search.finished:
        goes_on = planner.attempt()
    if search.best is None:
        raise NoPlanFound(_nothing_found(planner, search))
    is_late = search.out_of_time or planner.was_hurried
    search.stop_reason = "gap reached" if search.gap_reached else "time limit" if is_late else "work limit"
    return search.best


def _nothing_found(planner: Planner, search: Search[Decisions]) -> str:
    if search.out_of_time:
        return "No plan was found within the time limit. One may still exist."
    if remedies := planner.battery_remedies():
        return (
            "No plan was found within the batteries, though one may still exist. "
            f"Any one of these would let the most frugal plan that was found fly: {', '.join(remedies)}."
        )
    return (
        "No plan was found, though one may still exist: the UAVs have next to no room between the wind and their top "
        "speed, between the no-fly zones, or within the radio's reach."
    )
