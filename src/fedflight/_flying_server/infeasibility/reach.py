"""Radios that do not reach: the uplink of a group, and the broadcast."""

import math

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import IntArray
from fedflight._flying_server.infeasibility import dials
from fedflight._flying_server.infeasibility.remedies import Dials, Obstacle, named, quantity
from fedflight._flying_server.links import uplink_sinr
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.relaxation import groups
from fedflight._numerics.discs import in_deep_overlap
from fedflight._physics.fading import outage_floor


def _uplink_cause(problem: Problem) -> str | None:
    size, heaviest_bits = problem.min_participants, problem.upload_bits.max()
    if size > problem.devices:
        return f"every round needs {size} participants, and the scenario has only {problem.devices}"
    if math.isinf(problem.uplink_need_w(size, heaviest_bits)):
        return _beyond_any_power(problem, heaviest_bits)
    bits = groups.lightest_by_lap(problem).max()
    joins = groups.can_join(problem, size, bits)
    if joins.all() and (bits == heaviest_bits or groups.can_join(problem, size, heaviest_bits).any()):
        return None
    if joins.all():
        joins, bits = ~joins, heaviest_bits
    if (unheard := np.flatnonzero(groups.uplink_radii_m(problem, size, bits) < 0)).size:
        return _unheard_overhead(problem, unheard.tolist(), bits)
    if size > 2 and not joins.any():
        reach = _metres(groups.uplink_radii_m(problem, size, bits).max())
        return f"no point is in reach of {size} devices at once, and in so large a group none reaches past {reach}"
    return _lonely(problem, np.flatnonzero(~joins).tolist(), bits)


def _beyond_any_power(problem: Problem, bits: float) -> str:
    radio, size = problem.radio, problem.min_participants
    sinr, payload = uplink_sinr(radio, size, bits), units.format_quantity(bits, units.DATA)
    if math.isinf(sinr) or radio.access != "shared" or size == 1:
        return f"no power sends {payload} in an upload of {units.format_quantity(radio.upload_time_s, units.TIME)}"
    if radio.fading and radio.outage:
        floor = outage_floor(size, sinr=sinr, k_factor=radio.fading.k_factor)
        return (
            f"when {size} devices share the band, fading makes {100 * floor:.3g}% of their uploads fail at any power, "
            f"and the outage target is {100 * radio.outage:.3g}%"
        )
    return (
        f"every round needs {size} participants, and at any power interference lets at most "
        f"{min(math.ceil(1 / sinr), size - 1)} upload {payload} together"
    )


def _unheard_overhead(problem: Problem, unheard: list[int], bits: float) -> str:
    size, first = problem.min_participants, unheard[0]
    need_w = problem.uplink_need_w(size, bits) * float(problem.loss(0.0))
    return (
        f"device {problem.ids[first]} needs {_dbm(need_w)} to upload{f' as one of {size}' * (size > 1)} even with "
        f"the UAV straight above it, and has {_dbm(problem.max_power_w[first])}{_likewise(problem, unheard[1:])}"
    )


def _lonely(problem: Problem, lonely: list[int], bits: float) -> str:
    size, radii_m = problem.min_participants, groups.uplink_radii_m(problem, problem.min_participants, bits)
    first, others = lonely[0], _likewise(problem, lonely[1:])
    if size > 2:
        return (
            f"device {problem.ids[first]} reaches {_metres(radii_m[first])} as one of {size} uploaders, and no point "
            f"that near it is in reach of {size - 1} other devices{others}"
        )
    apart_m = np.hypot(*(problem.positions_m - problem.positions_m[first]).T)
    apart_m[first] = np.inf
    nearest = int(np.argmin(apart_m))
    return (
        f"device {problem.ids[first]} is {_metres(apart_m[nearest])} from its nearest neighbour, and the two can "
        f"upload together only within {_metres(radii_m[first] + radii_m[nearest])}{others}"
    )


def _uplink_dials(problem: Problem) -> Dials:
    joins = groups.can_join(problem, problem.min_participants, groups.lightest_by_lap(problem).max())
    yield from dials.device_power(problem, int(np.argmin(joins)))
    yield dials.fewer_participants(problem)
    yield from dials.lighter_uplink(problem)
    if problem.radio.outage:
        yield quantity(problem, "radio.fading.outage", +1, last=0.5)


def _broadcast_cause(problem: Problem) -> str | None:
    size, bits = problem.min_participants, problem.download_bits.max()
    if not bits:
        return None
    reach_m = groups.broadcast_radii_m(problem, bits)[0]
    if reach_m < 0:
        need_w = problem.broadcast_need_w(bits) * float(problem.loss(0.0))
        return (
            f"the broadcast needs {_dbm(need_w)} to reach even a device straight below the UAV, "
            f"which has {_dbm(problem.scenario.uav.max_power_w)}"
        )
    if not groups.can_listen(problem, size, bits).any():
        return f"the broadcast reaches {_metres(reach_m)}, and no point is that near to the {size} devices of a round"
    lightest_bits = problem.download_bits[1:].min()
    deaf = np.flatnonzero(~groups.can_listen(problem, size, lightest_bits))
    if not (len(deaf) and ((groups.least_visits(problem)[deaf] > 1).any() or _overfill_first_round(problem, deaf))):
        return None
    return (
        f"the broadcast reaches {_metres(groups.broadcast_radii_m(problem, lightest_bits)[0])}, too little for "
        f"{named([problem.ids[device] for device in deaf])} to hear it in a group of {size}, and the first round, "
        "which needs no broadcast, is not enough for them"
    )


def _overfill_first_round(problem: Problem, devices: IntArray) -> bool:
    size = max(len(devices), problem.min_participants)
    radii_m = groups.uplink_radii_m(problem, size, problem.upload_bits[0])
    return not in_deep_overlap(problem.positions_m[devices], radii_m[devices], len(devices)).all()


def _broadcast_dials(problem: Problem) -> Dials:
    yield dials.uav_power(problem)
    yield quantity(problem, "radio.broadcast_time_s", +1, units.TIME)
    yield quantity(problem, "learning.model_size_bits", -1, units.DATA, last=1)
    yield dials.fewer_participants(problem)


def _likewise(problem: Problem, devices: list[int]) -> str:
    return f" (it is much the same for {named([problem.ids[device] for device in devices])})" if devices else ""


def _metres(length_m: float) -> str:
    return f"{length_m:.0f} m" if length_m >= 100 else f"{length_m:.3g} m"


def _dbm(power_w: float) -> str:
    return f"{units.to_dbm(power_w):.4g} dBm"


UPLINK = Obstacle(_uplink_cause, _uplink_dials)
BROADCAST = Obstacle(_broadcast_cause, _broadcast_dials)
