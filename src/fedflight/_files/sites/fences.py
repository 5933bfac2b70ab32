"""The formats that only zones come in: ground stations' fences, and OpenAir."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import shapely
from pyproj import Geod

from fedflight._core.errors import InputError, blaming
from fedflight._files.sites.coordinates import angle_deg
from fedflight._files.sites.features import Feature

# MAVLink's MAV_CMD_NAV_FENCE commands, and whether each keeps the vehicle in.
_RETURN_POINT = 5000
_POLYGONS, _CIRCLES = {5001: True, 5002: False}, {5003: True, 5004: False}
_NAUTICAL_MILE_M = 1852
_ARC_ERROR_M = 0.02
_EARTH = Geod(ellps="WGS84")

LonLat = tuple[float, float]


def parse_text(text: str, suffix: str) -> list[Feature] | None:
    """The features of a file in one of the formats of plain text, or None if it is in none of them."""
    start = text.lstrip()[:100].lower()
    if start.startswith("qgc wpl"):
        return _waypoint_list(text)
    if suffix in (".fen", ".poly") or start.startswith("#saved by"):
        return _corner_list(text, has_return_point=suffix == ".fen" or "apm planner" in start)
    is_openair = all(re.search(rf"(^|[\r\n])[ \t]*{record}\s", text) for record in ("AC", "D[PCABY]"))
    return list(_openair(text)) if is_openair else None


def plan_fence(plan: Mapping[str, Any]) -> list[Feature]:
    """The geoFence of a QGroundControl plan, which writes latitude first."""
    features: list[Feature] = []
    try:
        fence = plan.get("geoFence") or {}
        first_version = [{"polygon": fence["polygon"], "inclusion": True}] if fence.get("polygon") else []
        for item in [*first_version, *fence.get("polygons", []), *fence.get("circles", [])]:
            if "circle" in item:
                lat, lon = item["circle"]["center"][:2]
                shape, size = shapely.Point(lon, lat), {"radius": f"{item['circle']['radius']} m"}
            else:
                shape, size = shapely.Polygon([(corner[1], corner[0]) for corner in item["polygon"]]), {}
            keeps_in = {True: True, False: False}[item["inclusion"]]
            features.append(Feature(len(features) + 1, shape, size, keeps_in=keeps_in))
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError):
        raise InputError(f"item {len(features) + 1} of the geoFence is incomplete. Save the plan again.") from None
    if not features:
        raise InputError("this plan has no geoFence. Draw one in the ground station, or name another file.")
    return features


def _waypoint_list(text: str) -> list[Feature]:
    """Mission Planner's list of MAVLink items. Each corner says how many corners its polygon has."""
    features: list[Feature] = []
    corners: list[LonLat] = []
    polygon = None
    for number, cells in _lines(text, r"[\s,]+")[1:]:
        try:
            command, size, lat, lon = int(cells[3]), _finite(cells[4]), _finite(cells[8]), _finite(cells[9])
        except (ValueError, IndexError):
            raise InputError(f"line {number} is not a waypoint of twelve numbers. Save the fence again.") from None
        if corners and (command, size) != polygon:
            break
        if command in _POLYGONS and size >= 3:
            polygon, corners = (command, size), [*corners, (lon, lat)]
            if len(corners) == size:
                features.append(Feature(len(features) + 1, shapely.Polygon(corners), {}, keeps_in=_POLYGONS[command]))
                corners = []
        elif command in _CIRCLES:
            centre, radius = shapely.Point(lon, lat), {"radius": f"{size} m"}
            features.append(Feature(len(features) + 1, centre, radius, keeps_in=_CIRCLES[command]))
        elif command != _RETURN_POINT and cells[0] != "0":  # Item 0 may be the home.
            raise InputError(
                f"line {number} has command {command}, which is no corner or circle of a fence. "
                "If this is a mission, choose Fence in Mission Planner and save that."
            )
    if corners and polygon:
        raise InputError(f"a polygon has {len(corners)} of its {polygon[1]:g} corners. Save the fence again.")
    return features


def _corner_list(text: str, *, has_return_point: bool) -> list[Feature]:
    """A .poly file is a drawn polygon. A .fen file is a fence, and its first line is the point to return to."""
    corners = []
    for number, cells in _lines(text, r"\s+"):
        try:
            lat, lon = (_finite(cell.replace(",", ".")) for cell in cells)
        except ValueError:
            raise InputError(f"line {number} is not a latitude and a longitude, as Mission Planner saves.") from None
        corners.append((lon, lat))
    corners = corners[1:] if has_return_point else corners
    if len(set(corners)) < 3:
        raise InputError("there are fewer than three corners. Draw the polygon, and save it again.")
    return [Feature(1, shapely.Polygon(corners), {}, keeps_in=True if has_return_point else None)]


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def _lines(text: str, between: str) -> list[tuple[int, list[str]]]:
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return [(number, re.split(between, line)) for number, line in lines if line and not line.startswith("#")]


def _openair(text: str) -> Iterator[Feature]:
    """Each AC record starts an airspace, and a star starts a comment."""
    airspaces: list[_Airspace] = []
    for number, line in enumerate(text.splitlines(), 1):
        record, value = [*line.partition("*")[0].split(maxsplit=1), "", ""][:2]
        if record.upper() == "AC":
            airspaces.append(_Airspace())
        elif record and (airspaces or record.upper().startswith("D")):
            with blaming(f"line {number}"):
                if not airspaces:
                    raise InputError("an OpenAir outline needs an AC record before it.")
                airspaces[-1].read(record.upper(), value.strip())
    for number, airspace in enumerate(airspaces, 1):
        if airspace.corners:
            yield Feature(number, _ring(airspace.corners), airspace.attributes)
        for centre, radius_m in airspace.circles:
            yield Feature(number, shapely.Point(centre), airspace.attributes | {"radius": f"{radius_m} m"})
        # A block with neither a name nor an outline only sets the pen for its class.
        if "name" in airspace.attributes and not airspace.corners and not airspace.circles:
            yield Feature(number, None, airspace.attributes)


def _ring(corners: list[LonLat]) -> shapely.Geometry:
    return shapely.Polygon(corners) if len(set(corners)) > 2 else shapely.LineString(corners * 2)


class _Airspace:
    """An OpenAir airspace, record by record. V sets the centre and the direction for the arcs that follow."""

    def __init__(self) -> None:
        self.attributes: dict[str, str] = {}
        self.corners: list[LonLat] = []
        self.circles: list[tuple[LonLat, float]] = []
        self._centre: LonLat | None = None
        self._is_clockwise = True

    def read(self, record: str, value: str) -> None:
        setting = value.replace(" ", "").upper()[:2] if record == "V" else ""
        try:
            if name := {"AN": "name", "AL": "floor", "AH": "ceiling"}.get(record):
                self.attributes[name] = value
            elif setting == "X=":
                self._centre = _place(value.partition("=")[2])
            elif setting == "D=":
                self._is_clockwise = "-" not in value
            elif record == "DP":
                self.corners.append(_place(value))
            elif record in ("DC", "DA", "DB") and self._centre:
                self._read_curve(record, value.split(","), self._centre)
            elif record[0] not in "ASTV":  # The others describe the airspace, or how to draw it.
                raise ValueError
        except ValueError:
            raise InputError(f'the OpenAir record "{record} {value[:60]}" cannot be read. Mend it.') from None

    def _read_curve(self, record: str, values: list[str], centre: LonLat) -> None:
        if record == "DC":
            (radius,) = values
            self.circles.append((centre, float(radius) * _NAUTICAL_MILE_M))
            return
        if record == "DA":
            radius_nm, start, end = map(float, values)
            radii_m = [radius_nm * _NAUTICAL_MILE_M] * 2
        else:
            (start, _, first_m), (end, _, last_m) = (_EARTH.inv(*centre, *_place(value)) for value in values)
            radii_m = [first_m, last_m]
        if not 0 < max(radii_m) < 1e6 or not math.isfinite(start + end):
            raise ValueError
        turn = ((end - start) % 360 or 360) if self._is_clockwise else -((start - end) % 360 or 360)
        steps = 2 + int(math.radians(abs(turn)) * math.sqrt(max(radii_m) / (8 * _ARC_ERROR_M)))
        bearings = np.linspace(start, start + turn, steps)
        lons, lats = np.full(steps, centre[0]), np.full(steps, centre[1])
        lon, lat, _ = _EARTH.fwd(lons, lats, bearings, np.linspace(radii_m[0], radii_m[1], steps))
        self.corners += zip(lon.tolist(), lat.tolist(), strict=True)


def _place(text: str) -> LonLat:
    halves = re.fullmatch(r"(.+?[NS])[\s,]*(.+)", text.strip()[:100].upper())
    lat, lon = (angle_deg(halves[1], "lat"), angle_deg(halves[2], "lon")) if halves else (None, None)
    if lat is None or lon is None:
        raise ValueError
    return lon, lat
