"""Fleets under a real autopilot: their missions as the flight referee flies them, separation and bounds."""

from functools import cache, partial

import numpy as np
import pytest
from pyproj import Proj
from support import CASES, flight_referee
from support.checking import check
from support.mission_scenarios import fleet_at, piloted_scenario, with_batteries, written_plan
from support.mission_simulator import fly as simulate_radio

import fedflight
from fedflight._core.errors import Infeasible, InputError, NoPlanFound
from fedflight._core.search import Search
from fedflight._fleet.mission_clock.bounds import certify
from fedflight._fleet.mission_clock.evaluate import evaluate
from fedflight._fleet.mission_clock.methods.fast.inputs import CompiledFleet
from fedflight._fleet.mission_clock.methods.fast.legs import lay_knots
from fedflight._fleet.mission_clock.problem import Problem

SEEDS = range(16)
METRES = Proj(proj="aeqd", lat_0=46.2, lon_0=7.3, ellps="WGS84")


def piloted(pads, targets, rounds=2, altitudes=None, **keys):
    """ArduPilot at 10 m/s in level flight, with small models unless `keys` say otherwise."""
    document = fleet_at(pads, targets, rounds)
    for site, altitude in zip(document["uavs"]["sites"], altitudes or (), strict=False):
        site["altitude"] = f"{altitude} m"
    document["uavs"] |= {"autopilot": "ardupilot", "max_speed": "10 m/s", "battery": "500 Wh"}
    document["mission"]["takeoff_and_landing"] = False
    document["learning"] |= {"model_size": "2 Mb", "embedding_size": "0 Mb"}
    return fedflight.load_scenario(
        fedflight.load_scenario(document), {key.replace("__", "."): value for key, value in keys.items()}
    )


@cache
def planned(seed):
    return fedflight.plan(piloted_scenario(seed), gap=0.1)


def lower_bound(scenario):
    problem = Problem(scenario)
    search = Search(partial(check, problem))
    certify(problem, search)
    return search.lower_bound


def refereed(flight, wind, path):
    aircraft, autopilot = flight.aircraft, flight.aircraft.autopilot
    copter = flight_referee.Copter(
        up=autopilot.climb_speed_mps,
        down=autopilot.descent_speed_mps,
        accel=autopilot.acceleration_mps2,
        accel_z=autopilot.vertical_acceleration_mps2,
        jerk=autopilot.jerk_mps3,
        snap_s=autopilot.jerk_rise_time_s,
        land=autopilot.landing_speed_mps,
        low=autopilot.landing_height_m,
        top_airspeed=aircraft.top_airspeed_mps,
    )
    return flight_referee.fly(path, (wind.speed_mps, wind.from_deg) if wind else (0, 0), copter)


def test_the_referee_flies_each_export_on_time_and_apart_and_every_bit_arrives(tmp_path):
    fleets = covering = level = 0
    for seed, result in enumerate(map(planned, SEEDS)):
        scenario, flights = result.scenario, result.timeline.flights
        assert result.feasible
        if not all(flight.aircraft.autopilot for flight in flights):
            continue
        files = fedflight.export(result, tmp_path / str(seed) / "mission.waypoints").files
        missions = [path for path in files if path.name.startswith("mission")]
        flown = [refereed(flight, scenario.wind, path) for flight, path in zip(flights, missions, strict=True)]
        assert [own.duration_s for own in flown] == pytest.approx([own.trajectory.end_s for own in flights], abs=0.3)
        if len(flown) > 1:
            apart_m = flight_referee.closest_approach_m(flown, late_s=1)
            assert apart_m >= scenario.airspace.separation_m - 0.01
        tracks = {"times_s": [own.time_s for own in flown]}
        tracks["positions_m"] = [np.column_stack(METRES(own.lon, own.lat)) for own in flown]
        radio = simulate_radio(scenario, result.decisions.to_document() | tracks)
        due_s = np.vstack([result.decisions.sensing_start_s[1:], [own.en_route_s[1] for own in flown]])
        assert (np.array(radio.download_end_s) <= due_s + 0.3).all()
        if scenario.mission.cover_targets:
            assert len(np.unique(result.decisions.target)) == len(scenario.targets)
        fleets, covering = fleets + (len(flown) > 1), covering + scenario.mission.cover_targets
        level += len({flight.aircraft.altitude_m for flight in flights}) < len(flights)
    assert fleets >= 10 and covering >= 5 and level >= 4


@pytest.mark.parametrize("seed", SEEDS)
def test_no_bound_is_above_a_plan_even_when_its_batteries_only_just_suffice(seed):
    result = planned(seed)
    spent_j = evaluate(Problem(result.scenario), result.decisions).battery_j
    scenario = fedflight.load_scenario(with_batteries(piloted_scenario(seed), spent_j))
    assert fedflight.check(result, scenario).feasible
    assert 0.6 * result.objective < lower_bound(scenario) <= result.objective


@pytest.mark.parametrize("autopilot", ["ardupilot", "px4"])
def test_the_compiled_ramps_agree_with_the_autopilot(autopilot):
    problem = Problem(piloted([(0, 0)], [(0, 9)], uavs__autopilot=autopilot, uavs__max_speed="15 m/s"))
    fleet, rng = CompiledFleet.of(problem), np.random.default_rng(0)
    for size_m in np.geomspace(1, 500, 40):
        points_m = np.vstack([[0, 0], [0, size_m], rng.uniform(-size_m, size_m, 2)])
        flown_s = problem.aircraft[0].cruise(points_m, np.full(2, 15.0), np.array([True, False]))[0].sum()
        # The planner expects to lose a second in leaving, of which the lag is all that this start does.
        laid_s = lay_knots(fleet, 0, np.c_[points_m, np.zeros(3), np.full(3, 15.0)])[0][-1, 0] - 1 + 0.14
        assert laid_s == pytest.approx(flown_s, abs=0.6)


def test_a_path_written_for_no_autopilot_is_flown_with_ramps_and_whole_seconds():
    scenario = piloted([(0, 0)], [(0, 200)], rounds=1)
    plan = written_plan(scenario, [[0]], [[20]], [[(0, 0, 0), (20, 0, 200), (24.2, 0, 200), (44.2, 0, 0)]])
    verdict = fedflight.check(plan, scenario)
    assert verdict.feasible and verdict.objective == pytest.approx(2 * (26.8 + 0.14) + 5 + 0.78)
    slower = fedflight.check(plan | {"speeds_mps": [[10, 0, 5]]}, scenario)
    assert slower.objective == pytest.approx(verdict.objective + 20 - 2, abs=0.02)
    with pytest.raises(InputError, match=r"speeds_mps\[0\]\[2\] is 0"):
        fedflight.check(plan | {"speeds_mps": [[10, 0, 0]]}, scenario)


def test_sensing_must_be_in_a_hold():
    scenario = piloted([(0, 0)], [(0, 200)], rounds=1)
    plan = written_plan(scenario, [[0]], [[20]], [[(0, 0, 0), (20, 0, 200), (30, 0, 200.0005), (51, 0, 0)]])
    assert [violation.limit for violation in fedflight.check(plan, scenario).violations] == ["sensing outside a hold"]


def test_a_link_must_reach_a_metre_past_the_hold():
    # Full power gives 10 dB as far as 553.4 m along the ground.
    def is_served(range_m, autopilot):
        scenario = piloted([(range_m, 0)], [(range_m, 0)], 1, radio__min_sinr="10 dB", uavs__autopilot=autopilot)
        plan = written_plan(scenario, [[0]], [[0]], [[(0, range_m, 0), (9, range_m, 0)]])
        return fedflight.check(plan, scenario).feasible

    assert is_served(553, "ideal") and is_served(552, "ardupilot") and not is_served(553, "ardupilot")


@pytest.mark.parametrize(("model", "dashes"), [("8 Mb", False), ("400 Mb", True)])
def test_a_uav_dashes_toward_the_base_only_where_that_pays_for_its_stops(model, dashes):
    scenario = piloted([(1800, 0)], [(1800, 0)], learning__model_size=model)
    result, ideal = (
        fedflight.plan(scenario),
        fedflight.plan(fedflight.load_scenario(scenario, {"uavs.autopilot": "ideal"})),
    )
    assert np.ptp(ideal.decisions.positions_m[0]) > 0
    assert np.ptp(result.decisions.positions_m[0][:, 0]).astype(bool) == dashes
    assert result.gap < 0.06


def test_a_uav_that_nobody_waits_for_does_not_dash():
    keys = {"learning__model_size": "200 Mb", "uavs__sites__u2__bandwidth": "2 MHz"}
    places = [(1500, 0), (-1500, 0)]
    slow_m, quick_m = fedflight.plan(piloted(places, places, **keys)).decisions.positions_m
    assert np.ptp(slow_m[:, 0]) > 100 and np.ptp(quick_m[:, 0]) == 0


def test_a_short_battery_is_met_by_flying_slower():
    ample = fedflight.plan(piloted([(0, 0)], [(900, 0)], uavs__max_speed="25 m/s"))
    battery_j = 0.9 * ample.timeline.energy_j
    tight = fedflight.plan(fedflight.load_scenario(ample.scenario, {"uavs.battery": f"{battery_j} J"}))
    assert ample.objective < tight.objective and 0.98 * battery_j < tight.timeline.energy_j <= battery_j


ROW = [(15 * number, 0) for number in range(4)], [(300 + 200 * number, 0) for number in range(4)]


@pytest.mark.parametrize("altitudes", [(60, 70, 80, 90), (60, 60, 60, 60), (60, 65, 60, 90)])
def test_targets_in_line_with_the_pads_are_reached_round_the_others(altitudes):
    scenario = piloted(*ROW, altitudes=altitudes, airspace__separation="10 m")
    straight = fedflight.plan(fedflight.load_scenario(scenario, {"airspace.separation": "0 m"}))
    (violation,) = fedflight.check(straight, scenario).violations
    assert violation.limit.startswith("separation from u") and violation.value == pytest.approx(0, abs=1e-6)
    result = fedflight.plan(scenario)
    assert result.feasible and result.objective < 1.1 * straight.objective


def test_a_corner_that_is_cut_toward_a_pad_breaks_the_separation_unless_the_uav_stops_there():
    scenario = piloted([(0, -200), (5.2, -5.2)], [(200, 0), (60, -60)], rounds=1, altitudes=(60, 80))
    other = [(0, 5.2, -5.2), (10, 60, -60), (90, 60, -60), (100, 5.2, -5.2)]

    def is_apart(*corner):
        path = [(0, 0, -200), *corner, (45, 200, 0), (55, 200, 0), (90, 0, -200)]
        return fedflight.check(written_plan(scenario, [[0, 1]], [[45, 10]], [path, other]), scenario).feasible

    assert is_apart((20, 0, 0), (21, 0, 0)) and not is_apart((20, 0, 0))


def test_pads_that_are_too_close_are_bad_input():
    with pytest.raises(InputError, match=r"has the pads of u1 and u2 4 m apart, and airspace.separation is 5 m"):
        piloted([(0, 0), (0, 4)], ROW[1])


def test_a_target_by_the_pad_of_a_higher_uav_is_left_to_that_one():
    result = fedflight.plan(piloted([(0, 0), (50, 0)], [(48, 0), (400, 0)], altitudes=(60, 80)))
    assert (result.decisions.target == [1, 0]).all()


def test_targets_that_lie_too_near_the_pads_have_a_proof_and_a_remedy():
    with pytest.raises(Infeasible, match="climb and descend, which leaves u1 only 0") as proof:
        fedflight.plan(piloted([(0, 0), (50, 0)], [(46, 0), (50, 4)], altitudes=(60, 80)))
    assert proof.value.remedies[-1].startswith("airspace.separation <= ")


def test_uavs_that_cannot_stay_apart_at_one_altitude_are_given_their_own():
    with pytest.raises(NoPlanFound, match="an altitude for each UAV: u1 at 100 m, u2 at 105 m"):
        fedflight.plan(piloted([(0, 0), (0, 50)], [(200, 0), (200, 3)]))


@pytest.mark.parametrize("autopilot", ["ideal", "ardupilot"])
def test_every_target_is_sensed_or_the_plan_says_how_many_are_not(autopilot):
    targets = np.random.default_rng(0).uniform(-300, 300, (9, 2))
    scenario = piloted([(0, 0), (20, 0), (40, 0)], targets, 3, (60, 70, 80), uavs__autopilot=autopilot)
    free, covering = fedflight.plan(scenario), fedflight.load_scenario(scenario, {"mission.cover_targets": True})
    assert free.verdict.warnings[-1].startswith("6 of the 9 targets are never sensed")
    assert [(v.limit, v.value) for v in fedflight.check(free, covering).violations] == [("targets never sensed", 6)]
    result = fedflight.plan(covering)
    assert sorted(result.decisions.target.ravel()) == list(range(9)) and result.lower_bound > free.objective
    with pytest.raises(Infeasible, match="2 x 3 reach only 6") as proof:
        fedflight.plan(fedflight.load_scenario(covering, {"mission.rounds": 2}))
    assert list(proof.value.remedies) == ["mission.rounds >= 3", "mission.cover_targets = false"]


def test_a_target_in_a_zone_cannot_be_covered():
    zones = [{"id": "mast", "centre": {"x": 300, "y": 0}, "radius": "20 m"}]
    with pytest.raises(Infeasible, match="leaves no UAV that can sense t1") as proof:
        fedflight.plan(piloted([(0, 0)], ROW[1], 4, mission__cover_targets=True, airspace__no_fly=zones))
    assert 'airspace.no_fly without "mast"' in proof.value.remedies


def test_cover_targets_is_stored_only_when_it_is_set():
    assert "cover_targets" not in piloted(*ROW, mission__cover_targets=False).to_document()["mission"]
    assert piloted(*ROW, mission__cover_targets=True).to_document()["mission"]["cover_targets"]


def test_cover_targets_is_refused_on_the_link_clock():
    with pytest.raises(InputError, match="cover_targets = true belongs to the mission clock"):
        fedflight.load_scenario(CASES / "fleet" / "tiny-3.toml", {"mission.cover_targets": True})
