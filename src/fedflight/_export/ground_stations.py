"""A mission as QGroundControl's .plan, and as the QGC WPL 110 text that Mission Planner and MAVProxy read."""

import json

from fedflight._export.maps import anticlockwise_degrees
from fedflight._export.mission import ABOVE_HOME, ABOVE_SEA, DEGREE_DIGITS, WAYPOINT, Item, Mission
from fedflight._physics.airspace import Outline
from fedflight._plans.timeline import Timeline

_MULTIROTOR = 2
_RELATIVE_ALTITUDE = 1
_USUAL_SPEED_MPS = 5.0


def plan_text(mission: Mission, timeline: Timeline) -> str:
    """The home's height above the sea is unknown here. The vehicle sets its own when it arms."""
    speed_mps = round(max(waypoint.speed_mps for waypoint in mission.route.waypoints), 2) or _USUAL_SPEED_MPS
    fences = [(timeline.airspace.boundary, True)] if timeline.airspace.boundary else []
    polygons = [_polygon(*fence, timeline) for fence in [*fences, *((zone, False) for zone in timeline.airspace.zones)]]
    document = {
        "fileType": "Plan",
        "version": 1,
        "groundStation": "fedflight",
        "mission": {
            "version": 2,
            "firmwareType": mission.autopilot.firmware,
            "vehicleType": _MULTIROTOR,
            "cruiseSpeed": speed_mps,
            "hoverSpeed": speed_mps,
            "globalPlanAltitudeMode": _RELATIVE_ALTITUDE,
            "plannedHomePosition": [*mission.home, 0],
            "items": [_simple_item(number, item) for number, item in enumerate(mission.items, 1)],
        },
        "geoFence": {"version": 2, "circles": [], "polygons": polygons},
        "rallyPoints": {"version": 2, "points": []},
    }
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def waypoints_text(mission: Mission, timeline: Timeline) -> str:
    """The format has no way to leave a parameter unset, and no fence."""
    home = Item(WAYPOINT, ABOVE_SEA, (0, 0, 0, 0, *mission.home, 0))
    lines = ["QGC WPL 110"]
    for number, item in enumerate([home, *mission.items]):
        params = (f"{value or 0:.{DEGREE_DIGITS}f}" for value in item.params)
        lines.append("\t".join(map(str, (number, int(number == 0), item.frame, item.command, *params, 1))))
    return "\n".join(lines) + "\n"


def _simple_item(number: int, item: Item) -> dict[str, object]:
    altitude = {"Altitude": item.params[-1], "AltitudeMode": _RELATIVE_ALTITUDE, "AMSLAltAboveTerrain": None}
    return {
        "type": "SimpleItem",
        "doJumpId": number,
        "command": item.command,
        "frame": item.frame,
        "params": item.params,
        "autoContinue": True,
        **(altitude if item.frame == ABOVE_HOME else {}),
    }


def _polygon(outline: Outline, is_inside: bool, timeline: Timeline) -> dict[str, object]:
    assert timeline.origin is not None
    return {"version": 1, "inclusion": is_inside, "polygon": anticlockwise_degrees(outline, timeline.origin)[::-1]}
