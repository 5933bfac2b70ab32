"""Compiled pieces of the model: the time of a straight flight, and the payload that flows along one.

Places are measured from the base. A `radio` is one UAV's (table, altitude, reach), in payloads a second.
"""

import math

from fedflight._core.arrays import Array
from fedflight._fleet.mission_clock.rates import Rates, rate_at
from fedflight._numerics.compiled import allocating_kernel, routine

Radio = tuple[Array, float, float]

_STEP_SHARE = 0.15
_GAUSS_NODE = math.sqrt(0.6)
# Added to every flight, so that rounding a plan's times cannot raise a very short piece's speed.
_GRACE_S = 1e-6


@allocating_kernel
def radio_of(rates: Rates, uav: int) -> Radio:
    return rates.table[uav], rates.altitude_m[uav], rates.reach_m[uav]


@routine
def flight_s(east_m: float, north_m: float, airspeed_mps: float, wind_mps: tuple[float, float]) -> float:
    """`Flight.leg_time_s`, for an airspeed that beats the wind."""
    square = east_m**2 + north_m**2
    if square == 0:
        return 0.0
    along = east_m * wind_mps[0] + north_m * wind_mps[1]
    surplus = airspeed_mps**2 - wind_mps[0] ** 2 - wind_mps[1] ** 2
    return square / (math.sqrt(along**2 + surplus * square) + along) + _GRACE_S


@routine
def rate_here(radio: Radio, x: float, y: float) -> float:
    table, altitude_m, reach_m = radio
    ground_m = math.sqrt(x * x + y * y)
    return rate_at(table, altitude_m, ground_m) if ground_m <= reach_m else 0.0


@routine
def send(radio: Radio, knots: Array, from_s: float, to_s: float, need: float) -> tuple[float, float]:
    """The time at which `need` has flowed since `from_s`, or `to_s` if it has not by then, and the amount that flowed.

    `knots` has rows of time, x and y. The UAV flies straight between them, and hovers at the last for ever.
    """
    sent = 0.0
    for k in range(len(knots)):
        is_last = k == len(knots) - 1
        begin_s, x, y = knots[k, 0], knots[k, 1], knots[k, 2]
        finish_s = math.inf if is_last else knots[k + 1, 0]
        low_s, high_s = max(from_s, begin_s) - begin_s, min(to_s, finish_s) - begin_s
        if not low_s < high_s:
            continue
        if is_last or (knots[k + 1, 1] == x and knots[k + 1, 2] == y):
            rate = rate_here(radio, x, y)
            gained = rate * (high_s - low_s) if rate > 0 else 0.0
            done_s = low_s + (need - sent) / rate if gained >= need - sent else math.inf
        else:
            vx, vy = (knots[k + 1, 1] - x) / (finish_s - begin_s), (knots[k + 1, 2] - y) / (finish_s - begin_s)
            done_s, gained = _send_in_flight(radio, x, y, vx, vy, low_s, high_s, need - sent)
        if done_s < math.inf:
            return begin_s + done_s, need
        sent += gained
    return to_s, sent


@routine
def _send_in_flight(
    radio: Radio, x: float, y: float, vx: float, vy: float, low_s: float, high_s: float, need: float
) -> tuple[float, float]:
    """As `send`, for one straight piece, except that the time is infinite if `need` is not met."""
    table, altitude_m, reach_m = radio
    speed = math.sqrt(vx * vx + vy * vy)
    nearest_s, aside_m = -(x * vx + y * vy) / speed**2, abs(x * vy - y * vx) / speed
    if aside_m >= reach_m:
        return math.inf, 0.0
    half_s = math.sqrt(reach_m**2 - aside_m**2) / speed
    # From here on, positions are metres along the line from its point nearest the base.
    at_m, end_m = max(low_s - nearest_s, -half_s) * speed, min(high_s - nearest_s, half_s) * speed
    sent = 0.0
    while at_m < end_m:
        step_m = _STEP_SHARE * math.sqrt(at_m**2 + aside_m**2 + altitude_m**2)
        next_m = min(end_m, at_m + step_m, 0.0 if at_m < 0 else math.inf)
        gained = _integral(table, altitude_m, aside_m, at_m, next_m) / speed
        if sent + gained >= need:
            done_m = at_m + (next_m - at_m) * (need - sent) / gained
            for _ in range(3):
                lacking = (need - sent) * speed - _integral(table, altitude_m, aside_m, at_m, done_m)
                rate = rate_at(table, altitude_m, math.sqrt(done_m**2 + aside_m**2))
                done_m = min(max(done_m + lacking / max(rate, 1e-300), at_m), next_m)
            return nearest_s + done_m / speed, need
        sent, at_m = sent + gained, next_m
    return math.inf, sent


@routine
def _integral(table: Array, altitude_m: float, aside_m: float, from_m: float, to_m: float) -> float:
    middle_m, half_m, total = (from_m + to_m) / 2, (to_m - from_m) / 2, 0.0
    for node in range(-1, 2):
        along_m = middle_m + node * _GAUSS_NODE * half_m
        total += (5 if node else 8) * rate_at(table, altitude_m, math.sqrt(along_m**2 + aside_m**2))
    return total * half_m / 9
