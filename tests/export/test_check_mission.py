"""`check` on mission files: against flights in ArduCopter's simulator, against the referee, and item by item."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import shapely
from support import flight_referee
from support.field_plans import ORIGIN, fleet_plan
from support.mission_files import (
    DELAY,
    DOWN,
    DRONE,
    FLAT,
    LAND,
    LOITER,
    METRES,
    OUT,
    RETURN,
    TAKE_OFF,
    UP,
    WAYPOINT,
    item,
    scenario,
    speed,
    write_waypoints,
)
from support.small_mission import TEXT, small_result, small_scenario

import fedflight

FLIGHTS = Path(__file__).parent / "flights"
# ArduPilot's parameters: the scenario's key, and its unit.
TUNING = {
    "WPNAV_JERK": ("jerk", 1, "m/s3"),
    "WPNAV_ACCEL": ("acceleration", 0.01, "m/s2"),
    "WPNAV_SPEED_UP": ("climb_speed", 0.01, "m/s"),
    "LAND_ALT_LOW": ("landing_height", 0.01, "m"),
}


@pytest.fixture
def write(tmp_path):
    return partial(write_waypoints, tmp_path)


@pytest.fixture
def seconds(write):
    return lambda *items, **changes: fedflight.check(write(*items), scenario(changes)).duration_s


def plan_file(path, items, firmware=3, **rest):
    simple = [own if isinstance(own, dict) else as_simple(own) for own in items]
    mission = {"firmwareType": firmware, "plannedHomePosition": [*ORIGIN.values(), 500], "items": simple}
    path.write_text(json.dumps({"fileType": "Plan", "mission": mission, **rest}))
    return path


def as_simple(row):
    return {"type": "SimpleItem", "frame": row[0], "command": row[1], "params": row[2:]}


def flown_against_touchdown(folder):
    flight = json.loads((folder / "flight.json").read_text())
    given = flight["params"]
    tuning = {
        key: f"{float(given[name]) * scale} {unit}" for name, (key, scale, unit) in TUNING.items() if name in given
    }
    wind = {"speed": f"{given['SIM_WIND_SPD']} m/s", "from": f"{given['SIM_WIND_DIR']} deg"}
    drone = small_scenario(DRONE | {"uav.autopilot": {"name": "ardupilot", **tuning}, "wind": wind})
    return fedflight.check(folder / flight["mission"], drone).duration_s / flight["touchdown_s"]


@pytest.mark.parametrize("folder", sorted(FLIGHTS.iterdir()), ids=lambda folder: folder.name)
def test_a_mission_takes_as_long_as_it_did_in_the_simulator(folder):
    assert flown_against_touchdown(folder) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("name", ["cook", "orchard", "wilds"])
def test_so_do_those_of_real_sites(shared, name):
    assert flown_against_touchdown(shared / "data" / "flights" / name) == pytest.approx(1, abs=0.02)


def test_random_missions_take_the_referees_time(write):
    rng = np.random.default_rng(0)
    for _ in range(25):
        items, place = [UP], np.zeros(2)
        for _ in range(12):
            place += rng.normal(size=2) * rng.choice([0, 5, 100])
            items += [speed(rng.integers(4), rng.uniform(1, 12))] * (rng.random() < 0.3)
            items += [item(WAYPOINT, tuple(place), rng.choice([0, 30, rng.uniform(10, 60)]), rng.choice([0, 0, 2.7]))]
            items += [item(DELAY, first=1.5)] * (rng.random() < 0.1)
        path, wind = write(*items, item(LAND, (0, 0), 0)), (rng.uniform(0, 6), rng.uniform(0, 360))
        verdict = fedflight.check(path, scenario({"wind": {"speed": f"{wind[0]} m/s", "from": f"{wind[1]} deg"}}))
        assert verdict.duration_s == pytest.approx(flight_referee.fly(path, wind).duration_s, rel=0.01)
        assert verdict.energy_j == pytest.approx(400 * verdict.duration_s)


def test_each_item_takes_its_time(seconds):
    plain_s = seconds(UP, OUT, DOWN)
    assert plain_s == pytest.approx(19 + 27.1 + 36.2, abs=0.3)
    assert seconds(UP, item(LOITER, (200, 0), first=7.9), DOWN) == pytest.approx(plain_s + 7)
    assert seconds(UP, OUT, item(DELAY, first=7.5), DOWN) == pytest.approx(plain_s + 7.5)
    assert seconds(item(DELAY, first=6.2), UP, OUT, DOWN) == pytest.approx(plain_s + 4)
    assert seconds(UP, item(206, first=25, frame=2), OUT, item(2000, frame=2), DOWN) == plain_s
    assert seconds(UP, item(WAYPOINT, (200, 0), 0), DOWN) == plain_s
    assert seconds(UP, item(WAYPOINT, (200, 0), 530, frame=0), DOWN) == plain_s
    assert seconds(UP, item(LAND, (200, 0), 30)) == plain_s
    assert seconds(UP, speed(1, -1), speed(0, 25), OUT, DOWN) == pytest.approx(plain_s)


def test_a_return_climbs_flies_home_at_the_stock_speed_and_waits_before_it_lands(seconds):
    low = item(TAKE_OFF, altitude=8), speed(1, 4), item(WAYPOINT, (200, 0), 8)
    stop = item(DELAY, first=1e-9)
    spelt_out = stop, speed(1, 10), item(WAYPOINT, altitude=15), stop, item(WAYPOINT, (0, 0), 15, first=5), DOWN
    assert seconds(*low, item(RETURN, frame=2), DOWN) == pytest.approx(seconds(*low, *spelt_out))


def test_a_climb_on_the_way_costs_its_extra_power_and_a_descent_saves(write):
    path = write(UP, item(WAYPOINT, (200, 0), 80), item(WAYPOINT, (400, 0), 50), DOWN)
    drones = FLAT, FLAT | {"climb_power": "500 W"}, FLAT | {"descent_power": "300 W"}
    level_j, climbing_j, descending_j = (
        fedflight.check(path, scenario({"uav.propulsion": own})).energy_j for own in drones
    )
    assert (climbing_j - level_j) / 100 == pytest.approx(19.0 + 50 / 2.5, abs=0.1)
    assert (level_j - descending_j) / 100 == pytest.approx(30 / 1.5 + 49.6, abs=0.1)


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        ({"uav.battery": "11 Wh"}, "battery energy"),
        ({"mission.max_duration": "80 s"}, "mission duration"),
        ({"wind": {"speed": "10 m/s", "from": "E"}}, "wind to fly against"),
        ({"airspace.no_fly": [{"id": "mast", "centre": {"x": 90, "y": 11}, "radius": "10 m"}]}, "mast at item 2"),
        ({"airspace": {"margin": "9 m", "no_fly": [{"centre": {"x": 90, "y": 18}, "radius": "10 m"}]}}, "zone 1"),
        ({"airspace.fence": [{"x": -50, "y": -50}, {"x": -50, "y": 50}, {"x": 150, "y": 0}]}, "the fence"),
    ],
)
def test_each_limit_is_held(write, changes, limit):
    path = write(UP, OUT, DOWN)
    assert fedflight.check(path, scenario()).feasible
    (violation,) = fedflight.check(path, scenario(changes)).violations
    assert limit in violation.limit


def test_zones_that_a_plan_passes_under_or_never_read_are_held_against_a_mission(write):
    corners = [{"x": x, "y": y} for x, y in ((-500, -500), (500, -500), (500, 500), (-500, 500))]
    lane = {"id": "lane", "centre": {"x": 200, "y": 0}, "radius": "40 m", "floor": "70 m", "ceiling": "100 m"}
    site = scenario({"airspace": {"extent": corners, "cleared": [lane]}})

    def limits(place, altitude):
        verdict = fedflight.check(write(item(TAKE_OFF, altitude=altitude), item(LAND, place, 0)), site)
        return [violation.limit for violation in verdict.violations]

    assert limits((400, 0), 60) == limits((400, 0), 110) == []
    assert limits((400, 0), 80) == limits((200, 0), 110) == ["distance from no-fly zone lane at item 2"]
    assert limits((600, 0), 60) == ["distance from the edge of the area whose zones were read at item 2"]


def test_cut_corners_come_as_near_to_a_zone_as_the_referee_finds(write):
    rng, near = np.random.default_rng(1), 0
    for turn in rng.uniform(0.2, 2.6, 20):
        legs_m = np.array([(0, 0), (200, 0), (200 + 150 * np.cos(turn), 150 * np.sin(turn))])
        zone_m = shapely.get_coordinates(shapely.Polygon(legs_m).buffer(-rng.uniform(2.05, 3)))[:-1]
        airspace = {
            "airspace": {"margin": "2 m", "no_fly": [{"corners": [{"x": x, "y": y} for x, y in zone_m.tolist()]}]}
        }
        stopping = write(UP, item(WAYPOINT, (200, 0), first=1), item(WAYPOINT, tuple(legs_m[2])), DOWN)
        assert fedflight.check(stopping, scenario(airspace)).feasible

        path = write(UP, OUT, item(WAYPOINT, tuple(legs_m[2])), DOWN)
        zone = np.column_stack(METRES(*zone_m.T, inverse=True))
        true_m = min(flight_referee.clearance_m(flight_referee.fly(path), [zone]), 2)
        violations = fedflight.check(path, scenario(airspace)).violations
        assert (violations[0].value if violations else 2) == pytest.approx(true_m, abs=0.25)
        near += bool(violations)
    assert near >= 10


def test_a_plan_file_is_held_to_its_own_fence_and_its_survey_is_flown(tmp_path, seconds):
    survey = {
        "type": "ComplexItem",
        "complexItemType": "survey",
        "TransectStyleComplexItem": {"Items": [as_simple(OUT)]},
    }
    for radius_m, is_feasible in ((210, True), (190, False)):
        circle = {"inclusion": True, "circle": {"center": list(ORIGIN.values()), "radius": radius_m}}
        path = plan_file(tmp_path / "theirs.plan", [UP, survey, DOWN], geoFence={"circles": [circle]})
        verdict = fedflight.check(path, scenario())
        assert (verdict.feasible, verdict.duration_s) == (is_feasible, seconds(UP, OUT, DOWN))


def test_an_ideal_scenario_flies_the_stock_autopilot_that_the_file_is_for(tmp_path):
    for firmware, name in ((3, "ardupilot"), (12, "px4")):
        path = plan_file(tmp_path / "theirs.plan", [UP, OUT, DOWN], firmware)
        ideal, real = (fedflight.check(path, scenario({"uav.autopilot": own})) for own in ("ideal", name))
        assert ideal == real


def test_px4_flies_no_faster_than_its_cap(seconds):
    drone = {"uav.autopilot": "px4", "uav.speed": "20 m/s"}
    slow_s, capped_s, fast_s = (seconds(UP, speed(1, mps), OUT, DOWN, **drone) for mps in (11, 12, 18))
    assert slow_s > capped_s == fast_s


def test_a_fleets_file_is_flown_by_the_uav_of_that_pad(tmp_path):
    sites = [{"x": 0, "y": 0}, {"x": 0, "y": 50, "battery": "1 Wh"}]
    paths = fedflight.export(fleet_plan(), tmp_path / "m.plan").files[:2]
    changed = fedflight.load_scenario(fleet_plan().scenario, {"uavs.sites": sites})
    assert [fedflight.check(path, changed).feasible for path in paths] == [True, False]


def test_a_mission_on_another_continent_takes_the_same_time(write, seconds):
    elsewhere = scenario({"mission.origin": {"lat": -37.8, "lon": 145}})
    assert fedflight.check(write(UP, OUT, DOWN), elsewhere).duration_s == pytest.approx(seconds(UP, OUT, DOWN))


def test_qgroundcontrols_own_sample_is_flown(shared):
    verdict = fedflight.check(shared / "data/missions/mavsdk_sample.plan", scenario({"uav.autopilot": "px4"}))
    # 265 m in four legs at 5 m/s, and 50 m up and down.
    assert verdict.feasible and verdict.duration_s == pytest.approx(53 + 38 + 40, abs=8)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ((UP, item(17, (9, 9)), DOWN), r"item 2 \(command 17\): a loiter without end is not modelled"),
        ((UP, OUT, item(177, first=2, second=3), DOWN), r"item 3 \(command 177\): a jump"),
        ((UP, item(31010), DOWN), r"item 2 \(command 31010\)"),
        ((UP, item(WAYPOINT, (9, 9), frame=10), DOWN), "item 2 .* frame 10"),
        ((UP, item(DELAY, first=-1), DOWN), "item 2 .* time of day"),
        ((item(DELAY, first=10), UP, DOWN), "item 1 .* disarms"),
        ((OUT, DOWN), "item 1 .* before any take-off"),
        ((UP, DOWN, UP, DOWN), "item 3 .* after a landing"),
        ((UP, OUT), "never lands"),
        ((UP, (3, WAYPOINT, 0, 0, 0, 0, -117, 46, 30), DOWN), "item 2 is at -117, 46"),
        ((UP, item(WAYPOINT, (9, 9), "inf"), DOWN), "item 2 .* a million"),
        ((UP, item(WAYPOINT, (9, 9), "30,5"), DOWN), "line 4 needs 12 numbers"),
    ],
)
def test_what_cannot_be_flown_is_named(write, items, message):
    with pytest.raises(fedflight.InputError, match=f"theirs.waypoints: .*{message}"):
        fedflight.check(write(*items), scenario())


def test_a_broken_plan_file_is_named(tmp_path):
    path = tmp_path / "theirs.plan"
    for items, message in (
        (
            [UP, {"type": "ComplexItem", "complexItemType": "StructureScan"}, DOWN],
            'item 2, the pattern "StructureScan"',
        ),
        ([UP, {"command": 16, "frame": 3, "params": [0]}], "item 2: params"),
    ):
        with pytest.raises(fedflight.InputError, match=message):
            fedflight.check(plan_file(path, items), scenario())
    path.write_text("{")
    with pytest.raises(fedflight.InputError, match="not a plan of QGroundControl"):
        fedflight.check(path, scenario())


def test_a_file_as_windows_saves_it_and_with_no_home_is_the_same(write):
    path = write(item(TAKE_OFF, (0, 0)), OUT, DOWN)
    clean = fedflight.check(path, scenario())
    header, _, *rows = path.read_text().splitlines()
    path.write_bytes("\r\n".join([header, "0 1 0 16 0 0 0 nan 0 0 0 1", "# A note", *rows, ""]).encode("utf-8-sig"))
    assert fedflight.check(path, scenario()) == clean


def test_a_plan_that_was_saved_under_a_missions_suffix_is_still_a_plan(tmp_path):
    small_result().save(tmp_path / "my.plan")
    assert fedflight.check(tmp_path / "my.plan") == small_result().verdict


def test_a_mission_that_only_goes_up_and_down_is_flown(seconds):
    assert seconds(UP, DOWN) == pytest.approx(19 + 36.2, abs=0.1)


def test_the_command_gives_time_energy_and_violations(cli, write, tmp_path):
    (tmp_path / "s.toml").write_text(TEXT)
    command = "check", write(UP, OUT, DOWN), "--scenario", tmp_path / "s.toml"
    status, out, _ = cli(*command, "--json")
    summary = json.loads(out)
    assert (status, summary["feasible"], summary["violations"]) == (0, True, [])
    assert summary["duration_s"] == pytest.approx(83, abs=1) and summary["energy_j"] > 0
    status, out, _ = cli(*command, "--set", "uav.battery=1 Wh")
    assert status == 1 and "Infeasible: 82." in out and "battery energy" in out
    status, _, message = cli(*command[:2])
    assert status == 2 and "--scenario" in message


def test_a_list_of_waypoints_is_known_by_its_first_line(write, tmp_path):
    path = write(UP, OUT, DOWN)
    (tmp_path / "way.txt").write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert fedflight.check(tmp_path / "way.txt", scenario()) == fedflight.check(path, scenario())
