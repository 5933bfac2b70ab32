"""A fleet over real ground: what `check` makes of written plans, and the plans, bounds and missions of `fast`."""

from collections import Counter

import numpy as np
import pytest
from support import flight_referee
from support.field_plans import ORIGIN
from support.hills import as_raster, random_hills, terrain_of
from support.link_scenarios import random_fleet
from support.mission_scenarios import box, fleet_at, with_batteries, written_plan

import fedflight
from fedflight._core.errors import InputError
from fedflight._core.search import Search
from fedflight._fleet.mission_clock.bounds import certify
from fedflight._fleet.mission_clock.check import check
from fedflight._fleet.mission_clock.evaluate import evaluate
from fedflight._fleet.mission_clock.plan import Decisions
from fedflight._fleet.mission_clock.problem import Problem


def over(ground, pads, targets, rounds=1, **keys):
    document = fleet_at(pads, targets, rounds) | {"terrain": terrain_of(ground), "airspace": {"ceiling": "120 m"}}
    document["uavs"] |= {"altitude": "50 m", "max_speed": "10 m/s", "battery": "500 Wh"}
    document["learning"] |= {"model_size": "2 Mb", "embedding_size": "0 Mb"}
    document["mission"]["takeoff_and_landing"] = False
    scenario = fedflight.load_scenario(document)
    return fedflight.load_scenario(scenario, {key.replace("__", "."): value for key, value in keys.items()})


def slope(x, y):
    return 500 + x / 10


def ridge(height_m, at_m=200):
    return lambda x, y: 500 + height_m * np.maximum(1 - np.abs(x - at_m) / 100, 0)


def flown(scenario, paths, sensing_start_s):
    """One round, in which each UAV senses the target of its own number. Rows are time, x, y and height."""
    document = written_plan(scenario, [list(range(len(paths)))], [sensing_start_s], paths)
    return evaluate(Problem(scenario), Decisions.from_document(document, scenario))


def broken(outcome):
    return {violation.limit for violation in check(outcome).violations}


def there_and_back(pad_m, target_m, way_s=100):
    return [(0, *pad_m), (way_s, *target_m), (way_s + 500, *target_m), (2 * way_s + 500, *pad_m)]


@pytest.mark.parametrize(
    ("ground", "height_m", "limits"),
    [
        (slope, 90, set()),
        (slope, 70, {"distance from the target"}),
        (ridge(29), 50, set()),
        (ridge(31), 50, {"height above the ground"}),
        (ridge(-71), 50, {"height above the ground"}),
        (lambda x, y: np.where(x == 200, np.nan, 500), 50, {"legs over unknown ground"}),
    ],
)
def test_a_written_path_is_held_to_the_ground(ground, height_m, limits):
    path = there_and_back((0, 0, 50), (400, 0, height_m))
    assert broken(flown(over(ground, [(0, 0)], [(400, 0)]), [path], [100])) == limits


def test_a_slope_takes_its_time_and_its_energy():
    scenario = over(lambda x, y: 500 + x, [(0, 0)], [(100, 0)])
    aircraft, ends_m = Problem(scenario).aircraft[0], ((0, 0, 50), (100, 0, 150))
    hurried = flown(scenario, [there_and_back(*ends_m, way_s=11)], [11])
    assert broken(hurried) == {"rate of climb", "rate of descent"}
    outcome = flown(scenario, [there_and_back(*ends_m)], [100])
    lift_j = (aircraft.climb_w - aircraft.power_w(0.0)) * 100 / aircraft.climb_mps
    assert not broken(outcome) and outcome.propulsion_j[0] == pytest.approx(100 * aircraft.power_w(1.0) + lift_j)


@pytest.mark.parametrize(("ground", "height_m", "edge_db"), [(slope, 88, 0), (ridge(26), 48, 6.03)])
def test_a_link_has_its_true_length_and_loses_6_db_to_a_ridge_that_touches_it(ground, height_m, edge_db):
    scenario = over(ground, [(400, 0)], [(400, 0)], base__height="2 m")
    outcome = flown(scenario, [[(0, 400, 0, 50), (900, 400, 0, 50)]], [0])
    problem, events = outcome.problem, outcome.events
    gain = scenario.radio.gain_at_one_metre / (400**2 + height_m**2) / 10 ** (edge_db / 10)
    rate_bps = problem.bandwidth_hz * np.log2(1 + problem.max_power_w * gain / problem.uplink_noise_w)
    assert (events.upload_end_s - events.training_end_s)[0] == pytest.approx(2e6 / rate_bps, rel=1e-3)


def test_separation_is_measured_in_one_datum():
    """The second pad is 10 m higher, so the first UAV's 10 m more of altitude put it on the other's path."""
    keys = {"uavs__autopilot": "ardupilot", "uavs__sites": [{"x": 0, "y": 0, "altitude": "60 m"}, {"x": 100, "y": -90}]}
    scenario = over(slope, [(0, 0), (100, -90)], [(200, 0), (100, 90)], **keys)
    first = [(0, 0, 0, 60), (20, 150, 0, 60), *there_and_back((0, 0, 60), (200, 0, 80))[1:]]
    outcome = flown(scenario, [first, there_and_back((100, -90, 50), (100, 90, 50))], [100, 100])
    assert outcome.closest_approach.distance_m == pytest.approx(0, abs=1e-6)
    assert broken(outcome) == {"separation from u2"}


def test_a_vertical_leg_is_flown_at_the_rate_of_climb():
    scenario = over(slope, [(0, 0)], [(0, 0)], uavs__autopilot="ardupilot")
    outcome = flown(scenario, [[(0, 0, 0, 50), (60, 0, 0, 50), (61, 0, 0, 100), (62, 0, 0, 50)]], [0])
    assert not broken(outcome) and 0 < outcome.duration_s - (60 + 50 / 2.5 + 50 / 1.5) < 8


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"uavs__altitude": "15 m"}, "uavs.altitude .* is under the clearance"),
        ({"uavs__sites": [{"x": 0, "y": 0, "altitude": "130 m"}]}, "altitude .* is above the ceiling"),
        ({"targets__sites": [{"x": 4000, "y": 0}]}, "targets.* is outside the ground"),
        ({"base__x": -900}, "base .* is outside the ground"),
        ({"base__height": "50 m"}, "base.height .* is not under uavs.altitude"),
    ],
)
def test_a_scenario_that_does_not_fit_its_ground_is_refused(keys, words):
    with pytest.raises(InputError, match=words):
        over(slope, [(0, 0)], [(400, 0)], **keys)


def test_the_link_clock_refuses_terrain():
    with pytest.raises(InputError, match="terrain belongs to the mission clock"):
        fedflight.load_scenario(fedflight.load_scenario(random_fleet(0)), {"terrain": terrain_of(slope)})


@pytest.mark.parametrize("autopilot", ["ideal", "ardupilot"])
def test_flat_terrain_changes_no_result(autopilot):
    flat = over(ridge(0), [(0, 0), (0, 30)], [(400, 0), (300, 200), (90, 90)], 2, uavs__autopilot=autopilot)
    with_it, without = (fedflight.plan(own) for own in (flat, flat.model_copy(update={"terrain": None})))
    assert (with_it.objective, with_it.lower_bound) == (without.objective, without.lower_bound)
    assert with_it.decisions.to_document() == without.decisions.to_document()


def test_a_uav_leaves_a_shadow_to_upload():
    level = Problem(over(ridge(0), [(400, 0)], [(400, 0)]))
    weakest_db = 10 * np.log10(min(link.snr[0] for link in level.full_power_links()) / level.link.loss(400.0)[0])
    scenario = over(ridge(60), [(400, 0)], [(400, 0)], radio__min_sinr=f"{weakest_db - 3} dB")
    assert "bits uploaded" in broken(flown(scenario, [[(0, 400, 0, 50), (900, 400, 0, 50)]], [0]))
    result = fedflight.plan(scenario)
    assert result.feasible and result.decisions.positions_m[0][:, 0].min() <= 300


def test_a_uav_that_is_fenced_into_a_shadow_climbs_out_of_it(tmp_path):
    keys = {"airspace__fence": box(350, -50, 450, 50), "uavs__autopilot": "ardupilot", "learning__model_size": "50 Mb"}
    keys |= {"mission__origin": ORIGIN, "airspace__margin": "5 m"}
    result = fedflight.plan(over(ridge(40), [(400, 0)], [(400, 20)], **keys))
    files = fedflight.export(result, tmp_path / "mission.waypoints").files
    mission = flight_referee.fly(next(path for path in files if path.name.startswith("mission")))
    assert 80 < flight_referee.height_above_ground_m(mission, as_raster(ridge(40), tmp_path / "ground.tif"))[1] <= 120


def lower_bound(scenario):
    """With no plan to compare it with, no bound is skipped."""
    search = Search(None)
    certify(Problem(scenario), search)
    return search.lower_bound


def rippled(ground):
    """So that few legs can be straight."""
    return lambda x, y: ground(x, y) + 20 * np.sin(x / 45) * np.cos(y / 60)


def random_fleet_over(ground, seed):
    rng = np.random.default_rng(seed)
    uavs, first_m = int(rng.integers(2, 4)), rng.uniform(200, 600, 2)
    pads_m = first_m + np.outer(range(uavs), [rng.choice([8, 60]), 0])
    keys = {
        "mission__origin": ORIGIN,
        "mission__takeoff_and_landing": True,
        "mission__cover_targets": seed % 2 == 0,
        "uavs__autopilot": "ideal" if seed % 4 == 3 else "ardupilot",
        "uavs__sites": [
            {"x": x, "y": y, "altitude": f"{40 + 10 * number * (seed % 3 > 0)} m"}
            for number, (x, y) in enumerate(pads_m.tolist())
        ],
        "airspace__ceiling": "75 m",
        "learning__model_size": f"{rng.choice([2, 60])} Mb",
        "radio__channel": {"model": "al-hourani", "environment": "suburban"} if seed % 3 == 1 else "free-space",
        "wind": {"speed": "3 m/s", "from": "SW"} if seed % 4 == 2 else None,
    }
    return over(ground, pads_m, first_m + rng.uniform(-300, 300, (2 * uavs, 2)), 2, **keys)


def test_plans_on_random_hills_are_bounded_and_the_referee_finds_them_clear_and_apart(tmp_path):
    seen = Counter()
    for seed in range(8):
        ground = rippled(random_hills(seed))
        scenario = random_fleet_over(ground, seed)
        result = fedflight.plan(scenario, gap=0.3)
        flights = result.timeline.flights
        result.save(tmp_path / "plan.json")
        assert fedflight.check(tmp_path / "plan.json").feasible
        # With no energy to spare, the batteries' bounds and proofs come into play.
        drained = with_batteries(scenario.to_document(), [own.energy_j for own in flights])
        assert fedflight.check(result, drained).feasible
        assert max(result.lower_bound, lower_bound(fedflight.load_scenario(drained))) <= result.objective
        seen["plans"] += 1
        if not flights[0].aircraft.autopilot:
            continue
        files = fedflight.export(result, tmp_path / str(seed) / "mission.waypoints").files
        raster, wind = as_raster(ground, tmp_path / "ground.tif"), (3, 225) if scenario.wind else (0, 0)
        missions = [flight_referee.fly(path, wind) for path in files if path.name.startswith("mission")]
        for mission, flight in zip(missions, flights, strict=True):
            least_m, most_m = flight_referee.height_above_ground_m(mission, raster)
            assert least_m >= 20 and most_m <= 75
            assert mission.duration_s == pytest.approx(flight.trajectory.end_s, abs=0.5)
            seen.update({"missions": 1, "near a limit": int(least_m < 27 or most_m > 68)})
        assert flight_referee.closest_approach_m(missions, raster, late_s=0.5) >= 5 - 0.01
    assert seen["plans"] == 8 and seen["missions"] >= 12 and seen["near a limit"] >= 4
