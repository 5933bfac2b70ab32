"""A flying server's plan, as a timeline and as the report tells it."""

from itertools import pairwise

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._flying_server.evaluate import Evaluation, legs_s
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.problem import Problem
from fedflight._physics.trajectory import Activity, Trajectory
from fedflight._plans.explanation import EnergyAccount, Explanation, Landmarks, Phase, Schedule, counted, field_caveats
from fedflight._plans.timeline import Client, Flight, Round, Timeline

_HOLDS = {
    "waiting for training": Activity.WAIT,
    "upload": Activity.UPLOAD,
    "aggregation and broadcast": Activity.BROADCAST,
}
_SPEEDS_TRIED = 2001
_MOST_NAMED_STOPS = 12


def timeline(outcome: Evaluation) -> Timeline:
    """A round ends with its broadcast."""
    problem, decisions, trajectory = outcome.problem, outcome.decisions, outcome.trajectory
    ends_round = trajectory.activity == Activity.BROADCAST
    is_charged = ~ends_round | problem.scenario.mission.charge_idle_hover
    end_s = trajectory.times_s[1:][ends_round]
    energy_j = np.cumsum(outcome.rotors_j * is_charged)[ends_round]
    energy_j += np.cumsum(outcome.compute_j + outcome.uplink_j + outcome.broadcast_j)
    rounds = tuple(
        Round(
            participants=group,
            weights=decisions.data_bits[group] / decisions.data_bits[group].sum(),
            local_steps=int(problem.local_steps[n]),
            upload_bits=float(problem.upload_bits[n]),
            download_bits=float(problem.download_bits[n]),
            end_s=float(end_s[n]),
            energy_j=float(energy_j[n]),
            data_bits=decisions.data_bits[group],
            lap=int(problem.lap_of_round[n]),
        )
        for n, group in enumerate(decisions.participants)
    )
    return Timeline(
        clients=tuple(map(Client, problem.ids, problem.positions_m)),
        rounds=rounds,
        duration_s=outcome.duration_s,
        energy_j=outcome.energy_j,
        flights=(Flight("uav", problem.aircraft, trajectory, outcome.battery_j),),
        origin=problem.scenario.mission.origin,
        airspace=problem.scenario.airspace,
        terrain=problem.scenario.terrain,
    )


def explain(outcome: Evaluation) -> Explanation:
    problem, decisions, group = outcome.problem, outcome.decisions, outcome.problem.min_participants
    path_m = float(np.linalg.norm(outcome.trajectory.en_route.steps_m, axis=1).sum())
    facts = {
        "total energy": units.format_quantity(outcome.energy_j, units.ENERGY),
        "mission time": units.format_quantity(outcome.duration_s, units.TIME),
        "flown": units.format_quantity(path_m, units.LENGTH),
    }
    if problem.aircraft.autopilot:
        facts["stops"] = str(1 + np.count_nonzero(legs_s(outcome.trajectory)[1:]))
    if problem.scenario.uav.battery_j:
        facts["of the battery used"] = f"{outcome.battery_j / problem.scenario.uav.battery_j:.0%}"
    parts_j = {name: np.array([part_j]) for name, part_j in outcome.energy_parts_j.items()}
    return Explanation(
        title="Flying-server mission",
        subtitle=f"One UAV serves {counted(problem.devices, 'device')} over {counted(problem.rounds, 'round')}.",
        facts=facts,
        landmarks=_landmarks(problem, decisions),
        map_note=f"A disc is where a device can upload {'alone' if group == 1 else f'as one of {group}'}. "
        "Larger groups shrink it. Stops run from dark in the first round to light in the last.",
        schedule=_schedule(outcome.trajectory),
        energy=EnergyAccount(("mission",), parts_j, floor_j=floor_parts_j(problem)),
        caveats=_caveats(problem),
    )


def _landmarks(problem: Problem, decisions: Decisions) -> tuple[Landmarks, ...]:
    bits = float(problem.upload_bits.max())
    reach_m = problem.uplink_reach_m(problem.min_participants, bits)
    is_closed = np.array_equal(problem.start_m, problem.end_m)
    return (
        Landmarks("device", "client", problem.positions_m, problem.ids, reach_m),
        _stops(decisions.waypoints_m[1:-1]),
        Landmarks("start and end" if is_closed else "start", "start", problem.start_m[None]),
        *([] if is_closed else [Landmarks("end", "end", problem.end_m[None])]),
    )


def _stops(stops_m: Array) -> Landmarks:
    """Where rounds share a few stops, each is named by its rounds."""
    firsts = np.flatnonzero(np.append(True, np.diff(stops_m, axis=0).any(axis=1)))
    if len(firsts) > min(len(stops_m) - 1, _MOST_NAMED_STOPS):
        return Landmarks("stop", "stop", stops_m[firsts])
    spans = pairwise([*firsts, len(stops_m)])
    names = tuple(f"{first}-{after - 1}" if after > first + 1 else str(first) for first, after in spans)
    return Landmarks("stop (rounds)", "stop", stops_m[firsts], names)


def _schedule(trajectory: Trajectory) -> Schedule:
    """A row for each round, and a last one for the way home."""
    starts_s, ends_s = trajectory.times_s[:-1, None], trajectory.times_s[1:, None]
    holds = []
    for name, activity in _HOLDS.items():
        rows = np.flatnonzero(trajectory.activity == activity)
        holds.append(Phase(name, starts_s[[*rows, -1]], np.vstack([ends_s[rows], starts_s[-1:]])))
    flight = Phase("flight", np.vstack([ends_s[:1], holds[-1].end_s[:-1]]), holds[0].start_s)
    vertical = Phase("take-off and landing", np.zeros_like(flight.start_s), np.zeros_like(flight.start_s))
    vertical.start_s[[0, -1]], vertical.end_s[[0, -1]] = starts_s[[0, -1]], ends_s[[0, -1]]
    return Schedule(("UAV",), (flight, *holds, vertical))


def floor_parts_j(problem: Problem) -> dict[str, float]:
    """Direct flight, the least hover and the least computation, under the names of `Evaluation.energy_parts_j`.

    It is a yardstick for comparing plans, not a certificate: when the speed is free, it is taken from a grid.
    """
    aircraft = problem.aircraft
    slowest_mps = problem.airspeed_mps or aircraft.wind_speed_mps
    speeds_mps = np.linspace(slowest_mps, problem.max_airspeed_mps, _SPEEDS_TRIED)[1:]
    direct_s = aircraft.leg_time_s(problem.end_m - problem.start_m, speeds_mps)
    on_slopes = 1.0 if problem.is_level else aircraft.least_slope_share(problem.max_airspeed_mps)
    return {
        "flight": float(np.min(direct_s * aircraft.power_w(speeds_mps))) * on_slopes,
        "hover": problem.least_holds_s * aircraft.hover_power_w - problem.uncharged_j,
        "take-off and landing": problem.vertical_j,
        "computation": float(problem.min_data_bits @ problem.step_j_per_bit * problem.local_steps.min()),
    }


def _caveats(problem: Problem) -> tuple[str, ...]:
    mission = problem.scenario.mission
    caveats = ["The accuracy limit is a surrogate and no guarantee. Only training along the plan measures accuracy."]
    if not mission.charge_idle_hover:
        caveats.append("The energy leaves out the hover during aggregation and broadcast, as the paper does.")
    fades, accelerates = problem.radio.outage is not None, problem.aircraft.autopilot is not None
    return (*caveats, *field_caveats(fades=fades, climbs=mission.takeoff_and_landing, accelerates=accelerates))
