"""`design` as users meet it."""

import csv
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tomli_w
from support.designs import fleet, site
from support.training import save_npz_folder, waves

pytest.importorskip("torch")

from torch import nn

import fedflight
from fedflight._studies import runner
from fedflight._training import controls

QUICK = {"seeds": 3, "workers": 0}
QUICK_FLAGS = ("--seeds", 3, "--workers", 0)
WRITTEN = ("scenario.toml", "plan.json", "candidates.csv", "report.html")


@pytest.fixture(scope="module", autouse=True)
def brief_controls():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(controls, "_ROUNDS", 2)
        yield


def scenario_file(folder, arrays):
    save_npz_folder(folder / "waves", arrays)
    (folder / "site.toml").write_text(tomli_w.dumps(site(data="waves", split="two-classes")))
    return folder / "site.toml"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return scenario_file(tmp_path_factory.mktemp("source"), waves())


@pytest.fixture(scope="module")
def found(source):
    return fedflight.design(source, source.parent / "out", accuracy=0.9, **QUICK)


def stored_runs(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "runs").rglob("*.json")}


def test_an_open_count_of_rounds_serves_a_design_and_a_run(source, tmp_path):
    changes = {"mission.rounds": "auto", "learning.model_size": "auto", "training.algorithm": "closed-form"}
    scenario = fedflight.load_scenario(source, changes)
    design = fedflight.design(scenario, tmp_path / "design", accuracy=0.6, algorithms=["closed-form"], **QUICK)
    (reference,) = (row for row in design.candidates if row["status"] == "reference")
    done = fedflight.run(scenario, tmp_path / "run")
    assert reference["rounds"] == done.result.chosen_rounds == len(done.history.record.rounds)
    assert "fewer rounds learn less" in done.result.notes[1]
    with pytest.raises(fedflight.InputError, match="varies by round"):
        fedflight.load_scenario(source, changes | {"training.algorithm": "last-lap-refit", "learning.laps": 2})


def test_the_design_is_the_cheapest_candidate_whose_every_run_reaches_the_target(found):
    by_status = {}
    for row in csv.DictReader((found.folder / "candidates.csv").read_text().splitlines()):
        by_status.setdefault(row["status"], []).append(row)
    (chosen,), (reference,) = by_status["chosen"], by_status["reference"]
    assert len(found.validation) == 3
    assert float(chosen["accuracy_low"]) == min(found.validation) >= 0.9
    assert float(chosen["objective"]) == pytest.approx(found.plan.objective)
    assert found.plan.objective <= min(float(row["objective"]) for row in by_status["reached"])
    assert found.plan.objective < float(reference["objective"])
    assert all(float(row["accuracy_low"]) < 0.9 for row in by_status["missed"])


def test_a_design_that_names_no_rule_uploads_no_sums_and_no_tiny_visit(found):
    assert {row["algorithm"] for row in found.candidates} == {"fedavg", "latest-update"}
    assert min(row["samples"] for row in found.candidates if row["runs"] and row["status"] != "reference") >= 8


def test_the_files_go_to_check_plan_and_train_as_they_are(found, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan, scenario = found.folder / "plan.json", found.folder / "scenario.toml"
    assert cli("check", plan)[0] == cli("check", plan, "--scenario", scenario)[0] == 0
    assert fedflight.plan(scenario).objective == pytest.approx(found.plan.objective, rel=0.01)
    assert fedflight.load_plan(plan).gap == pytest.approx(found.plan.gap)
    assert cli("train", plan, "-o", "trained", "--skip-controls")[0] == 0
    record = json.loads((tmp_path / "trained" / "training.json").read_text())
    assert record["rounds"][-1]["accuracy"] == found.test_accuracy
    assert record["payload_note"] is None
    assert fedflight.train(plan, seed=77, controls=False).accuracy[-1] > 0.85


def test_the_page_and_the_notebook_say_what_is_proved_and_what_is_measured(found):
    page = (found.folder / "report.html").read_text(encoding="utf-8")
    for words in ("<svg", "least-energy plan", "for the chosen settings", "best found", "measurement with a spread"):
        assert words in page
    assert "<svg" in found._repr_html_()
    assert "others may be cheaper" in str(found)


def test_changing_the_test_labels_changes_no_choice(found, tmp_path):
    arrays = waves()
    arrays["test"]["y"] = np.random.default_rng(0).permutation(arrays["test"]["y"])
    other = fedflight.design(scenario_file(tmp_path, arrays), tmp_path / "out", accuracy=0.9, **QUICK)
    assert other.candidates == found.candidates
    assert other.plan.decisions.to_document() == found.plan.decisions.to_document()
    assert other.test_accuracy < 0.5 < found.test_accuracy
    assert "test score is below the target" in str(other)


def test_the_time_limit_gives_the_best_so_far_and_a_second_call_finishes(found, source, tmp_path, monkeypatch):
    clock = SimpleNamespace(now_s=0.0, monotonic=lambda: clock.now_s)
    monkeypatch.setattr(runner, "time", clock)

    def a_minute_a_stage(done, total, name):
        clock.now_s = 60.0 * done

    cut = fedflight.design(source, tmp_path, accuracy=0.9, time_limit_s=50, on_progress=a_minute_a_stage, **QUICK)
    assert not cut.finished and "time limit" in str(cut)
    assert min(cut.validation) >= 0.9 and fedflight.check(tmp_path / "plan.json").feasible
    assert len(cut.candidates) < len(found.candidates)

    def interrupt(done, total, name):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fedflight.design(source, tmp_path, accuracy=0.9, on_progress=interrupt, **QUICK)
    before = stored_runs(tmp_path)
    resumed = fedflight.design(source, tmp_path, accuracy=0.9, **QUICK)
    assert resumed.finished and resumed.candidates == found.candidates
    assert before.items() < stored_runs(tmp_path).items()


def test_a_time_limit_that_comes_before_any_design_exits_with_1(source, cli, tmp_path):
    status, _, said = cli("design", source, "--accuracy", 0.9, "-o", tmp_path, "--time-limit", 1e-9, *QUICK_FLAGS)
    assert status == 1 and "time limit" in said
    assert not (tmp_path / "plan.json").exists()


def test_the_command_shows_its_stages_and_prints_one_object(found, source, cli, tmp_path):
    folder = shutil.copytree(found.folder, tmp_path / "out")
    status, printed, said = cli("design", source, "--accuracy", 0.9, "-o", folder, "--json", *QUICK_FLAGS)
    summary = json.loads(printed)
    assert status == 0 and "trying fedavg" in said
    assert (summary["objective"], summary["test_accuracy"]) == (found.plan.objective, found.test_accuracy)
    assert stored_runs(folder) == stored_runs(found.folder)


def test_an_unreachable_target_gives_the_best_accuracy_and_the_ceiling(found, cli, tmp_path):
    arrays = waves()
    arrays["train"]["y"][::4] = np.random.default_rng(0).integers(4, size=90)
    folder = shutil.copytree(found.folder, tmp_path / "out")
    arguments = "--accuracy", 0.99, "-o", folder, "--algorithm", "closed-form", "--json", *QUICK_FLAGS
    status, printed, said = cli("design", scenario_file(tmp_path, arrays), *arguments)
    summary = json.loads(printed)
    assert status == 1
    assert 0.6 < summary["best_accuracy"] < 0.9 and 0.6 < summary["centralised_accuracy"] < 0.9
    assert f"best accuracy found is {summary['best_accuracy']:.1%}" in said
    assert f"ceiling, with all training data in one place, is {summary['centralised_accuracy']:.1%}" in said
    assert all((folder / name).read_bytes() == (found.folder / name).read_bytes() for name in WRITTEN)
    assert "No design reached" in (folder / "shortfall.html").read_text(encoding="utf-8")


def test_a_site_with_no_plan_gives_its_cause(source, tmp_path):
    with pytest.raises(fedflight.TargetMissed, match="max_duration") as miss:
        fedflight.design(source, tmp_path, accuracy=0.9, overrides={"mission.max_duration": "50 s"}, **QUICK)
    assert miss.value.best_accuracy is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--accuracy", "88"), "For 88%, write 0.88"),
        (("--accuracy", "88%"), "0.88"),
        (("--accuracy", "0"), "above 0"),
        (("--accuracy", "nan"), "above 0"),
        (("--accuracy", "0.9", "--seeds", "1"), "from 3 to 100"),
        (("--accuracy", "0.9", "--time-limit", "0"), "above zero"),
        (("--accuracy", "0.9", "--algorithm", "fed-avg"), "Did you mean fedavg"),
        (("--accuracy", "0.9", "--algorithm", "multimodal"), "needs a base station"),
        (("--accuracy", "0.9", "--set", "training.data=nowhere"), "no file or folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(source, cli, tmp_path, arguments, message):
    status, _, said = cli("design", source, "-o", tmp_path / "out", *arguments)
    assert status == 2 and message in said
    assert not (tmp_path / "out").exists()


def test_a_design_never_replaces_the_scenario_that_it_starts_from(found, cli):
    status, _, said = cli("design", found.folder / "scenario.toml", "--accuracy", 0.9, "-o", found.folder)
    assert status == 2 and "one of the inputs" in said


def test_a_design_keeps_its_scenario_once_the_user_has_edited_it(found, source, cli, tmp_path):
    edited = shutil.copytree(found.folder, tmp_path / "out") / "scenario.toml"
    edited.write_text(edited.read_text().replace("rounds = ", "rounds = 1"))
    status, _, said = cli("design", source, "--accuracy", 0.9, "-o", edited.parent)
    assert status == 2 and "scenario.toml: this file exists" in said


def test_the_users_own_model_arrays_and_split(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 2))
    y = np.where(x[:, 0] * x[:, 1] > 0, "same", "opposite")
    data = {"train": {"x": x[:500], "y": y[:500]}, "test": {"x": x[500:], "y": y[500:]}}
    owners = rng.choice(4, size=500, p=[0.1, 0.2, 0.3, 0.4])

    def model(shape, classes):
        return nn.Sequential(nn.Linear(shape[0], 16), nn.ReLU(), nn.Linear(16, classes))

    options = {"model": model, "data": data, "split": owners, "overrides": {"learning.model_size": "auto"}}
    found = fedflight.design(site(), tmp_path, accuracy=0.8, algorithms=["fedavg"], **options, **QUICK)
    assert "Name it again to train" in str(found)
    assert found.scenario.learning.broadcast_size_bits == (32 * (3 * 16 + 17 * 2),)
    history = fedflight.train(tmp_path / "plan.json", model=model, controls=False)
    assert history.accuracy[-1] == found.test_accuracy > 0.75
    assert (history.record.split, history.record.payload_note) == ("own", None)
    assert history.predict(x[500:]).tolist() == history.predictions.tolist()


def test_a_fleet_gets_the_shortest_mission_and_hears_if_its_probe_set_would_do(tmp_path):
    found = fedflight.design(fleet(), tmp_path, accuracy=0.7, data=waves(), algorithms=["closed-form"], **QUICK)
    assert found.plan.objective < found.candidates[0]["objective"]
    assert found.candidates[0]["unit"] == "s"
    assert "with no flight at all" in str(found)
    history = fedflight.train(tmp_path / "plan.json", controls=False)
    assert (history.accuracy[-1], history.record.payload_note) == (found.test_accuracy, None)


def test_a_fleet_that_must_sense_every_target_gets_the_rounds_for_that(tmp_path):
    document = fleet()
    uavs = document["uavs"]["sites"]
    document["mission"]["cover_targets"], document["uavs"]["autopilot"] = True, "ardupilot"
    document["targets"]["sites"] = [{"x": 40.0 * number, "y": 150.0} for number in range(3 * len(uavs))]
    for number, uav in enumerate(uavs):
        uav |= {"x": 20.0 * number, "y": 0.0, "altitude": f"{60 + 10 * number} m"}
    found = fedflight.design(document, tmp_path, accuracy=0.5, data=waves(), algorithms=["closed-form"], **QUICK)
    assert found.plan.feasible and found.plan.scenario.mission.rounds == 3
