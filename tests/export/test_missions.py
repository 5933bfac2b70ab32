import json
from itertools import pairwise

import numpy as np
import pytest
import shapely
from mavsdk import ComponentType, Configuration, Mavsdk
from mavsdk.plugins.mission_raw import MissionRaw
from pymavlink import mavwp
from pymavlink.dialects.v20 import common
from pyproj import Geod
from support import CASES
from support.field_plans import GROUPS, STOPS_M, fleet_plan, server_plan

import fedflight
from fedflight._export.mission import MissionTooLong

WAYPOINT, LAND, TAKE_OFF, SPEED = 16, 21, 22, 178
EARTH = Geod(ellps="WGS84")
AIRSPACE = {
    "fence": [{"x": x, "y": y} for x, y in [(-50, -50), (400, -50), (400, 500), (-50, 500)]],
    "no_fly": [{"corners": [{"x": x, "y": y} for x, y in [(100, 100), (100, 200), (200, 200)]]}],
}


@pytest.fixture(scope="module")
def mavsdk():
    """MAVSDK's importer, with no vehicle and no socket: it is handed one heartbeat."""
    with Mavsdk(Configuration.create_with_component_type(ComponentType.GROUND_STATION)) as sdk:
        sdk.add_any_connection("raw://")
        link = common.MAVLink(None, srcSystem=1, srcComponent=1)
        sdk.pass_received_raw_bytes(link.heartbeat_encode(2, 12, 0, 0, 3).pack(link))
        yield MissionRaw(sdk.first_autopilot(30))


def read_back(path, mavsdk=None):
    """Rows of command, first two parameters, latitude and longitude."""
    if mavsdk is None:
        loader = mavwp.MAVWPLoader()
        loader.load(str(path))
        return [(item.command, item.param1, item.param2, item.x, item.y) for item in loader.wpoints]
    read = mavsdk.import_qgroundcontrol_mission if path.suffix == ".plan" else mavsdk.import_mission_planner_mission
    return [
        (item.command, item.param1, item.param2, item.x / 1e7, item.y / 1e7) for item in read(str(path)).mission_items
    ]


def flown(rows):
    """The path's length, the time in flight and the holds, as an autopilot would take the rows."""
    length_m, flight_s, holds_s, speed_mps, here = 0, 0, [], None, None
    for command, first, second, lat, lon in rows:
        if command == SPEED:
            speed_mps = second
            continue
        leg_m = EARTH.inv(*(here or (lon, lat)), lon, lat)[2]
        length_m, flight_s, here = length_m + leg_m, flight_s + (leg_m and leg_m / speed_mps), (lon, lat)
        holds_s += [first] * (command == WAYPOINT and first > 0)
    return length_m, flight_s, holds_s


@pytest.mark.parametrize(("autopilot", "holds_s"), [("px4", [4.4, 2.2, 1.7]), ("ardupilot", [5, 3, 2])])
@pytest.mark.parametrize(("suffix", "by_mavsdk"), [(".plan", True), (".waypoints", True), (".waypoints", False)])
def test_ground_stations_read_the_path_and_the_merged_holds(tmp_path, mavsdk, autopilot, holds_s, suffix, by_mavsdk):
    (path,) = fedflight.export(server_plan(), tmp_path / f"m{suffix}", autopilot).files
    length_m, flight_s, holds = flown(read_back(path, mavsdk if by_mavsdk else None))
    assert (length_m, flight_s) == pytest.approx((1400, 140), rel=1e-4)
    assert holds == pytest.approx(holds_s, abs=1e-5)


@pytest.mark.parametrize(("autopilot", "firmware", "yaw"), [("px4", 12, None), ("ardupilot", 3, 0)])
def test_a_plan_file_keeps_qgroundcontrols_rules(tmp_path, mavsdk, autopilot, firmware, yaw):
    (path,) = fedflight.export(server_plan({"airspace": AIRSPACE}), tmp_path / "m.plan", autopilot).files
    document = json.loads(path.read_text(), parse_constant=pytest.fail)
    mission, items = document["mission"], document["mission"]["items"]
    assert (document["fileType"], document["version"], bool(document["groundStation"])) == ("Plan", 1, True)
    assert [document[part]["version"] for part in ("mission", "geoFence", "rallyPoints")] == [2, 2, 2]
    assert (mission["firmwareType"], mission["vehicleType"], mission["hoverSpeed"]) == (firmware, 2, 10)
    assert mission["plannedHomePosition"] == [46.78, -117.08, 0]
    assert [item["doJumpId"] for item in items] == list(range(1, len(items) + 1))
    assert all(item["type"] == "SimpleItem" and item["autoContinue"] and len(item["params"]) == 7 for item in items)
    assert all(item["frame"] == (2 if item["command"] == SPEED else 3) for item in items)
    assert (items[0]["command"], items[0]["params"]) == (TAKE_OFF, [0, 0, 0, yaw, 46.78, -117.08, 50])
    assert (items[-1]["command"], items[-1]["params"]) == (LAND, [0, 0, 0, yaw, 46.78, -117.08, 0])
    assert items[1]["command"] == (SPEED if autopilot == "px4" else WAYPOINT)
    polygons = document["geoFence"]["polygons"]
    assert [(polygon["inclusion"], len(polygon["polygon"])) for polygon in polygons] == [(True, 4), (False, 3)]
    assert not any(shapely.LinearRing(np.fliplr(polygon["polygon"])).is_ccw for polygon in polygons)
    assert len(mavsdk.import_qgroundcontrol_mission(str(path)).geofence_items) == 7


def test_a_waypoints_file_has_its_layout_and_says_that_it_drops_the_fence(tmp_path):
    exported = fedflight.export(server_plan({"airspace": AIRSPACE}), tmp_path / "m.waypoints")
    header, *rows = exported.files[0].read_bytes().decode("ascii").splitlines()
    assert header == "QGC WPL 110" and rows[0].startswith("0\t1\t0\t16\t")
    assert {len(row.split("\t")) for row in rows} == {12}
    assert any("no fence" in warning for warning in exported.warnings)


def test_a_path_that_grazes_a_zone_is_warned_of(tmp_path):
    grazed = {"no_fly": [{"corners": [{"x": x, "y": y} for x, y in [(100, 1), (100, 200), (200, 200)]]}]}
    assert not fedflight.export(server_plan({"airspace": AIRSPACE}), tmp_path / "m.plan").warnings
    (warning,) = fedflight.export(server_plan({"airspace": grazed}), tmp_path / "m.plan").warnings
    assert "airspace.margin" in warning


def test_in_wind_each_leg_has_its_ground_speed(tmp_path):
    (path,) = fedflight.export(server_plan({"wind": {"speed": "6 m/s", "from": "W"}}), tmp_path / "m.waypoints").files
    assert [row[2] for row in read_back(path) if row[0] == SPEED] == pytest.approx([16, 8, 4, 8])


def test_rounded_holds_are_checked_against_the_battery(tmp_path):
    (flight,) = server_plan().timeline.flights
    added_j = 1.7 * flight.aircraft.hover_power_w
    tight, ample = (
        server_plan({"uav.battery": f"{flight.energy_j + added_j + j} J", "uav.reserve": 0}) for j in (-1, 1)
    )
    with pytest.raises(fedflight.FedflightError, match=r"adds 1\.7 s and takes uav 1 J into its reserve"):
        fedflight.export(tight, tmp_path / "m.plan", "ardupilot")
    assert not list(tmp_path.iterdir())
    assert fedflight.export(tight, tmp_path / "m.plan", "px4").files
    assert fedflight.export(ample, tmp_path / "m.plan", "ardupilot").files


def test_the_item_limit_counts_merged_stops(tmp_path):
    groups = GROUPS + [[3]] * 520
    assert fedflight.export(server_plan({}, STOPS_M + [(0, 400)] * 520, groups), tmp_path / "merged.plan").files
    zigzag = server_plan({}, STOPS_M + [(1 + n % 2, 400) for n in range(520)], groups)
    with pytest.raises(MissionTooLong, match=r"528 items, and PX4 holds 500.*--autopilot ardupilot"):
        fedflight.export(zigzag, tmp_path / "m.plan")
    assert fedflight.export(zigzag, tmp_path / "m.plan", "ardupilot").files


def test_a_fleet_gives_a_file_for_each_uav(tmp_path):
    exported = fedflight.export(fleet_plan(), tmp_path / "m.waypoints")
    assert [path.name for path in exported.files] == ["m-a_1.waypoints", "m-b.waypoints"]
    for path, (length_m, hold_s) in zip(exported.files, [(400, 41), (200, 51)], strict=True):
        assert flown(read_back(path)) == (
            pytest.approx(length_m, rel=1e-4),
            pytest.approx(length_m / 10, rel=1e-4),
            [hold_s],
        )


def test_metres_are_refused_until_an_origin_is_given(cli, tmp_path):
    server_plan({"mission.origin": None}).save(tmp_path / "plan.json")
    command = ["export", tmp_path / "plan.json", "-o", tmp_path / "m.plan", "--json"]
    status, _, error = cli(*command)
    assert status == 2 and "--set mission.origin.lat=" in error
    status, out, _ = cli(*command, "--set", "mission.origin.lat=-37.8", "--set", "mission.origin.lon=145")
    assert (status, json.loads(out)["files"]) == (0, [str(tmp_path / "m.plan")])


def test_other_refusals(tmp_path):
    link_clock = fedflight.plan(CASES / "fleet" / "tiny-3.toml")
    broken = fedflight.load_plan(server_plan(), overrides={"mission.max_duration": "10 s"})
    for plan, name, autopilot, message in (
        (link_clock, "m.plan", None, 'mission.clock = "mission"'),
        (server_plan(), "m.gpx", None, "Use one of: .plan"),
        (server_plan(), "m.plan", "ardupliot", "Did you mean ardupilot"),
        (broken, "m.plan", None, "cannot be exported"),
    ):
        with pytest.raises(fedflight.FedflightError, match=message):
            fedflight.export(plan, tmp_path / name, autopilot)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["wilds_sensors.kml", "cook_farm_points.geojson"])
def test_real_sites_export_and_read_back(shared, tmp_path, mavsdk, name):
    plan = fedflight.plan(fedflight.init("flying-server", tmp_path / "s.toml", shared / "data/sites" / name), gap=0.5)
    track = plan.timeline.flights[0].trajectory.en_route
    legs_m = np.array([np.hypot(*(end - start)) for start, end in pairwise(track.ground_track_m)])
    for suffix, reader in ((".plan", mavsdk), (".waypoints", None)):
        rows = read_back(fedflight.export(plan, tmp_path / f"m{suffix}").files[0], reader)
        length_m, _, holds_s = flown(rows)
        assert len(rows) <= 500 and length_m == pytest.approx(legs_m.sum(), rel=1e-3)
        assert sum(holds_s) >= np.diff(track.times_s)[legs_m == 0].sum() - 1e-3
