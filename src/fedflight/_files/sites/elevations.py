"""The ground's elevation at each site, where a file certainly gives it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._core.tables import TextTable, is_number
from fedflight._files.sites.columns import choice, find_column, words_of

KEY = "elevation"
_FOOT_M = 0.3048
_UNITS_M = dict.fromkeys(("m", "meter", "meters", "metre", "metres", "masl"), 1.0) | dict.fromkeys(
    ("ft", "feet", "foot", "ftus"), _FOOT_M
)
_OF_THE_GROUND = {"elevation", "elev", "ele", "ground", "terrain", "amsl", "msl", "asl", "masl", "sea"}
# These may as well be the height of a mast or of a flight, unless every value is too great for that.
_OF_ANYTHING, _HIGHEST_MAST_M = {"altitude", "alt", "height", "z"}, 150.0
_BESIDE = {"level", "above", "mean", "in", "gps", "site", "point", "navd", "wgs", "egm"}
# Beyond these, a value is a mark for "none", such as -9999.
_LOWEST_GROUND_M, _HIGHEST_GROUND_M = -450.0, 8850.0


class Elevations(NamedTuple):
    """Metres above the sea by row, and not a number where there are none. `columns` has the column that was read."""

    values_m: Array
    columns: dict[str, int]
    remarks: list[str]


def read_elevations(table: TextTable, chosen: Mapping[str, str], taken: list[int], z_m: Array | None) -> Elevations:
    """From a column that is not `taken`, or else from the points' third coordinate. Zeros alone say nothing."""
    remarks = []
    for column in _candidates(table, chosen, taken):
        values_m, header = _column_m(replace(table, trusted=[*taken, column]), column), table.header[column]
        known_m = values_m[~np.isnan(values_m)]
        is_certain = KEY in chosen or bool(_OF_THE_GROUND & {*words_of(header)})
        if known_m.any() and (is_certain or known_m.min() > _HIGHEST_MAST_M):
            lacking = len(values_m) - len(known_m)
            return Elevations(values_m, {KEY: column}, [f'"{header}" gives no elevation for {lacking}'] * bool(lacking))
        if known_m.any() and np.ptp(known_m):
            remarks = [f'if "{header}" is the ground\'s elevation, set {choice({KEY: header})}']
    if z_m is None or KEY in chosen:
        return Elevations(np.full(len(table), math.nan), {}, remarks)
    # Programs write a third coordinate of zero where they have none.
    return Elevations(np.where(z_m == 0, math.nan, _on_earth(z_m)), {}, remarks)


def _candidates(table: TextTable, chosen: Mapping[str, str], taken: list[int]) -> list[int]:
    """The columns that could hold it, the certain ones first."""
    if KEY in chosen:
        column = find_column(table.header, KEY, (), chosen)
        return [] if column is None else [column]
    words = {column: {*words_of(header)} for column, header in enumerate(table.header) if column not in taken}
    known = {*_OF_THE_GROUND, *_OF_ANYTHING, *_BESIDE, *_UNITS_M}
    named = [column for column, own in words.items() if own <= known and not {"above", "ground"} <= own]
    return [column for names in (_OF_THE_GROUND, _OF_ANYTHING) for column in named if words[column] & names]


def _column_m(table: TextTable, column: int) -> Array:
    """A bare number takes the header's unit, or else is metres."""
    scale = next((_UNITS_M[word] for word in words_of(table.header[column]) if word in _UNITS_M), 1.0)
    cells = enumerate(table.column(column))
    return _on_earth(
        np.array([table.number(row, column) * scale if is_number(cell) else _with_unit_m(cell) for row, cell in cells])
    )


def _with_unit_m(cell: str) -> float:
    try:
        return units.parse_quantity(cell, units.LENGTH)
    except ValueError:
        return math.nan


def _on_earth(values_m: Array) -> Array:
    return np.where((values_m >= _LOWEST_GROUND_M) & (values_m <= _HIGHEST_GROUND_M), values_m, math.nan)
