"""`fast` and the bounds, on the benchmark cases and on random mixes of every option."""

from functools import cache, partial
from itertools import count

import numpy as np
import pytest
import shapely
from support import CASES
from support.checking import check
from support.mission_scenarios import box, fleet_at, random_scenario, with_batteries
from support.mission_simulator import fly

import fedflight
from fedflight._core.errors import Infeasible
from fedflight._core.search import Search
from fedflight._fleet.mission_clock.bounds import certify
from fedflight._fleet.mission_clock.evaluate import evaluate
from fedflight._fleet.mission_clock.methods.fast import solve
from fedflight._fleet.mission_clock.problem import Problem

SEEDS = range(14)
SHORT_SEEDS = range(2, 6)


@cache
def planned(seed):
    return fedflight.plan(random_scenario(seed), gap=0.05)


def lower_bound(scenario):
    """With no plan to compare it with, no bound is skipped."""
    problem = Problem(scenario)
    search = Search(partial(check, problem))
    certify(problem, search)
    return search.lower_bound


def spent_j(result):
    return evaluate(Problem(result.scenario), result.decisions).battery_j


def assert_bounded_with_no_energy_to_spare(result, document):
    scenario = fedflight.load_scenario(with_batteries(document, spent_j(result)))
    assert fedflight.check(result, scenario).feasible
    assert result.lower_bound <= result.objective and lower_bound(scenario) <= result.objective


@pytest.mark.parametrize(("case", "most_s", "gap"), [("ample-20", 185, 0.03), ("tight-20", 197, 0.08)])
def test_the_benchmark_cases_meet_their_targets(case, most_s, gap):
    result = fedflight.plan(CASES / "mission-clock" / f"{case}.toml", gap=gap)
    assert result.feasible and result.objective <= most_s and 0 < result.gap <= gap
    assert max(map(len, result.decisions.times_s)) <= 4 * result.scenario.mission.rounds + 4


@pytest.mark.parametrize("seed", SEEDS)
def test_a_small_step_simulation_agrees(seed):
    result = planned(seed)
    scenario, decisions = result.scenario, result.decisions
    outcome, flown = evaluate(Problem(scenario), decisions), fly(scenario, decisions.to_document())
    assert result.feasible
    for u, uav in enumerate(flown.uavs):
        span_s = outcome.events.training_end_s[-1, u], outcome.events.upload_end_s[-1, u]
        _, bits = uav.flow(*span_s, decisions.uplink_power_w[-1, u], uav.bandwidth_hz)
        assert bits[-1] == pytest.approx(outcome.events.uploaded_bits[-1, u], rel=1e-3)
    assert outcome.events.upload_end_s == pytest.approx(np.array(flown.upload_end_s), rel=1e-3)
    assert outcome.events.download_end_s == pytest.approx(np.array(flown.download_end_s), rel=1e-3)
    assert outcome.battery_j == pytest.approx(flown.energy_j, rel=1e-3)
    assert result.objective == pytest.approx(max(flown.return_s))


def test_no_leg_enters_closed_airspace():
    plans = grazing = fenced = 0
    for seed in SEEDS:
        try:
            result = fedflight.plan(random_scenario(seed, airspace=True), gap=0.05)
        except Infeasible:
            continue
        airspace = result.scenario.airspace
        paths = shapely.MultiLineString(list(result.decisions.positions_m))
        zones = shapely.union_all([shapely.Polygon(zone.corners_m) for zone in airspace.zones])
        assert not paths.intersects(zones) and paths.distance(zones) >= airspace.margin_m, seed
        if airspace.boundary:
            fence = shapely.Polygon(airspace.boundary.corners_m)
            assert fence.contains(paths) and paths.distance(fence.exterior) >= airspace.margin_m, seed
        assert result.lower_bound <= result.objective, seed
        plans, fenced = plans + 1, fenced + bool(airspace.boundary)
        grazing += paths.distance(zones) < airspace.margin_m + 1
    assert plans >= 10 and grazing >= 3 and fenced >= 2


def test_a_seam_is_flown_round_unless_the_fence_shuts_the_way():
    document = fleet_at([(0, 0)], [(400, 0)], rounds=1)
    through = fedflight.plan(document).decisions.to_document()
    document["airspace"] = {"no_fly": [{"corners": box(100, 0, 200, 150)}, {"corners": box(100, -150, 200, 0)}]}
    assert not fedflight.check(through, document).feasible
    assert fedflight.plan(document).gap < 0.05
    document["airspace"]["fence"] = box(-50, -150, 450, 150)
    with pytest.raises(Infeasible, match="open airspace"):
        fedflight.plan(document)


@pytest.mark.parametrize("readings", [1, 30, 300])
def test_a_time_limit_leaves_a_checked_plan_wherever_it_cuts_in(readings):
    scenario, ticks = fedflight.load_scenario(CASES / "mission-clock" / "ample-20.toml"), count()
    search = Search(partial(check, Problem(scenario)), time_limit_s=readings, clock=lambda: next(ticks))
    assert check(Problem(scenario), solve(Problem(scenario), search)).feasible
    assert search.stop_reason == "time limit" and 0 < search.lower_bound < search.objective
    assert next(ticks) < readings + 30


@pytest.mark.parametrize("seed", SEEDS)
def test_no_bound_is_above_a_plan_even_when_its_batteries_only_just_suffice(seed):
    assert_bounded_with_no_energy_to_spare(planned(seed), random_scenario(seed))


@pytest.mark.parametrize("seed", SHORT_SEEDS)
def test_no_bound_is_above_the_most_frugal_plan(seed):
    document = random_scenario(seed, uavs=2, rounds=2)
    for table in (document["uavs"], *document["uavs"]["sites"]):
        table |= {"propulsion": "zeng-2019", "max_speed": "25 m/s"}
    with pytest.raises(Infeasible) as proof:
        fedflight.plan(fedflight.load_scenario(document, {"uavs.battery": "1 J"}))
    enough = proof.value.remedies[0].removeprefix("uavs.battery >= ")
    frugal = fedflight.plan(fedflight.load_scenario(document, {"uavs.battery": enough}), gap=0.1)
    assert_bounded_with_no_energy_to_spare(frugal, document)


@pytest.mark.parametrize("wind", [None, {"speed": "6 m/s", "from": "NW"}])
def test_a_short_battery_is_met_by_flying_slower_and_raises_the_bound(wind):
    document = fleet_at([(1800, 0)] * 2, [(1700, 50), (1750, -80), (1900, 0)], rounds=3)
    ample = fedflight.plan(fedflight.load_scenario(document, {"wind": wind}), gap=0.03)
    battery_j = 0.62 * spent_j(ample).max()
    tight = fedflight.plan(fedflight.load_scenario(ample.scenario, {"uavs.battery": f"{battery_j} J"}), gap=0.03)
    assert tight.feasible and tight.bound == "mean time with priced batteries"
    assert ample.lower_bound < tight.lower_bound < tight.objective < 1.2 * ample.objective
    assert tight.gap < 0.08


def test_a_lone_uav_is_planned_to_within_its_bound():
    result = fedflight.plan(fleet_at([(1800, 0)], [(1800, 0)], rounds=3))
    assert result.gap < 0.005


def test_a_home_on_the_fence_and_a_target_behind_a_zone_are_served():
    document = fleet_at([(0, 0)], [(200, 100), (100, 100)])
    document["airspace"] = {"fence": box(0, 0, 300, 300), "no_fly": [{"corners": box(80, 20, 120, 200)}]}
    result = fedflight.plan(document)
    assert result.feasible and not result.decisions.target.any()


def test_uavs_wait_where_the_link_is_good_and_not_at_a_target_where_it_all_but_fails():
    document = fleet_at([(900, 0)] * 2, [(900, 0), (1300, 0)])
    document["radio"]["channel"] = {"model": "al-hourani", "environment": "high-rise"}
    assert fedflight.plan(document).gap < 0.1


def test_another_method_is_bounded_or_refuted_too():
    document = fleet_at([(1800, 0)], [(1800, 0)])
    plan = fedflight.plan(document).decisions.to_document()
    assert fedflight.plan(document, lambda scenario, search: plan).gap < 0.005
    document["uavs"]["battery"] = "1 Wh"
    with pytest.raises(Infeasible, match="aloft"):
        fedflight.plan(document, lambda scenario, search: plan)
