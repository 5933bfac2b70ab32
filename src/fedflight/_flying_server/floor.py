"""The energy that every plan spends, whatever it decides."""

import numpy as np

from fedflight._flying_server.problem import Problem

_SPEEDS_TRIED = 2001


def floor_parts_j(problem: Problem) -> dict[str, float]:
    """Direct flight, the least hover and the least computation, under the names of `Evaluation.energy_parts_j`.

    It is a yardstick for comparing plans, not a certificate: when the speed is free, it is taken from a grid.
    """
    flight = problem.flight
    slowest_mps = problem.airspeed_mps or flight.wind_speed_mps
    speeds_mps = np.linspace(slowest_mps, problem.max_airspeed_mps, _SPEEDS_TRIED)[1:]
    direct_s = flight.leg_time_s(problem.end_m - problem.start_m, speeds_mps)
    return {
        "flight": float(np.min(direct_s * flight.power_w(speeds_mps))),
        "hover": problem.rounds * problem.radio.upload_time_s * flight.hover_power_w + problem.charged_idle_j,
        "take-off and landing": problem.vertical_j,
        "computation": float(problem.min_data_bits @ problem.step_j_per_bit * problem.local_steps.min()),
    }
