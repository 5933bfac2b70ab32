"""A flying server's plan as a timeline."""

import numpy as np

from fedflight._flying_server.evaluate import Evaluation
from fedflight._physics.trajectory import Activity
from fedflight._plans.timeline import Client, Flight, Round, Timeline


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
    )
