import json
import re
import shutil

import numpy as np
import pytest
from support import site_files as files

import fedflight

KINDS = ("flying-server", "fleet")
SPREADS = {
    "one site": [(5, 5)],
    "one place": [(5, 5)] * 150,
    "far apart": [(493_000 + 700 * (n % 6), 5_180_000 + 900 * (n // 6)) for n in range(30)],
    "a far outlier": [(0, 0), (30, 10), (9000, 4000)],
}


def sites_at(folder, points):
    return files.saved(folder / "sites.csv", "x,y\n" + "\n".join(f"{x},{y}" for x, y in points))


def plans(scenario):
    return fedflight.plan(scenario, gap=0.99).feasible


@pytest.mark.parametrize("kind", KINDS)
def test_a_starter_plans_as_it_stands_and_with_every_option_uncommented(tmp_path, kind):
    path = tmp_path / "new folder" / "s.toml"
    scenario = fedflight.init(kind, path)
    assert scenario == fedflight.load_scenario(path)
    assert scenario.mission.origin and scenario.mission.takeoff_and_landing and scenario.training is None
    assert plans(scenario)
    path.write_text(re.sub(r"^# (?=\w+ = |[\[\]]|  \{)", "", path.read_text(), flags=re.MULTILINE))
    optioned = fedflight.load_scenario(path)
    assert optioned.wind and optioned.radio.fading and optioned.airspace.fence and optioned.airspace.no_fly
    assert plans(optioned)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spread", SPREADS)
def test_a_starter_fits_any_spread_of_sites(tmp_path, kind, spread):
    assert plans(fedflight.init(kind, tmp_path / "s.toml", sites_at(tmp_path, SPREADS[spread])))


@pytest.mark.parametrize(("spread", "rounds"), [("one site", 20), ("one place", 38), ("far apart", 30)])
def test_rounds_are_a_quarter_of_the_devices_unless_they_lie_apart(tmp_path, spread, rounds):
    scenario = fedflight.init("flying-server", tmp_path / "s.toml", sites_at(tmp_path, SPREADS[spread]))
    assert scenario.mission.rounds == rounds


@pytest.mark.parametrize(
    ("name", "devices", "rounds"),
    [("cook_farm_points.geojson", 369, 93), ("wilds_sensors.kml", 16, 20), ("melbourne_users_generated.csv", 816, 204)],
)
def test_real_sites(shared, tmp_path, name, devices, rounds):
    scenario = fedflight.init("flying-server", tmp_path / "s.toml", shared / "data" / "sites" / name)
    assert (len(scenario.devices), scenario.mission.rounds) == (devices, rounds)


def test_the_fleet_has_two_modalities_and_homes_of_its_own(tmp_path):
    scenario = fedflight.init("fleet", tmp_path / "s.toml", sites_at(tmp_path, SPREADS["far apart"]))
    assert scenario.mission.clock == "mission" and len(scenario.targets) == 30
    assert set(scenario.uavs.each("modality")) == {"acc", "gyro"}
    assert len(np.unique(scenario.uavs.positions_m, axis=0)) == len(scenario.uavs)


def test_the_scenario_moves_with_its_sites_and_keeps_the_flags(cli, tmp_path, monkeypatch):
    (tmp_path / "here" / "data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here")
    files.saved(tmp_path / "here" / "data" / "$it's.csv", 'E,"N ""grid"""\n493000,5180000\n')
    flags = ["--column", "x=E", "--column", 'y=N "grid"', "--crs", "EPSG:32611", "--json"]
    status, out, _ = cli("init", "flying-server", "-o", "plans/s.toml", "--sites", "data/$it's.csv", *flags)
    assert (status, json.loads(out)["devices"]) == (0, 1)
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    shutil.rmtree(tmp_path / "here" / "data")
    assert fedflight.load_scenario(tmp_path / "there/plans/s.toml").mission.origin.lat == pytest.approx(46.77, abs=0.01)


def test_edits_are_kept_unless_forced(cli, tmp_path):
    path = tmp_path / "s.toml"
    assert [cli("init", "fleet", "-o", path)[0] for _ in range(2)] == [0, 0]
    path.write_text("# mine")
    status, _, error = cli("init", "fleet", "-o", path)
    assert (status, path.read_text()) == (2, "# mine") and "--force" in error
    assert cli("init", "fleet", "-o", path, "--force")[0] == 0
    assert 'kind = "fleet"' in path.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["flying_server"], "Did you mean flying-server?"),
        (["fleet", "--sites", "absent.csv"], "absent.csv: there is no such file"),
        (["fleet", "--crs", "EPSG:32611"], "--sites"),
        (["fleet", "--sites", "sites.csv", "--column", "x"], "key=header"),
        (["fleet", "--sites", "sites.csv"], "has 1001 sites"),
    ],
)
def test_bad_input_writes_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    sites_at(tmp_path, [(n, 0) for n in range(1001)])
    status, _, error = cli("init", *arguments, "-o", "s.toml")
    assert status == 2 and message in error
    assert not (tmp_path / "s.toml").exists()
