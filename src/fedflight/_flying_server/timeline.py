"""A flying server's plan as a timeline."""

import numpy as np

from fedflight._core.timeline import Client, Round, Timeline, Track
from fedflight._flying_server.evaluate import Evaluation, evaluate
from fedflight._flying_server.plan import Decisions
from fedflight._flying_server.problem import Problem


def timeline(problem: Problem, decisions: Decisions) -> Timeline:
    scenario, flight, outcome = problem.scenario, problem.flight, evaluate(problem, decisions)
    end_s = flight.takeoff_s + np.cumsum(outcome.path.leg_s[:-1] + decisions.hover_s + problem.idle_s)
    idle_j = problem.idle_s * flight.hover_power_w * scenario.mission.charge_idle_hover
    round_j = (
        outcome.flight_j[:-1] + outcome.hover_j + idle_j + outcome.compute_j + outcome.uplink_j + outcome.broadcast_j
    )
    energy_j = flight.takeoff_j + np.cumsum(round_j)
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
        tracks=(_track(problem, decisions, outcome),),
        origin=scenario.mission.origin,
        no_fly=scenario.airspace.zones,
        fence=scenario.airspace.boundary,
    )


def _track(problem: Problem, decisions: Decisions, outcome: Evaluation) -> Track:
    """The path with each stop entered twice: on arrival, and once upload, aggregation and broadcast are over."""
    path = outcome.path
    stops = np.flatnonzero(np.diff(path.leg_of_segment)) + 1
    steps_s = np.insert(path.segment_s, stops, decisions.hover_s + problem.idle_s)
    return Track(
        id="uav",
        altitude_m=problem.altitude_m,
        times_s=problem.flight.takeoff_s + np.append(0.0, np.cumsum(steps_s)),
        positions_m=np.insert(path.points_m, stops, path.points_m[stops], axis=0),
        energy_j=outcome.battery_j,
        usable_energy_j=problem.usable_battery_j,
        hover_power_w=problem.flight.hover_power_w,
    )
