"""Each proof names its cause, and each remedy that it prints gives a plan."""

import re

import pytest
from support.mission_scenarios import box, fleet_at

import fedflight
from fedflight._core.errors import Infeasible, NoPlanFound

ZONE = {"id": "lake", "corners": box(300, -100, 450, 50)}
WALL = {"id": "wall", "corners": box(440, -500, 460, 500)}
FENCE = box(300, -300, 800, 300)


def scenario_with(overrides):
    return fedflight.load_scenario(fleet_at([(500, 0), (500, 100)], [(400, 0), (400, 200)]), overrides)


def as_override(remedy):
    key, value = re.fullmatch(r"([a-z_.]+) [<>]= (.*)", remedy).groups()
    return {key: float(value) if key == "uavs.reserve" else value}


@pytest.mark.parametrize(
    ("overrides", "cause", "keys"),
    [
        ({"uavs.battery": "0.3 Wh"}, "must stay aloft", {"uavs.battery"}),
        ({"uavs.battery": "3 Wh", "uavs.reserve": 0.9}, "must stay aloft", {"uavs.battery", "uavs.reserve"}),
        ({"uavs.propulsion": {"hover_time": "9 s"}}, "must stay aloft", {"uavs.propulsion.hover_time"}),
        ({"uavs.sites": [{"x": 3000, "y": 0}], "uavs.battery": "10 Wh"}, "at any speeds", {"uavs.battery"}),
        (
            {"radar.min_rate": "2 kb/s"},
            "senses at 1.275 kb/s",
            {"radar.min_rate", "uavs.max_sensing_power", "uavs.altitude"},
        ),
        ({"radio.min_sinr": "30 dB"}, "above the base, the upload", {"radio.min_sinr", "uavs.max_power"}),
        ({"radio.min_sinr": "15 dB", "base.max_power": "10 dBm"}, "the download", {"radio.min_sinr", "base.max_power"}),
        (
            {"radio.min_sinr": "20 dB", "airspace.fence": FENCE},
            "300 m from the base",
            {"radio.min_sinr", "uavs.max_power"},
        ),
    ],
)
def test_every_remedy_gives_a_plan(overrides, cause, keys):
    with pytest.raises(Infeasible, match=cause) as proof:
        fedflight.plan(scenario_with(overrides))
    changes = [as_override(remedy) for remedy in proof.value.remedies]
    assert {key for change in changes for key in change} == keys
    for change in changes:
        assert fedflight.plan(scenario_with(overrides | change), gap=0.5).feasible


def test_a_wind_that_cannot_be_beaten():
    # So near its top speed a UAV creeps upwind, and needs a huge battery.
    overrides = {"wind": {"speed": "26 m/s", "from": "N"}, "uavs.battery": "1000 kWh"}
    with pytest.raises(Infeasible, match="wind blows at 26 m/s") as proof:
        fedflight.plan(scenario_with(overrides))
    assert proof.value.remedies == ("wind.speed <= 24.99 m/s", "uavs.max_speed >= 26.01 m/s")
    for remedy in proof.value.remedies:
        assert fedflight.plan(scenario_with(overrides | as_override(remedy)), gap=0.5).feasible


@pytest.mark.parametrize(
    ("airspace", "cause", "remedies"),
    [
        (
            {"no_fly": [ZONE]},
            "u1 and u2 only 1",
            ["leaving out the no-fly zone lake", "more targets within their reach"],
        ),
        (
            {"no_fly": [WALL], "fence": FENCE},
            "leaves u. none",
            ["leaving out the no-fly zone wall", "a wider airspace.fence", "more targets within their reach"],
        ),
        ({"fence": box(300, 50, 800, 300)}, "home of u1", ["a wider airspace.fence", "a home in open airspace for u1"]),
    ],
)
def test_closed_airspace(airspace, cause, remedies):
    with pytest.raises(Infeasible, match=cause) as proof:
        fedflight.plan(scenario_with({"airspace": airspace}))
    assert list(proof.value.remedies) == remedies
    for key, word in (("no_fly", "leaving out"), ("fence", "a wider")):
        if any(remedy.startswith(word) for remedy in remedies):
            assert fedflight.plan(scenario_with({"airspace": airspace, f"airspace.{key}": None}), gap=0.5).feasible


def test_the_widest_margin_that_works_is_offered():
    overrides = {"airspace.fence": FENCE, "airspace.margin": "150 m"}
    with pytest.raises(Infeasible) as proof:
        fedflight.plan(scenario_with(overrides))
    assert proof.value.remedies[0] == "airspace.margin <= 99.9 m"
    assert fedflight.plan(scenario_with(overrides | as_override(proof.value.remedies[0])), gap=0.5).feasible


def test_too_few_targets():
    with pytest.raises(Infeasible, match="1 more target"):
        fedflight.plan(scenario_with({"targets.sites": [{"x": 0, "y": 0}]}))


def test_a_battery_that_is_neither_refuted_nor_enough_gets_a_remedy_that_works():
    document = fleet_at([(1800, 0)], [(1800, 0)], rounds=3)
    with pytest.raises(NoPlanFound, match="may still exist") as failure:
        fedflight.plan(fedflight.load_scenario(document, {"uavs.battery": "4.24 Wh"}))
    remedy = re.search(r"uavs.battery >= [\d.]+ Wh", str(failure.value))[0]
    assert fedflight.plan(fedflight.load_scenario(document, as_override(remedy))).feasible
