"""Reads and writes ground stations' files: QGroundControl's .plan and .params, Mission Planner's .waypoints and .param.

MAVProxy shares Mission Planner's forms.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import numpy as np
import shapely
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from fedflight._core.errors import InputError
from fedflight._export.fences import Area
from fedflight._export.firmware import FIRMWARES, Parameter
from fedflight._export.mission import ABOVE_HOME, ABOVE_SEA, DEGREE_DIGITS, Command, Item, Mission

_MULTIROTOR = 2
_RELATIVE_ALTITUDE = 1
_WAYPOINTS_HEADER = "QGC WPL 110"
_PARAMETERS_HEADER = "# Parameters that fedflight wrote for a mission"
# MAV_CMD_NAV_FENCE_*, by whether the area is a circle, and whether it is one to stay in.
_FENCE_COMMANDS = {(False, True): 5001, (False, False): 5002, (True, True): 5003, (True, False): 5004}


def plan_text(mission: Mission) -> str:
    speed_mps = round(mission.top_speed_mps, 2)
    document = {
        "fileType": "Plan",
        "version": 1,
        "groundStation": "fedflight",
        "mission": {
            "version": 2,
            "firmwareType": FIRMWARES[mission.firmware].code,
            "vehicleType": _MULTIROTOR,
            "cruiseSpeed": speed_mps,
            "hoverSpeed": speed_mps,
            "globalPlanAltitudeMode": _RELATIVE_ALTITUDE,
            "plannedHomePosition": mission.home,
            "items": [_simple_item(number, item) for number, item in enumerate(mission.items, 1)],
        },
        "geoFence": {
            "version": 2,
            "circles": [_fence_entry(area) for area in mission.fence if area.radius_m],
            "polygons": [_fence_entry(area) for area in mission.fence if not area.radius_m],
        },
        "rallyPoints": {"version": 2, "points": []},
    }
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def _simple_item(number: int, item: Item) -> dict[str, object]:
    altitude = {"Altitude": item.params[-1], "AltitudeMode": _RELATIVE_ALTITUDE, "AMSLAltAboveTerrain": None}
    return {
        "type": "SimpleItem",
        "doJumpId": number,
        "command": item.command,
        "frame": item.frame,
        "params": item.params,
        "autoContinue": item.continues,
        **(altitude if item.frame == ABOVE_HOME else {}),
    }


def _fence_entry(area: Area) -> dict[str, object]:
    points, entry = area.points.tolist(), {"version": 1, "inclusion": area.is_inclusion}
    if area.radius_m:
        return {**entry, "circle": {"center": points[0], "radius": area.radius_m}}
    # QGroundControl wants them clockwise on the map, and latitude first mirrors that.
    return {**entry, "polygon": points if shapely.LinearRing(points).is_ccw else points[::-1]}


def waypoints_text(mission: Mission) -> str:
    """The format has no way to leave a parameter unset, and the fence is a file of its own."""
    return _rows_text([Item(Command.WAYPOINT, ABOVE_SEA, (0, 0, 0, 0, *mission.home)), *mission.items])


def fence_text(fence: Sequence[Area]) -> str:
    """Each corner of a polygon is an item, which says how many there are. A circle's says its radius."""
    items = []
    for area in fence:
        command, size = _FENCE_COMMANDS[area.radius_m > 0, area.is_inclusion], area.radius_m or len(area.points)
        items += [Item(command, ABOVE_SEA, (size, 0, 0, 0, *point, 0)) for point in area.points.tolist()]
    return _rows_text(items)


def _rows_text(items: Iterable[Item]) -> str:
    lines = [_WAYPOINTS_HEADER]
    for number, item in enumerate(items):
        params = (f"{value or 0:.{DEGREE_DIGITS}f}" for value in item.params)
        lines.append("\t".join(map(str, (number, int(number == 0), item.frame, item.command, *params, 1))))
    return "\n".join(lines) + "\n"


def params_text(parameters: Iterable[Parameter]) -> str:
    """QGroundControl's form, whose rows start with the vehicle's and the component's ids."""
    return f"{_PARAMETERS_HEADER}\n" + "".join(f"1\t1\t{own.name}\t{own.value:g}\t{own.type}\n" for own in parameters)


def param_text(parameters: Iterable[Parameter]) -> str:
    """Mission Planner's form."""
    return f"{_PARAMETERS_HEADER}\n" + "".join(f"{own.name},{own.value:g}\n" for own in parameters)


_Place = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]


class _SimpleItem(BaseModel):
    command: int
    frame: int
    params: Annotated[list[float | None], Field(min_length=7, max_length=7)]
    continues: bool = Field(True, alias="autoContinue")


class _Circle(BaseModel):
    center: _Place
    radius: Annotated[FiniteFloat, Field(gt=0)]


class _FenceCircle(BaseModel):
    inclusion: bool
    circle: _Circle


class _FencePolygon(BaseModel):
    inclusion: bool
    polygon: Annotated[list[_Place], Field(min_length=3)]


class _GeoFence(BaseModel):
    polygons: list[_FencePolygon] = []
    circles: list[_FenceCircle] = []


class _Mission(BaseModel):
    firmware: int = Field(0, alias="firmwareType")
    home: tuple[FiniteFloat | None, FiniteFloat | None, FiniteFloat | None] = Field(alias="plannedHomePosition")
    items: list[dict[str, Any]]


class _Plan(BaseModel):
    mission: _Mission
    fence: _GeoFence = Field(default_factory=_GeoFence, alias="geoFence")


def read_plan(text: str) -> Mission:
    """The mission and the fence in a .plan. It is for PX4, unless it says that it is for ArduPilot."""
    try:
        plan = _Plan.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"this is not a plan of QGroundControl: {_first_fault(error)}. Save it there again.") from None
    items: list[Item] = []
    for entry in _unfolded(plan.mission.items):
        if not isinstance(entry, dict) or entry.get("type") == "ComplexItem":
            pattern = entry.get("complexItemType") if isinstance(entry, dict) else entry
            raise InputError(f'item {len(items) + 1}, the pattern "{pattern}", is not modelled. Use waypoints for it.')
        try:
            own = _SimpleItem.model_validate(entry)
        except ValidationError as error:
            raise InputError(f"item {len(items) + 1}: {_first_fault(error)}. Mend it in a ground station.") from None
        items.append(Item(own.command, own.frame, _numbers(own.params), own.continues))

    fence = [
        Area(f"the file's fence polygon {number}", np.array(own.polygon), is_inclusion=own.inclusion)
        for number, own in enumerate(plan.fence.polygons, 1)
    ] + [
        Area(f"the file's fence circle {number}", np.array([own.circle.center]), own.circle.radius, own.inclusion)
        for number, own in enumerate(plan.fence.circles, 1)
    ]
    firmware = "ardupilot" if plan.mission.firmware == FIRMWARES["ardupilot"].code else "px4"
    return Mission(firmware, _home(plan.mission.home, items), items, tuple(fence))


def _unfolded(entries: list[dict[str, Any]]) -> Iterator[Any]:
    """A survey or a corridor scan carries the simple items that it stands for."""
    for entry in entries:
        pattern = entry.get("TransectStyleComplexItem")
        inner = pattern.get("Items") if isinstance(pattern, dict) else None
        yield from inner if inner and isinstance(inner, list) else [entry]


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".lstrip(": ")


def read_waypoints(text: str) -> Mission:
    """The mission in a .waypoints file, which is for ArduPilot. Its first row is the home, if that is a waypoint."""
    header, *lines = text.strip().splitlines() or [""]
    if header.split() != _WAYPOINTS_HEADER.split():
        raise InputError(f'this is not a mission, as its first line is not "{_WAYPOINTS_HEADER}".')
    items = []
    for number, line in enumerate(lines, 2):
        if not (cells := line.partition("#")[0].split()):
            continue
        try:
            _, _, frame, command, first, second, third, fourth, lat, lon, altitude, continues = map(float, cells)
            params = _numbers([first, second, third, fourth, lat, lon, altitude])
            items.append(Item(int(command), int(frame), params, bool(continues)))
        except (ValueError, OverflowError):
            raise InputError(f'line {number} needs 12 numbers with decimal points, and is "{line[:120]}".') from None
    home = items.pop(0).params[4:] if items and items[0].command == Command.WAYPOINT else (None, None, None)
    return Mission("ardupilot", _home(home, items), items)


def _numbers(params: Sequence[float | None]) -> tuple[float | None, ...]:
    """MAVLink's way to leave a parameter unset is NaN."""
    return tuple(None if value is None or math.isnan(value) else value for value in params)


def _home(stated: Sequence[float | None], items: list[Item]) -> tuple[float, float, float]:
    """A file that was drawn with no vehicle connected may have no home. It then starts at its first place."""
    places = (item.params[4:6] for item in items if item.command in (Command.TAKE_OFF, Command.WAYPOINT))
    lat, lon = next((place for place in (stated[:2], *places) if any(place)), (None, None))
    if lat is None or lon is None or not (abs(lat) <= 90 and abs(lon) <= 180 and math.isfinite(stated[2] or 0)):
        raise InputError("it has no home on Earth, and is no mission to fly. Set one in the ground station.")
    return lat, lon, stated[2] or 0.0
