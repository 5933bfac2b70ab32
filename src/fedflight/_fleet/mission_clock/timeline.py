"""A mission-clock plan as a timeline."""

import numpy as np

from fedflight._core.arrays import Array
from fedflight._core.timeline import Timeline, Track
from fedflight._fleet.mission_clock.evaluate import Evaluation, evaluate
from fedflight._fleet.mission_clock.plan import Decisions
from fedflight._fleet.mission_clock.problem import Problem


def timeline(problem: Problem, decisions: Decisions) -> Timeline:
    """A round ends with its last download. Energy is that of all the UAVs' batteries."""
    scenario, outcome = problem.scenario, evaluate(problem, decisions)
    end_s, battery_j = outcome.events.download_end_s.max(axis=1), outcome.battery_j
    tracks = tuple(
        Track(
            id=problem.ids[u],
            altitude_m=float(problem.altitude_m[u]),
            times_s=decisions.times_s[u],
            positions_m=decisions.positions_m[u],
            energy_j=float(battery_j[u]),
            usable_energy_j=float(problem.usable_battery_j[u]),
            hover_power_w=float(problem.hover_power_w[u]),
        )
        for u in range(problem.uavs)
    )
    return Timeline(
        clients=problem.clients(),
        rounds=problem.learning_rounds(end_s, _spent_by_j(problem, decisions, outcome, end_s)),
        duration_s=outcome.duration_s,
        energy_j=float(battery_j.sum()),
        base_steps=problem.scenario.base.steps,
        tracks=tracks,
        origin=scenario.mission.origin,
        no_fly=scenario.airspace.zones,
        fence=scenario.airspace.boundary,
    )


def _spent_by_j(problem: Problem, decisions: Decisions, outcome: Evaluation, end_s: Array) -> Array:
    """The take-offs, the propulsion up to each round's end, and the radar, CPU and radio of the rounds so far."""
    spent_j = problem.takeoff_j.sum() + np.cumsum(
        (outcome.sensing_j + outcome.training_j + outcome.upload_j).sum(axis=1)
    )
    for u, times_s in enumerate(decisions.times_s):
        spent_j += np.interp(end_s, times_s, np.append(0, np.cumsum(outcome.propulsion_j[outcome.paths.of(u)])))
    return spent_j
