import pytest
from support import CASES
from support.link_scenarios import paper_document
from support.remedies import applied, assert_each_gives_a_plan, keys_of, refusal

import fedflight
from fedflight._fleet.link_clock.solver import planner
from fedflight._fleet.link_clock.solver.parameters import Parameters

PAPER = CASES / "fleet" / "paper-20.toml"


def small_fleet(targets_x_m, uavs, rounds):
    document = paper_document()
    document["mission"]["rounds"] = rounds
    document["uavs"]["sites"] = document["uavs"]["sites"][:uavs]
    document["targets"]["sites"] = [{"x": 1800 + x, "y": 0} for x in targets_x_m]
    return document


BUDGET, ROUNDS, SINR, RATE = "uavs.energy_budget", "mission.rounds", "radio.min_sinr", "radar.min_rate"


@pytest.mark.parametrize(
    ("overrides", "cause", "keys"),
    [
        ({BUDGET: "0.1 J"}, "however slowly", {BUDGET}),
        ({BUDGET: "1 J"}, "however slowly", {BUDGET, ROUNDS}),
        ({"uavs.sites.u7.energy_budget": "1 J"}, "u7 needs", {"uavs.sites.u7.energy_budget", ROUNDS}),
        ({BUDGET: "1.7 J"}, "however they take turns", {BUDGET, ROUNDS}),
        ({SINR: "3 dB", BUDGET: "99 J"}, "starts its upload from home", {"uavs.max_power", SINR}),
        ({SINR: "-3 dB", "base.max_power": "0.1 mW"}, "the base's full power", {"base.max_power", SINR}),
        ({"uavs.max_sensing_power": "10 mW"}, "share only", {"uavs.max_sensing_power", RATE}),
        ({RATE: "1 Gb/s"}, "within the radar's range", {RATE}),
        ({"uavs.sites.u4.max_sensing_power": "0.1 mW"}, "u4 has no target", {"uavs.sites.u4.max_sensing_power", RATE}),
    ],
)
def test_each_obstacle_is_named_and_each_remedy_gives_a_plan(overrides, cause, keys):
    scenario = fedflight.load_scenario(PAPER, overrides)
    error = refusal(scenario)
    assert cause in error.cause
    assert keys_of(error.remedies) == keys
    assert_each_gives_a_plan(scenario, error.remedies)


def test_too_few_targets():
    error = refusal(small_fleet([10, 20], uavs=4, rounds=1))
    assert "2 more targets, or 2 UAVs fewer" in error.cause
    assert not error.remedies
    assert fedflight.plan(small_fleet([10, 20, 30, 40], uavs=4, rounds=1)).feasible
    assert fedflight.plan(small_fleet([10, 20], uavs=2, rounds=1)).feasible


@pytest.mark.parametrize("uavs", [2, 4])
def test_a_bad_target_that_is_affordable_only_on_average(uavs):
    """Someone senses the far target in two of the rounds. Two UAVs are enumerated; four need an integer program."""
    document = small_fleet([0] * (uavs - 1) + [250], uavs, rounds=uavs + 1)
    document["uavs"]["energy_budget"] = f"{0.309 * (uavs + 1) + 0.9} J"
    error = refusal(document)
    assert "however they take turns" in error.cause
    assert fedflight.plan(applied(document, error.remedies[0])).feasible


def test_budgets_of_their_own_get_one_floor_that_is_just_enough():
    budgets = {"uavs.sites.u1.energy_budget": "0.5 J", "uavs.sites.u2.energy_budget": "0.6 J"}
    scenario = fedflight.load_scenario(small_fleet([0, 250], uavs=2, rounds=1), budgets)
    assert refusal(scenario).remedies == ("every energy_budget in uavs at least 949 mJ",)
    assert_each_gives_a_plan(scenario, refusal(scenario).remedies)
    refusal(fedflight.load_scenario(scenario, dict.fromkeys(budgets, "930 mJ")))


def test_a_search_that_proves_nothing_does_not_claim_a_proof(monkeypatch, cli, tmp_path):
    idle = Parameters(max_integer_pairs=0, max_matching_work=0, max_moves=0, greedy_sweeps=0)
    monkeypatch.setattr(planner, "PARAMETERS", idle)
    status, _, error = cli("plan", PAPER, "-o", tmp_path / "plan.json", "--set", "uavs.energy_budget=2.1 J")
    assert status == 1
    assert "One may still exist" in " ".join(error.split())


@pytest.mark.parametrize("case", ["flat-battery", "too-few-targets"])
def test_the_command_exits_3_and_writes_no_plan(case, cli, tmp_path):
    assert cli("plan", CASES / "infeasible" / f"{case}.toml", "-o", tmp_path / "plan.json")[0] == 3
    assert not (tmp_path / "plan.json").exists()
