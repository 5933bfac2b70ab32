"""No plan that `check` accepts may beat a proof, however it leans on the tolerances."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import CASES
from support.small_mission import by_hand, small_scenario

import fedflight
from fedflight._fleet.link_clock.problem import Problem as LinkProblem
from fedflight._fleet.mission_clock.evaluate import evaluate
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._flying_server import bounds

HERE = Path(__file__).with_name("certificates")


def broken(decisions, scenario):
    return {violation.limit for violation in fedflight.check(decisions, scenario).violations}


@pytest.mark.parametrize(("name", "limit"), [("wind_tie", "wind to hold against"), ("sinr_tie", "bits uploaded")])
def test_a_tie_is_ruled_out_by_both_check_and_proof(name, limit):
    assert limit in broken(HERE / f"{name}.json", HERE / f"{name}.toml")
    with pytest.raises(fedflight.Infeasible) as refusal:
        fedflight.plan(HERE / f"{name}.toml")
    assert "inf dBm" not in str(refusal.value)


def test_a_small_outage_is_held_to_its_own_millionth():
    assert broken(HERE / "outage_tolerance.json", HERE / "outage_tolerance.toml") == {"upload outage"}


def test_forgiven_airspeed_is_not_flown_against_the_wind():
    overrides = {"wind": {"speed": "9.9999 m/s", "from": "E"}, "mission.max_duration": None}
    scenario = small_scenario(overrides)
    honest = by_hand(scenario, None)
    hasty = fedflight.check(honest | {"airspeed_mps": [10.000009] * 4}, scenario)
    assert hasty.feasible
    assert hasty.objective == fedflight.check(honest, scenario).objective


def test_a_uav_may_not_shuttle_over_its_target_to_save_power():
    scenario = fedflight.load_scenario(HERE / "shiver.toml", {"uavs.battery": "1 Wh"})
    result = fedflight.plan(scenario)
    decisions = result.decisions.to_document()
    (times_s,), (places_m,) = result.decisions.times_s, result.decisions.positions_m
    shuttle_s = result.decisions.sensing_start_s[0, 0] + 0.01 + 2e-4 * np.arange(101)
    shuttle_m = [[60 + 9e-4 * (step % 2), 0] for step in range(101)]
    at = np.searchsorted(times_s, shuttle_s[0])
    decisions["times_s"] = [np.insert(times_s, at, shuttle_s)]
    decisions["positions_m"] = [np.insert(places_m, at, shuttle_m, axis=0)]
    assert broken(decisions, scenario) == {"flight while sensing"}


def test_early_starts_do_not_add_up_over_the_rounds():
    scenario = fedflight.load_scenario(HERE / "clock_creep.toml", {"mission.rounds": 200})
    result = fedflight.plan(scenario)
    ready_s = evaluate(Problem(scenario), result.decisions).events.download_end_s[-2, 0]
    decisions = result.decisions.to_document()
    decisions["sensing_start_s"][-1] = [ready_s * (1 - 5e-7)]
    assert broken(decisions, scenario) == {"start of sensing"}


def test_the_link_clock_bound_allows_for_forgiven_joules_near_the_floor():
    scenario = fedflight.load_scenario(CASES / "fleet" / "tiny-3.toml")
    problem = LinkProblem(scenario)
    slow = fedflight.plan(scenario)
    sensing_j = problem.samples * problem.least_sample_j()[range(3), slow.decisions.target]
    floors_j = (problem.least_upload_j() + sensing_j).sum(axis=0)

    def with_budgets(share):
        budgets = {
            f"uavs.sites.{uav}.energy_budget": f"{j * share} J" for uav, j in zip(problem.ids, floors_j, strict=True)
        }
        return fedflight.load_scenario(scenario, budgets)

    tight = with_budgets(1.001)
    overspent = fedflight.check(fedflight.plan(with_budgets(1.001 * (1 + 9e-7))).decisions.to_document(), tight)
    honest = fedflight.plan(tight)
    assert overspent.feasible
    assert honest.lower_bound <= overspent.objective < honest.objective * (1 - 1e-4)


def test_a_bound_above_a_checked_plan_is_an_internal_error(monkeypatch):
    monkeypatch.setattr(bounds, "fixed_j", lambda problem: 1e6)
    with pytest.raises(fedflight.FedflightError, match="Internal error: a lower bound"):
        fedflight.plan(small_scenario(), by_hand)


def test_a_proof_of_infeasibility_beside_a_checked_plan_is_an_internal_error(monkeypatch):
    def refute(self):
        raise fedflight.Infeasible("pigs fly")

    monkeypatch.setattr(bounds.Prover, "start", refute)
    with pytest.raises(fedflight.FedflightError, match=r"Internal error: .*pigs fly"):
        fedflight.plan(small_scenario(), by_hand)


@pytest.fixture
def stored(tmp_path):
    """Saves a plan, and gives a function that loads it after an edit."""
    path = tmp_path / "plan.json"
    far = {"learning.min_participants": 1, "devices.sites.b.y": -600, "devices.max_power": "0 dBm"}
    fedflight.plan(small_scenario(far), gap=0.05).save(path)
    text = path.read_text()

    def load(edit=lambda document: None):
        document = json.loads(text)
        edit(document)
        path.write_text(json.dumps(document, sort_keys=True))
        return fedflight.load_plan(path)

    return load


def strengthen(document):
    document["scenario"]["devices"]["max_power"] = "1 W"


def test_a_bound_goes_when_its_stored_scenario_or_itself_is_edited(stored):
    assert stored().lower_bound > 0
    assert stored(lambda document: document["scenario"].update(training={"split": "iid"})).gap == stored().gap
    assert stored(strengthen).lower_bound is None
    assert stored(lambda document: document["result"].update(lower_bound=1.0)).lower_bound is None


def test_a_bound_with_no_digest_is_kept_but_shown_only_as_far_as_it_is_proved_again(stored, tmp_path):
    claim = stored().lower_bound
    assert stored(lambda document: document["result"].pop("digest")).lower_bound == pytest.approx(claim, rel=1e-6)

    edited = stored(lambda document: (document["result"].pop("digest"), strengthen(document)))
    assert edited.lower_bound <= fedflight.plan(edited.scenario).objective < claim
    fedflight.report(edited, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "proved again" in page and "The search stopped" not in page
    edited.save(tmp_path / "again.json")
    result = json.loads((tmp_path / "again.json").read_text())["result"]
    assert (result["lower_bound"], "digest" in result) == (claim, False)
