"""The search on made-up accuracies, for which the cheapest design is known."""

import pytest
from support.designs import site
from support.training import waves

pytest.importorskip("torch")

import fedflight
from fedflight._missions.learning import dataset_for
from fedflight._studies.design import evaluator
from fedflight._studies.design.inputs import Inputs
from fedflight._studies.design.search import explore
from fedflight._studies.runner import Runner


@pytest.fixture
def search(tmp_path, monkeypatch):
    """Explores with an accuracy that is a function of the scenario and the run."""

    def run_search(accuracy, algorithms, overrides=None):
        def validate(scenario, run, **_):
            return {"accuracy": accuracy(fedflight.load_scenario(scenario), run), "work": 1}

        monkeypatch.setattr(evaluator, "validate", validate)
        monkeypatch.setattr(evaluator, "validate_in_one_place", lambda **_: {"accuracy": 1})
        scenario = fedflight.load_scenario(site(), overrides)
        inputs = Inputs.of(scenario, dataset_for(scenario, waves()), None, seed=0)
        options = {"target": 0.9, "algorithms": algorithms, "seed": 0, "runs": 5, "on_progress": None}
        return explore(inputs, Runner(tmp_path, workers=0), **options)

    return run_search


def test_it_climbs_past_the_least_mission_that_learns_and_trims_back_to_it(search):
    def accuracy(scenario, run):
        return 0.95 if scenario.mission.rounds >= 5 and scenario.learning.laps >= 2 else 0.5

    chosen = search(accuracy, ["fedavg"]).chosen.candidate
    assert (chosen.rounds, chosen.laps) == (5, 2)


def test_it_tunes_a_short_mission_before_it_settles_for_a_long_one(search):
    def accuracy(scenario, run):
        return 0.95 if scenario.learning.laps >= 2 or (scenario.training.learning_rate or 1) < 0.02 else 0.5

    chosen = search(accuracy, ["fedavg"]).chosen.candidate
    assert (chosen.rounds, chosen.laps, chosen.learning_rate) == (2, 1, 0.0125)


def test_one_bad_run_drops_a_candidate_and_then_goes_first(search):
    def accuracy(scenario, run):
        return 0.89 if run == 4 and scenario.mission.rounds < 8 else 0.99

    findings = search(accuracy, ["fedavg"])
    assert findings.chosen.candidate.rounds == 8
    assert list(findings.trials[0].accuracies) == [0, 1, 2, 3, 4]
    assert [4] in (list(trial.accuracies) for trial in findings.trials)


def test_a_site_that_allows_no_equal_visits_still_gets_a_design(search):
    """Three devices can each upload with the one in the middle, and with no other."""
    star = [{"x": 500 + x, "y": y} for x, y in [(0, 0), (0, 1400), (1212, -700), (-1212, -700)]]
    overrides = {"devices.sites": star, "devices.max_power": "8 dBm", "learning.effective_participants": 1}
    findings = search(lambda scenario, run: 0.95, ["fedavg"], overrides)
    assert (findings.chosen.candidate.rounds, findings.chosen.candidate.equal_visits) == (3, False)
