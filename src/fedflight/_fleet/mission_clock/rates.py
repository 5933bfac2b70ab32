"""A link's rate at full power as a table, so that compiled code serves every channel."""

import math
from typing import NamedTuple

import numpy as np

from fedflight._core.arrays import Array
from fedflight._fleet.mission_clock.problem import Transfers
from fedflight._numerics.compiled import routine

# Entry k is at the horizontal distance d for which log(1 + d / altitude) = k * _SPACING.
_ENTRIES = 8192
_SPACING = 12 / _ENTRIES


class Rates(NamedTuple):
    """Payloads a second against distance from the base, for one UAV or, with a leading axis, for each."""

    table: Array
    altitude_m: Array
    reach_m: Array


def tabulate(link: Transfers, bits: float) -> Rates:
    """`link` has a transfer for each UAV. The table runs on past the reach."""
    return Rates(
        link.rate_bps(distances_m(link.altitude_m), np.arange(len(link.snr))) / bits, link.altitude_m, link.reach_m
    )


def distances_m(altitude_m: Array) -> Array:
    """The distance of each entry, with a last axis added to `altitude_m`."""
    return altitude_m[..., None] * np.expm1(np.arange(_ENTRIES) * _SPACING)


@routine
def rate_at(table: Array, altitude_m: float, ground_m: float) -> float:
    """Interpolated to about one part in a million, and zero past the table's end."""
    place = math.log(1 + ground_m / altitude_m) / _SPACING
    if not place < _ENTRIES - 1:
        return 0.0
    entry = int(place)
    return table[entry] + (place - entry) * (table[entry + 1] - table[entry])


@routine
def rate_at_most(table: Array, altitude_m: float, ground_m: float) -> float:
    """The entry at or before `ground_m`. Rates never rise with distance, so the true one is no higher."""
    return table[int(min(math.log(1 + ground_m / altitude_m) / _SPACING, _ENTRIES - 1))]
