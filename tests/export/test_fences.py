"""Fences that do not fit the autopilot are simplified on the safe side, lose their distant zones, or are refused."""

import json

import numpy as np
import pytest
import shapely
from pyproj import Proj
from support import flight_referee
from support.field_plans import ORIGIN, STOPS_M, server_plan

import fedflight

METRES = Proj(proj="aeqd", lat_0=ORIGIN["lat"], lon_0=ORIGIN["lon"], ellps="WGS84")
PATH = shapely.LineString([(0, 0), *STOPS_M, (0, 0)])
AUTOPILOTS = pytest.mark.parametrize("autopilot", ["px4", "ardupilot"])


def corners(polygon):
    return [{"x": x, "y": y} for x, y in shapely.get_coordinates(polygon.exterior).tolist()]


def ragged(rng, centre, radius_m, count):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    reach_m = radius_m * (1 + 0.2 * np.sin(rng.integers(2, 6) * angles) + rng.uniform(-0.05, 0.05, count))
    return shapely.Polygon(centre + reach_m[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))


def stored(path):
    """The area that the file's fence leaves open, in metres."""
    assert flight_referee.fence_bytes(path) <= 560 or '"firmwareType": 12' in path.read_text()
    assert flight_referee.fence_points(path) <= 64 or '"firmwareType": 3' in path.read_text()
    fence, area = json.loads(path.read_text())["geoFence"], shapely.box(-1e4, -1e4, 1e4, 1e4)
    for own in fence["polygons"]:
        polygon = shapely.Polygon([METRES(lon, lat) for lat, lon in own["polygon"]])
        area = area & polygon if own["inclusion"] else area - polygon
    for own in fence["circles"]:
        area -= shapely.Point(METRES(*own["circle"]["center"][::-1])).buffer(own["circle"]["radius"], quad_segs=128)
    return area


@AUTOPILOTS
@pytest.mark.parametrize("seed", range(2))
def test_simpler_outlines_open_nothing_and_keep_clear_of_the_path(tmp_path, autopilot, seed):
    rng = np.random.default_rng(seed)
    places = [(30, 60), (270, 200), (150, 370), (150, 200), (60, 300)]
    zones = [ragged(rng, place, 20, rng.integers(20, 150)) for place in places]
    # The fence is ragged too, and passes 4 m from the home.
    fence = ragged(rng, (150, 200), 380, 500) - shapely.box(-999, -999, -4, -4)
    fence = shapely.Polygon(max(shapely.get_parts(fence), key=lambda part: part.area).exterior)
    airspace = {"margin": "3 m", "fence": corners(fence), "no_fly": [{"corners": corners(zone)} for zone in zones]}
    exported = fedflight.export(server_plan({"airspace": airspace}), tmp_path / "m.plan", autopilot)
    opened, allowed = stored(exported.files[0]), fence - shapely.union_all(zones)
    assert allowed.buffer(0.01).contains(opened) and opened.contains(PATH.buffer(2.9))
    assert opened.area > 0.7 * allowed.area
    assert "simpler outlines" in exported.warnings[0]


def houses(xs_m, ys_m):
    return [shapely.box(x, y, x + 8, y + 8) for x in xs_m for y in ys_m]


def among(zones):
    return server_plan({"airspace": {"margin": "5 m", "no_fly": [{"corners": corners(zone)} for zone in zones]}})


@AUTOPILOTS
def test_only_distant_zones_are_left_out_and_the_warning_says_so(tmp_path, autopilot):
    near, far = houses([20, 270], range(20, 380, 40)), houses(range(400, 1000, 40), range(0, 400, 40))
    exported = fedflight.export(among(far + near), tmp_path / "m.plan", autopilot)
    opened = stored(exported.files[0])
    assert not shapely.intersects(opened, shapely.buffer(near, -0.01)).any() and opened.contains(PATH.buffer(2.9))
    assert any("will not know of no-fly zone" in warning for warning in exported.warnings)


@AUTOPILOTS
def test_too_many_zones_beside_the_path_are_refused(tmp_path, autopilot):
    with pytest.raises(fedflight.InputError, match="72 outlines within 50 m of the path do not fit"):
        fedflight.export(among(houses([-30, 20, 270, 320], range(20, 380, 20))), tmp_path / "m.plan", autopilot)
    assert not list(tmp_path.iterdir())


def test_forty_two_circles_fit_ardupilot_as_they_are(tmp_path):
    circles = [{"centre": {"x": 20, "y": 20 + 8 * n}, "radius": "3 m"} for n in range(42)]
    exported = fedflight.export(server_plan({"airspace.no_fly": circles}), tmp_path / "m.plan", "ardupilot")
    assert (flight_referee.fence_points(exported.files[0]), flight_referee.fence_bytes(exported.files[0])) == (42, 550)
