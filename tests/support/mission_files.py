"""Mission files as another ground station would write them, and a scenario to check them with."""

from pyproj import Proj

from support.field_plans import ORIGIN
from support.small_mission import small_scenario

METRES = Proj(proj="aeqd", lat_0=ORIGIN["lat"], lon_0=ORIGIN["lon"], ellps="WGS84")
WAYPOINT, LOITER, RETURN, LAND, TAKE_OFF, DELAY, SPEED = 16, 19, 20, 21, 22, 93, 178
FLAT = {"speeds": ["0 m/s", "20 m/s"], "powers": ["400 W"] * 2, "climb_power": "400 W", "descent_power": "400 W"}
DRONE = {"mission.max_duration": None, "uav.propulsion": FLAT, "uav.battery": "500 Wh", "uav.autopilot": "ardupilot"}


def scenario(changes=None):
    return small_scenario(DRONE | {"mission.origin": ORIGIN} | (changes or {}))


def item(command, place=None, altitude=30, first=0, second=0, frame=3):
    lon, lat = METRES(*place, inverse=True) if place else (0, 0)
    return frame, command, first, second, 0, 0, lat, lon, altitude


def speed(kind, mps):
    return item(SPEED, altitude=0, first=kind, second=mps, frame=2)


UP, OUT, DOWN = item(TAKE_OFF), item(WAYPOINT, (200, 0)), item(LAND, altitude=0)


def write_waypoints(folder, *items, home_m=500):
    rows = enumerate([item(WAYPOINT, (0, 0), home_m, frame=0), *items])
    path = folder / "theirs.waypoints"
    path.write_text("QGC WPL 110\n" + "".join("\t".join(map(str, (n, 0, *row, 1))) + "\n" for n, row in rows))
    return path
