"""Each UAV flies to one target, hovers there through every round, and flies home."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from fedflight._core.search import Search
from fedflight._fleet.mission_clock.plan import Decisions
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._fleet.scenario import FleetScenario


def solve(scenario: FleetScenario, search: Search[Decisions]) -> Decisions:
    p = Problem(scenario)
    uavs, target = linear_sum_assignment(np.linalg.norm(p.homes_m[:, None] - p.targets_m, axis=-1))
    at_m, flight, each = p.targets_m[target], p.flights[0], np.ones((p.rounds, 1))
    ground_m = np.hypot(*(at_m - p.base_m).T)[:, None]
    up_s, down_s = (link.bits / link.rate_bps(ground_m, uavs)[:, 0] for link in p.full_power_links())
    starts_s = [p.takeoff_s + flight.leg_time_s(at_m - p.homes_m, p.max_speed_mps) + 1e-3]
    for busy_s in p.least_sensing_s + p.least_training_s + up_s:
        starts_s.append(np.max(starts_s[-1] + busy_s) + p.least_base_s + down_s + 1e-3)
    home_s = starts_s[-1] + flight.leg_time_s(p.homes_m - at_m, p.max_speed_mps) + 1e-3
    return Decisions(
        np.tile(target, (p.rounds, 1)),
        np.array(starts_s[:-1]),
        each * p.max_sensing_power_w,
        each * p.max_cpu_hz,
        each * p.max_power_w,
        np.full(p.rounds, scenario.base.max_power_w),
        np.full(p.rounds, scenario.base.cpu_hz),
        tuple(np.column_stack([p.takeoff_s, starts_s[0], starts_s[-1], home_s])),
        tuple(np.stack([p.homes_m, at_m, at_m, p.homes_m], axis=1)),
    )
