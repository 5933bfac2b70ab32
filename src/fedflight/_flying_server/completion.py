"""The decisions that follow in closed form once the stops and participants are chosen."""

import numpy as np

from fedflight._core.arrays import LARGEST_DECISION, Array, IntArray
from fedflight._flying_server.evaluate import compute_time_s, fly, legs_s, visit_losses
from fedflight._flying_server.plan import Decisions, Visits
from fedflight._flying_server.problem import Problem


def complete(
    problem: Problem,
    stops_m: Array,
    participants: tuple[IntArray, ...],
    data_bits: Array | None = None,
    airspeed_mps: Array | None = None,
    corners_m: tuple[Array, ...] | None = None,
) -> Decisions:
    """Add the least powers and hovers to (round, 2) stops, and by default the least data.

    Nothing is clipped to a limit, so `check` names the true excess. A group that no power can serve sends at its
    limits, and fails on its bits.
    """
    waypoints_m = np.vstack([problem.start_m, stops_m, problem.end_m])
    visits = Visits.of(participants)
    if data_bits is None:
        counts = np.bincount(visits.device, minlength=problem.devices)
        data_bits = problem.min_data_bits / np.maximum(counts, 1)
    if airspeed_mps is None and problem.airspeed_mps is None:
        airspeed_mps = np.full(problem.rounds + 1, problem.max_airspeed_mps)
    uplink_loss, broadcast_loss = visit_losses(problem, waypoints_m, visits)
    payloads = zip(np.maximum(visits.sizes, 1).tolist(), problem.upload_bits.tolist(), strict=True)
    uplink_w = np.array([problem.uplink_need_w(size, bits) for size, bits in payloads])[visits.round] * uplink_loss
    need_w = np.array([problem.broadcast_need_w(bits) for bits in problem.download_bits.tolist()])
    broadcast_w = visits.max_by_round(need_w[visits.round] * broadcast_loss)[1:]
    leg_s = legs_s(fly(problem, waypoints_m, np.zeros(problem.rounds), airspeed_mps, corners_m))
    wait_s = np.maximum(visits.max_by_round(compute_time_s(problem, visits, data_bits)) - leg_s, 0)
    return Decisions(
        waypoints_m,
        participants,
        visits.split(np.where(uplink_w <= LARGEST_DECISION, uplink_w, problem.max_power_w[visits.device])),
        problem.radio.upload_time_s + wait_s,
        np.where(broadcast_w <= LARGEST_DECISION, broadcast_w, problem.scenario.uav.max_power_w),
        data_bits,
        airspeed_mps,
        corners_m,
    )
