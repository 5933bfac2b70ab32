"""Every function takes a scenario, or a plan, in each of its forms."""

import json
import tomllib

import pytest
from support.small_mission import GROUPS, STOPS_M, TEXT, small_decisions, small_result, small_scenario

import fedflight


def test_complete_takes_a_path_a_mapping_or_a_scenario(tmp_path):
    (tmp_path / "s.toml").write_text(TEXT)
    for source in (tmp_path / "s.toml", str(tmp_path / "s.toml"), tomllib.loads(TEXT)):
        assert fedflight.complete(source, STOPS_M, GROUPS) == small_decisions(small_scenario())


def _train(plan, folder, **options):
    pytest.importorskip("torch")
    return fedflight.train(plan, controls=False, **options).record


USES = {
    "check": lambda plan, folder, **options: fedflight.check(plan, **options).objective,
    "load_plan": lambda plan, folder, **options: fedflight.load_plan(plan, **options).objective,
    "simulate": lambda plan, folder, **options: fedflight.simulate(plan, 10, dropout=0.3, **options).summary(),
    "export": lambda plan, folder, **options: fedflight.export(plan, folder / "s.csv", **options).files[0].read_text(),
    "report": lambda plan, folder, **options: len(fedflight.report(plan, folder / "r.html", **options).read_text()),
    "train": _train,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_plan_may_be_its_decisions_or_its_files_content(tmp_path, use):
    result = small_result()
    result.save(tmp_path / "plan.json")
    decisions, expected = small_decisions(result.scenario), use(result, tmp_path)
    assert use(decisions, tmp_path, scenario=tomllib.loads(TEXT)) == expected
    assert use(json.loads((tmp_path / "plan.json").read_text()), tmp_path) == expected
    with pytest.raises(fedflight.InputError, match="Pass their scenario too"):
        use(decisions, tmp_path)


def test_overrides_apply_to_the_scenario_of_decisions():
    scenario = small_scenario()
    assert not fedflight.load_plan(small_decisions(scenario), scenario, {"mission.max_duration": "5 s"}).feasible
