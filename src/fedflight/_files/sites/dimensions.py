"""What a file says of each zone besides its shape: its size, its floor and its ceiling."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from fedflight._core import units
from fedflight._core.errors import InputError
from fedflight._core.tables import TextTable, is_blank, is_number
from fedflight._files.sites.columns import find_column, find_id_column, words_of
from fedflight._files.sites.source import ZoneSource

_HIGHEST_GROUND_M = 8849.0
# A flight level is a pressure. On a cold day in a deep low it lies this much lower than its name says.
_COLD_SHARE, _DEEP_LOW_M = 0.85, 600.0

_UNITS_M = {
    word: metres
    for words, metres in {
        "m meter meters metre metres": 1.0,
        "km kilometer kilometers kilometre kilometres": 1000.0,
        "ft f foot feet": 0.3048,
        "yd yard yards": 0.9144,
        "mi mile miles": 1609.344,
        "nm nmi nautical": 1852.0,
    }.items()
    for word in words.split()
}
_ABOVE_GROUND, _ABOVE_SEA = {"agl", "gnd", "sfc", "asfc"}, {"amsl", "msl"}
# The words that a column's header must have one of, and the share of its value that is a distance from the shape.
_SIZES = {"radius": ({"radius", "radii", "rayon", "raggio", "buffer"}, 1.0), "diameter": ({"diameter"}, 0.5)}
_HEIGHTS = {"floor": ("floor", "lower", "lowerlimit"), "ceiling": ("ceiling", "upper", "upperlimit")}
KEYS = (*_SIZES, "width", *_HEIGHTS)


class Dimensions:
    """The sizes and heights that a file gives for each zone. `columns` are those that hold them, and the id."""

    def __init__(self, table: TextTable, source: ZoneSource) -> None:
        self.source, self._header = source, table.header
        self._words = [words_of(header) for header in table.header]
        self._sizes = {key: self._columns(key, names) for key, (names, _) in _SIZES.items()}
        self._sizes["width"] = [
            column for column in self._columns("width", {"width"}) if self._is_only(column, "width")
        ]
        found = {key: columns[0] for key, columns in self._sizes.items() if columns}
        for key, names in _HEIGHTS.items():
            named = (column for column in range(len(table.header)) if any(self._is_only(column, n) for n in names))
            column = find_column(table.header, key, (), source.columns) if key in source.columns else next(named, None)
            found |= {} if column is None else {key: column}
        self.table = replace(table, trusted=list(found.values()))
        id_column = find_id_column(table, source.columns)
        self.columns = ({} if id_column is None else {"id": id_column}) | found

    @property
    def has_sizes(self) -> bool:
        return any(self._sizes[key] for key in _SIZES)

    def size_m(self, row: int, *keys: str) -> float:
        """How far the zone reaches from its point or line, by the largest of the sizes that it has, or else 0."""
        shares = {"width": 0.5} | {key: share for key, (_, share) in _SIZES.items()}
        filled = ((key, column) for key in keys for column in self._sizes[key])
        sizes_m = (shares[key] * self._length_m(row, column) for key, column in filled)
        return max(sizes_m, default=0.0)

    def heights_m(self, row: int, name: str) -> tuple[float, float, str]:
        """The floor and ceiling above the ground, where they are certain, and a remark on a floor that is not."""
        floor, ceiling = (self._height_text(row, key) for key in _HEIGHTS)
        floor_m = _floor_m(floor, self.source.ground_m)
        ceiling_m = _height_m(ceiling, _ABOVE_GROUND) or math.inf
        if floor_m is None and re.search("[1-9]", floor):
            remedy = ', unless you give the site\'s highest ground, like ground = "450 m"'
            remedy *= _floor_m(floor, 0.0) is not None
            return 0.0, math.inf, f'"{name}" counts from the ground up, as its floor ({floor}) is uncertain{remedy}'
        return (floor_m or 0.0, ceiling_m, "") if (floor_m or 0.0) < ceiling_m else (0.0, math.inf, "")

    def _columns(self, key: str, names: set[str]) -> list[int]:
        if key in self.source.columns:
            column = find_column(self._header, key, (), self.source.columns)
            return [] if column is None else [column]
        return [
            column for column, words in enumerate(self._words) if names & {*words} and not {"unit", "units"} & {*words}
        ]

    def _is_only(self, column: int, name: str) -> bool:
        """Whether the header is `name`, but for a unit and a datum."""
        extras = {*_UNITS_M, *_ABOVE_GROUND, *_ABOVE_SEA, "in"}
        return "".join(word for word in self._words[column] if word not in extras) == name

    def _cells(self, row: int, *names: str) -> Iterator[str]:
        return (self.table.cell(row, column) for column, words in enumerate(self._words) if "".join(words) in names)

    def _length_m(self, row: int, column: int) -> float:
        if is_blank(cell := self.table.cell(row, column)):
            return 0.0
        number, own_unit = (cell, "") if is_number(cell) else _number_and_rest(cell)
        beside = " ".join(self._cells(row, "unit", "units", "radiusunit", "radiusunits"))
        spellings = (own_unit,) if own_unit else (self.table.header[column], beside, self.source.unit or "")
        scale = next(filter(None, map(_unit_m, spellings)), None)
        if scale is None and not own_unit:
            raise self.table.fault(
                row, column, 'has no unit. Put one in its name, like "radius (m)", or set unit = "m".'
            )
        try:
            value = units.parse_quantity(f"{number} m", units.LENGTH) if own_unit else self.table.number(row, column)
        except ValueError as error:
            raise (error if isinstance(error, InputError) else self.table.fault(row, column, str(error))) from None
        if scale is None or value < 0:
            raise self.table.fault(row, column, 'is not a length. Write it like "100 m".')
        return value * scale

    def _height_text(self, row: int, key: str) -> str:
        """The height with its unit and datum, which may stand in the cell, in the header or in columns of their own."""
        if key not in self.columns or is_blank(cell := self.table.cell(row, self.columns[key])):
            return ""
        side = _HEIGHTS[key][1]
        beside = self._cells(row, "uom", "uomdimensions", f"{side}reference", f"{side}verticalreference")
        headed = (word for word in self._words[self.columns[key]] if word in {*_UNITS_M, *_ABOVE_GROUND, *_ABOVE_SEA})
        return " ".join([cell, *headed, *beside]).strip()


def _number_and_rest(text: str) -> tuple[str, str]:
    number, rest = re.split(r"(?=[^\d.,+-])|$", text, maxsplit=1)
    return number, rest.strip()


def _unit_m(text: str) -> float | None:
    """The length of the one unit that `text` names."""
    words = words_of(text)
    scales = {_UNITS_M["nm"]} if "nautical" in words else {_UNITS_M[word] for word in words if word in _UNITS_M}
    return scales.pop() if len(scales) == 1 else None


def _height_m(text: str, datum: set[str]) -> float | None:
    """`text` in metres, if it is one plain number with one unit, above `datum`. "1.000" could be two numbers."""
    number, rest = _number_and_rest(text)
    words = set(words_of(rest))
    is_plain = re.fullmatch(r"\d+(\.\d\d?|\.\d{4,})?", number) and words <= {*_UNITS_M, *datum} and words & datum
    scale = _unit_m(rest)
    return float(number) * scale if is_plain and scale else None


def _floor_m(text: str, ground_m: float | None) -> float | None:
    """A floor's least height above the ground. One above the sea needs `ground_m`, or else Everest's."""
    if level := re.fullmatch(r"(?i)FL ?(\d+)", text):
        above_sea_m: float | None = _COLD_SHARE * 100 * _UNITS_M["ft"] * int(level[1]) - _DEEP_LOW_M
    else:
        above_sea_m = _height_m(text, _ABOVE_SEA)
    if above_sea_m is None:
        return _height_m(text, _ABOVE_GROUND)
    if ground_m is None:
        return above_sea_m - _HIGHEST_GROUND_M if above_sea_m > _HIGHEST_GROUND_M else None
    return max(above_sea_m - ground_m, 0.0)
