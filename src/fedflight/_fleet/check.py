"""The limits that both clocks put on a plan."""

from typing import Any, Protocol

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._core.units import SMALLEST
from fedflight._core.verdict import Audit
from fedflight._fleet.fleet import Fleet


class Settings(Protocol):
    """Powers and clocks. A UAV's are (round, UAV), perhaps with an axis of slots, and the base's are (round,)."""

    @property
    def sensing_power_w(self) -> Array: ...
    @property
    def cpu_hz(self) -> Array: ...
    @property
    def uplink_power_w(self) -> Array: ...
    @property
    def base_power_w(self) -> Array: ...
    @property
    def base_cpu_hz(self) -> Array: ...


def cells(fleet: Fleet) -> dict[str, Any]:
    """Where each value of a (round, UAV) array belongs, as arguments for an audit."""
    return {"rounds": np.arange(fleet.rounds)[:, None], "devices": np.arange(fleet.uavs)}


def audit_settings(audit: Audit, fleet: Fleet, settings: Settings) -> None:
    """Every power and clock is above zero, and at most its maximum."""
    base, of_uavs, of_base = fleet.scenario.base, cells(fleet), {"rounds": np.arange(fleet.rounds)[:, None]}
    for limit, value, most, unit, key, where in (
        ("sensing power", settings.sensing_power_w, fleet.max_sensing_power_w, "W", "uavs.max_sensing_power", of_uavs),
        ("CPU clock", settings.cpu_hz, fleet.max_cpu_hz, "Hz", "uavs.cpu", of_uavs),
        ("uplink power", settings.uplink_power_w, fleet.max_power_w, "W", "uavs.max_power", of_uavs),
        ("base power", settings.base_power_w[:, None], base.max_power_w, "W", "base.max_power", of_base),
        ("base CPU clock", settings.base_cpu_hz[:, None], base.cpu_hz, "Hz", "base.cpu", of_base),
    ):
        by_slot = np.atleast_3d(value)
        audit.at_most(limit, by_slot.max(axis=2), most, unit, key=key, **where)
        audit.at_least(limit, by_slot.min(axis=2), SMALLEST, unit, **where)


def audit_targets(audit: Audit, fleet: Fleet, target: IntArray, radar_rate_bps: Array) -> None:
    """Each UAV has a target to itself, and senses it fast enough."""
    round_and_target = target + fleet.targets * np.arange(fleet.rounds)[:, None]
    _, group, sizes = np.unique(round_and_target, return_inverse=True, return_counts=True)
    audit.at_most("UAVs on one target", sizes[group], 1, "", **cells(fleet))
    audit.at_least(
        "radar rate", radar_rate_bps, fleet.radar.min_rate_bps, "bit/s", key="radar.min_rate", **cells(fleet)
    )
