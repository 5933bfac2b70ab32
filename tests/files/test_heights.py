from pathlib import Path

import pytest
from support.site_files import read, saved
from support.small_mission import small_scenario
from support.sweeps import small_sweep

import fedflight
from fedflight import InputError
from fedflight._files.scenario_file import RawScenario
from fedflight._studies.sweep.study import Study

ON_THE_MAP = {"mission.origin": {"lat": 46.2, "lon": 7.3}}


def stored_without_a_ceiling(altitude):
    document = small_scenario(ON_THE_MAP).to_document()
    del document["airspace"]["ceiling"]
    document["uav"]["altitude"] = altitude
    return fedflight.load_scenario(RawScenario.of_plan(document, Path()))


def test_only_a_new_scenario_on_the_map_gets_a_ceiling():
    assert small_scenario(ON_THE_MAP).airspace.ceiling_m == 120
    assert small_scenario({"uav.altitude": "300 m"}).airspace.ceiling_m is None
    assert stored_without_a_ceiling("300 m").airspace.ceiling_m is None


def test_an_altitude_above_the_ceiling_is_refused(tmp_path):
    with pytest.raises(InputError, match=r'uav.altitude = "150 m" is above the ceiling of 120 m.*airspace.ceiling'):
        small_scenario(ON_THE_MAP | {"uav.altitude": "150 m"})
    assert small_scenario(ON_THE_MAP | {"uav.altitude": "150 m", "airspace.ceiling": "150 m"})
    fleet = fedflight.init("fleet", tmp_path / "fleet.toml")
    with pytest.raises(InputError, match=r"uavs.sites\[u4\].altitude .* is above the ceiling of 85 m"):
        fedflight.load_scenario(fleet, {"airspace.ceiling": "85 m"})


def keys_of(scenario):
    study = Study(small_sweep(scenario=scenario, methods=["fast"], random_sites={}, set={}), {}, {}, None)
    return [
        (unit.key, unit.inputs["scenario"]["airspace"].get("ceiling"))
        for race in study.races()
        for unit in race.units.values()
    ]


def test_the_usual_ceiling_leaves_a_sweeps_keys_as_they_were():
    (old_key, old_ceiling), _ = keys_of(stored_without_a_ceiling("50 m"))
    (new_key, new_ceiling), _ = keys_of(small_scenario(ON_THE_MAP))
    assert (old_ceiling, new_ceiling) == (None, "120 m") and old_key == new_key


@pytest.mark.parametrize(
    ("header", "height"),
    [("Antenna height (m)", "2.0 m"), ("antenna_height_ft", "2.0 ft"), ("height (m)", None), ("crop height (m)", None)],
)
def test_only_an_antennas_height_is_read_as_one(tmp_path, header, height):
    path = saved(tmp_path / "sites.csv", f"lat,lon,{header}\n46.2,7.3,2\n")
    assert read(path)[0].get("height") == height
    assert read(path, columns={"height": header})[0]["height"].startswith("2.0 ")
