"""Every UAV's way from each target to the next, and the compiled flight along it."""

import math
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._fleet.mission_clock.methods.fast.model import Model
from fedflight._fleet.mission_clock.methods.fast.motion import Radio, flight_s, radio_of, rate_here, send
from fedflight._numerics.compiled import allocating_kernel, routine

# The columns of `Legs.vertices`. A UAV holds at a vertex, then leaves it at its airspeed.
X, Y, HOLD, SPEED = range(4)
# What `linearise` measures: a leg's time, its energy beyond hovering for that long, and the payloads each way.
TIME, ENERGY, UPLOAD, DOWNLOAD = range(4)

_MUCH_BETTER = 2.0
_REPAIRS = 30
_HOLD_BISECTIONS = 30


class Legs(NamedTuple):
    """Leg n * U + u takes UAV u to its target of round n, or home if n is the number of rounds.

    Its vertices are the rows from `first[leg]` up to `first[leg + 1]`, both of its ends among them. `turn[leg]` is
    the row at which it holds for a transfer that would be slow at its end, where it does any other waiting.
    """

    vertices: Array
    first: IntArray
    turn: IntArray

    @property
    def leg_of_vertex(self) -> IntArray:
        return np.repeat(np.arange(len(self.turn)), np.diff(self.first))


class Schedule(NamedTuple):
    """`start_s` is (round + 1, UAV): the start of each sensing, then the end of the path. `uploaded_s` is (round,)."""

    start_s: Array
    uploaded_s: Array
    energy_j: Array


@allocating_kernel
def lay_knots(model: Model, uav: int, vertices: Array) -> tuple[Array, float]:
    """One leg as rows of time, x and y, two for each vertex, and its energy beyond hovering for as long."""
    knots, time_s, extra_j = np.empty((2 * len(vertices), 3)), 0.0, 0.0
    powers_w = model.power_w[uav]
    for k in range(len(vertices)):
        x, y = vertices[k, X], vertices[k, Y]
        knots[2 * k, 0], knots[2 * k, 1], knots[2 * k, 2] = time_s, x, y
        time_s += vertices[k, HOLD]
        knots[2 * k + 1, 0], knots[2 * k + 1, 1], knots[2 * k + 1, 2] = time_s, x, y
        if k + 1 < len(vertices):
            piece_s = flight_s(vertices[k + 1, X] - x, vertices[k + 1, Y] - y, vertices[k, SPEED], model.wind_mps)
            place = vertices[k, SPEED] / model.max_speed_mps[uav] * (len(powers_w) - 1)
            entry = min(int(place), len(powers_w) - 2)
            power_w = powers_w[entry] + (place - entry) * (powers_w[entry + 1] - powers_w[entry])
            time_s, extra_j = time_s + piece_s, extra_j + (power_w - model.hover_w[uav]) * piece_s
    return knots, extra_j


@allocating_kernel
def finish_s(model: Model, uav: int, radio: Radio, vertices: Array, turn: int, from_s: float) -> float:
    """When a transfer that starts `from_s` into the leg ends.

    If it would run on at the leg's end, where the rate is much worse than at `turn`, the hold there grows until it
    does not.
    """
    knots, rate = lay_knots(model, uav, vertices)[0], rate_here(radio, vertices[turn, X], vertices[turn, Y])
    end_s = send(radio, knots, from_s, math.inf, 1.0)[0]
    if end_s <= knots[-1, 0] or rate <= _MUCH_BETTER * rate_here(radio, vertices[-1, X], vertices[-1, Y]):
        return end_s
    short_s, enough_s = vertices[turn, HOLD], max(from_s - knots[2 * turn, 0], 0.0) + 1.001 / rate
    for step in range(_HOLD_BISECTIONS + 1):
        vertices[turn, HOLD] = (short_s + enough_s) / 2 if step < _HOLD_BISECTIONS else enough_s * (1 + 1e-6)
        knots = lay_knots(model, uav, vertices)[0]
        end_s = send(radio, knots, from_s, math.inf, 1.0)[0]
        if end_s <= knots[-1, 0]:
            enough_s = vertices[turn, HOLD]
        else:
            short_s = vertices[turn, HOLD]
    return end_s


@allocating_kernel
def fly(model: Model, legs: Legs) -> Schedule:
    """Every event as soon as it can be. Holds in `legs` grow where a transfer needs it. Failure gives infinity."""
    rounds, uavs = model.sensing_s.shape
    start_s, uploaded_s, energy_j = np.full((rounds + 1, uavs), math.inf), np.zeros(rounds), np.zeros(uavs)
    upload_s = np.zeros(uavs)
    for u in range(uavs):
        knots, energy_j[u] = lay_knots(model, u, legs.vertices[legs.first[u] : legs.first[u + 1]])
        start_s[0, u] = model.takeoff_s[u] + knots[-1, 0]
    for n in range(rounds):
        uploaded_s[n] = _fly_round(model, legs, n, start_s, upload_s)
        if uploaded_s[n] == math.inf:
            break
        for u in range(uavs):
            leg = (n + 1) * uavs + u
            knots, extra_j = lay_knots(model, u, legs.vertices[legs.first[leg] : legs.first[leg + 1]])
            start_s[n + 1, u] = max(start_s[n + 1, u], start_s[n, u] + model.sensing_s[n, u] + knots[-1, 0])
            energy_j[u] += extra_j + model.uplink_w[u] * upload_s[u]
    for u in range(uavs):
        energy_j[u] += model.hover_w[u] * (start_s[rounds, u] - model.takeoff_s[u])
    return Schedule(start_s, uploaded_s, energy_j)


@allocating_kernel
def _fly_round(model: Model, legs: Legs, n: int, start_s: Array, upload_s: Array) -> float:
    """When the base has every upload. Leaves the ends of the downloads in `start_s`, and the uploads' lengths."""
    uavs = len(upload_s)
    for _ in range(_REPAIRS):
        uploaded_s, settled = 0.0, True
        for index in range(2 * uavs):
            u, leg = index % uavs, (n + 1) * uavs + index % uavs
            vertices, turn = legs.vertices[legs.first[leg] : legs.first[leg + 1]], legs.turn[leg] - legs.first[leg]
            begin_s, hold_s = start_s[n, u] + model.sensing_s[n, u], vertices[turn, HOLD]
            if index < uavs:
                end_s = finish_s(model, u, radio_of(model.uplink, u), vertices, turn, model.training_s[n, u])
                uploaded_s, upload_s[u] = max(uploaded_s, begin_s + end_s), end_s - model.training_s[n, u]
            else:
                from_s = uploaded_s + model.base_s - begin_s
                end_s = finish_s(model, u, radio_of(model.downlink, u), vertices, turn, from_s)
                # A longer hold may delay this UAV's upload, and with it every download.
                start_s[n + 1, u], settled = begin_s + end_s, settled and vertices[turn, HOLD] == hold_s
            if end_s == math.inf:
                return math.inf
        if settled:
            return uploaded_s
    return math.inf


@allocating_kernel
def linearise(model: Model, legs: Legs, schedule: Schedule, free: BoolArray) -> tuple[Array, Array, Array]:
    """The four measures of each leg, their slopes in each `free` value, and three rates.

    Shapes are (leg, 4), (vertex, 4, 4) and (leg, 3). Uploads count up to the last of their round, and downloads up to
    the next sensing. The rates are the uplink's when its time ends, and the downlink's when its time starts and ends.
    """
    uavs = len(model.hover_w)
    measures, slopes = np.zeros((len(legs.turn), 4)), np.zeros((len(legs.vertices), 4, 4))
    rates = np.zeros((len(legs.turn), 3))
    for leg in range(len(legs.turn)):
        n, u, first = leg // uavs - 1, leg % uavs, legs.first[leg]
        vertices, times = legs.vertices[first : legs.first[leg + 1]], (0.0, 0.0, 0.0, 0.0)
        if n >= 0:
            begin_s = schedule.start_s[n, u] + model.sensing_s[n, u]
            due_s = schedule.uploaded_s[n] - begin_s
            times = (model.training_s[n, u], due_s, due_s + model.base_s, schedule.start_s[n + 1, u] - begin_s)
        knots = lay_knots(model, u, vertices)[0]
        _add_measures(model, u, vertices, times, 1.0, measures[leg])
        for k in range(3):
            rates[leg, k] = _rate_then(radio_of(model.downlink if k else model.uplink, u), knots, times[k + 1])
        for k in range(len(vertices)):
            for column in range(4):
                if free[first + k, column]:
                    value, step = vertices[k, column], 1e-2 if column < HOLD else 1e-4
                    low = value if column == HOLD else value - step
                    for moved, sign in ((value + step, 1.0), (low, -1.0)):
                        vertices[k, column] = moved
                        _add_measures(model, u, vertices, times, sign / (value + step - low), slopes[first + k, column])
                    vertices[k, column] = value
    return measures, slopes, rates


@allocating_kernel
def _add_measures(model: Model, uav: int, vertices: Array, times: tuple, weight: float, total: Array) -> None:
    knots, extra_j = lay_knots(model, uav, vertices)
    total[TIME] += weight * knots[-1, 0]
    total[ENERGY] += weight * extra_j
    total[UPLOAD] += weight * send(radio_of(model.uplink, uav), knots, times[0], times[1], math.inf)[1]
    total[DOWNLOAD] += weight * send(radio_of(model.downlink, uav), knots, times[2], times[3], math.inf)[1]


@routine
def _rate_then(radio: Radio, knots: Array, time_s: float) -> float:
    for k in range(1, len(knots)):
        if knots[k - 1, 0] <= time_s < knots[k, 0]:
            left = (knots[k, 0] - time_s) / (knots[k, 0] - knots[k - 1, 0])
            x, y = (
                knots[k, 1] + left * (knots[k - 1, 1] - knots[k, 1]),
                knots[k, 2] + left * (knots[k - 1, 2] - knots[k, 2]),
            )
            return rate_here(radio, x, y)
    return rate_here(radio, knots[-1, 1], knots[-1, 2])
