"""A flying server's decisions: plain data that anyone can write."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedflight._core.arrays import Array, IntArray, read_array, read_indices, read_rows, require_keys
from fedflight._core.errors import InputError
from fedflight._flying_server.scenario import FlyingServerScenario

_REQUIRED = ("waypoints_m", "participants", "uplink_power_w", "hover_s", "broadcast_power_w", "data_bits")


@dataclass(frozen=True, eq=False)
class Decisions:
    """For R rounds and K devices.

    `waypoints_m` is (R + 2, 2): the start, a stop for each round, and the end. `broadcast_power_w[n]` goes from
    round n's stop to the next round's participants. `airspeed_mps` (R + 1) is needed only when the scenario's
    speed is "best". `corners_m` has each leg's turning points, with which it passes no-fly zones. Over terrain,
    they also have a height above home.
    """

    waypoints_m: Array
    participants: tuple[IntArray, ...]
    uplink_power_w: tuple[Array, ...]
    hover_s: Array
    broadcast_power_w: Array
    data_bits: Array
    airspeed_mps: Array | None = None
    corners_m: tuple[Array, ...] | None = None

    @classmethod
    def from_document(cls, document: Mapping[str, Any], scenario: FlyingServerScenario) -> Self:
        rounds, devices = scenario.rounds, len(scenario.devices)
        chooses_speed = scenario.uav.speed_mps is None
        require_keys(document, [*_REQUIRED, *["airspeed_mps"] * chooses_speed], ["airspeed_mps", "corners_m"])
        participants = read_participants(document["participants"], rounds, devices)
        powers = read_rows(document["uplink_power_w"], "uplink_power_w", rounds)
        airspeed, corners = document.get("airspeed_mps"), document.get("corners_m")
        if corners is not None:
            axes = 3 if scenario.terrain else 2
            rows = enumerate(read_rows(corners, "corners_m", rounds + 1))
            corners = tuple(read_array(row, f"corners_m[{leg}]", (None, axes)) for leg, row in rows)
        if airspeed is not None or chooses_speed:
            airspeed = read_array(airspeed, "airspeed_mps", (rounds + 1,))
        return cls(
            read_array(document["waypoints_m"], "waypoints_m", (rounds + 2, 2)),
            participants,
            tuple(read_array(powers[n], f"uplink_power_w[{n}]", group.shape) for n, group in enumerate(participants)),
            read_array(document["hover_s"], "hover_s", (rounds,)),
            read_array(document["broadcast_power_w"], "broadcast_power_w", (rounds - 1,)),
            read_array(document["data_bits"], "data_bits", (devices,)),
            airspeed,
            corners,
        )

    def to_document(self) -> dict[str, Any]:
        return {
            name: [row.tolist() for row in value] if isinstance(value, tuple) else value.tolist()
            for name, value in vars(self).items()
            if value is not None
        }


def read_participants(value: Any, rounds: int, devices: int) -> tuple[IntArray, ...]:
    rows = enumerate(read_rows(value, "participants", rounds))
    groups = tuple(read_indices(row, f"participants[{n}]", (None,), devices) for n, row in rows)
    for n, group in enumerate(groups):
        if len(set(group.tolist())) < len(group):
            raise InputError(f"decisions.participants[{n}] names a device twice. List each once in a round.")
    return groups


@dataclass(frozen=True, eq=False)
class Visits:
    """Every pair of a round and one of its participants, flattened in round order. `sizes` has shape (round,)."""

    round: IntArray
    device: IntArray
    sizes: IntArray

    @classmethod
    def of(cls, participants: tuple[IntArray, ...]) -> Self:
        sizes = np.array([len(group) for group in participants], dtype=np.int64)
        return cls(np.repeat(np.arange(len(sizes)), sizes), np.concatenate(participants).astype(np.int64), sizes)

    def sum_by_round(self, values: Array) -> Array:
        return np.bincount(self.round, values, minlength=len(self.sizes)).astype(np.float64)

    def max_by_round(self, values: Array) -> Array:
        """The largest of each round's `values`, which are not negative. An empty round has zero."""
        largest = np.zeros(len(self.sizes))
        np.maximum.at(largest, self.round, values)
        return largest

    def split(self, values: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        ends = np.cumsum(self.sizes).tolist()
        return tuple(values[begin:end] for begin, end in zip([0, *ends], ends, strict=False))
