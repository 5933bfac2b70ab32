"""A fleet's decisions on the mission clock: plain data that anyone can write."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, Self

import numpy as np

from fedflight._core.arrays import Array, IntArray, read_array, read_indices, read_rows, require_keys
from fedflight._core.errors import InputError
from fedflight._fleet.scenario import FleetScenario


@dataclass(frozen=True, eq=False)
class Decisions:
    """For R rounds and U UAVs. The two arrays of the base are (R,), and the others before the paths are (R, U).

    UAV u is at `positions_m[u][i]` at `times_s[u][i]`, and flies straight and steadily in between. Its path runs from
    the end of its take-off to the start of its landing. `sensing_start_s` is the only event that a plan states:
    each of the others follows as soon as it can. Over uneven ground, a position also has a height above the UAV's pad.

    A real autopilot is told each piece's ground speed, which is `speeds_mps[u][i]` or else that of the steady flight,
    and takes its own time over it.
    """

    target: IntArray
    sensing_start_s: Array
    sensing_power_w: Array
    cpu_hz: Array
    uplink_power_w: Array
    base_power_w: Array
    base_cpu_hz: Array
    times_s: tuple[Array, ...]
    positions_m: tuple[Array, ...]
    speeds_mps: tuple[Array, ...] | None = None

    @classmethod
    def from_document(cls, document: Mapping[str, Any], scenario: FleetScenario) -> Self:
        rounds, uavs = scenario.mission.rounds, len(scenario.uavs)
        require_keys(document, [field.name for field in fields(cls) if field.default is MISSING], ["speeds_mps"])

        def numbers(name: str, *shape: int) -> Array:
            return read_array(document[name], name, shape)

        times = tuple(_read_times(row, u) for u, row in enumerate(read_rows(document["times_s"], "times_s", uavs)))
        axes = 2 if scenario.is_level else 3
        places = enumerate(read_rows(document["positions_m"], "positions_m", uavs))
        positions = tuple(read_array(row, f"positions_m[{u}]", (len(times[u]), axes)) for u, row in places)
        return cls(
            target=read_indices(document["target"], "target", (rounds, uavs), len(scenario.targets)),
            sensing_start_s=numbers("sensing_start_s", rounds, uavs),
            sensing_power_w=numbers("sensing_power_w", rounds, uavs),
            cpu_hz=numbers("cpu_hz", rounds, uavs),
            uplink_power_w=numbers("uplink_power_w", rounds, uavs),
            base_power_w=numbers("base_power_w", rounds),
            base_cpu_hz=numbers("base_cpu_hz", rounds),
            times_s=times,
            positions_m=positions,
            speeds_mps=_read_speeds(document["speeds_mps"], positions) if "speeds_mps" in document else None,
        )

    def to_document(self) -> dict[str, Any]:
        return {
            name: [row.tolist() for row in value] if isinstance(value, tuple) else value.tolist()
            for name, value in vars(self).items()
            if value is not None
        }


def _read_times(value: Any, uav: int) -> Array:
    times_s = read_array(value, f"times_s[{uav}]", (None,))
    if len(times_s) < 2:
        raise InputError(f"decisions.times_s[{uav}] needs at least two times: the path's start and its end.")
    if (stalls := np.flatnonzero(np.diff(times_s) <= 0)).size:
        before, after = times_s[stalls[0] : stalls[0] + 2]
        raise InputError(f"decisions.times_s[{uav}] has {after:g} after {before:g}. Each time must pass the last.")
    return times_s


def _read_speeds(value: Any, positions_m: tuple[Array, ...]) -> tuple[Array, ...]:
    rows = enumerate(read_rows(value, "speeds_mps", len(positions_m)))
    speeds_mps = tuple(read_array(row, f"speeds_mps[{u}]", (len(positions_m[u]) - 1,)) for u, row in rows)
    for uav, (own_mps, own_m) in enumerate(zip(speeds_mps, positions_m, strict=True)):
        if (stalls := np.flatnonzero((own_mps <= 0) & np.diff(own_m, axis=0).any(axis=1))).size:
            piece = stalls[0]
            raise InputError(
                f"decisions.speeds_mps[{uav}][{piece}] is {own_mps[piece]:g}. A leg needs a speed above 0."
            )
    return speeds_mps
