"""The autopilot's timing, against figures from its simulator and against the referee."""

import numpy as np
import pytest
from support import flight_referee
from support.small_mission import by_hand, small_scenario

import fedflight
from fedflight._core.geography import to_degrees
from fedflight._core.places import Origin
from fedflight._physics.autopilot import START_LAG_S, stock_autopilot

ARDUPILOT = stock_autopilot("ardupilot")
ORIGIN = {"lat": 46.2, "lon": 7.3}


def test_straight_legs_climb_and_descent_take_what_they_did_in_the_simulator():
    times_s = ARDUPILOT.hop_s([0.5, 5, 20, 50, 68, 200], 10.0) - START_LAG_S
    assert times_s == pytest.approx([2.99, 5.86, 9.04, 12.17, 13.6, 26.8], abs=0.006)
    assert ARDUPILOT.takeoff_s(50) == pytest.approx(50 / 2.5 + 7.0)
    assert ARDUPILOT.landing_s(50) == pytest.approx(50 / 1.5 + 16.2, abs=0.05)


@pytest.mark.parametrize("name", ["ardupilot", "px4"])
def test_two_ramps_to_the_peak_speed_fill_a_leg(name):
    autopilot, lengths_m = stock_autopilot(name), np.geomspace(1e-6, 1e4, 200)
    peaks_mps = autopilot.peak_speed_mps(lengths_m)
    assert peaks_mps * autopilot.ramp_s(peaks_mps) == pytest.approx(lengths_m, rel=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_random_missions_take_what_the_referee_says(seed, tmp_path):
    rng = np.random.default_rng(seed)
    legs_m = rng.normal(size=(9, 3)) * rng.choice([3, 30, 200], (9, 1)) * [1, 1, 0.05 * (seed % 2)]
    speeds_mps, holds_s = rng.choice([4.0, 10.0], 9), rng.choice([0, 0, 3], 9)
    points_m = np.cumsum(legs_m, axis=0) + np.array([0, 0, 100])
    rows = [(0, 16, 0, 0, *ORIGIN.values(), 0), (3, 22, 0, 0, 0, 0, 100)]
    places = to_degrees(points_m[:, :2], Origin(**ORIGIN))
    for place, height_m, speed_mps, hold_s in zip(places, points_m[:, 2], speeds_mps, holds_s, strict=True):
        rows += [(2, 178, 1, speed_mps, 0, 0, 0), (3, 16, hold_s, 0, *place, height_m)]
    lines = [f"0 0 {frame} {item} {one} {two} 0 0 {lat} {lon} {up} 1" for frame, item, one, two, lat, lon, up in rows]
    (tmp_path / "m.waypoints").write_text("\n".join(["QGC WPL 110", *lines, "0 0 3 21 0 0 0 0 0 0 0 1"]))

    flown = ARDUPILOT.fly(legs_m, speeds_mps, np.append(True, holds_s[:-1] > 0), np.full(9, 10.0))
    vertical_s = ARDUPILOT.takeoff_s(100) + ARDUPILOT.landing_s(points_m[-1, 2])
    expected_s = flight_referee.fly(tmp_path / "m.waypoints").duration_s
    assert vertical_s + flown.durations_s.sum() + holds_s.sum() == pytest.approx(expected_s, abs=0.15)
    assert flown.cuts_m.max() < 2


def flown(overrides):
    scenario = small_scenario({"mission.max_duration": None, **overrides})
    return fedflight.load_plan(by_hand(scenario, None), scenario)


def test_a_plan_pays_ramps_at_the_hover_power_and_holds_whole_seconds():
    ideal, real = flown({}), flown({"uav.autopilot": "ardupilot", "mission.takeoff_and_landing": False})
    # Four legs, of which the first turns from north to east, and a last hold of 2.5 s.
    extra_s = 4 * (6.8 + 0.14) + 0.78 / 4 + 0.5
    assert real.duration_s - ideal.duration_s == pytest.approx(extra_s)
    assert real.objective - ideal.objective == pytest.approx(168.49 * extra_s, abs=0.01)


def test_a_speed_above_the_cap_is_flown_at_the_cap():
    fast, capped = (flown({"uav.autopilot": "px4", "uav.speed": speed}) for speed in ("18 m/s", "12 m/s"))
    assert fast.feasible
    assert (fast.objective, fast.duration_s) == pytest.approx((capped.objective, capped.duration_s))


def test_a_link_must_reach_a_metre_past_its_stop():
    ideal = flown({})
    broken = fedflight.load_plan(ideal, overrides={"uav.autopilot": "ardupilot"}).violations
    assert {violation.limit for violation in broken} == {"bits uploaded", "bits received"}


def test_only_a_scenario_on_the_map_gets_the_defaults_of_a_real_flight():
    def settings(scenario):
        autopilot = scenario.uav.autopilot
        return getattr(autopilot, "name", autopilot), scenario.mission.takeoff_and_landing, scenario.airspace.margin_m

    assert settings(small_scenario()) == (None, False, 0)
    assert settings(small_scenario({"mission.origin": ORIGIN})) == ("ardupilot", True, 5)
    assert settings(small_scenario({"mission.origin": ORIGIN, "uav.autopilot": "Ideal"})) == ("ideal", False, 5)
    placed = fedflight.load_plan(flown({}), overrides={"mission.origin": ORIGIN})
    assert (settings(placed.scenario), placed.feasible) == (("ideal", False, 0), True)


def test_a_drone_that_names_no_autopilot_climbs_and_descends_no_faster_than_its_propulsion_says():
    slow = {"hover_time": "20 min", "climb_speed": "1 m/s", "descent_speed": "0.4 m/s"}
    drone = {"mission.origin": ORIGIN, "uav.battery": "99 Wh"}
    for propulsion, speeds_mps in ((slow, (1, 0.4, 0.4)), (slow | {"climb_speed": "5 m/s"}, (2.5, 0.4, 0.4))):
        autopilot = small_scenario(drone | {"uav.propulsion": propulsion}).uav.autopilot
        assert (autopilot.climb_speed_mps, autopilot.descent_speed_mps, autopilot.landing_speed_mps) == speeds_mps


def test_the_default_margin_allows_for_the_corners_that_are_cut():
    wide = small_scenario({"uav.autopilot": "px4", "uav.autopilot.waypoint_radius": "10 m"})
    assert (wide.uav.autopilot.name, wide.airspace.margin_m) == ("px4", 13)


def test_an_autopilot_that_is_named_later_is_not_assumed():
    placed = small_scenario({"mission.origin": ORIGIN})
    named = fedflight.load_scenario(placed, {"uav.autopilot.name": "ardupilot"})
    assert (placed.uav.autopilot.assumed, named.uav.autopilot) == (True, ARDUPILOT)


def test_a_table_changes_some_of_an_autopilots_stock_limits():
    tuned = small_scenario({"uav.autopilot": {"name": "ArduPilot", "acceleration": "1.9 m/s2", "jerk": "4 m/s³"}})
    assert tuned.uav.autopilot == ARDUPILOT.model_copy(update={"acceleration_mps2": 1.9, "jerk_mps3": 4})
    assert fedflight.load_scenario(tuned.to_document()) == tuned


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("ardupilto", "Did you mean ardupilot"),
        ({"name": "ideal", "jerk": "1 m/s3"}, "takes no limits"),
        ({"name": "px4", "jerk": "4 m/s2"}, r"uav\.autopilot\.jerk"),
    ],
)
def test_a_faulty_autopilot_is_named(value, message):
    with pytest.raises(fedflight.InputError, match=message):
        small_scenario({"uav.autopilot": value})
