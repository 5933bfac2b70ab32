"""Help for those who write their own scheduler for a flying server."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from fedflight._core.arrays import read_array
from fedflight._core.errors import InputError
from fedflight._flying_server import completion
from fedflight._flying_server.plan import read_participants
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.scenario import FlyingServerScenario
from fedflight._missions.loading import ScenarioSource, load_scenario


def complete(
    scenario: ScenarioSource, stops_m: ArrayLike, participants: Sequence[Any], data_bits: ArrayLike | None = None
) -> dict[str, Any]:
    """A flying server's decisions, from a stop and a list of device indices for each round.

    It adds the least powers and hovers, and unless `data_bits` is given, the least data. Legs are straight.
    Nothing is clipped to a limit, so `check` shows by how much a schedule misses.
    """
    scenario = load_scenario(scenario)
    if not isinstance(scenario, FlyingServerScenario):
        raise InputError(f"complete serves a flying server, and this is a {scenario.variant}.")
    problem = Problem(scenario)
    return completion.complete(
        problem,
        read_array(stops_m, "stops_m", (problem.rounds, 2)),
        read_participants(participants, problem.rounds, problem.devices),
        None if data_bits is None else read_array(data_bits, "data_bits", (problem.devices,)),
    ).to_document()
