import subprocess
import sys
import tomllib

import pytest
import shapely
from support import CASES
from support import site_files as files

import fedflight
from fedflight._files.scenario_file import with_absolute_paths

FIELD = shapely.box(-117.09, 46.77, -117.07, 46.79)
BARN = shapely.box(-117.083, 46.780, -117.082, 46.781)


@pytest.fixture
def farm(tmp_path):
    sites = files.saved(tmp_path / "sites.csv", files.csv_text())
    fedflight.init("flying-server", tmp_path / "farm.toml", sites)
    return tmp_path / "farm.toml"


def test_a_file_gives_the_scenario_that_inline_sites_give(farm):
    scenario = fedflight.load_scenario(farm)
    assert scenario == fedflight.load_scenario(farm, {"devices.sites": files.SITES})
    assert scenario.devices.each("max_power_w") == pytest.approx([10**-3.8, 10**-1.7, 10**-2.65])


def test_one_site_of_a_file_can_be_changed_by_its_id(farm):
    scenario = fedflight.load_scenario(farm, {"devices.sites.pump.cpu": "2 GHz"})
    assert scenario.devices.each("cpu_hz") == [1e9, 2e9, 1e9]
    with pytest.raises(fedflight.InputError, match="must name a site of the file"):
        fedflight.load_scenario(farm, {"devices.sites.well.cpu": "2 GHz"})


def test_file_and_sites_together_are_refused(farm):
    document = tomllib.loads(farm.read_text())
    document["devices"]["sites"] = files.SITES
    with pytest.raises(fedflight.InputError, match="both file and sites"):
        fedflight.load_scenario(document)


def test_paths_start_from_the_scenario_and_built_in_names_stay(tmp_path):
    (tmp_path / "recordings").mkdir()
    document = {
        "uavs": {"file": "in\\uavs.csv"},
        "airspace": {"no_fly_file": {"file": "../zones.kml"}, "fence_file": str(tmp_path.parent / "fence.kml")},
        "training": {"data": "recordings", "split": "split.csv"},
    }
    assert with_absolute_paths(document, tmp_path) == {
        "uavs": {"file": str(tmp_path / "in" / "uavs.csv")},
        "airspace": {
            "no_fly_file": {"file": str(tmp_path.parent / "zones.kml")},
            "fence_file": str(tmp_path.parent / "fence.kml"),
        },
        "training": {"data": str(tmp_path / "recordings"), "split": str(tmp_path / "split.csv")},
    }
    named = {"training": {"data": "uci-har", "split": "dirichlet:0.5"}}
    assert with_absolute_paths(named, tmp_path) == named


def test_one_geopackage_serves_sites_zones_and_fence(farm):
    package = files.write_layer(farm.with_name("all.gpkg"), layer="sensors")
    for layer, shape in (("fence", FIELD), ("zones", BARN)):
        files.write_layer(package, [shape], layer=layer)
    outlines = {"no_fly_file": {"file": package, "layer": "zones"}, "fence_file": {"file": package, "layer": "fence"}}
    scenario = fedflight.load_scenario(farm, {"devices.file": package, "airspace": outlines})
    assert (len(scenario.devices), len(scenario.airspace.zones), len(scenario.airspace.fence)) == (3, 1, 4)


def test_inline_metres_import_no_gis_library():
    code = "import sys, fedflight; fedflight.load_scenario(sys.argv[1]); print(*sys.modules)"
    case = CASES / "flying-server" / "paper-q1.toml"
    loaded = subprocess.run(
        [sys.executable, "-c", code, case], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "fedflight._files.places" in loaded
    assert not {"pyogrio", "shapely", "pyproj", "python_calamine"} & set(loaded)
