import json
import re

import numpy as np
import pytest
from support import CASES
from support.flying_scenarios import random_scenario

import fedflight
from fedflight import Infeasible, InputError, NoPlanFound
from fedflight._missions.solve import solve

# Four clusters of five. A round serves two devices from afar and a whole cluster from overhead.
CORNERS_M = [(300, 0), (300, 300), (0, 300), (-200, 150)]
SITE = {
    "format": 1,
    "kind": "flying-server",
    "mission": {"rounds": "auto", "start": {"x": 0, "y": 0}},
    "uav": {"altitude": "50 m", "speed": "10 m/s", "propulsion": "zeng-2019", "max_power": "40 dBm"},
    "radio": {
        "carrier": "2.4 GHz",
        "bandwidth": "20 MHz",
        "noise": "-80 dBm",
        "upload_time": "1 s",
        "broadcast_time": "0.5 s",
        "access": "tdma",
    },
    "learning": {"model_size": "4 Mb", "min_data": "1 Mb"},
    "devices": {
        "max_power": "-3 dBm",
        "cpu": "1 GHz",
        "sites": [{"x": x + 4 * n, "y": y} for x, y in CORNERS_M for n in range(5)],
    },
}
BOUND = {
    "target": 10,
    "smoothness": 4,
    "convexity": 1,
    "learning_rate": 0.01,
    "gradient_variance": 10,
    "gradient_square_norm": 10,
    "optimum_square_spread": 0.1,
    "initial_square_distance": 20,
}


def site(changes=None):
    return fedflight.load_scenario(SITE, changes)


def energy_j(scenario, count):
    try:
        return fedflight.plan(fedflight.load_scenario(scenario, {"mission.rounds": count}), gap=1).objective
    except (Infeasible, NoPlanFound):
        return np.inf


def one_at_a_time(scenario, search):
    devices = [n % len(scenario.devices) for n in range(scenario.mission.rounds)]
    return fedflight.complete(scenario, scenario.devices.positions_m[devices], [[device] for device in devices])


@pytest.fixture(scope="module")
def result():
    return fedflight.plan(site(), gap=0.005)


def test_the_count_is_as_cheap_as_any_and_is_not_the_least(result):
    by_count = {count: energy_j(site(), count) for count in range(1, 25)}
    assert result.objective <= 1.005 * min(by_count.values())
    assert result.scenario.mission.rounds == result.chosen_rounds == len(result.decisions.participants)
    assert result.chosen_rounds > min(count for count, energy in by_count.items() if energy < np.inf)
    assert result.decisions.to_document() == fedflight.plan(site(), gap=0.005).decisions.to_document()


def test_the_gap_says_its_count_wherever_it_is_shown(cli, result, tmp_path):
    words = f"plan of {result.chosen_rounds} rounds"
    result.save(tmp_path / "plan.json")
    loaded = fedflight.load_plan(tmp_path / "plan.json")
    assert (loaded.scenario, loaded.gap, loaded.chosen_rounds) == (result.scenario, result.gap, result.chosen_rounds)
    assert "for that count only" in loaded.notes[0] and words in loaded._repr_html_()
    assert fedflight.check(tmp_path / "plan.json", site()).feasible

    text = (CASES / "flying-server" / "far-pairs-6.toml").read_text()
    (tmp_path / "s.toml").write_text(re.sub(r"rounds = \d+", 'rounds = " Auto"', text))
    status, out, _ = cli("run", tmp_path / "s.toml", "-o", tmp_path / "out", "--gap", 0.5)
    count = json.loads((tmp_path / "out" / "plan.json").read_text())["scenario"]["mission"]["rounds"]
    assert status == 0 and f"No plan of {count} rounds is below" in out
    assert f"no plan of {count} rounds" in (tmp_path / "out" / "report.html").read_text()


def test_a_given_count_is_not_spoken_of():
    result = fedflight.plan(site({"mission.rounds": 8}), gap=1)
    assert result.chosen_rounds is None and "chosen_rounds" not in result.summary() and not result.notes


def test_a_users_method_gets_the_count_that_suits_it():
    result = fedflight.plan(site(), one_at_a_time)
    assert result.feasible and result.chosen_rounds == 20


def test_a_sweep_holds_each_run_to_a_bound_for_its_own_count(tmp_path):
    settings = {"format": 1, "scenario": SITE, "methods": ["fast"], "keep_plans": True, "gap": 0.005}
    fast, own = fedflight.sweep(settings, tmp_path, methods={"own": one_at_a_time}, workers=0).rows
    assert fast["chosen_rounds"] < own["chosen_rounds"] == 20 and fast["lower_bound"] < own["lower_bound"]
    kept = fedflight.load_plan(tmp_path / "plans" / f"{own['run']}.json")
    assert kept.feasible and kept.scenario.mission.rounds == kept.chosen_rounds == 20


@pytest.mark.parametrize(
    ("changes", "least"),
    [
        ({"learning.laps": 3}, 12),
        ({"learning.max_data": "100 kb"}, 40),
        ({"learning.bound": BOUND}, 25),
        ({"learning.effective_participants": 4}, 4),
    ],
    ids=["laps", "data", "a bound that needs many rounds", "large groups"],
)
def test_the_count_meets_the_limits_on_learning(changes, least):
    result = fedflight.plan(site(changes), gap=0.5)
    assert result.feasible and result.chosen_rounds >= least


def test_a_battery_that_the_fewest_rounds_overdraw_is_met_with_more(result):
    tight = site({"uav.battery": f"{1.01 * result.objective} J", "uav.reserve": 0})
    assert energy_j(tight, 4) == np.inf and fedflight.plan(tight, gap=0.5).feasible


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"uav.battery": "2 Wh"}, "the battery gives"),
        ({"devices.max_power": "-30 dBm"}, "straight above it"),
        ({"uav.max_power": "-30 dBm"}, "the broadcast needs"),
    ],
)
def test_a_proof_for_every_count_has_remedies_that_work(changes, cause):
    with pytest.raises(Infeasible, match=cause) as refusal:
        fedflight.plan(site(changes))
    key, _, value = refusal.value.remedies[0].split(" ", 2)
    assert fedflight.plan(site(changes | {key: value}), gap=1).feasible
    assert not any("mission.rounds" in remedy for remedy in refusal.value.remedies)


def test_no_count_is_enough_for_a_target_that_the_bound_never_reaches_or_for_endless_data():
    for changes in ({"learning.bound": BOUND | {"target": 1e-3}}, {"learning.max_data": "1 bit"}):
        with pytest.raises(Infeasible):
            solve(site(changes))


def test_a_method_that_finds_nothing_proves_nothing():
    """The larger counts are refuted by the time limit, and the smaller ones have plans."""
    with pytest.raises(NoPlanFound):
        fedflight.plan(site({"mission.max_duration": "150 s"}), lambda scenario, search: None)


@pytest.mark.parametrize("seed", range(4))
def test_auto_is_never_refuted_where_a_count_has_a_plan(seed):
    scenario = fedflight.load_scenario(random_scenario(seed))
    lists = {"learning.upload_size": None, "learning.broadcast_size": None, "learning.local_steps": None}
    given_j = energy_j(fedflight.load_scenario(scenario, lists), scenario.mission.rounds)
    try:
        chosen = fedflight.plan(fedflight.load_scenario(scenario, lists | {"mission.rounds": "auto"}), gap=0.02)
    except (Infeasible, NoPlanFound):
        assert given_j == np.inf
    else:
        assert chosen.feasible and chosen.objective <= 1.03 * given_j


def test_a_time_limit_or_an_interrupt_keeps_the_best_trial():
    hurried = fedflight.plan(site({"devices.max_power": "20 dBm"}), time_limit_s=1e-3)
    assert hurried.feasible and "the fewest that the proofs allow" in hurried.notes[0]

    def interrupt(progress):
        if progress.stage == "trying 9 rounds":
            raise KeyboardInterrupt

    stopped = fedflight.plan(site(), on_progress=interrupt)
    assert stopped.feasible and stopped.stop_reason == "interrupted" and "cut short" in stopped.notes[0]


@pytest.mark.parametrize(
    ("source", "changes", "message"),
    [
        (SITE, {"learning.local_steps": [1, 2]}, 'local_steps is a list by round, and mission.rounds is "auto"'),
        (SITE, {"mission.rounds": "best"}, 'rounds = "best" must be a whole number from 1 to 20000, or "auto"'),
        (CASES / "mission-clock" / "ample-20.toml", {"mission.rounds": "auto"}, "serves a flying server only"),
    ],
)
def test_bad_input(source, changes, message):
    with pytest.raises(InputError, match=message):
        fedflight.load_scenario(source, changes)
