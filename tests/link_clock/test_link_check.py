import json
import math

import numpy as np
import pytest
import tomli_w
from support import CASES
from support.link_scenarios import random_fleet
from support.referee import judge

import fedflight
from fedflight._core.errors import InputError
from fedflight._fleet.link_clock.evaluate import evaluate
from fedflight._fleet.link_clock.problem import Problem

TINY = CASES / "fleet" / "tiny-3.toml"


@pytest.fixture(scope="module")
def planned():
    return fedflight.plan(TINY)


def changed(planned, name, index, value):
    document = {key: np.array(values) for key, values in planned.decisions.to_document().items()}
    document[name][index] = value
    return document


def places(verdict):
    return {(violation.limit, violation.round, violation.device) for violation in verdict.violations}


@pytest.mark.parametrize(
    ("name", "index", "value", "place"),
    [
        ("sensing_power_w", (1, 2), 0.4, ("sensing power", 1, "u3")),
        ("sensing_power_w", (0, 1), 1e-4, ("radar rate", 0, "u2")),
        ("cpu_hz", (1, 0), 2.1e9, ("CPU clock", 1, "u1")),
        ("uplink_power_w", (0, 2, 3), 0.4, ("uplink power", 0, "u3")),
        ("base_power_w", 1, 3.2, ("base power", 1, None)),
        ("base_cpu_hz", 0, 1.1e10, ("base CPU clock", 0, None)),
        ("positions_m", (1, 1, 0), (1799, 0), ("distance from the start", 1, "u2")),
        ("positions_m", (0, 0, 3), (299, 0), ("flight in a slot", 0, "u1")),
    ],
)
def test_breaking_one_limit_names_it(planned, name, index, value, place):
    ample = fedflight.load_scenario(TINY, {f"uavs.sites.u{u}.energy_budget": "1 kJ" for u in (1, 2, 3)})
    assert places(fedflight.check(changed(planned, name, index, value), ample)) == {place}


def test_two_uavs_on_one_target_are_both_named(planned):
    verdict = fedflight.check(changed(planned, "target", (1, 0), planned.decisions.target[1, 2]), TINY)
    assert {("UAVs on one target", 1, "u1"), ("UAVs on one target", 1, "u3")} <= places(verdict)


@pytest.mark.parametrize(
    ("overrides", "limit"),
    [
        ({"uavs.sites.u2.energy_budget": "1 J"}, "energy"),
        ({"radio.min_sinr": "0 dB"}, "uplink SINR"),
        ({"radio.min_sinr": "30 dB"}, "download SINR"),
    ],
)
def test_a_stricter_scenario_names_the_limit(planned, overrides, limit):
    verdict = fedflight.check(planned, fedflight.load_scenario(TINY, overrides))
    assert limit in {violation.limit for violation in verdict.violations}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, -1])
@pytest.mark.parametrize(
    ("name", "index", "place"),
    [
        ("sensing_power_w", (0, 0), ("sensing power", 0, "u1")),
        ("cpu_hz", (1, 1), ("CPU clock", 1, "u2")),
        ("uplink_power_w", (1, 2, 0), ("uplink power", 1, "u3")),
        ("base_power_w", 0, ("base power", 0, None)),
        ("base_cpu_hz", 1, ("base CPU clock", 1, None)),
    ],
)
def test_a_power_or_clock_that_is_not_positive_is_named(planned, name, index, place, value):
    verdict = fedflight.check(changed(planned, name, index, value), TINY)
    assert place in places(verdict)
    assert verdict.objective == math.inf
    assert "energy" not in {violation.limit for violation in verdict.violations}


def test_misshapen_decisions_are_bad_input(planned):
    with pytest.raises(InputError, match="whole numbers from 0 to 3"):
        fedflight.check(changed(planned, "target", (0, 0), 4), TINY)
    with pytest.raises(InputError, match=r"decisions.uplink_power_w has 2 x 3 x 4 numbers.*2 x 3 x 5"):
        fedflight.check(planned.decisions.to_document(), fedflight.load_scenario(TINY, {"mission.slots": 5}))


def test_a_noise_density_and_an_snr_gap_reach_each_link(planned):
    scenario = fedflight.load_scenario(TINY, {"radio.noise": "1e-17 W/Hz", "radio.snr_gap": "10 dB"})
    plan = planned.decisions
    plain, got = (evaluate(Problem(fedflight.load_scenario(s)), plan) for s in (TINY, scenario))
    gains = [1e-4 / (x**2 + 100**2) for x in (1800, 1300, 800, 300)]
    rates = [1e6 * math.log2(1 + g * p / 1e-11 / 10) for g, p in zip(gains, plan.uplink_power_w[1, 2], strict=True)]
    assert got.upload_s[1, 2] == pytest.approx(sum(4.0192e6 / 4 / rate for rate in rates))
    assert got.download_s[1, 2] == pytest.approx(3.2e6 / 20e6 / math.log2(1 + gains[-1] * 10**0.5 / 2e-10 / 10))
    assert got.sensing_s == pytest.approx(plain.sensing_s)


def test_the_timeline_adds_up_to_the_plan(planned):
    timeline, outcome = planned.timeline, evaluate(Problem(planned.scenario), planned.decisions)
    assert timeline.has_base
    assert not timeline.flights
    assert timeline.rounds[-1].end_s == pytest.approx(planned.objective) == timeline.duration_s
    assert timeline.rounds[0].energy_j == pytest.approx(outcome.spent_j[0].sum())


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 5, 6])
def test_the_referee_agrees(tmp_path, seed):
    document, random = random_fleet(seed, options=False), np.random.default_rng(seed)
    for site in document["uavs"]["sites"]:
        site["energy_budget"] = f"{1.3 * document['mission']['rounds']} J"
    decisions = fedflight.plan(document).decisions.to_document()
    for name in ("uplink_power_w", "cpu_hz", "base_power_w") * (seed > 2):
        decisions[name] = (decisions[name] * random.uniform(0.5, 1 + seed // 5, np.shape(decisions[name]))).tolist()
    (tmp_path / "scenario.toml").write_text(tomli_w.dumps(document))
    (tmp_path / "plan.json").write_text(json.dumps({"decisions": decisions}))
    referee, verdict = judge(tmp_path / "scenario.toml", tmp_path / "plan.json"), fedflight.check(decisions, document)
    assert verdict.objective == pytest.approx(referee.objective, rel=1e-8)
    assert verdict.feasible == (not referee.violations)
