"""Each proof names its cause, and each remedy that it prints gives a plan."""

import re

import pytest
from support.mission_scenarios import box, fleet_at
from support.remedies import assert_each_gives_a_plan, keys_of, refusal

import fedflight
from fedflight._core.errors import Infeasible, NoPlanFound

ZONE = {"id": "lake", "corners": box(300, -100, 450, 50)}
WALL = {"id": "wall", "corners": box(440, -500, 460, 500)}
FENCE = box(300, -300, 800, 300)
NO_FENCE = "airspace without its fence"


def scenario_with(overrides):
    return fedflight.load_scenario(fleet_at([(500, 0), (500, 100)], [(400, 0), (400, 200)]), overrides)


@pytest.mark.parametrize(
    ("overrides", "cause", "keys"),
    [
        ({"uavs.battery": "0.3 Wh"}, "must stay aloft", {"uavs.battery"}),
        ({"uavs.battery": "3 Wh", "uavs.reserve": 0.9}, "must stay aloft", {"uavs.battery", "uavs.reserve"}),
        ({"uavs.propulsion": {"hover_time": "9 s"}}, "must stay aloft", {"uavs.battery"}),
        ({"uavs.charge": "0.3 Wh"}, "must stay aloft", {"uavs.charge"}),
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
    assert keys_of(proof.value.remedies) == keys
    assert_each_gives_a_plan(scenario_with(overrides), proof.value.remedies)


def test_a_wind_that_cannot_be_beaten():
    scenario = scenario_with({"wind": {"speed": "26 m/s", "from": "N"}})
    error = refusal(scenario)
    assert "wind blows at 26 m/s" in error.cause
    assert error.remedies == ("wind.speed <= 17.6 m/s", "uavs.max_speed >= 36.9 m/s")
    assert_each_gives_a_plan(scenario, error.remedies)


@pytest.mark.parametrize(
    ("airspace", "cause", "remedies"),
    [
        ({"no_fly": [ZONE]}, "u1 and u2 only 1", ['airspace.no_fly without "lake"']),
        ({"no_fly": [WALL], "fence": FENCE}, "leaves u. none", ['airspace.no_fly without "wall"', NO_FENCE]),
        ({"fence": box(300, 50, 800, 300)}, "home of u1", [NO_FENCE]),
    ],
)
def test_closed_airspace(airspace, cause, remedies):
    with pytest.raises(Infeasible, match=cause) as proof:
        fedflight.plan(scenario_with({"airspace": airspace}))
    assert list(proof.value.remedies) == remedies
    assert_each_gives_a_plan(scenario_with({"airspace": airspace}), remedies)


def test_the_widest_margin_that_works_is_offered():
    overrides = {"airspace.fence": FENCE, "airspace.margin": "150 m"}
    with pytest.raises(Infeasible) as proof:
        fedflight.plan(scenario_with(overrides))
    assert 90 < float(re.fullmatch(r"airspace.margin <= (.*) m", proof.value.remedies[0])[1]) <= 100
    assert_each_gives_a_plan(scenario_with(overrides), proof.value.remedies)


def test_too_few_targets():
    with pytest.raises(Infeasible, match="1 more target"):
        fedflight.plan(scenario_with({"targets.sites": [{"x": 0, "y": 0}]}))


def test_a_battery_that_is_neither_refuted_nor_enough_gets_a_remedy_that_works():
    document = fleet_at([(1800, 0)], [(1800, 0)], rounds=3)
    with pytest.raises(NoPlanFound, match="may still exist") as failure:
        fedflight.plan(fedflight.load_scenario(document, {"uavs.battery": "4.24 Wh"}))
    remedy = re.search(r"uavs.battery >= [\d.]+ Wh", str(failure.value))[0]
    assert_each_gives_a_plan(document, [remedy])
