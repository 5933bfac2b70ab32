"""The coordinates in a table's cells, however they are spelt and spread over columns."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._core.errors import InputError
from fedflight._core.tables import TextTable, is_blank, is_number
from fedflight._files.sites import crs as systems
from fedflight._files.sites.columns import (
    MINUTES,
    SECONDS,
    choice,
    find_column,
    is_of_axis,
    listed,
    name_and_unit,
    words_of,
)
from fedflight._files.sites.crs import DEGREES_OR_METRES, LOCAL, WGS84

# For each axis: its letters, the positive one first, and its largest value.
_AXES = {"lat": ("NS", 90), "lon": ("EW", 180)}
_COMPASS = {"north": "N", "south": "S", "east": "E", "west": "W", "n": "N", "s": "S", "e": "E", "w": "W"}
_NO_PLACE = "gives no place. Fill it in, or delete the row."
# Places in metres are seldom this close together, and in degrees they cannot be farther apart.
_SPAN_IN_DEGREES = 10

_NUMBER = r"\d+(?:\.\d+)?"
# The signs that people use for degrees, minutes and seconds, and what other code pages make of them.
_MARK = """[\\s'"`*°º˚´′″‘’“”ʹʺ度分秒ｰｺｴŞ]"""  # noqa: RUF001
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_SIXTIETHS = re.compile(
    rf"(?P<before>[-+NSEW]?)\s*(?P<degrees>\d+(?:\.\d*)?(?:E[-+]?\d+)?)"
    rf"(?:(?:{_MARK}|[-:]|DEG(?:REES)?|D|O)+(?P<minutes>{_NUMBER})"
    rf"(?:(?:{_MARK}|[-:]|MIN|M)+(?P<seconds>{_NUMBER}))?)?"
    rf"(?:{_MARK}|DEG(?:REES)?|D|MIN|M|SEC)*(?P<after>[NSEW]?)"
)


@dataclass(frozen=True, eq=False)
class Points:
    """`values` is (row, 2), east first. `columns` are those that were read, by key. `crs` is None if none is known."""

    values: Array
    crs: str | None
    columns: Mapping[str, int]
    remarks: list[str] = field(default_factory=list)


def read_points(table: TextTable, columns: Mapping[str, int], chosen: Mapping[str, str], crs: str | None) -> Points:
    """The places in `columns`, which are one form of place. `chosen` and `crs` are what the user named."""
    if "x" in columns and not (crs and systems.is_in_degrees(crs)):
        return _on_a_grid(replace(table, trusted=columns.values()), columns, chosen, crs)
    if crs is not None and not systems.is_in_degrees(crs):
        raise InputError(f'the places are in degrees, and crs = "{crs}" is not. Leave it out, or name x and y columns.')
    if len(set(columns.values())) == 1:
        points = _in_one_cell(table, columns, chosen)
    else:
        lat, lon = (columns["y"], columns["x"]) if "x" in columns else (columns["lat"], columns["lon"])
        points = _in_columns(table, {"lat": lat, "lon": lon}, chosen)
    systems.require_served(points.values, crs or WGS84, table.where)
    return replace(points, crs=crs or WGS84)


def looks_like_degrees(points: Array) -> bool:
    in_range = systems.could_be_degrees(points) or systems.could_be_degrees(points[:, ::-1])
    return in_range and bool((points % 1).any()) and np.ptp(points, axis=0).max() <= _SPAN_IN_DEGREES


def angle_deg(cell: str, key: str, hemisphere: str = "") -> float | None:
    """Decimal degrees, or degrees with minutes and seconds. `hemisphere` is the letter for a cell that has no sign."""
    letters, _ = _AXES[key]
    match = _SIXTIETHS.fullmatch(_tidied(cell))
    if match is None:
        return None
    signs = match["before"] + match["after"] or hemisphere
    parts = [part for part in match.group("degrees", "minutes", "seconds") if part]
    if len(parts) == 1 and signs.isalpha():
        parts = _unpacked(parts[0])
    values = [float(part) for part in parts]
    only_last_has_decimals = all(value.is_integer() for value in values[:-1])
    if len(signs) > 1 or signs not in f"+-{letters}" or max(values[1:], default=0) >= 60 or not only_last_has_decimals:
        return None
    size = math.fsum(value / 60**place for place, value in enumerate(values))
    return -size if signs in ("-", letters[1]) else size


def _tidied(cell: str) -> str:
    text = cell[:80].translate(_FULL_WIDTH).removeprefix("'").strip()
    text = re.sub(r"(?i)north|south|east|west", lambda word: word[0][0], text)
    # In 46d12m36s, the s stands for seconds and not for south.
    text = re.sub(r"(\d\s*m\s*[\d.,]+\s*)s(?!ec)|(\d\s*M\s*[\d.,]+\s*)S(?=\s*[NSEW])", r"\1\2", text)
    return re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", text).upper().replace(",", ".")


def _unpacked(digits: str) -> list[str]:
    """Aviators and GPS receivers write 46°12'18" as 461218, or as 4612.3."""
    packed = re.fullmatch(r"(\d{2,3})(\d\d)(\d\d(?:\.\d+)?)|(\d{2,3})(\d\d(?:\.\d+)?)", digits)
    return [part for part in packed.groups() if part] if packed else [digits]


def _in_columns(table: TextTable, degrees: dict[str, int], chosen: Mapping[str, str]) -> Points:
    columns, values = dict(degrees), []
    for key, column in degrees.items():
        columns |= _sixtieths_columns(table, key, column, chosen)
    for key in ("lon", "lat"):
        if (found := _hemisphere_column(table, key, columns, chosen)) is not None:
            columns[f"{key}_hemisphere"] = found
        values.append(_read_axis(table, key, columns))
    points = Points(np.column_stack(values), None, columns)
    _refuse_lost_minutes(table, points, chosen)
    return points


def _sixtieths_columns(table: TextTable, key: str, degrees: int, chosen: Mapping[str, str]) -> dict[str, int]:
    """The columns of minutes and seconds that go with whole degrees: so named, or next in line with no name."""
    cells = table.column(degrees)
    whole = sum(bool(re.fullmatch(r"\D*\d+([.,]0*)?\D*", cell)) for cell in cells)
    found: dict[str, int] = {}
    for step, (part, names) in enumerate((("min", MINUTES), ("sec", SECONDS)), 1):
        name = f"{key}_{part}"
        if name in chosen:
            column = find_column(table.header, name, (), chosen)
        else:
            fitting = (
                column
                for column, header in enumerate(table.header)
                if column not in (degrees, *found.values())
                and (column == degrees + step or is_of_axis(header, key))
                and (names & set(words_of(header)) or (column == degrees + step and _is_unnamed(header)))
                and any(re.match(r"\d", cell) for cell in table.column(column))
            )
            column = next(fitting, None) if 2 * whole > len(cells) else None
        if column is None:
            break
        found[name] = column
    return found


def _is_unnamed(header: str) -> bool:
    return words_of(header)[:1] in ([], ["unnamed"])


def _hemisphere_column(table: TextTable, key: str, used: Mapping[str, int], chosen: Mapping[str, str]) -> int | None:
    """A column of N and S, or of E and W. Under another heading it may be a slope's aspect, so the user must say."""
    name, letters = f"{key}_hemisphere", _AXES[key][0]
    if name in chosen:
        return find_column(table.header, name, (), chosen)
    doubtful = []
    for column, header in enumerate(table.header):
        words = set(words_of(header))
        if column in (used["lat"], used["lon"]) or not (cells := set(filter(None, table.column(column)))):
            continue
        found = {_letter(cell, letters) for cell in cells}
        is_named = is_of_axis(header, key) or any(word.startswith("hem") for word in words)
        is_named |= words in (set(letters.lower()), {letters.lower()})
        if is_named and any(found):
            return column
        if all(found) and all(cell.lower() in _COMPASS for cell in cells):
            if _is_unnamed(header) and 0 < column - used[key] <= 3:
                return column
            doubtful += [header] if letters[1] in found else []
    if doubtful and not any(re.search("[-NSEW\N{MINUS SIGN}]", cell) for cell in table.column(used[key])):
        raise InputError(
            f"the column {listed(doubtful[:1])} holds {letters[1]}, and may give the hemisphere. "
            f"If so, set {choice({name: doubtful[0]})}. If not, set {choice({name: ''})}."
        )
    return None


def _letter(cell: str, letters: str) -> str:
    """The one of `letters` that a cell such as S, South or SW names, or nothing."""
    parts = re.findall("north|south|east|west|[a-z]", cell.lower())
    if not all(part in _COMPASS for part in parts):
        return ""
    named = [_COMPASS[part] for part in parts if _COMPASS[part] in letters]
    return named[0] if len(named) == 1 else ""


def _read_axis(table: TextTable, key: str, columns: Mapping[str, int]) -> Array:
    column, (letters, most) = columns[key], _AXES[key]
    header = table.header[column]
    words = set(words_of(header))
    if words & {"rad", "radian", "radians", "gon", "gons"}:
        raise InputError(f'the column "{header}" is in radians or gons. Convert it to degrees.')
    parts = [table.column(columns[name]) for name in (key, f"{key}_min", f"{key}_sec") if name in columns]
    marks = columns.get(f"{key}_hemisphere")
    headed = _letter_of_header(header, letters)
    degrees = []
    for row, cells in enumerate(zip(*parts, strict=True)):
        if is_blank(cells[0]):
            raise table.fault(row, column, _NO_PLACE)
        letter = headed if marks is None else _letter(table.cell(row, marks), letters)
        if marks is not None and not letter:
            raise table.fault(row, marks, f"names no hemisphere. Write {letters[0]} or {letters[1]}.")
        value = angle_deg(" ".join(cells).strip(), key, letter)
        if value is None:
            rest = f"with {listed(cells[1:])} " * (len(cells) > 1)
            raise table.fault(row, column, f"{rest}is not in degrees. Write it like 46.7833 or 46°47'00\"{letters[0]}.")
        if abs(value) > most:
            remedy = "Look for lat and lon swapped, a lost decimal mark, or metres under the wrong header."
            raise table.fault(row, column, f"is outside -{most} to {most} degrees. {remedy}")
        if marks is not None and value and (value < 0) != (letter == letters[1]):
            raise table.fault(row, column, f'contradicts {letter} in "{table.header[marks]}". Keep one of the two.')
        if len(cells) == 1 and words & {"dms", "ddm", "mmss"} and re.fullmatch(r"-?\d{1,3}[.,]\d+", cells[0]):
            raise table.fault(row, column, "is one decimal number, under a header that promises minutes. Mend one.")
        degrees.append(value)
    if headed == letters[1] and len({cell.startswith("-") for cell in parts[0]}) > 1:
        raise InputError(
            f'the column "{header}" has numbers with and without a minus sign. Head it {key}, or mend them.'
        )
    return np.array(degrees)


def _letter_of_header(header: str, letters: str) -> str:
    """The W of "Longitude (deg W)". A header such as "Longitude (west is negative)" only explains the sign."""
    words = words_of(header)
    named = {_COMPASS[word] for word in words if word in _COMPASS} & set(letters)
    explains_sign = re.search(r"(?i)neg|minus|< ?0|[(\[ ]-\s*(for )?[SW]|[SW]\w* ?(= ?)?-\W*$", header)
    is_seconds = "south" not in words and set(words) & MINUTES and named == {"S"}
    return named.pop() if len(named) == 1 and not explains_sign and not is_seconds else ""


def _refuse_lost_minutes(table: TextTable, points: Points, chosen: Mapping[str, str]) -> None:
    """A whole degree is 111 km, so the numbers beside whole degrees are likely to be their minutes."""
    after = {f"{key}_min": points.columns[key] + 1 for key in _AXES}
    unread = [column for column in after.values() if column < len(table.header)]
    unread = [column for column in unread if column not in points.columns.values() and table.has_numbers(column)]
    if len(unread) == 2 and not (points.values % 1).any() and not after.keys() & chosen.keys():
        raise InputError(
            "the places are whole degrees. If the next columns hold their minutes, set "
            f"{choice({name: table.header[column] for name, column in after.items()})}, and lat_sec and lon_sec for "
            f"any seconds. If not, set {choice({'lat_min': ''})}."
        )


def _in_one_cell(table: TextTable, columns: Mapping[str, int], chosen: Mapping[str, str]) -> Points:
    """Letters of the compass settle the order, and else the header. Latitude is first by custom, except in GIS."""
    key, column = next(iter(columns.items()))
    header, cells = table.header[column], table.column(column)
    order = re.findall("lat|lon|lng", header.lower())
    is_named = key in chosen or len(order) == 2
    is_lon_first = key == "lon_lat" or (key not in chosen and order[1:] == ["lat"])
    values, is_in_doubt = [], False
    for row, cell in enumerate(cells):
        first, second = _halves(cell)
        lat_first = angle_deg(second, "lon"), angle_deg(first, "lat")
        lon_first = angle_deg(first, "lon"), angle_deg(second, "lat")
        readings = [pair for pair in (lat_first, lon_first) if None not in pair]
        if not readings:
            remedy = "is not a latitude and a longitude. Write it like 46.7833, -117.0814."
            raise table.fault(row, column, _NO_PLACE if is_blank(cell) else remedy)
        is_in_doubt |= len(readings) == 2 and not is_named
        values.append(readings[-1] if is_lon_first else readings[0])
    points = Points(np.array(values), None, {"lon_lat" if is_lon_first else "lat_lon": column})
    if not is_in_doubt or not systems.could_be_degrees(points.values[:, ::-1]):
        return points
    if not systems.could_be_degrees(points.values):
        return Points(points.values[:, ::-1], None, {"lon_lat": column})
    if "coord" in header.lower() or cells[0].startswith("["):
        raise InputError(
            f'the column "{header}" does not say which number is the latitude. If it is the first, set '
            f"{choice({'lat_lon': header})}. If it is the second, set {choice({'lon_lat': header})}."
        )
    return replace(points, remarks=[f"latitude is taken to come first; if not, set {choice({'lon_lat': header})}"])


def _halves(cell: str) -> tuple[str, str]:
    text = cell[:200].strip("()[] ")
    for between in (r"\s*[;/|]\s*", r",\s+", ",", r"\s+", r"(?<=[NSEW])\s*(?=\d)", r"\s+(?=[NSEW])"):
        if len(halves := re.split(between, text)) == 2:
            return halves[0], halves[1]
    return "", ""


def _on_a_grid(table: TextTable, columns: Mapping[str, int], chosen: Mapping[str, str], crs: str | None) -> Points:
    east, north = (table.header[columns[key]] for key in "xy")
    if name_and_unit(east)[1].lower() in (*units.ANGLE.scales, "lon"):
        raise InputError(f'the columns "{east}" and "{north}" are in degrees. {DEGREES_OR_METRES}')
    values = np.column_stack([_read_lengths(table, columns[key], crs or LOCAL) for key in "xy"])
    _require_one_grid(table, crs)
    if crs is None:
        has_unit = name_and_unit(east)[1] or not is_number(table.cell(0, columns["x"]))
        return Points(values, LOCAL if has_unit else None, columns)
    # Such numbers fall near the grid's origin, which its area of use may well include.
    if crs != LOCAL and (looks_like_degrees(values) or (systems.utm_zone(crs) and np.abs(values).max() < 20_000)):
        raise InputError(
            f'the numbers under "{east}" and "{north}" are too small for {crs}. '
            f'If they are degrees, set crs = "{WGS84}". If they are kilometres, head them like "{east} (km)".'
        )
    swap = f"Choose with {choice({'x': north, 'y': east})}."
    is_bare = name_and_unit(east)[0] == "x" and "x" not in chosen
    if is_bare and systems.lists_north_first(crs) and systems.is_served(values[:, ::-1], crs).all():
        if systems.is_served(values, crs).all():
            raise InputError(
                f'surveyors call the northing of {crs} "{east}", and GIS programs the easting. If it is the easting, '
                f"set {choice({'x': east, 'y': north})}. If it is the northing, set {choice({'x': north, 'y': east})}."
            )
        remark = f'"{east}" is read as the northing, since only then do the places lie in the area of {crs}'
        return Points(values[:, ::-1], crs, {"x": columns["y"], "y": columns["x"]}, [remark])
    systems.require_served(values, crs, table.where, swap)
    return Points(values, crs, columns)


def _require_one_grid(table: TextTable, crs: str | None) -> None:
    """Survey tables may give each row's UTM zone or EPSG code, and rows of another grid would be misplaced."""
    utm_zone = systems.utm_zone(crs or LOCAL)
    for column, header in enumerate(table.header):
        name = name_and_unit(header)[0]
        if name == "utmzone" or (name == "zone" and utm_zone):
            pattern, expected = r"0?(\d\d?) ?[A-Za-z]?", utm_zone and utm_zone[:-1]
        elif name in ("epsg", "srid", "crs"):
            pattern, expected = r"(?i)(?:EPSG:)?(\d{4,6})", None
        else:
            continue
        for row, cell in enumerate(table.column(column)):
            if (grid := re.fullmatch(pattern, cell)) and grid[1] != (expected := expected or grid[1]):
                remedy = "Give all places in one system, or in degrees. If this column means something else, rename it."
                raise table.fault(row, column, f"is not {expected}, in which the table is read. {remedy}")


def _read_lengths(table: TextTable, column: int, crs: str) -> Array:
    """In the unit of `crs`, whichever unit the header or a cell gives."""
    headed = name_and_unit(table.header[column])[1]
    headed = "" if crs != LOCAL and headed.lower() not in units.LENGTH.scales else headed  # Like "X (LV95)".
    lengths = []
    for row, cell in enumerate(table.column(column)):
        if is_blank(cell):
            raise table.fault(row, column, _NO_PLACE)
        own = re.fullmatch(r"([-+\d].*?)\s*([a-zA-Z]+)", cell[:80])
        number, unit = own.groups() if own else (table.number(row, column), headed)
        try:
            lengths.append(_in_unit_of(crs, str(number), unit))
        except ValueError as error:
            raise table.fault(row, column, str(error)) from None
    return np.array(lengths)


def _in_unit_of(crs: str, number: str, unit: str) -> float:
    """A grid in feet and its twin in metres may differ in origin, and a US foot from a foot, so those never convert."""
    is_in_feet = math.isclose(systems.unit_m(crs), units.LENGTH.scales["ft"], rel_tol=1e-4)
    if crs != LOCAL and unit and (unit.lower() == "ft") != is_in_feet:
        raise ValueError(f"is in {unit}, and {crs} is not. Name the system that has this unit.")
    return units.parse_quantity(f"{number} {'m' if is_in_feet else unit or 'm'}", units.LENGTH)
