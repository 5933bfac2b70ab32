"""Coordinates as files write them, turned into a scenario's places."""

import math
import re

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._core.errors import InputError
from fedflight._core.limits import MAX_COORDINATE_M
from fedflight._core.schema import Document
from fedflight._core.tables import TextTable, is_blank, is_number
from fedflight._files.sites.columns import name_and_unit

WGS84 = "EPSG:4326"
LOCAL = "local"
NAME_A_CRS = f'name its system, like crs = "EPSG:32611", or crs = "{LOCAL}" for plain metres (for init, --crs)'
DEGREES_OR_METRES = f'Set crs = "{WGS84}" for degrees; or {NAME_A_CRS}.'

_CRS_CODE = re.compile(r"(?:.*\b(EPSG|ESRI)\b(?:.*\D)?)?(\d{4,6})", re.IGNORECASE)
_SIXTIETHS = re.compile(
    r"(?P<before>[-+NSEW]?)\s*(?P<degrees>\d+(?:\.\d*)?(?:E[-+]?\d+)?)"
    r"(?:[°º:D\s]+(?:(?P<minutes>\d+(?:\.\d+)?)(?:['\u2032\u2019:\s]+(?P<seconds>\d+(?:\.\d+)?))?)?|\s*DEG)?"
    r"['\"\u2032\u2033\u2019\u201d\s]*(?P<after>[NSEW]?)"
)


def crs_code(name: str) -> str:
    """A system's code. Other definitions are refused, since they can name grid files and URLs."""
    if name.lower() == LOCAL:
        return LOCAL
    if re.search(r"(CRS|WGS)\W?84$", name, re.IGNORECASE):
        return WGS84
    if not (code := _CRS_CODE.fullmatch(name.strip())):
        raise InputError(f'crs = "{name[:80]}" is not a code. Write it like "EPSG:32611", or "{LOCAL}" for metres.')
    return f"{(code[1] or 'EPSG').upper()}:{code[2]}"


def read_degrees(table: TextTable, column: int, key: str) -> Array:
    """Decimal degrees, or degrees with minutes and seconds, with a sign or a letter of the compass."""
    letters, most = ("NS", 90) if key == "lat" else ("EW", 180)
    hemisphere = name_and_unit(table.header[column])[1].upper().removeprefix("°").strip()
    if hemisphere.startswith("RAD"):
        raise InputError(f'the column "{table.header[column]}" is in radians. Convert it to degrees.')
    degrees = []
    for row, cell in enumerate(table.column(column)):
        value = _angle_deg(cell, letters, hemisphere)
        if is_blank(cell):
            raise table.fault(row, column, "gives no place. Fill it in, or delete the row.")
        if value is None:
            raise table.fault(row, column, f"is not in degrees. Write it like 46.7833 or 46°47'00\"{letters[0]}.")
        if abs(value) > most:
            remedy = "Look for lat and lon swapped, a lost decimal mark, or metres under the wrong header."
            raise table.fault(row, column, f"is outside -{most} to {most} degrees. {remedy}")
        degrees.append(value)
    return np.array(degrees)


def read_lengths(table: TextTable, column: int, *, as_written: bool) -> Array:
    """Metres, unless `as_written`: a named coordinate system has a unit of its own."""
    unit = "m" if as_written else name_and_unit(table.header[column])[1] or "m"
    lengths = []
    for row, cell in enumerate(table.column(column)):
        if is_blank(cell):
            raise table.fault(row, column, "gives no place. Fill it in, or delete the row.")
        try:
            has_unit = cell[0] in "+-0123456789" and cell[-1].isalpha() and not is_number(cell)
            lengths.append(
                units.parse_quantity(cell if has_unit else f"{table.number(row, column)} {unit}", units.LENGTH)
            )
        except InputError:
            raise
        except ValueError as error:
            raise table.fault(row, column, str(error)) from None
    return np.array(lengths)


def read_wkt_points(table: TextTable, column: int) -> Array:
    import shapely  # Slow to import.

    shapes = shapely.from_wkt(table.column(column), on_invalid="ignore")
    for row, shape in enumerate(shapes):
        if shape is None or shape.geom_type != "Point" or shape.is_empty:
            raise table.fault(row, column, "is not a point. Write it like POINT (-117.08 46.78).")
    return shapely.get_coordinates(shapes)


def geographic(crs: str | None) -> str:
    """The system of columns that are headed as degrees."""
    if crs is None or crs == WGS84:
        return WGS84
    from pyproj.database import get_codes

    authority, _, code = crs.partition(":")
    if crs == LOCAL or code not in get_codes(authority, "GEOGRAPHIC_CRS"):
        raise InputError(f'the places are in degrees, and crs = "{crs}" is not. Leave it out, or name x and y columns.')
    return crs


def as_places(points: Array, crs: str, wheres: list[str]) -> list[Document]:
    """(n, 2) `points`, east first, as places in metres if `crs` is local, and otherwise in WGS 84 degrees."""
    placed = points if crs in (LOCAL, WGS84) else _to_wgs84(points, crs)
    limits = (MAX_COORDINATE_M, MAX_COORDINATE_M) if crs == LOCAL else (180, 90)
    if (outside := np.flatnonzero(~(np.abs(placed) <= limits).all(axis=1))).size:
        east, north = points[outside[0]]
        remedy = "Mend it" if crs == LOCAL else f"Look for swapped coordinates, or {NAME_A_CRS}"
        raise InputError(f"{wheres[outside[0]]}: ({east:.9g}, {north:.9g}) is no place on Earth. {remedy}.")
    return [{"x": east, "y": north} if crs == LOCAL else {"lat": north, "lon": east} for east, north in placed.tolist()]


def _to_wgs84(points: Array, crs: str) -> Array:
    from pyproj import Transformer  # PROJ is slow to import, and most files are in WGS 84 or in metres.
    from pyproj.exceptions import ProjError

    try:
        transformer = Transformer.from_crs(crs, WGS84, always_xy=True)
    except ProjError:
        raise InputError(f'the coordinate system "{crs[:80]}" is unknown. Instead, {NAME_A_CRS}.') from None
    return np.column_stack(transformer.transform(points[:, 0].tolist(), points[:, 1].tolist()))


def _angle_deg(cell: str, letters: str, hemisphere: str) -> float | None:
    """`hemisphere` is what the header says, as in "Longitude (W)"."""
    text = cell.upper().removeprefix("'").replace("\N{MINUS SIGN}", "-").replace(",", ".")
    match = _SIXTIETHS.fullmatch(text[:80])
    if match is None:
        return None
    signs = match["before"] + match["after"] or hemisphere * (hemisphere == letters[1])
    parts = [float(part) for part in match.group("degrees", "minutes", "seconds") if part]
    only_last_has_decimals = all(part.is_integer() for part in parts[:-1])
    if len(signs) > 1 or signs not in f"+-{letters}" or max(parts[1:], default=0) >= 60 or not only_last_has_decimals:
        return None
    return math.fsum(part / 60**place for place, part in enumerate(parts)) * (-1 if signs in ("-", letters[1]) else 1)
