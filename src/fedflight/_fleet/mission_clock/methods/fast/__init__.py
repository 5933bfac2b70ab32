"""The default method: match UAVs to targets round by round, then polish every path at once, then bound the result."""

from fedflight._core.errors import NoPlanFound
from fedflight._core.remedies import NearMiss
from fedflight._core.search import Offer, Search
from fedflight._fleet.mission_clock.bounds import Prover
from fedflight._fleet.mission_clock.infeasibility import near_miss
from fedflight._fleet.mission_clock.methods.fast.planner import Planner
from fedflight._fleet.mission_clock.problem import Problem


def solve(problem: Problem, search: Search) -> Offer:
    planner, prover = Planner(problem, search), Prover(problem, search)
    prover.start()
    goes_on = planner.attempt()
    search.announce("bounding")
    prover.tighten()
    while goes_on and not search.finished:
        goes_on = planner.attempt()
    is_late = search.out_of_time or planner.was_hurried
    if search.best is None and is_late:
        raise NoPlanFound("No plan was found within the time limit. One may still exist.")
    if search.best is None:
        raise NearMiss(near_miss(problem, planner.drained))
    search.stop_reason = "gap reached" if search.gap_reached else "time limit" if is_late else "work limit"
    return search.best
