"""The paper's four schemes: T-OPT cycles through all three blocks, and each baseline through one."""

from functools import partial

from fedflight._core.errors import InputError
from fedflight._core.search import Search
from fedflight._fleet.link_clock.check import check
from fedflight._fleet.link_clock.evaluate import evaluate
from fedflight._fleet.link_clock.methods.algorithm1.base import improve_base
from fedflight._fleet.link_clock.methods.algorithm1.flight import improve_flight
from fedflight._fleet.link_clock.methods.algorithm1.sensing import improve_sensing
from fedflight._fleet.link_clock.methods.algorithm1.start import frugal_start, plain_start
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.scenario import FleetScenario
from fedflight._numerics.sca import descend

BLOCKS = {
    "t-opt": (improve_sensing, improve_flight, improve_base),
    "uav-ss-pc": (improve_sensing,),
    "uav-t-ra": (improve_flight,),
    "bs-ra": (improve_base,),
}
MAX_SENSING_SHARES = 100_000
MAX_FLIGHT_SLOTS = 50_000
_MIN_GAIN = 1e-4
_MAX_ITERATIONS = 20


def run_scheme(name: str, scenario: FleetScenario, search: Search, *, share: float = 0.5) -> Decisions:
    """Powers and clocks start at `share` of their maxima, and stay there unless a block of the scheme sets them."""
    problem = Problem(scenario)
    _require_small(name, problem)
    start = plain_start(problem, share, search.seed)
    if name == "t-opt" and not check(evaluate(problem, start)).feasible:
        start = frugal_start(problem, share)
    if not check(evaluate(problem, start)).feasible:
        search.record(name, start)
        search.notes.append(f"{name} needs a feasible start, and no power or clock keeps its start within the budgets.")
        return start
    blocks = [partial(block, problem) for block in BLOCKS[name]]
    descent = descend(
        search, name, start, blocks, decisions=lambda plan: plan, min_gain=_MIN_GAIN, max_iterations=_MAX_ITERATIONS
    )
    search.stop_reason = descent.stop_reason
    return descent.point


def _require_small(name: str, problem: Problem) -> None:
    for block, what, size, most in (
        (improve_sensing, "rounds x pairs of a UAV and a target in range", problem.in_range.sum(), MAX_SENSING_SHARES),
        (improve_flight, "rounds x UAVs x slots", problem.uavs * problem.slots, MAX_FLIGHT_SLOTS),
    ):
        if block in BLOCKS[name] and problem.rounds * size > most:
            raise InputError(
                f'The method "{name}" takes {what} up to {most}, and this fleet has {problem.rounds * size}. '
                'Use the method "fast", or lower mission.rounds.'
            )
