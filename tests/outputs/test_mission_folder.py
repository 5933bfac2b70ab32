"""A folder's mission files always belong to its plan.json, and none that may hold a user's work is destroyed."""

import json

import pytest
from support import ROOT
from support.field_plans import STOPS_M, fleet_plan, server_plan
from support.small_mission import TEXT, by_hand, small_scenario

import fedflight

ON_THE_MAP = {"mission.origin": {"lat": 46.2, "lon": 7.3}, "uav.battery": "5000 Wh", "uav.autopilot": "ideal"}
SUFFIXES = (".plan", ".waypoints", ".kml", ".geojson", ".csv")
FROM_A_GROUND_STATION = '{"fileType": "Plan", "groundStation": "QGroundControl"}'


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def fenced_plan(stops_m=STOPS_M, radius="20 m"):
    return server_plan({"airspace.no_fly": [{"centre": {"x": 150, "y": 200}, "radius": radius}]}, stops_m)


def another_plan():
    return server_plan(stops_m=[*STOPS_M[:3], (10, 400)])


@pytest.fixture
def folder(tmp_path):
    """A fleet's plan, exported in every format."""
    fleet_plan().save(tmp_path / "out" / "plan.json")
    for suffix in SUFFIXES:
        fedflight.export(tmp_path / "out" / "plan.json", tmp_path / "out" / f"mission{suffix}")
    assert len(names(tmp_path / "out")) == 10
    return tmp_path / "out"


def test_a_new_run_leaves_only_its_own_mission(folder):
    done = fedflight.run(small_scenario(ON_THE_MAP), folder, method=by_hand)
    assert names(folder) == ["mission.plan", "parameters.params", "plan.json", "report.html"]
    assert "mission-b.waypoints" in done.warnings[-1]


@pytest.mark.parametrize("output", ["out/plan.json", "link.json"])
def test_plan_takes_the_earlier_missions_away_and_says_so(cli, folder, tmp_path, output):
    (tmp_path / "s.toml").write_text(TEXT)
    (tmp_path / "link.json").symlink_to(folder / "plan.json")
    method = "support.small_mission:by_hand"
    status, _, message = cli("plan", tmp_path / "s.toml", "--method", method, "-o", tmp_path / output)
    assert (status, names(folder)) == (0, ["plan.json"])
    assert "Warning: Removed mission-a_1.plan" in message


def test_training_another_plan_into_the_folder_takes_them_away_and_resuming_does_not(tmp_path):
    pytest.importorskip("torch")
    fedflight.run(small_scenario(), tmp_path, method=by_hand)
    on_the_map = fedflight.load_plan(tmp_path / "plan.json", overrides=ON_THE_MAP)
    fedflight.export(on_the_map, tmp_path / "mission.waypoints")
    fedflight.train(tmp_path / "plan.json", tmp_path, overrides={"training.data": "watch"}, controls=False)
    assert "mission.waypoints" in names(tmp_path)
    fedflight.train(server_plan(), tmp_path, controls=False)
    assert [name for name in names(tmp_path) if "mission" in name] == ["superseded/1/mission.waypoints"]


def test_saving_the_same_plan_again_or_after_its_export_keeps_its_missions(folder, tmp_path):
    before = names(folder)
    fleet_plan().save(folder / "plan.json")
    assert names(folder) == before
    fedflight.export(server_plan(), tmp_path / "mission.plan", "ardupilot")
    server_plan().save(tmp_path / "plan.json")
    assert (tmp_path / "mission.plan").exists()


def test_a_pilots_work_is_never_destroyed(folder, caplog):
    edited = (folder / "mission-b.waypoints").read_text().replace("10.00000000", "7.00000000")
    (folder / "mission-survey.plan").write_text(FROM_A_GROUND_STATION)
    (folder / "mission-notes.txt").write_text("Gate code")
    for plan in (server_plan(), another_plan()):
        (folder / "mission-b.waypoints").write_text(edited)
        plan.save(folder / "plan.json")
    aside = [f"superseded/{number}/mission-b.waypoints" for number in (1, 2)]
    assert names(folder) == ["mission-notes.txt", "mission-survey.plan", "plan.json", *aside]
    assert (folder / aside[0]).read_text() == edited
    assert "mission-survey.plan" in caplog.text and "Do not fly" in caplog.text


def test_a_mission_of_another_name_goes_only_with_its_own_plan(tmp_path):
    server_plan().save(tmp_path / "plan.json")
    fedflight.export(server_plan(), tmp_path / "north.plan")
    fedflight.export(another_plan(), tmp_path / "south.plan")
    fleet_plan().save(tmp_path / "plan.json")
    assert names(tmp_path) == ["parameters.south.params", "plan.json", "south.plan"]


def test_a_fence_and_parameters_go_with_their_plan(tmp_path):
    fenced_plan().save(tmp_path / "plan.json")
    fedflight.export(fenced_plan(), tmp_path / "mission.waypoints")
    fedflight.export(fenced_plan([*STOPS_M[:3], (10, 400)]), tmp_path / "south.waypoints")
    south = ["fence.south.waypoints", "parameters.south.param", "plan.json", "south.waypoints"]
    assert names(tmp_path) == sorted([*south, "fence.waypoints", "mission.waypoints", "parameters.param"])
    another_plan().save(tmp_path / "plan.json")
    assert names(tmp_path) == south


@pytest.mark.parametrize(("stem", "fence"), [("mission", "fence.waypoints"), ("farm", "fence.farm.waypoints")])
def test_an_export_with_no_fence_displaces_the_earlier_fence(tmp_path, stem, fence):
    fedflight.export(fenced_plan(), tmp_path / f"{stem}.waypoints")
    fedflight.export(fenced_plan(radius="30 m"), tmp_path / f"{stem}.waypoints")
    fedflight.export(server_plan(), tmp_path / f"{stem}.waypoints")
    assert [name for name in names(tmp_path) if "fence" in name] == [f"superseded/1/{fence}"]


@pytest.mark.parametrize("name", ["fence.waypoints", "parameters.param"])
def test_a_pilots_own_fence_or_parameters_are_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("Mine")
    with pytest.raises(fedflight.InputError, match=name):
        fedflight.export(fenced_plan(), tmp_path / "mission.waypoints")
    assert names(tmp_path) == [name]


def test_an_earlier_plans_training_is_not_reported_as_this_ones(folder):
    (folder / "training.json").write_bytes((ROOT / "tests" / "release" / "format-1" / "training.json").read_bytes())
    server_plan().save(folder / "plan.json")
    assert names(folder) == ["plan.json", "superseded/1/training.json"]


def test_another_plans_mission_enters_a_folder_only_with_force_and_with_its_plan(folder):
    before, earlier = names(folder), (folder / "plan.json").read_bytes()
    with pytest.raises(fedflight.InputError, match="is another plan"):
        fedflight.export(server_plan(), folder / "mission.waypoints")
    assert names(folder) == before
    fedflight.export(server_plan(), folder / "mission.waypoints", force=True)
    assert names(folder) == ["mission.waypoints", "parameters.param", "plan.json", "superseded/1/plan.json"]
    assert fedflight.check(folder / "plan.json").objective == server_plan().objective
    assert (folder / "superseded/1/plan.json").read_bytes() == earlier


def test_with_no_plan_in_the_folder_an_export_displaces_the_earlier_set_of_its_name(tmp_path):
    for name in ("farm.plan", "farm.waypoints", "farmyard.plan"):
        fedflight.export(fleet_plan(), tmp_path / name)
    exported = fedflight.export(server_plan(), tmp_path / "farm.plan")
    assert sorted(path.name for path in tmp_path.glob("farm*")) == ["farm.plan", "farmyard-a_1.plan", "farmyard-b.plan"]
    assert len(names(tmp_path / "superseded")) == 4 and "Moved farm-a_1.plan" in exported.warnings[-1]


def test_one_refused_file_of_a_fleet_stops_them_all(tmp_path):
    (tmp_path / "mission-b.plan").write_text(FROM_A_GROUND_STATION)
    with pytest.raises(fedflight.InputError, match=r"mission-b\.plan"):
        fedflight.export(fleet_plan(), tmp_path / "mission.plan")
    assert names(tmp_path) == ["mission-b.plan"]


@pytest.mark.parametrize(
    ("command", "output", "fault", "status"),
    [
        ("run", "", ("--set", "mission.max_duration=5 s"), 3),
        ("run", "", ("--set", "uav.speed=fast"), 2),
        ("run", "", ("--no-such-flag",), 2),
        (
            "plan",
            "plan.json",
            ("--method", "support.small_mission:by_hand", "--set", "mission.max_duration=44 s"),
            None,
        ),
        ("export", "mission.plan", (), 2),
    ],
)
def test_a_command_that_fails_says_what_the_folder_still_holds(cli, folder, tmp_path, command, output, fault, status):
    (tmp_path / "s.toml").write_text(TEXT)
    before = names(folder)
    given, out, message = cli(command, tmp_path / "s.toml", "-o", folder / output, *fault, "--json")
    assert given == (status or given) != 0 and names(folder) == before
    assert message.count("still holds an earlier mission") == 1 and "mission-b.plan" in message
    assert "earlier mission" in json.loads(out).get("error", message)
    assert "earlier mission" not in cli(command, tmp_path / "s.toml", "-o", tmp_path / "new" / output, *fault)[2]


def test_python_notes_the_earlier_mission_on_the_error(folder):
    with pytest.raises(fedflight.Infeasible) as caught:
        fedflight.run(small_scenario({"mission.max_duration": "5 s"}), folder)
    assert "still holds an earlier mission" in caught.value.__notes__[0]
