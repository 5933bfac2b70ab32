"""Airspeeds: the one that the search assumes, and each leg's own once the path is known."""

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._flying_server.problem import Problem

_SPEEDS_TRIED = 128
_WAITING_SHARES = np.linspace(0, 1, 65)


def _choices_mps(problem: Problem) -> Array:
    if problem.airspeed_mps:
        return np.array([problem.airspeed_mps])
    return np.linspace(problem.aircraft.wind_speed_mps, problem.max_airspeed_mps, _SPEEDS_TRIED + 1)[1:]


def _round_trip_pace_spm(problem: Problem, airspeed_mps: Array | float) -> Array:
    """Seconds a metre, in the mean over the four winds."""
    headings = np.array([[[1.0, 0]], [[0, 1]], [[-1, 0]], [[0, -1]]])
    return problem.aircraft.leg_time_s(headings, airspeed_mps).mean(axis=0)


def cruise_speed_mps(problem: Problem) -> float:
    """The allowed airspeed that spends least on a metre."""
    aircraft, choices = problem.aircraft, _choices_mps(problem)
    if aircraft.autopilot:
        # Across the wind, the cap on ground speed is reached at this airspeed.
        choices = np.minimum(choices, np.hypot(aircraft.autopilot.speed_cap_mps, aircraft.wind_speed_mps))
    return float(choices[np.argmin(aircraft.power_w(choices) * _round_trip_pace_spm(problem, choices))])


def waiting_powers_w(problem: Problem) -> Array:
    """The least mean power while devices compute, against the share of that time which the leg takes at cruise."""
    aircraft, choices = problem.aircraft, _choices_mps(problem)
    slowness = _round_trip_pace_spm(problem, choices) / _round_trip_pace_spm(problem, cruise_speed_mps(problem))
    flying = _WAITING_SHARES[:, None] * slowness
    return np.min(flying * aircraft.power_w(choices) + np.maximum(1 - flying, 0) * aircraft.hover_power_w, axis=1)


def best_airspeeds_mps(
    problem: Problem, points_m: Array, firsts: IntArray, compute_s: Array, allowed_s: float
) -> Array:
    """Each leg's cheapest airspeed, under the least price on time at which legs and waits fit `allowed_s`.

    Leg n starts at `points_m[firsts[n]]`, and its stop must wait for `compute_s[n]` from then.
    """
    aircraft, choices, segments_m = problem.aircraft, _choices_mps(problem), np.diff(points_m, axis=0)
    flying_s = np.add.reduceat(aircraft.leg_time_s(segments_m[:, None], choices), firsts)
    # One more choice for each leg: the speed that arrives just as its devices finish.
    matched = np.array([np.interp(-busy, -times, choices) for busy, times in zip(compute_s, flying_s, strict=True)])
    of_segment = np.repeat(matched, np.diff(firsts, append=len(segments_m)))
    flying_s = np.c_[flying_s, np.add.reduceat(aircraft.leg_time_s(segments_m, of_segment), firsts)]
    speeds = np.c_[np.tile(choices, (len(firsts), 1)), matched]
    moving_s = flying_s
    if aircraft.autopilot:
        lengths_m = np.add.reduceat(np.hypot(*segments_m.T), firsts)[:, None]
        ground_mps = np.clip(lengths_m / np.maximum(flying_s, 1e-30), 1e-30, aircraft.autopilot.speed_cap_mps)
        flying_s, moving_s = lengths_m / ground_mps, aircraft.autopilot.hop_s(lengths_m, ground_mps)
    lasting_s = np.maximum(moving_s, compute_s[:, None])
    energy_j = flying_s * aircraft.power_w(speeds) + (lasting_s - flying_s) * aircraft.hover_power_w

    def at(price_w: float) -> tuple[Array, float]:
        chosen = np.arange(len(firsts)), np.argmin(energy_j + price_w * lasting_s, axis=1)
        return speeds[chosen], float(lasting_s[chosen].sum())

    cheap_w, dear_w = 1e-3, 1e9
    (slow, slow_s), (quick, quick_s) = at(0.0), at(dear_w)
    if slow_s <= allowed_s or quick_s >= allowed_s:
        return slow if slow_s <= allowed_s else quick
    for _ in range(16):
        price_w = (cheap_w * dear_w) ** 0.5
        if (tried := at(price_w))[1] > allowed_s:
            cheap_w, (slow, slow_s) = price_w, tried
        else:
            dear_w, (quick, quick_s) = price_w, tried
    # Time is convex in speed, so the blend is no later than the blend of the times.
    return slow + (quick - slow) * (slow_s - allowed_s) / (slow_s - quick_s)
