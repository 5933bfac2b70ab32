"""The problem as the compiled code sees it: at full power and clock, with the base at the origin."""

from typing import NamedTuple, Self

import numpy as np

from fedflight._core.arrays import Array
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._fleet.mission_clock.rates import Rates, tabulate

# Plans send this much more and spend this much less than they may, since their tables differ a little from `check`.
SPARE = 5e-5
_POWER_ENTRIES = 4097


class Model(NamedTuple):
    """`sensing_s` and `training_s` are (round, UAV), and the other arrays lead with the UAV.

    `power_w` is tabulated at even airspeeds from zero to the top. `budget_j` is what is left for propulsion and upload.
    """

    uplink: Rates
    downlink: Rates
    sensing_s: Array
    training_s: Array
    base_s: float
    wind_mps: tuple[float, float]
    max_speed_mps: Array
    power_w: Array
    hover_w: Array
    uplink_w: Array
    budget_j: Array
    takeoff_s: Array
    landing_s: Array

    @classmethod
    def of(cls, problem: Problem) -> Self:
        uplink, downlink = (tabulate(link, link.bits * (1 + SPARE)) for link in problem.full_power_links())
        speeds_mps = np.linspace(0, problem.max_speed_mps, _POWER_ENTRIES, axis=1)
        sensing_j = problem.max_sensing_power_w * problem.least_sensing_s.sum(axis=0)
        training_j = problem.capacitance * problem.cycles.sum(axis=0) * problem.max_cpu_hz**2
        return cls(
            uplink._replace(reach_m=uplink.reach_m * (1 - 1e-9)),
            downlink._replace(reach_m=downlink.reach_m * (1 - 1e-9)),
            np.ascontiguousarray(problem.least_sensing_s),
            np.ascontiguousarray(problem.least_training_s),
            problem.least_base_s,
            (float(problem.wind_mps[0]), float(problem.wind_mps[1])),
            problem.max_speed_mps,
            np.array([aircraft.power_w(own) for aircraft, own in zip(problem.aircraft, speeds_mps, strict=True)]),
            problem.hover_power_w,
            problem.max_power_w,
            problem.usable_battery_j * (1 - SPARE) - problem.takeoff_j - problem.landing_j - sensing_j - training_j,
            problem.takeoff_s,
            problem.landing_s,
        )

    @property
    def reach_m(self) -> Array:
        """How far from the base each UAV can both upload and download."""
        return np.minimum(self.uplink.reach_m, self.downlink.reach_m)

    @property
    def least_speed_mps(self) -> Array:
        """The slowest that plans fly: a little above the wind, so that they can fly in any direction."""
        wind_mps = np.hypot(*self.wind_mps)
        return wind_mps + 0.05 * (self.max_speed_mps - wind_mps)
