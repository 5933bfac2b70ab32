"""A mission-clock plan as a timeline, and as the report tells it."""

from dataclasses import replace

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._core.verdict import BINDING_SLACK
from fedflight._fleet.fleet import holds_up
from fedflight._fleet.mission_clock.evaluate import Evaluation
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._physics.trajectory import Activity, Trajectory
from fedflight._plans.explanation import EnergyAccount, Explanation, Phase, Schedule, field_caveats
from fedflight._plans.timeline import Flight, Timeline


def timeline(outcome: Evaluation) -> Timeline:
    """A round ends with its last download. Energy is that of all the UAVs' batteries."""
    problem, scenario = outcome.problem, outcome.problem.scenario
    end_s, battery_j = outcome.events.download_end_s.max(axis=1), outcome.battery_j
    flights = tuple(
        Flight(problem.ids[uav], problem.aircraft[uav], _with_purposes(outcome, uav), float(battery_j[uav]))
        for uav in range(problem.uavs)
    )
    return Timeline(
        clients=problem.clients(),
        rounds=problem.learning_rounds(end_s, _spent_by_j(outcome, end_s)),
        duration_s=outcome.duration_s,
        energy_j=float(battery_j.sum()),
        has_base=True,
        base_steps=scenario.base.steps,
        flights=flights,
        origin=scenario.mission.origin,
        airspace=scenario.airspace,
        terrain=scenario.terrain,
    )


def _with_purposes(outcome: Evaluation, uav: int) -> Trajectory:
    """The trajectory with its holds cut where sensing or an upload starts or ends, and each segment given its round."""
    events, whole = outcome.events, outcome.trajectories[uav]
    spans = (events.sensing_start_s, events.sensing_end_s, events.training_end_s, events.upload_end_s)
    edges_s = np.column_stack([own[:, uav] for own in spans]).ravel()
    cut = whole.cut_holds(edges_s)
    middles_s = cut.times_s[:-1] + cut.durations_s / 2
    purposes = np.array([Activity.WAIT, Activity.SENSE, Activity.WAIT, Activity.UPLOAD])
    purpose = purposes[np.searchsorted(edges_s, middles_s) % len(spans)]
    round_ = np.searchsorted(events.download_end_s[:, uav], middles_s)
    return replace(cut, activity=np.where(cut.is_hold, purpose, cut.activity), round=round_)


def _spent_by_j(outcome: Evaluation, end_s: Array) -> Array:
    """The rotors up to each round's end, and the radar, CPU and radio of the rounds so far."""
    spent_j = np.cumsum((outcome.sensing_j + outcome.training_j + outcome.upload_j).sum(axis=1))
    for aircraft, own in zip(outcome.problem.aircraft, outcome.trajectories, strict=True):
        spent_j += np.interp(end_s, own.times_s, np.append(0, np.cumsum(aircraft.energy_j(own))))
    return spent_j


def explain(outcome: Evaluation) -> Explanation:
    problem = outcome.problem
    facts = {
        "mission time": units.format_quantity(outcome.duration_s, units.TIME),
        "of a battery used, at most": f"{(outcome.battery_j / problem.each('battery_j')).max():.0%}",
    }
    if approach := outcome.closest_approach:
        facts["closest approach"] = units.format_quantity(round(approach.distance_m, 1), units.LENGTH)
    if unsensed := outcome.unsensed_targets:
        facts["targets never sensed"] = f"{unsensed} of {problem.targets}"
    return Explanation(
        title="Fleet mission",
        subtitle=problem.describe(),
        facts=facts,
        landmarks=problem.landmarks(),
        map_note="Each UAV senses over a target, may fly toward the base while it uploads, and ends at its home.",
        schedule=_schedule(problem, outcome),
        energy=EnergyAccount(
            problem.ids, outcome.energy_parts_j(), limit_j=problem.usable_battery_j, limit_name="usable battery"
        ),
        caveats=(
            "A UAV that runs late keeps its distance, but its mission does not wait for the base or its download."
            if problem.has_autopilot.any()
            else "Ideal UAVs are not planned to keep apart. The closest approach is that of their whole paths.",
            *field_caveats(
                fades=problem.radio.outage is not None,
                climbs=problem.scenario.mission.takeoff_and_landing,
                accelerates=bool(problem.has_autopilot.all()),
            ),
        ),
    )


def _schedule(problem: Problem, outcome: Evaluation) -> Schedule:
    events, nearly = outcome.events, 1 - BINDING_SLACK
    is_last = events.base_start_s[:, None] - events.upload_end_s <= BINDING_SLACK * outcome.duration_s / problem.rounds
    is_drained = outcome.battery_j >= nearly * problem.usable_battery_j
    is_flat_out = outcome.fastest_mps >= nearly * problem.max_speed_mps
    phases = tuple(Phase(name, *span_s) for name, span_s in outcome.phases_s().items())
    return Schedule(problem.ids, phases, holds_up(is_last, is_drained | is_flat_out))
