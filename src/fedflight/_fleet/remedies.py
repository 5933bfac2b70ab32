"""The wording of a fleet's remedies, rounded so that each works as it is printed."""

import math
from collections.abc import Sequence

from fedflight._core import units
from fedflight._core.arrays import IntArray
from fedflight._core.schema import file_key
from fedflight._fleet.fleet import Fleet

DIGITS = 4
_MAX_NAMES = 6


def raise_for_uavs(fleet: Fleet, name: str, uavs: IntArray, least: float, dimension: units.Dimension) -> str:
    return for_uavs(fleet, name, uavs, f"{file_key(name)} >= {quantity(least, dimension, up=True)}")


def for_uavs(fleet: Fleet, name: str, uavs: IntArray, setting: str) -> str:
    """A change to `name` for `uavs`: in the table if they all take it from there, else site by site."""
    sites = [fleet.scenario.uavs.sites[u] for u in uavs]
    if all(getattr(site, name) is None for site in sites):
        return f"uavs.{setting}"
    return f"{setting} for {names([site.id for site in sites])}"


def lower_min_sinr(snr: float) -> str:
    return f"radio.min_sinr <= {math.floor(100 * units.to_db(snr)) / 100:g} dB"


def names(ids: Sequence[str]) -> str:
    shown = [*ids[: _MAX_NAMES - 1], f"{len(ids) - _MAX_NAMES + 1} more"] if len(ids) > _MAX_NAMES else ids
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def quantity(si: float, dimension: units.Dimension, *, up: bool) -> str:
    return units.format_quantity(rounded(si, up=up), dimension, DIGITS)


def rounded(value: float, *, up: bool) -> float:
    """Strictly past `value`, which is above zero."""
    step = 10.0 ** (math.floor(math.log10(value)) - DIGITS + 1)
    return step * (math.floor(value / step + 1e-6) + 1 if up else math.ceil(value / step - 1e-6) - 1)
