"""From the length of a path and the time that devices compute, to the least energy and time."""

import numpy as np

from fedflight._core.arrays import Array
from fedflight._core.slack import LENIENCE
from fedflight._flying_server.links import uplink_airtime_s
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.relaxation.groups import least_mean_steps, rounded_down

_SPEED_CELLS = 4096
_POLYGON_SIDES = 256
_TILTS = 25


class FlightCost:
    """What flying and waiting cost at least, for a path of a given length. Lengths are |stretch d|.

    A second at some airspeed draws at least `_powers_w[speed]`, and adds at most `_gains_mps[tilt, speed]` to the
    length plus a tilt times the way made downwind. That way sums to the same on every path. Time has a price, which is
    positive if the mission is short of it, and negative if the UAV must wait anyway. Every tilt and price give a bound.
    """

    def __init__(self, problem: Problem) -> None:
        aircraft = problem.aircraft
        self._spare_s = problem.max_duration_s * LENIENCE - problem.fixed_s
        downwind = aircraft.wind_mps / aircraft.wind_speed_mps if aircraft.wind_speed_mps else np.array([1.0, 0.0])
        # A UAV that only matches the wind goes nowhere, so any model of its flight will do.
        wind_mps = aircraft.wind_speed_mps if aircraft.wind_speed_mps < problem.max_airspeed_mps else 0.0
        if problem.airspeed_mps:
            self._powers_w = np.atleast_1d(aircraft.power_w(problem.airspeed_mps))
            self.aspect, tilts, self._gains_mps = _at_one_speed(problem.airspeed_mps, wind_mps)
        else:
            speeds_mps = np.linspace(wind_mps, problem.max_airspeed_mps, _SPEED_CELLS + 1)
            self._powers_w = _least_in_cells(aircraft.power_w(speeds_mps))
            self.aspect, tilts, self._gains_mps = _at_any_speed(speeds_mps[1:], self._powers_w, wind_mps)
        self.stretch = np.eye(2) + (self.aspect - 1) * np.outer(downwind, downwind)
        self.direct_m = float(np.linalg.norm(self.stretch @ (problem.end_m - problem.start_m)))
        self._head_starts_m = tilts * float(downwind @ (problem.end_m - problem.start_m))
        cheapest_w = min(float(self._powers_w.min()), aircraft.hover_power_w)
        can_hurry = problem.airspeed_mps is None and np.isfinite(self._spare_s)
        self._prices_w = cheapest_w * np.append(np.linspace(-1, 0, 33), np.geomspace(0.01, 300, 128 * can_hurry))
        self._j_per_m = np.array(
            [((self._powers_w + self._prices_w[:, None]) / gains).min(axis=1) for gains in self._gains_mps]
        )

    def least_s(self, length_m: float, busy_s: float) -> float:
        """Flying and waiting, when the slowest participants of all rounds compute for `busy_s` together."""
        return max(float(((length_m + self._head_starts_m) / self._gains_mps[:, -1]).max()), busy_s)

    def least_j(self, length_m: float, busy_s: float) -> float:
        """The energy of the same."""
        times_s = np.where(self._prices_w > 0, self._spare_s, busy_s)
        priced_j = np.maximum(length_m + self._head_starts_m, 0)[:, None] * self._j_per_m
        return float((priced_j - self._prices_w * times_s).max())


def fixed_j(problem: Problem) -> float:
    """What every plan pays, but for flying, waiting and radios."""
    computing_j = float(problem.min_data_bits @ problem.step_j_per_bit * least_mean_steps(problem))
    return problem.fixed_j - problem.uncharged_j + computing_j


def least_radio_j(problem: Problem) -> float:
    """The radios' energy if every participant were straight below the UAV."""
    size = problem.min_participants
    levels, level_of_round = rounded_down(problem.upload_bits)
    uplink_j = np.array([uplink_j_per_loss(problem, size, bits) for bits in levels])[level_of_round].sum() * size
    return float((uplink_j + broadcast_j_per_loss(problem).sum()) * problem.link.loss(0.0))


def uplink_j_per_loss(problem: Problem, uploaders: int, bits: float) -> float:
    return problem.least_uplink_need_w(uploaders, bits) * uplink_airtime_s(problem.radio, uploaders)


def broadcast_j_per_loss(problem: Problem) -> Array:
    """At most what the broadcast to each round costs, for each unit of its farthest participant's loss."""
    levels, level_of_round = rounded_down(problem.download_bits)
    needs_w = np.array([problem.broadcast_need_w(bits) for bits in levels])
    return needs_w[level_of_round] * problem.radio.broadcast_time_s


def _least_in_cells(powers_w: Array) -> Array:
    """Under the curve between each two neighbours: the lesser, less the steps beside the cell where the curve turns."""
    steps_w = np.pad(np.diff(powers_w), 1, mode="edge")
    turns = (steps_w[:-2] <= 0) & (steps_w[2:] >= 0)
    return np.minimum(powers_w[:-1], powers_w[1:]) - turns * (steps_w[2:] - steps_w[:-2])


def _at_one_speed(speed_mps: float, wind_mps: float) -> tuple[float, Array, Array]:
    """The aspect, tilt and gain that make the bound the exact time."""
    across_mps = (speed_mps**2 - wind_mps**2) ** 0.5
    return speed_mps / across_mps, np.array([-wind_mps / across_mps]), np.array([[across_mps]])


def _at_any_speed(speeds_mps: Array, powers_w: Array, wind_mps: float) -> tuple[float, Array, Array]:
    """An aspect that fits the cheapest flight along and across the wind, some tilts, and their gains.

    The gain is convex in the velocity. So it is largest at a corner of a polygon round the airspeed's circle, and
    lies under its chords as the airspeed grows.
    """
    if not wind_mps:
        return 1.0, np.zeros(1), speeds_mps[None]
    ground_mps = (speeds_mps + wind_mps, speeds_mps - wind_mps, np.sqrt(speeds_mps**2 - wind_mps**2))
    down, up, across = ((powers_w / np.maximum(speed, 1e-300)).min() for speed in ground_mps)
    aspect = max(float((down + up) / (2 * across)), 1.0)
    tilts = aspect * np.clip((down - up) / (down + up) * np.linspace(0.4, 1.6, _TILTS), -1, 1)
    headings = np.linspace(0, np.pi, _POLYGON_SIDES // 2 + 1)
    knots_mps = np.linspace(speeds_mps[0], speeds_mps[-1], 129)
    corners_mps = knots_mps[:, None] / np.cos(np.pi / _POLYGON_SIDES)
    along_mps, beside_mps = wind_mps + corners_mps * np.cos(headings), corners_mps * np.sin(headings)
    lengths_mps = np.hypot(aspect * along_mps, beside_mps)
    gains = [np.interp(speeds_mps, knots_mps, (lengths_mps + tilt * along_mps).max(axis=1)) for tilt in tilts]
    return aspect, tilts, np.array(gains)
