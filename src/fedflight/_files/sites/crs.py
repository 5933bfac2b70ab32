"""Coordinate reference systems: their codes, their units, and the parts of the globe that they serve."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from fedflight._core.arrays import Array, BoolArray
from fedflight._core.errors import InputError
from fedflight._core.limits import MAX_COORDINATE_M

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

WGS84 = "EPSG:4326"
LOCAL = "local"
NAME_A_CRS = f'name its system, like crs = "EPSG:32611", or crs = "{LOCAL}" for plain metres (for init, --crs)'
DEGREES_OR_METRES = f'Set crs = "{WGS84}" for degrees (for init, --crs {WGS84}); or {NAME_A_CRS}.'

_CODE = re.compile(r"\b(EPSG|ESRI)(?:\.xml)?\W+(?:[\d.]{1,9}[:/]+)?(\d{4,6})\b|^(\d{4,6})(?:\+\d+)?$", re.IGNORECASE)
# Countries use a grid somewhat beyond its stated area, and one UTM zone for several zones' width.
_LEEWAY_DEG, _MOST_LEEWAY_DEG = 1.5, 12.0


def crs_code(name: str) -> str:
    """A system's code; of a compound one, the first. Other definitions can name grid files and URLs, so are refused."""
    if name.lower() == LOCAL:
        return LOCAL
    if re.search(r"CRS\W?84|WGS\W?84$", name, re.IGNORECASE):
        return WGS84
    if name.lstrip().startswith("+") or "[" in name or not (code := _CODE.search(name.strip())):
        raise InputError(f'crs = "{name[:80]}" is not a code. Write it like "EPSG:32611", or "{LOCAL}" for metres.')
    return f"{(code[1] or 'EPSG').upper()}:{code[2] or code[3]}"


def is_in_degrees(crs: str) -> bool:
    return crs == WGS84 or (crs != LOCAL and _system(crs).is_geographic)


def unit_m(crs: str) -> float:
    """The length of one unit of a grid."""
    return 1.0 if crs == LOCAL else _system(crs).axis_info[0].unit_conversion_factor


def utm_zone(crs: str) -> str | None:
    """Like "11N"."""
    return None if crs == LOCAL else _system(crs).utm_zone


def lists_north_first(crs: str) -> bool:
    """Surveyors who use such a grid call its northing X, and GIS programs call it Y."""
    return crs != LOCAL and _system(crs).axis_info[0].direction == "north"


def could_be_degrees(points: Array) -> bool:
    return bool((np.abs(points) <= (180, 90)).all())


def to_lon_lat(points: Array, crs: str) -> Array:
    """(n, 2) `points`, east first, in WGS 84. Plain metres stay as they are."""
    if crs in (LOCAL, WGS84) or not len(points):
        return points
    return np.column_stack(_transformer(crs).transform(points[:, 0].tolist(), points[:, 1].tolist()))


def is_served(points: Array, crs: str) -> BoolArray:
    """Whether each point is on the Earth, and in or near the system's area of use."""
    placed = to_lon_lat(points, crs)
    is_on_earth = np.all(np.abs(placed) <= (MAX_COORDINATE_M if crs == LOCAL else (180, 90)), axis=1)
    if crs in (LOCAL, WGS84) or (area := _system(crs).area_of_use) is None:
        return is_on_earth
    lon, lat = np.where(is_on_earth, placed.T, 0)
    width = (area.east - area.west) % 360 or 360  # An area may span the 180th meridian.
    leeway = np.clip(2 * width, _LEEWAY_DEG, _MOST_LEEWAY_DEG)
    is_between = (lon - area.west + leeway) % 360 <= width + 2 * leeway
    return is_on_earth & is_between & (area.south - _LEEWAY_DEG <= lat) & (lat <= area.north + _LEEWAY_DEG)


def require_served(points: Array, crs: str, where: Callable[[int], str], if_swapped: str = "") -> None:
    """Refuse the first point that `is_served` does not accept. `if_swapped` is the remedy for exchanged axes."""
    outside = np.flatnonzero(~is_served(points, crs))
    if not outside.size:
        return
    point = points[outside[:1]]
    place = f"{where(int(outside[0]))}: ({point[0, 0]:.9g}, {point[0, 1]:.9g})"
    if crs == LOCAL:
        raise InputError(f"{place} is no place on Earth. Mend it.")
    remedy = f"Look for swapped coordinates or another unit, or {NAME_A_CRS}."
    if is_served(points[:, ::-1], crs).all():
        remedy = f"It would fit with east and north swapped. {if_swapped or 'Export the file with east first.'}"
    if crs == WGS84 or not could_be_degrees(placed := to_lon_lat(point, crs)):
        raise InputError(f"{place} is no place on Earth. {remedy}")
    system = _system(crs)
    area = system.area_of_use.name[:80].rstrip(".") if system.area_of_use else ""
    raise InputError(f"{place} lies at {on_the_globe(placed[0])}, outside the area of {system.name} ({area}). {remedy}")


def on_the_globe(lon_lat: Array) -> str:
    lon, lat = lon_lat
    return f"{abs(lat):.4f} {'S' if lat < 0 else 'N'}, {abs(lon):.4f} {'W' if lon < 0 else 'E'}"


@lru_cache(maxsize=16)
def _system(crs: str) -> "CRS":
    from pyproj import CRS  # PROJ is slow to import, and most files are in WGS 84 or in metres.
    from pyproj.exceptions import ProjError

    try:
        system = CRS(crs)
    except ProjError:
        raise InputError(f'the coordinate system "{crs[:80]}" is unknown. Instead, {NAME_A_CRS}.') from None
    system = system.sub_crs_list[0] if system.is_compound else system
    if not (system.is_geographic or system.is_projected):
        raise InputError(f'the coordinate system "{system.name}" is no map of the Earth. Instead, {NAME_A_CRS}.')
    return system


@lru_cache(maxsize=16)
def _transformer(crs: str) -> "Transformer":
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        return Transformer.from_crs(_system(crs), WGS84, always_xy=True)
    except ProjError:
        raise InputError(f'the coordinate system "{crs[:80]}" is not tied to WGS 84. Instead, {NAME_A_CRS}.') from None
