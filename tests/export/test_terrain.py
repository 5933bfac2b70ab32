"""Missions over real ground: what `check` and export hold them to, and the one datum of every file."""

import csv
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from support import flight_referee
from support.field_plans import server_plan
from support.hills import as_raster, random_hills, terrain_of
from support.mission_files import DOWN, LAND, TAKE_OFF, UP, WAYPOINT, item, scenario, write_waypoints

import fedflight

EAST = {"x": 400, "y": 0}
CASES = 12


def slope(x, y):
    """It rises by 10 m in each 100 m east, and falls as much to the north."""
    return 500 + 0.1 * (x - y)


def ridge(x, y):
    return 500 + np.maximum(15 - np.abs(x - 100) / 2, 0)


@pytest.fixture
def check(tmp_path):
    def check(ground, *items, **airspace):
        changes = {"uav.altitude": "30 m", "airspace": airspace} | ({"terrain": terrain_of(ground)} if ground else {})
        return fedflight.check(write_waypoints(tmp_path, *items, home_m=123), scenario(changes))

    return check


def broken(verdict):
    return [(own.limit, round(own.value, 1), own.allowed) for own in verdict.violations]


def test_a_leg_is_held_above_a_ridge_between_its_waypoints(check):
    assert broken(check(ridge, UP, item(WAYPOINT, (200, 0)), DOWN)) == [("height above the ground at item 2", 15, 20)]
    assert check(ridge, item(TAKE_OFF, altitude=36), item(WAYPOINT, (200, 0), 36), DOWN).feasible


def test_a_cut_corner_is_held_to_the_ceiling(check):
    """The waypoint is at the bottom of a valley, on the ceiling, and the legs follow its sides."""

    def valley(x, y):
        return 500 + 0.1 * np.abs(x - 200)

    def mission(hold_s):
        return item(TAKE_OFF, altitude=60), item(WAYPOINT, (200, 0), 40, hold_s), item(WAYPOINT, (400, 0), 60), DOWN

    assert check(valley, *mission(1), ceiling="60 m").feasible
    (violation,) = check(valley, *mission(0), ceiling="60 m").violations
    assert violation.limit.endswith("item 2") and 60.1 < violation.value < 62


def test_the_ceiling_is_above_the_ground_or_else_above_home(check):
    north = UP, item(WAYPOINT, (0, 400)), DOWN
    assert broken(check(slope, *north, ceiling="60 m")) == [("height above the ground at item 2", 70, 60)]
    assert check(None, *north, ceiling="60 m").feasible
    assert not check(None, UP, item(WAYPOINT, (0, 400), 61), DOWN, ceiling="60 m").feasible


def test_altitudes_above_the_sea_are_flown_from_the_rasters_home(check):
    verdict = check(slope, UP, item(WAYPOINT, (200, 0), 535, frame=0), DOWN)
    assert broken(verdict) == [("height above the ground at item 2", 15, 20)]


def test_a_waypoint_below_home_and_clear_of_the_ground_gets_no_warning(check):
    below = UP, item(WAYPOINT, (0, 400), -10), item(LAND, altitude=-40)
    assert check(slope, *below).feasible and not check(slope, *below).warnings
    assert "no higher than the home" in check(None, *below).warnings[0]


def test_a_landing_descends_to_its_own_ground(check, tmp_path):
    verdict = check(slope, UP, item(WAYPOINT, (0, 400)), DOWN)
    refereed = flight_referee.fly(write_waypoints(tmp_path, UP, item(WAYPOINT, (0, 400)), item(LAND, altitude=-40)))
    assert verdict.duration_s == pytest.approx(refereed.duration_s, abs=1)


def test_unknown_ground_is_named_with_its_place(check):
    def holed(x, y):
        return np.where((x == 100) & (y == 0), np.nan, 500.0)

    with pytest.raises(fedflight.InputError, match=r"the way to item 2 is unknown, at lat 46\.7\d+, lon -117\.078"):
        check(holed, UP, item(WAYPOINT, (200, 0)), DOWN)
    with pytest.raises(fedflight.InputError, match="the way to item 2 is unknown"):
        check(slope, UP, item(WAYPOINT, (0, 2000)), DOWN)


@pytest.mark.parametrize(("north_m", "is_clear"), [(100, True), (450, False)])
def test_a_zones_floor_is_above_the_ground_under_it(check, north_m, is_clear):
    lane = {"id": "lane", "centre": {"x": 0, "y": north_m}, "radius": "40 m", "floor": "70 m"}
    verdict = check(slope, UP, item(WAYPOINT, (0, 600)), DOWN, cleared=[lane], ceiling="60 m")
    assert any("lane" in own.limit for own in verdict.violations) != is_clear


def plan_over(ground, autopilot="ardupilot", **changes):
    changes |= {"terrain": terrain_of(ground), "airspace.ceiling": "120 m", "uav.battery": "500 Wh"}
    return server_plan(changes | {"uav.autopilot": autopilot})


def test_every_file_has_the_same_heights(tmp_path):
    plan = plan_over(slope)
    for suffix in ("plan", "kml", "geojson", "csv"):
        assert not fedflight.export(plan, tmp_path / f"m.{suffix}", "ardupilot").warnings
    above_home_m = [80, 40, 10]

    mission = json.loads((tmp_path / "m.plan").read_text())["mission"]
    holds = [own for own in mission["items"] if own["command"] == WAYPOINT and own["params"][0]]
    assert mission["plannedHomePosition"][2] == 500
    assert [(own["frame"], own["params"][6]) for own in holds] == [(3, pytest.approx(z)) for z in above_home_m]

    points = ElementTree.parse(tmp_path / "m.kml").findall(".//{*}Point[{*}altitudeMode='absolute']/{*}coordinates")
    assert [float(point.text.split(",")[2]) - 500 for point in points] == above_home_m

    features = [own["properties"] for own in json.loads((tmp_path / "m.geojson").read_text())["features"]]
    with (tmp_path / "m.csv").open() as table:
        rows = list(csv.DictReader(table))[3:]
    for stops in (rows, [own for own in features if own["role"] == "stop"]):
        heights = [[float(own[key]) for key in ("altitude_m", "above_ground_m", "home_elevation_m")] for own in stops]
        assert heights == [[z, 50, 500] for z in above_home_m]
        assert {own["altitude_datum"] for own in stops} == {"home"}

    page = fedflight.report(plan, tmp_path / "report.html").read_text()
    assert "<h2>Profile</h2>" in page and "above home, which is 500 m above the sea" in page


def test_a_landing_on_higher_ground_slows_above_that_ground(tmp_path):
    mission, parameters = fedflight.export(plan_over(slope, **{"mission.end": EAST}), tmp_path / "m.waypoints").files
    assert float(mission.read_text().split()[-2]) == 40
    assert "LAND_ALT_LOW,5000\n" in parameters.read_text()


def test_an_ideal_plans_slopes_go_out_leg_for_leg_at_their_level_speeds(tmp_path):
    (path, _) = fedflight.export(plan_over(slope, "ideal"), tmp_path / "m.plan").files
    items = json.loads(path.read_text())["mission"]["items"]
    assert [own["params"][6] for own in items if own["command"] == WAYPOINT] == pytest.approx([80, 40, 10, 50])
    assert [own["params"][1] for own in items if own["command"] == 178] == [10]


def test_export_refuses_a_flight_under_the_clearance_whatever_made_it(tmp_path, monkeypatch):
    plan = plan_over(slope)
    stricter = replace(plan.timeline, terrain=plan.timeline.terrain.model_copy(update={"clearance_m": 60.0}))
    monkeypatch.setattr("fedflight._export.files.timeline_of", lambda *_: stricter)
    with pytest.raises(fedflight.FedflightError, match=r"is 50\.0 m, and terrain\.clearance is 60 m"):
        fedflight.export(plan, tmp_path / "m.plan")
    assert not list(tmp_path.iterdir())


def test_the_referee_finds_every_exported_mission_within_clearance_and_ceiling(tmp_path):
    near_a_limit = 0
    for seed in range(CASES):
        rng, ground = np.random.default_rng(seed), random_hills(seed)
        stops = rng.uniform(0, 1000, (4, 2)).tolist()
        changes = {
            "terrain": terrain_of(ground),
            "airspace.ceiling": "80 m",
            "uav.altitude": f"{rng.uniform(25, 75):.0f} m",
            "uav.autopilot": "ideal" if seed % 3 == 0 else "ardupilot",
            "uav.battery": "900 Wh",
            "learning.broadcast_size": "0 bit",
            "mission.end": {"x": 500 * (seed % 2), "y": 0},
            "devices.sites": [{"x": x, "y": y} for x, y in stops],
        }
        plan = server_plan(changes, stops, [[0], [1], [2], [3]])
        mission = fedflight.export(plan, tmp_path / f"{seed}.waypoints").files[0]
        raster = as_raster(ground, tmp_path / f"{seed}.tif")
        low_m, high_m = flight_referee.height_above_ground_m(flight_referee.fly(mission), raster)
        assert low_m >= 20 and high_m <= 80, seed
        near_a_limit += low_m < 26 or high_m > 74
    assert near_a_limit >= 9
