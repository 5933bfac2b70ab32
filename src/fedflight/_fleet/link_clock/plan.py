"""A fleet's decisions on the link clock: plain data that anyone can write."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from fedflight._core.arrays import Array, IntArray, read_array, read_indices, require_keys
from fedflight._fleet.scenario import FleetScenario


@dataclass(frozen=True, eq=False)
class Decisions:
    """For R rounds, U UAVs and T slots.

    `target`, `sensing_power_w` and `cpu_hz` are (R, U), `uplink_power_w` is (R, U, T), `positions_m` is
    (R, U, T, 2), and the base's two decisions are (R).
    """

    target: IntArray
    sensing_power_w: Array
    cpu_hz: Array
    uplink_power_w: Array
    positions_m: Array
    base_power_w: Array
    base_cpu_hz: Array

    @classmethod
    def from_document(cls, document: Mapping[str, Any], scenario: FleetScenario) -> Self:
        require_keys(document, [field.name for field in fields(cls)])
        rounds, uavs, slots = scenario.mission.rounds, len(scenario.uavs), scenario.mission.slots
        shapes = {
            "sensing_power_w": (rounds, uavs),
            "cpu_hz": (rounds, uavs),
            "uplink_power_w": (rounds, uavs, slots),
            "positions_m": (rounds, uavs, slots, 2),
            "base_power_w": (rounds,),
            "base_cpu_hz": (rounds,),
        }
        target = read_indices(document["target"], "target", (rounds, uavs), len(scenario.targets))
        return cls(target, **{name: read_array(document[name], name, shape) for name, shape in shapes.items()})

    def to_document(self) -> dict[str, Any]:
        return {name: value.tolist() for name, value in vars(self).items()}
