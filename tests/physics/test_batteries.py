"""A drone draws the same power whatever battery it carries, and however full that is."""

import json
import tomllib
from pathlib import Path

import pytest
from support.small_mission import TEXT, small_decisions

import fedflight

FORMAT_1 = Path(__file__).parents[1] / "release" / "format-1"
DRONE = TEXT.replace('propulsion = "zeng-2019"', 'propulsion = { hover_time = "30 min" }\nbattery = "100 Wh"')
# 200 W for three holds of 2 s and 2.5 s between rounds, and 40 s at 10 m/s, where the Matrice draws 473 W of 470.
FLIGHT_J = 200 * 8.5 + 40 * 200 * 473 / 470


def battery_use(source, overrides=None):
    scenario = fedflight.load_scenario(source, overrides)
    verdict = fedflight.check(small_decisions(scenario), scenario)
    (use,) = (use for use in verdict.limits if use.limit == "battery energy")
    return use.value, use.allowed, verdict.feasible


@pytest.mark.parametrize("source", [tomllib.loads(DRONE), fedflight.load_scenario(tomllib.loads(DRONE))])
def test_a_smaller_battery_makes_no_lighter_drone(source):
    assert battery_use(source) == (pytest.approx(FLIGHT_J, abs=1), 288_000, True)
    assert battery_use(source, {"uav.battery": "3 Wh"}) == (battery_use(source)[0], 8640, False)


def test_a_rated_battery_sets_the_power():
    spent_j, *_ = battery_use(tomllib.loads(DRONE), {"uav.propulsion.rated_battery": "50 Wh"})
    assert spent_j == pytest.approx(FLIGHT_J / 2, abs=1)


def test_the_reserve_is_a_share_of_the_battery_and_not_of_its_charge():
    assert battery_use(tomllib.loads(DRONE), {"uav.charge": "22 Wh"})[1:] == (pytest.approx(7200), False)


def test_a_charge_within_the_reserve_allows_no_plan():
    with pytest.raises(fedflight.Infeasible):
        fedflight.plan(fedflight.load_scenario(tomllib.loads(DRONE), {"uav.charge": "20 Wh"}))


@pytest.mark.parametrize(("text", "message"), [(DRONE, "more than the battery's 100 Wh"), (TEXT, "needs battery")])
def test_a_charge_must_fit_a_battery(text, message):
    with pytest.raises(fedflight.InputError, match=f"uav.charge.*{message}"):
        fedflight.load_scenario(tomllib.loads(text), {"uav.charge": "101 Wh"})


def test_a_stored_plan_keeps_its_powers_on_another_battery():
    stored_j = json.loads((FORMAT_1 / "flying-server.json").read_text())["result"]["objective"]
    small = fedflight.load_plan(FORMAT_1 / "flying-server.json", overrides={"uav.battery": "1 Wh"})
    assert (small.objective, small.feasible) == (pytest.approx(stored_j, rel=1e-12), False)


def test_a_fleet_shares_one_drone_but_a_stored_one_keeps_each_uavs_power(tmp_path):
    plan = json.loads((FORMAT_1 / "fleet-mission-clock.json").read_text())
    uavs = plan["scenario"]["uavs"]
    uavs |= {"propulsion": {"hover_time": "30 min"}, "battery": "100 Wh"}
    uavs["sites"][0]["battery"] = "50 Wh"
    (tmp_path / "plan.json").write_text(json.dumps(plan))

    def hover_w(scenario):
        return [drone.curve().power_w(0) for drone in scenario.uavs.each("propulsion")[:2]]

    assert hover_w(fedflight.load_scenario(plan["scenario"])) == [200, 200]
    assert hover_w(fedflight.load_plan(tmp_path / "plan.json").scenario) == [100, 200]
