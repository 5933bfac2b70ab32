"""Uneven ground as the compiled search sees it: what it adds to a leg's time, and to a link's length.

A link is measured by the distance on level ground that has the same loss, so that a device's reach stays one number.
"""

import math
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._flying_server.problem import Problem
from fedflight._numerics.compiled import Record, inlined, kernel, record_type, records, routine

_MOST_LINKS = 120_000
_FEWEST_RINGS, _MOST_RINGS = 2, 24
_LEG_SAMPLES = 10
_GUARD_M = 5.0
# A leg over a gap in the ground is taken to go round it, at this share of its time.
_GAP_SHARE = 0.5
_BEND_S = 1.0
_OVERSHOOT = 1.003

# The UAV may sink `sink_m` below its altitude over the ground, and rise `rise_m` above it.
_RULES = record_type(
    floats="altitude_m sink_m rise_m climb_mps descent_mps level_m offset_m far_m",
    integers="is_uneven has_ground",
)


class Relief(NamedTuple):
    """`heights_m`, `cell_of` and `box_m` are the ground's, and `antennas_m` is each device's height above home.

    `shadows[device, bearing, ring]` multiplies a link's squared length, for the loss that its length does not explain.
    Rings are at even steps of the root of the distance, out to `rules.far_m`. It is all ones unless `is_shadowed`.
    """

    rules: Record
    heights_m: Array
    cell_of: Array
    box_m: Array
    antennas_m: Array
    shadows: Array
    is_shadowed: IntArray


def relief_of(problem: Problem, far_m: float) -> Relief:
    aircraft, ground, terrain = problem.aircraft, problem.ground, problem.scenario.terrain
    rules = records(
        _RULES,
        1,
        altitude_m=aircraft.altitude_m,
        sink_m=max(aircraft.altitude_m - terrain.clearance_m - _GUARD_M, 0) if terrain else 0,
        rise_m=np.clip(problem.ceiling_m - aircraft.altitude_m - _GUARD_M, 0, 1e9),
        climb_mps=aircraft.climb_mps,
        descent_mps=aircraft.descent_mps,
        level_m=problem.level_link.height_m,
        offset_m=aircraft.hold_error_m,
        far_m=far_m,
        is_uneven=not problem.is_level,
        has_ground=ground is not None and (not problem.is_level or np.isnan(ground.heights_m).any()),
    )[0]
    heights_m, cell_of, box_m = np.zeros((1, 1)), np.zeros((2, 6)), np.zeros((2, 2))
    if ground:
        heights_m, cell_of, box_m = (
            ground.heights_m,
            np.array([ground.patch.row_of, ground.patch.column_of]),
            ground.box_m,
        )
    shadows = np.ones((problem.devices, 1, 1)) if problem.is_level else _shadows(problem, far_m)
    is_shadowed = np.count_nonzero(np.abs(shadows - 1) > 1e-4, axis=(1, 2))
    return Relief(rules, heights_m, cell_of, box_m, problem.antennas_m[:, 2].copy(), shadows, is_shadowed)


def _shadows(problem: Problem, far_m: float) -> Array:
    rings = int(np.clip(math.sqrt(_MOST_LINKS / problem.devices / 2), _FEWEST_RINGS, _MOST_RINGS))
    bearings = np.linspace(-math.pi, math.pi, 2 * rings, endpoint=False)[:, None, None]
    radii_m = far_m * np.linspace(0, 1, rings)[:, None] ** 2
    offsets_m = radii_m * np.concatenate([np.cos(bearings), np.sin(bearings)], axis=-1)
    stops_m = (problem.positions_m[:, None, None] + offsets_m).reshape(-1, 2)
    devices = np.repeat(np.arange(problem.devices), 2 * rings * rings)
    return _true_shadows(problem, devices, stops_m).reshape(problem.devices, 2 * rings, rings)


def _true_shadows(problem: Problem, devices: IntArray, stops_m: Array) -> Array:
    link, offset_m = problem.level_link, problem.aircraft.hold_error_m
    steps_m = problem.raised_m(stops_m) - problem.antennas_m[devices]
    lengths_m2 = (np.hypot(*steps_m[:, :2].T) + offset_m) ** 2 + steps_m[:, 2] ** 2
    level_m = np.append(0, np.geomspace(0.1, 1e7, 4096))
    level_m2 = (level_m + offset_m) ** 2 + link.height_m**2
    # A link that beats every level one is as good as one straight up.
    logs = np.interp(np.log(problem.loss(devices, stops_m)), np.log(link.loss(level_m)), np.log(level_m2))
    return np.exp(logs) / np.maximum(lengths_m2, level_m2[0])


def learn_shadows(problem: Problem, relief: Relief, devices: IntArray, stops_m: Array) -> None:
    """Deepen the shadows wherever the table makes one of these links better than it is."""
    offsets_m = stops_m - problem.positions_m[devices]
    _deepen(relief, devices, offsets_m, _true_shadows(problem, devices, stops_m))


@kernel
def _deepen(relief: Relief, devices: IntArray, offsets_m: Array, shadows: Array) -> None:
    for link in range(len(devices)):
        device, dx, dy = devices[link], offsets_m[link, 0], offsets_m[link, 1]
        short = shadows[link] / _shadow(relief, device, dx, dy)
        if short > 1 + 1e-7:
            bearing, next_bearing, ring, _, _ = _cell(relief, dx, dy)
            relief.is_shadowed[device] = 1
            for one in (bearing, next_bearing):
                relief.shadows[device, one, ring] *= short * _OVERSHOOT
                relief.shadows[device, one, ring + 1] *= short * _OVERSHOOT


@inlined
def _cell(relief: Relief, dx: float, dy: float) -> tuple[int, int, int, float, float]:
    """The two bearings and the inner ring round an offset from a device, and the shares of the way to the next ones."""
    _, bearings, rings = relief.shadows.shape
    turn = (math.atan2(dy, dx) / math.tau + 0.5) * bearings
    out = min(math.sqrt(math.sqrt(dx * dx + dy * dy) / relief.rules.far_m), 1.0) * (rings - 1)
    bearing, ring = min(int(turn), bearings - 1), min(int(out), rings - 2)
    return bearing, (bearing + 1) % bearings, ring, turn - bearing, out - ring


@routine
def _shadow(relief: Relief, device: int, dx: float, dy: float) -> float:
    if not relief.is_shadowed[device]:
        return 1.0
    bearing, next_bearing, ring, turn, out = _cell(relief, dx, dy)
    shadows = relief.shadows
    inner = shadows[device, bearing, ring] * (1 - turn) + shadows[device, next_bearing, ring] * turn
    outer = shadows[device, bearing, ring + 1] * (1 - turn) + shadows[device, next_bearing, ring + 1] * turn
    return inner * (1 - out) + outer * out


@routine
def level_m(relief: Relief, device: int, dx: float, dy: float, height_m: float) -> float:
    """The distance on level ground with the loss of a device's link to a stop, which lies (dx, dy) from it."""
    rules = relief.rules
    length_m2 = (math.sqrt(dx * dx + dy * dy) + rules.offset_m) ** 2 + (height_m - relief.antennas_m[device]) ** 2
    length_m2 = max(length_m2, rules.offset_m**2 + rules.level_m**2) * _shadow(relief, device, dx, dy)
    return max(math.sqrt(max(length_m2 - rules.level_m**2, 0.0)) - rules.offset_m, 0.0)


@inlined
def _cell_at(weights: Array, axis: int, x: float, y: float) -> float:
    return (
        weights[axis, 0]
        + x * (weights[axis, 1] + x * weights[axis, 3] + y * weights[axis, 4])
        + y * (weights[axis, 2] + y * weights[axis, 5])
    )


@routine
def ground_m(relief: Relief, x: float, y: float) -> float:
    """The compiled twin of `Ground.height_m`."""
    heights_m, box_m = relief.heights_m, relief.box_m
    if not relief.rules.has_ground:
        return 0.0
    row, column = _cell_at(relief.cell_of, 0, x, y), _cell_at(relief.cell_of, 1, x, y)
    last_row, last_column = heights_m.shape[0] - 1, heights_m.shape[1] - 1
    is_inside = box_m[0, 0] <= x <= box_m[1, 0] and box_m[0, 1] <= y <= box_m[1, 1]
    if not (is_inside and -0.5 <= row <= last_row + 0.5 and -0.5 <= column <= last_column + 0.5):
        return math.nan
    row, column = min(max(row, 0.0), last_row), min(max(column, 0.0), last_column)
    top, bottom, left, right = int(row), math.ceil(row), int(column), math.ceil(column)
    upper_m = heights_m[top, left] + (column - left) * (heights_m[top, right] - heights_m[top, left])
    lower_m = heights_m[bottom, left] + (column - left) * (heights_m[bottom, right] - heights_m[bottom, left])
    return upper_m + (row - top) * (lower_m - upper_m)


@inlined
def stop_height_m(relief: Relief, x: float, y: float) -> float:
    """The compiled twin of `Problem.raised_m`."""
    height_m = ground_m(relief, x, y)
    return relief.rules.altitude_m + (0.0 if math.isnan(height_m) else height_m)


@inlined
def _sloping_s(rules: Record, level_s: float, rise_m: float) -> float:
    return max(level_s, rise_m / rules.climb_mps, -rise_m / rules.descent_mps)


@routine
def slopes_s(relief: Relief, ax: float, ay: float, bx: float, by: float, level_s: float) -> float:
    """What the ground adds to a leg that bends once, where it strays most. Infinite if an end's ground is unknown."""
    rules, first_m, last_m = relief.rules, ground_m(relief, ax, ay), ground_m(relief, bx, by)
    if math.isnan(first_m + last_m):
        return math.inf
    stray_m = bend = gap_s = 0.0
    for sample in range(1, _LEG_SAMPLES):
        share = sample / _LEG_SAMPLES
        over_m = ground_m(relief, ax + share * (bx - ax), ay + share * (by - ay)) - first_m - share * (last_m - first_m)
        if math.isnan(over_m):
            gap_s = _GAP_SHARE * level_s
            continue
        lift_m = max(over_m - rules.sink_m, min(over_m + rules.rise_m, 0.0))
        if abs(lift_m) > abs(stray_m):
            stray_m, bend = lift_m, share
    rise_m = bend * (last_m - first_m) + stray_m
    time_s = _sloping_s(rules, bend * level_s, rise_m) + _sloping_s(
        rules, (1 - bend) * level_s, last_m - first_m - rise_m
    )
    return time_s - level_s + gap_s + min(abs(stray_m), _BEND_S)
