"""ECO and its six baselines, through the public interface."""

import numpy as np
import pytest
from support import CASES
from support.flying_scenarios import random_scenario
from support.referee import judge

import fedflight
from fedflight._flying_server.methods.eco import starts
from fedflight._flying_server.methods.eco.model import Links, Point, ScaledProblem
from fedflight._flying_server.methods.eco.phases import round_off
from fedflight._flying_server.problem import Problem

METHODS = ["eco", "all-devices", "random-devices", "path-straight", "path-curve", "path-middle", "path-asymptotic"]
SITES = [{"x": 100, "y": 500}, {"x": 300, "y": 450}, {"x": 500, "y": 550}]
SMALL = {"mission.rounds": 4, "devices.sites": SITES, "learning.bound": None, "learning.min_data": "4 Mb"}


def paper(number=1, overrides=None):
    return fedflight.load_scenario(CASES / "flying-server" / f"paper-q{number}.toml", overrides)


def small(overrides=None):
    return paper(4, {**SMALL, **(overrides or {})})


def above_floor_j(result):
    return result.objective - result.floor


def broken_limits(result):
    return {violation.limit for violation in result.violations}


@pytest.mark.parametrize(("number", "reference_j"), [(1, 0.089), (2, 0.183), (3, 0.397), (4, 0.707), (5, 1.317)])
def test_eco_ends_near_the_floor_on_the_papers_scenario(number, reference_j):
    result = fedflight.plan(paper(number), "eco")

    assert result.feasible
    assert 0 < above_floor_j(result) <= 1.1 * reference_j
    assert "as in the paper" in result.notes[0]
    assert {iteration.phase for iteration in result.iterations} == {"phase I", "phase II"}


def test_the_referee_accepts_a_plan_of_eco(tmp_path):
    case, plan = CASES / "flying-server" / "slow-cpus-6.toml", tmp_path / "plan.json"
    fedflight.plan(case, "eco", gap=1).save(plan)
    assert not judge(case, plan).violations


def test_each_iteration_holds_its_exact_objective():
    result = fedflight.plan(small(), "eco")
    for iteration in result.iterations:
        verdict = fedflight.check(iteration.decisions.to_document(), result.scenario)
        assert (iteration.objective, iteration.feasible) == (verdict.objective, verdict.feasible)
    assert result.objective < result.iterations[0].objective


def test_eco_starts_from_a_tour_when_the_papers_start_fails():
    result = fedflight.plan(random_scenario(12, base_only=True, devices=3, rounds=5), "eco")
    assert result.feasible
    assert "tour of the devices" in result.notes[0]


def test_eco_says_so_when_time_runs_out_before_any_plan():
    scenario = fedflight.load_scenario(CASES / "flying-server" / "far-pairs-6.toml", {"mission.max_duration": "600 s"})
    with pytest.raises(fedflight.NoPlanFound, match="time limit"):
        fedflight.plan(scenario, "eco", time_limit_s=1e-9)


def test_the_random_baseline_breaks_the_accuracy_limit_and_follows_its_seed():
    first, again, other = (fedflight.plan(paper(), "random-devices", seed=seed) for seed in (0, 0, 1))
    assert broken_limits(first) == {"accuracy limit (25)"}
    assert {len(group) for group in first.decisions.participants} == {2}
    assert first.decisions.to_document() == again.decisions.to_document() != other.decisions.to_document()


def test_all_devices_needs_too_much_power_for_the_largest_model():
    result = fedflight.plan(paper(5, {"mission.rounds": 3, "learning.bound": None}), "all-devices")
    assert broken_limits(result) == {"uplink power"}


@pytest.mark.parametrize("name", ["straight", "curve", "middle", "asymptotic"])
def test_a_path_baseline_keeps_to_its_path(name):
    result = fedflight.plan(small({"mission.rounds": 3}), f"path-{name}")
    stops_m = starts.stops_along(Problem(result.scenario), getattr(starts, name))
    assert result.decisions.waypoints_m[1:-1] == pytest.approx(stops_m)
    assert stops_m[1] == pytest.approx([300, 300 if name == "straight" else 500])
    assert any("assumed" in note for note in result.notes) == (name != "straight")


@pytest.mark.parametrize("shape", [starts.curve, starts.middle, starts.asymptotic])
def test_a_path_that_ends_at_its_start_goes_out_and_back(shape):
    problem = Problem(small({"mission.end": {"x": 0, "y": 300}, "mission.rounds": 3}))
    assert starts.stops_along(problem, shape) == pytest.approx(np.array([[150, 400], [300, 500], [150, 400]]))


@pytest.mark.parametrize("level", [1e-3, 1.0])
def test_rounding_meets_every_limit_on_learning(level):
    model = ScaledProblem(Problem(paper(1, {"learning.max_data": "3 Mb"})))
    links = Links(np.ones((49, 6), dtype=bool))
    data = np.where(links.device < 2, level, 1e-4)
    point = Point(links, starts.stops_along(model.problem, starts.straight), np.zeros(links.count), data)

    decisions = model.decisions(round_off(model, point))

    assert fedflight.check(decisions.to_document(), model.problem.scenario).feasible
    assert sum(map(len, decisions.participants)) < links.count


@pytest.mark.parametrize(
    "overrides",
    [
        {"mission.takeoff_and_landing": True, "mission.charge_idle_hover": True, "uav.battery": "99 Wh"},
        {"learning.max_data": "1.5 Mb"},
        {"radio.min_sinr": "-3 dB", "devices.max_power": "10 dBm"},
        {"radio.snr_gap": "5 dB", "devices.max_power": "7 dBm"},
        {"learning.broadcast_size": "0 Mb", "learning.upload_size": "2 Mb"},
        {"devices.sites": [SITES[0] | {"min_data": "40 Mb"}, SITES[1] | {"max_power": "-1 dBm"}, SITES[2]]},
        {"mission.rounds": 1},
    ],
    ids=", ".join,
)
def test_eco_serves_the_options_that_leave_its_surrogates_true(overrides):
    result = fedflight.plan(small(overrides), "eco", gap=1)
    assert result.feasible
    assert result.iterations[-1].feasible


@pytest.mark.parametrize(
    ("key", "value", "limit"),
    [("uav.battery", "10500 J", "battery energy"), ("mission.max_duration", "80 s", "mission duration")],
)
def test_eco_cuts_a_detour_short_to_meet_a_limit(key, value, limit):
    # With this much noise, flying nearer saves the devices more than it costs the UAV.
    noisy = {"radio.noise": "-22 dBm", "devices.max_power": "1e6 W", "uav.max_power": "1e6 W", "uav.reserve": 0}
    noisy |= {"learning.broadcast_size": "0 Mb"}
    free, held = (fedflight.plan(small(noisy | change), "eco", gap=1) for change in ({}, {key: value}))

    assert limit in {violation.limit for violation in fedflight.check(free, held.scenario).violations}
    assert [use.binding for use in held.verdict.limits if use.limit == limit] == [1]
    assert held.feasible


@pytest.mark.parametrize("method", METHODS)
def test_too_many_devices_are_refused_by_their_key(method):
    scenario = small({"devices.sites": [{"x": x, "y": 0} for x in range(112)], "learning.model_size": "0.1 Mb"})
    with pytest.raises(fedflight.InputError, match=r"^devices.* method fast"):
        fedflight.plan(scenario, method)


def test_too_many_rounds_end_the_command_with_status_2(cli, tmp_path):
    case = CASES / "flying-server" / "paper-q1.toml"
    changes = ["--set", "mission.rounds=501", "--set", "mission.max_duration=9000 s"]
    status, _, error = cli("plan", case, "-o", tmp_path / "plan.json", "--method", "eco", *changes)
    assert status == 2
    assert "mission.rounds = 501" in error


def test_on_the_map_a_plan_is_scored_as_the_autopilot_flies_it():
    """The radios are so weak that a stop on the edge of a disc would be a metre out of reach."""
    weak = {"devices.max_power": "0 dBm", "mission.max_duration": None, "mission.takeoff_and_landing": True}
    ideal = fedflight.plan(small(weak), "eco")
    real = fedflight.plan(small(weak | {"uav.autopilot": "ardupilot"}), "eco")

    assert real.feasible and "as the autopilot flies it" in real.notes[0]
    assert real.lower_bound <= real.objective
    assert 20 < real.duration_s - ideal.duration_s < 100
    assert np.concatenate(real.decisions.uplink_power_w).max() == pytest.approx(1e-3, rel=0.02)
