"""No command replaces an input, or a file that is not its own kind of output, without --force."""

import json
import stat

import pytest
from support import ROOT
from support.small_mission import TEXT, by_hand, small_result, small_scenario
from support.sweeps import small_sweep

import fedflight
from fedflight._outputs import formats

ON_THE_MAP = {"mission.origin": {"lat": 46.2, "lon": 7.3}, "uav.battery": "5000 Wh", "uav.autopilot": "ideal"}
SITES = "id,x,y\na,100,50\nb,200,-50\nc,300,50\n"
BY_HAND = ("--method", "support.small_mission:by_hand")
# Files like ours, from other programs.
THEIRS = {
    "farm.csv": SITES,
    "zones.geojson": '{"type": "FeatureCollection", "features": [\n{"type": "Feature", "properties": {}}\n]}',
    "zones.kml": '<?xml version="1.0"?>\n<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>Farm</name>',
    "survey.plan": '{\n  "fileType": "Plan",\n  "groundStation": "QGroundControl"\n}',
    "survey.waypoints": "QGC WPL 110\n0\t1\t0\t16\t0\t0\t0\t0\t46.2000000\t7.3000000\t584.000000\t1\n",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "farm.csv").write_text(SITES)
    (tmp_path / "s.toml").write_text(TEXT.partition("sites = [")[0] + 'file = "farm.csv"\n')
    small_result(ON_THE_MAP).save("p.json")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def never(*_):
    pytest.fail("the long work started")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (("plan", "s.toml", *BY_HAND, "-o", "s.toml"), "one of the inputs"),
        (("plan", "s.toml", *BY_HAND, "-o", "farm.csv"), "one of the inputs"),
        (("export", "p.json", "-o", "farm.csv"), "is not a schedule"),
        (("report", "p.json", "-o", "p.json"), "one of the inputs"),
        (("report", "p.json", "-o", "s.toml"), "is not a page"),
        (("init", "fleet", "-o", "s.toml"), "may hold your edits"),
    ],
)
def test_a_users_file_is_replaced_only_with_force(cli, project, command, cause):
    before = contents(project)
    status, _, message = cli(*command)
    assert (status, contents(project)) == (2, before)
    assert f"{command[-1]}: " in message and cause in message and "--force" in message
    assert cli(*command, "--force")[0] == 0
    assert [path.name for path, data in contents(project).items() if before[path] != data] == [command[-1]]


@pytest.mark.parametrize("name", THEIRS)
def test_export_tells_its_own_files_from_like_ones(project, name):
    (project / name).write_text(THEIRS[name])
    with pytest.raises(fedflight.InputError, match="force=True"):
        fedflight.export("p.json", name)
    assert (project / name).read_text() == THEIRS[name]
    fedflight.export("p.json", name, force=True)
    first = (project / name).read_text()
    fedflight.export(small_result(ON_THE_MAP | {"mission.origin": {"lat": -3, "lon": 8}}), name)
    assert (project / name).read_text() != first


@pytest.mark.parametrize("spelling", ["sub/../farm.csv", "absent/../farm.csv", "soft.csv", "hard.csv", "here/farm.csv"])
def test_a_file_that_the_scenario_names_is_an_input_under_any_name(cli, project, spelling):
    (project / "sub").mkdir()
    (project / "soft.csv").symlink_to("farm.csv")
    (project / "hard.csv").hardlink_to("farm.csv")
    (project / "here").symlink_to(".")
    status, _, message = cli("export", "p.json", "--scenario", "s.toml", "-o", spelling)
    assert status == 2 and "one of the inputs" in message


@pytest.mark.parametrize(
    "name",
    [
        "plan.json",
        "report.html",
        "mission.plan",
        "parameters.params",
        *formats.TRAINING_FILES,
        "checkpoint.safetensors",
    ],
)
def test_run_refuses_a_users_file_in_its_folder_before_it_plans(tmp_path, name):
    pytest.importorskip("torch")
    (tmp_path / name).write_text("prediction\n1\n")
    with pytest.raises(fedflight.InputError, match=name):
        fedflight.run(small_scenario(ON_THE_MAP | {"training.data": "watch"}), tmp_path, method=never)
    assert contents(tmp_path) == {tmp_path / name: b"prediction\n1\n"}


def test_train_resumes_in_its_plans_folder_and_keeps_a_users_files(cli, tmp_path):
    pytest.importorskip("torch")
    small_result().save(tmp_path / "plan.json")
    command = ("train", tmp_path / "plan.json", "-o", tmp_path, "--skip-controls", "--json")
    for name in ("history.csv", "checkpoint.safetensors"):
        (tmp_path / name).write_text(SITES)
    assert cli(*command)[0] == 2 and (tmp_path / "history.csv").read_text() == SITES
    assert cli(*command, "--force")[0] == 0
    assert json.loads(cli(*command)[1])["resumed_rounds"] == 3


@pytest.mark.parametrize("name", formats.SWEEP_FILES)
def test_sweep_refuses_a_users_file_before_any_run(tmp_path, name):
    (tmp_path / name).write_text(SITES)
    with pytest.raises(fedflight.InputError, match=name):
        fedflight.sweep(small_sweep(seeds=1), tmp_path, methods=[by_hand], workers=0)
    assert list(contents(tmp_path)) == [tmp_path / name]
    fedflight.sweep(small_sweep(seeds=1), tmp_path, methods=[by_hand], workers=0, force=True)
    assert fedflight.sweep(small_sweep(seeds=1), tmp_path, methods=[by_hand], workers=0).ran == 0


@pytest.mark.parametrize("name", [*formats.PAPER_FILES, "fig5.csv", "fig5.pdf", "fig5.png"])
def test_reproduce_refuses_a_users_file_before_any_run(tmp_path, name):
    (tmp_path / name).write_bytes({".pdf": b"%PDF-1.4", ".png": b"\x89PNG"}.get(name[-4:], b"name,value\n"))
    with pytest.raises(fedflight.InputError, match=name):
        fedflight.reproduce("latency", tmp_path, quick=True, figures=5, workers=0, on_progress=never)


@pytest.mark.parametrize("name", formats.DESIGN_FILES)
def test_design_refuses_a_users_file_before_any_run(tmp_path, name):
    pytest.importorskip("torch")
    (tmp_path / name).write_text(TEXT)
    with pytest.raises(fedflight.InputError, match=name):
        fedflight.design(small_scenario(), tmp_path, accuracy=0.5, on_progress=never)


@pytest.mark.parametrize("output", ["farm.csv/plan.json", "."])
def test_plan_refuses_an_impossible_output_before_it_plans(cli, project, monkeypatch, output):
    monkeypatch.setattr("fedflight.plan", never)
    assert cli("plan", "s.toml", "-o", output)[0] == 2


def test_an_empty_file_may_be_replaced_and_keeps_its_mode_and_links(tmp_path):
    (tmp_path / "real.json").touch()
    (tmp_path / "real.json").chmod(0o640)
    (tmp_path / "link.json").symlink_to("real.json")
    small_result().save(tmp_path / "link.json")
    assert (tmp_path / "link.json").is_symlink() and fedflight.check(tmp_path / "real.json").feasible
    assert stat.S_IMODE((tmp_path / "real.json").stat().st_mode) == 0o640


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("flying-server.json", formats.PLAN),
        ("training.json", formats.RECORD),
        ("checkpoint.safetensors", formats.CHECKPOINT),
        ("sweep/results.csv", formats.SWEEP_FILES["results.csv"]),
    ],
)
def test_the_files_of_a_release_are_known_as_ours(name, kind):
    assert kind.describes(ROOT / "tests" / "release" / "format-1" / name)
