import re

import pytest
from support import CASES
from support.link_scenarios import paper_document

import fedflight
from fedflight._core.errors import Infeasible
from fedflight._fleet.link_clock.solver import programs, turns

PAPER = CASES / "fleet" / "paper-20.toml"


def refusal(scenario):
    with pytest.raises(Infeasible) as raised:
        fedflight.plan(scenario)
    return raised.value


def obstacle(scenario):
    try:
        fedflight.plan(scenario)
    except Infeasible as error:
        return error.cause
    return ""


def overrides_of(remedy, *, shortfall=0.0):
    """A remedy as overrides, moved back toward the obstacle by a share of its value, or by ten times that in dB."""
    key, sense, number, unit, ids = re.fullmatch(r"(\S+) ([<>])= (\S+) ?(\S*)(?: for (.*))?", remedy).groups()
    back = shortfall if sense == "<" else -shortfall
    if not unit:
        return {key: int(number) + (shortfall > 0)}
    value = f"{float(number) + 10 * back if unit == 'dB' else float(number) * (1 + back)} {unit}"
    return {f"uavs.sites.{id_}.{key}": value for id_ in re.split(", | and ", ids)} if ids else {key: value}


def small_fleet(targets_x_m, uavs, rounds):
    document = paper_document()
    document["mission"]["rounds"] = rounds
    document["uavs"]["sites"] = document["uavs"]["sites"][:uavs]
    document["targets"]["sites"] = [{"x": 1800 + x, "y": 0} for x in targets_x_m]
    return document


@pytest.mark.parametrize(
    ("overrides", "cause", "remedies"),
    [
        ({"uavs.energy_budget": "0.1 J"}, "however slowly", 1),
        ({"uavs.energy_budget": "1 J"}, "however slowly", 2),
        ({"uavs.sites.u7.energy_budget": "1 J"}, "u7 needs", 2),
        ({"uavs.energy_budget": "1.7 J"}, "however they take turns", 1),
        ({"uavs.energy_budget": "1.6 J", "radio.min_sinr": "-3 dB"}, "however slowly", 2),
        ({"radio.min_sinr": "3 dB", "uavs.energy_budget": "99 J"}, "starts its upload from home", 2),
        ({"radio.min_sinr": "-3 dB", "base.max_power": "0.1 mW"}, "the base's full power", 2),
        ({"uavs.max_sensing_power": "10 mW"}, "share only", 2),
        ({"radar.min_rate": "1 Gb/s"}, "within the radar's range", 1),
        ({"uavs.sites.u4.max_sensing_power": "0.1 mW"}, "u4 has no target", 2),
    ],
)
def test_each_remedy_removes_the_obstacle_and_a_little_less_does_not(overrides, cause, remedies):
    scenario = fedflight.load_scenario(PAPER, overrides)
    error = refusal(scenario)
    assert cause in error.cause
    assert len(error.remedies) == remedies
    for remedy in error.remedies:
        assert cause not in obstacle(fedflight.load_scenario(scenario, overrides_of(remedy)))
        assert cause in obstacle(fedflight.load_scenario(scenario, overrides_of(remedy, shortfall=0.01)))


def test_too_few_targets():
    assert refusal(small_fleet([10, 20], uavs=4, rounds=1)).remedies == ("2 more targets", "2 UAVs fewer")
    assert fedflight.plan(small_fleet([10, 20, 30, 40], uavs=4, rounds=1)).feasible
    assert fedflight.plan(small_fleet([10, 20], uavs=2, rounds=1)).feasible


@pytest.mark.parametrize("uavs", [2, 4])
def test_a_bad_target_that_is_affordable_only_on_average(uavs):
    """Someone senses the far target in two of the rounds. Two UAVs are enumerated; four need an integer program."""
    document = small_fleet([0] * (uavs - 1) + [250], uavs, rounds=uavs + 1)
    document["uavs"]["energy_budget"] = f"{0.309 * (uavs + 1) + 0.9} J"
    error = refusal(document)
    assert "however they take turns" in error.cause
    assert fedflight.plan(fedflight.load_scenario(document, overrides_of(error.remedies[0]))).feasible


def test_unequal_budgets_are_told_a_common_factor():
    document = small_fleet([0, 250], uavs=2, rounds=1)
    budgets_j = {"u1": 0.5, "u2": 0.6}

    def scaled(factor):
        return fedflight.load_scenario(
            document, {f"uavs.sites.{u}.energy_budget": f"{factor * j} J" for u, j in budgets_j.items()}
        )

    factor = float(refusal(scaled(1)).remedies[0].removesuffix(" times each UAV's energy_budget"))
    assert fedflight.plan(scaled(factor)).feasible
    refusal(scaled(0.999 * factor))


def test_a_search_that_proves_nothing_does_not_claim_a_proof(monkeypatch, cli, tmp_path):
    monkeypatch.setattr(programs, "_MAX_WHOLE_PAIRS", 0)
    for limit in ("_MAX_MATCHING_WORK", "_MAX_MOVES", "_GREEDY_SWEEPS"):
        monkeypatch.setattr(turns, limit, 0)
    status, _, error = cli("plan", PAPER, "-o", tmp_path / "plan.json", "--set", "uavs.energy_budget=2.1 J")
    assert status == 1
    assert "One may still exist" in " ".join(error.split())


@pytest.mark.parametrize("case", ["flat-battery", "too-few-targets"])
def test_the_command_exits_3_and_writes_no_plan(case, cli, tmp_path):
    assert cli("plan", CASES / "infeasible" / f"{case}.toml", "-o", tmp_path / "plan.json")[0] == 3
    assert not (tmp_path / "plan.json").exists()
