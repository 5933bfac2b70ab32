"""What every bound starts from: rates that are never too low, and ways and powers that are never too high."""

from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from fedflight._core.arrays import Array, IntArray
from fedflight._core.slack import LENIENCE, PLACE_M
from fedflight._fleet.mission_clock.access import Access
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._fleet.mission_clock.rates import Rates, distances_m, tabulate
from fedflight._physics.router import router_of

_POWER_SAMPLES = 4097
_LINES = 200


class Relaxation:
    """`places_m` has the problem's places, measured from the base."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.access = problem, Access.of(problem, problem.scenario.airspace)
        self.places_m, self.home = problem.places_m - problem.base_m, problem.home
        self.lengths_m = router_of(problem.scenario.airspace, "optimistic").lengths(problem.places_m)
        self.uplink, self.downlink = (_cut_at_reach(tabulate(link, link.bits)) for link in problem.full_power_links())
        self.speed_mps = problem.max_speed_mps * LENIENCE
        # `check` lets a UAV miss each place by a hair. Flying there and back would mend that, while all others wait.
        self.slack_s = (2 * problem.rounds + 2) * PLACE_M / float(self.speed_mps.min() - problem.wind_speed_mps)
        self.top_power_w = np.array(
            [aircraft.power_w(v) for aircraft, v in zip(problem.aircraft, problem.max_speed_mps, strict=True)]
        )
        slack_j = self.slack_s * np.maximum(self.top_power_w, problem.hover_power_w)
        self.battery_j = problem.usable_battery_j * LENIENCE + slack_j
        self.budget_j = self.battery_j - problem.takeoff_j - problem.landing_j

    def way_s(self, starts: IntArray, ends: IntArray, speed_mps: Array | float) -> Array:
        """The least time between places at a top airspeed, for arguments that broadcast together.

        A piece d takes |stretch d| + drift . d, and the stretch is least for a piece across the wind.
        """
        problem, way_m = self.problem, self.places_m[ends] - self.places_m[starts]
        surplus = speed_mps**2 - problem.wind_speed_mps**2
        roundabout_s = self.lengths_m[starts, ends] / np.sqrt(surplus) - way_m @ problem.wind_mps / surplus
        return np.maximum(problem.aircraft[0].leg_time_s(way_m, speed_mps), roundabout_s)

    def least_power(self, uavs: IntArray) -> tuple[Array, Array]:
        """The corners, as speeds and powers, of a rising convex curve that stays under that of each of `uavs`."""
        slopes, intercepts = self._power_lines[0], self._power_lines[1][uavs].min(axis=0)
        crossings_mps = -np.diff(intercepts) / np.maximum(np.diff(slopes), 1e-30)
        speeds_mps = np.unique(np.clip([0, *crossings_mps, np.inf], 0, self.speed_mps[uavs].max()))
        return speeds_mps, np.max(intercepts + slopes * speeds_mps[:, None], axis=1)

    @property
    def lowest_power_w(self) -> Array:
        """The least that each UAV draws, at any speed."""
        return self._power_lines[1][:, 0]

    @cached_property
    def _power_lines(self) -> tuple[Array, Array]:
        """Slopes (line,) and intercepts (UAV, line) of rising lines that stay under each power curve."""
        problem = self.problem
        speeds_mps = np.linspace(0, self.speed_mps, _POWER_SAMPLES, axis=1)
        powers_w = np.array([aircraft.power_w(own) for aircraft, own in zip(problem.aircraft, speeds_mps, strict=True)])
        steps_w = np.diff(powers_w, axis=1)
        slopes = np.linspace(0, max(np.max(steps_w / speeds_mps[:, 1:2]), 0), _LINES)
        # Between two samples the curve may dip, by about as much as it moves from one to the next.
        powers_w = np.maximum(powers_w - np.abs(steps_w).max(axis=1, keepdims=True), 1e-30)
        return slopes, np.array([_intercepts(v, w, slopes) for v, w in zip(speeds_mps, powers_w, strict=True)])


def _intercepts(speeds_mps: Array, powers_w: Array, slopes: Array) -> Array:
    """Those of the highest lines under evenly spaced samples. Each touches where their convex hull gets as steep."""
    hull_slopes = isotonic_regression(np.diff(powers_w) / speeds_mps[1]).x
    touching = np.searchsorted(hull_slopes, slopes)
    return powers_w[touching] - slopes * speeds_mps[touching]


def _cut_at_reach(rates: Rates) -> Rates:
    return rates._replace(table=rates.table * (distances_m(rates.altitude_m) <= rates.reach_m[:, None]))
