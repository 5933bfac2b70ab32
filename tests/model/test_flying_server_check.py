import json

import numpy as np
import pytest
import tomli_w
from support.flying_scenarios import random_scenario
from support.referee import judge
from support.small_mission import small_decisions, small_result, small_scenario

import fedflight
from fedflight._physics.trajectory import Activity

ZONE = {"id": "barn", "centre": {"x": 50, "y": 0}, "radius": "10 m"}
FADING = {"k_factor": "15 dB", "outage": 0.05}


def broken(verdict):
    return {(violation.limit, violation.round, violation.device) for violation in verdict.violations}


def test_the_energy_of_a_plan_worked_by_hand():
    sinr = 2 ** (8e6 / (2 * 20e6)) - 1
    per_square_metre = 1e-11 * (4 * np.pi * 2.4e9 / 299_792_458) ** 2
    near, far = 50**2 + 50**2, 100**2 + 50**2 + 50**2
    uplink = 2 * per_square_metre * sinr * (2 * (near + far) / (1 - sinr) + (near + 2 * far) / (1 - 2 * sinr))
    broadcast = 0.5 * per_square_metre * (2**0.8 - 1) * (200**2 + near + far)
    computation = 1e7 * 5 * 10 * 1e-28 * (1e18 + 1e18 + 4e18)
    flight, hover = 40 * 126.033687, (3 * 2 + 3 * 0.5 + 2 * 0.5) * 168.49
    result = small_result()
    assert result.feasible
    assert result.objective == pytest.approx(flight + hover + computation + uplink + broadcast, abs=5e-5)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"mission.start": {"x": 0, "y": 1}}, ("distance from the start", None, None)),
        ({"mission.end": {"x": 0, "y": 0}}, ("distance from the end", None, None)),
        ({"mission.max_duration": "48 s"}, ("mission duration", None, None)),
        ({"uav.battery": "2 Wh"}, ("battery energy", None, None)),
        ({"uav.max_power": "1 mW"}, ("broadcast power", 0, None)),
        ({"radio.upload_time": "3 s"}, ("hover for the upload", 1, None)),
        ({"radio.broadcast_time": "0.4 s"}, ("bits received", 1, "c")),
        ({"radio.min_sinr": "-5 dB"}, ("uplink SINR", 0, "a")),
        ({"radio.min_sinr": "0 dB"}, ("broadcast SNR", 1, "c")),
        ({"radio.fading": FADING}, ("upload outage", 2, "b")),
        ({"learning.upload_size": ["8 Mb", "8 Mb", "9 Mb"]}, ("bits uploaded", 2, "c")),
        ({"learning.min_participants": 3}, ("participants", 2, None)),
        ({"learning.effective_participants": 2.5}, ("accuracy limit (25)", None, None)),
        ({"learning.laps": 2}, ("laps with a visit", None, "a")),
        ({"devices.sites.b.min_data": "11 Mb"}, ("data in all", None, "b")),
        ({"devices.sites.a.max_data": "4 Mb"}, ("data in a round", None, "a")),
        ({"devices.sites.a.max_power": "0.1 mW"}, ("uplink power", 1, "a")),
        ({"devices.sites.c.cpu": "1 MHz"}, ("time to train and upload", 2, "c")),
        ({"airspace.no_fly": [ZONE]}, ("trespass on the no-fly zone barn", 0, None)),
        ({"wind": {"speed": "11 m/s", "from": "N"}}, ("wind to hold against", None, None)),
    ],
)
def test_breaking_each_limit_names_it(overrides, expected):
    assert expected in broken(fedflight.check(small_decisions(small_scenario()), small_scenario(overrides)))


def test_unequal_visits_and_a_wrong_speed_are_named():
    scenario = small_scenario({"learning.equal_visits": True})
    decisions = fedflight.complete(scenario, [[200, 0]] * 3, [[0, 1], [0, 1], [1, 2]])
    verdict = fedflight.check(decisions | {"airspeed_mps": [10, 10, 10, 12]}, scenario)
    assert broken(verdict) == {("visits", None, "b"), ("airspeed", 3, None)}


def test_corners_take_a_leg_round_a_zone_at_their_cost():
    scenario = small_scenario({"airspace.no_fly": [ZONE]})
    verdict = fedflight.check(small_decisions(scenario) | {"corners_m": [[[50, 120]], [], [], []]}, scenario)
    assert verdict.feasible
    assert verdict.objective - small_result().objective == pytest.approx((260 - 100) / 10 * 126.0337, rel=1e-6)


@pytest.mark.parametrize("access", ["shared", "fdma", "tdma"])
@pytest.mark.parametrize("radio", [{}, {"radio.fading": FADING}, {"radio.min_sinr": "-7 dB", "radio.snr_gap": "1 dB"}])
def test_completed_powers_are_the_least_that_pass(access, radio):
    scenario = small_scenario({"radio.access": access, "learning.model_size": "4 Mb", **radio})
    decisions = small_decisions(scenario)
    assert fedflight.check(decisions, scenario).feasible
    decisions["uplink_power_w"][1][2] *= 0.99
    decisions["broadcast_power_w"][1] *= 0.99
    assert {violation[1:] for violation in broken(fedflight.check(decisions, scenario))} == {(1, "c"), (2, "c")}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hover_s": [2, 2]}, "hover_s has 2 numbers, and this scenario needs 3"),
        ({"hover_s": [2, 2, float("nan")]}, "hover_s holds NaN"),
        ({"hover_s": [2, 2, "2"]}, "not a number"),
        ({"participants": [[0, 0], [0, 1, 2], [1, 2]]}, r"participants\[0\] names a device twice"),
        ({"participants": [[0, 3], [0, 1, 2], [1, 2]]}, "whole numbers from 0 to 2"),
        ({"hover": [2, 2, 2]}, "Did you mean hover_s"),
    ],
)
def test_malformed_decisions_are_bad_input(change, message):
    with pytest.raises(fedflight.InputError, match=message):
        fedflight.check(small_decisions(small_scenario()) | change, small_scenario())


def test_the_timeline_adds_up():
    result = small_result({"mission.takeoff_and_landing": True})
    timeline = result.timeline
    assert [round_.end_s - 50 / 3 for round_ in timeline.rounds] == pytest.approx([13, 26, 38.5])
    assert timeline.duration_s == pytest.approx(48.5 + 50)
    assert timeline.rounds[0].weights == pytest.approx([0.6, 0.4])
    trajectory = timeline.flights[0].trajectory
    stop = [Activity.CRUISE, Activity.WAIT, Activity.UPLOAD, Activity.BROADCAST]
    assert trajectory.activity.tolist() == [Activity.TAKE_OFF, *3 * stop, Activity.CRUISE, Activity.LAND]
    assert trajectory.round.tolist() == [0] * 5 + [1] * 4 + [2] * 4 + [3] * 2
    assert trajectory.positions_m[:, 0].tolist() == [0, 0, *np.repeat([100, 200, 300], 4), 400, 400]
    assert trajectory.positions_m[:, 2].tolist() == [0, *[50] * 14, 0]


def test_check_agrees_with_the_referee_on_random_schedules(tmp_path):
    feasible = []
    for seed in range(150):
        document, rng = random_scenario(seed, base_only=True), np.random.default_rng(seed)
        scenario = fedflight.load_scenario(document)
        count, rounds = len(scenario.devices), scenario.mission.rounds
        groups = [rng.permutation(count)[: rng.integers((count + 1) // 2, count + 1)].tolist() for _ in range(rounds)]
        decisions = fedflight.complete(scenario, [scenario.devices.positions_m[g].mean(axis=0) for g in groups], groups)
        if seed % 3 == 0:
            decisions["uplink_power_w"][0][0] *= rng.uniform(0.5, 1.5)
        (tmp_path / "s.toml").write_text(tomli_w.dumps(document))
        (tmp_path / "p.json").write_text(json.dumps({"decisions": decisions}))
        ours, theirs = fedflight.check(decisions, scenario), judge(tmp_path / "s.toml", tmp_path / "p.json")
        assert ours.objective == pytest.approx(theirs.objective, rel=1e-11)
        assert len(ours.violations) == len(theirs.violations), seed
        feasible.append(ours.feasible)
    assert 5 < sum(feasible) < 145
