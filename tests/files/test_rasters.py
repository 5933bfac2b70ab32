import json
import logging
import zipfile

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import shapely
from rasterio.transform import Affine
from support.flight_referee import _ground_m as referee_ground_m
from support.site_files import feature, saved
from support.small_mission import small_scenario

import fedflight
from fedflight import InputError
from fedflight._core.geography import to_degrees
from fedflight._core.places import Origin
from fedflight._files import terrain as terrain_file
from fedflight._files.raster import RasterSource, open_raster
from fedflight._physics.terrain import Ground

ORIGIN = Origin(lat=46.2, lon=7.3)
UTM, FEET_GRID = "EPSG:32632", "+proj=tmerc +lat_0=46 +lon_0=7 +datum=WGS84 +units=us-ft"
# The mission runs 400 m east from the raster's middle, which is this cell.
MIDDLE = 100


def hills(size=2 * MIDDLE + 1):
    row, column = np.indices((size, size))
    return (600 + 40 * np.sin(row / 9) + 25 * np.cos(column / 7) + row / 4).astype("float32")


def raster(path, heights=None, *, crs=UTM, cell=20, label=..., turn=0, origin=ORIGIN, units=None, scale=1, **profile):
    """A raster whose middle cell is at `origin` in `crs`, and that says it is in `label`."""
    heights = hills() if heights is None else heights
    bands = heights.reshape(-1, *heights.shape[-2:])
    count, rows, columns = bands.shape
    middle = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(origin.lon, origin.lat)
    grid = Affine.rotation(turn) @ Affine.scale(cell, -cell) @ Affine.translation(-columns / 2, -rows / 2)
    profile |= {"width": columns, "height": rows, "count": count, "dtype": bands.dtype}
    profile |= {"crs": crs if label is ... else label, "transform": Affine.translation(*middle) @ grid}
    with rasterio.open(path, "w", **profile) as file:
        file.write(bands)
        if units or scale != 1:
            file.units, file.scales = (units or "",) * count, (scale,) * count
    return path


def with_values(value, where, heights=None):
    heights = hills() if heights is None else heights
    heights[where] = value
    return heights


def load(path, changes=None, origin=ORIGIN, **keys):
    return small_scenario({"mission.origin": origin.to_document(), "terrain": {"file": path, **keys}} | (changes or {}))


def ground_of(scenario):
    return Ground(scenario.terrain.patch)


def misses_m(scenario, path):
    """How far the patch is from the raster, at random places where it knows the ground."""
    ground = ground_of(scenario)
    points_m = np.random.default_rng(0).uniform(*ground.box_m, (20_000, 2))
    points_m = points_m[~np.isnan(ground.height_m(points_m))]
    assert len(points_m) > 2000
    return np.abs(ground.height_m(points_m) - referee_ground_m(path, *to_degrees(points_m, scenario.mission.origin).T))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("utm.tif", {}),
        ("degrees.TIFF", {"crs": "EPSG:4326", "cell": 1 / 3600}),
        ("swiss.tif", {"crs": "EPSG:2056", "tiled": True, "compress": "deflate"}),
        ("mercator.tif", {"crs": "EPSG:3857"}),
        ("turned.tif", {"turn": 30}),
        ("small.tif", {"cell": 4.5}),
        ("scaled.tif", {"heights": (10 * hills()).astype("int16"), "scale": 0.1}),
        ("with its prj [1].asc", {}),
    ],
)
def test_the_patch_has_the_rasters_own_heights(tmp_path, name, options):
    scenario = load(path := raster(tmp_path / name, **options))
    assert misses_m(scenario, path).max() < 0.01
    assert scenario.terrain.patch.error_m == 0


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_tile_of_srtm_is_read_with_its_voids_and_its_sea(tmp_path, is_zipped):
    heights = with_values(-32768, np.s_[958, 360], with_values(0, np.s_[963:], hills(1201)))
    heights.astype(">i2").tofile(path := tmp_path / "N46E007.hgt")
    if is_zipped:
        with zipfile.ZipFile(path := tmp_path / "N46E007.hgt.zip", "w") as archive:
            archive.write(tmp_path / "N46E007.hgt", "N46E007.hgt")
    scenario = load(path)
    assert misses_m(scenario, path).max() < 0.02
    void_m, sea_m = ground_of(scenario).height_m(np.array([(0, 185), (0, -400)]))
    assert np.isnan(void_m) and sea_m == 0


def test_a_raster_may_span_the_180th_meridian(tmp_path):
    origin = Origin(lat=-16.8, lon=179.999)
    east = load(raster(tmp_path / "east.tif", crs="EPSG:4326", cell=2e-4, origin=origin), origin=origin)
    assert ground_of(east).height_m(np.array([20 * 2e-4 * 106_600, 0])) == pytest.approx(hills()[100, 120], abs=0.1)


def test_a_world_file_and_a_sidecar_place_a_plain_tiff(tmp_path):
    heights = with_values(-1, NORTH, (10 * hills()).astype("int16"))
    path = raster(tmp_path / "a.tif", heights, scale=0.1, nodata=-1, profile="baseline", tfw="yes")
    assert {file.name for file in tmp_path.iterdir()} >= {"a.tfw", "a.tif.aux.xml"}
    assert misses_m(load(path), path).max() < 0.01


def test_only_the_sites_window_is_kept_and_a_stored_scenario_needs_no_raster(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "fedflight"):
        scenario = load(path := raster(tmp_path / "a.tif"), clearance="25 m")
    assert caplog.messages[0].startswith("a.tif: read 1.41 km by 1.11 km of ground in WGS 84 / UTM zone 32N")
    assert scenario.terrain.patch.rows * scenario.terrain.patch.columns < 80 * 65
    path.unlink()
    assert fedflight.load_scenario(json.loads(json.dumps(scenario.to_document()))) == scenario
    assert fedflight.load_scenario(scenario, {"terrain.clearance": "30 m"}).terrain.patch == scenario.terrain.patch


@pytest.mark.parametrize("seed", range(3))
def test_a_fine_raster_is_coarsened_to_within_its_stated_error(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(terrain_file, "MAX_PATCH_CELLS", 600 * (1 + seed))
    monkeypatch.setattr(terrain_file, "_STRIP_CELLS", 2000)
    rng = np.random.default_rng(seed)
    heights = with_values(np.nan, np.s_[60 + seed, 41 + seed], hills() + rng.normal(size=(201, 201)).astype("float32"))
    heights[130 + seed, 77] += 30
    scenario = load(path := raster(tmp_path / "a.tif", heights, cell=6), {"uav.altitude": "70 m"})
    with pytest.raises(InputError, match="under the clearance of 20 m, as the ground is known only to"):
        fedflight.load_scenario(scenario, {"uav.altitude": "25 m"})
    patch, ground = scenario.terrain.patch, ground_of(scenario)
    assert patch.rows * patch.columns <= 600 * (1 + seed)
    assert misses_m(scenario, path).max() <= patch.error_m  # The referee refuses a place beside the gap.
    with rasterio.open(path) as file:
        x, y = file.xy(*np.indices(heights.shape).reshape(2, -1))
    centres_m = np.c_[pyproj.Transformer.from_crs(UTM, "+proj=aeqd +lat_0=46.2 +lon_0=7.3").transform(x, y)]
    assert np.nanmax(np.abs(ground.height_m(centres_m) - heights.ravel())) == pytest.approx(patch.error_m, abs=0.02)


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({"units": "ft"}, {}),
        ({"crs": f"{UTM}+8228", "label": f"{UTM}+8228"}, {}),
        ({"units": "m"}, {"unit": "Feet"}),
    ],
)
def test_feet_become_metres(tmp_path, options, keys):
    scenario = load(raster(tmp_path / "a.tif", **options | {"crs": UTM}), **keys)
    assert ground_of(scenario).height_m(np.zeros(2)) == pytest.approx(0.3048 * hills()[MIDDLE, MIDDLE], abs=0.01)


def test_the_sites_own_elevations_show_feet_up(tmp_path):
    path = raster(tmp_path / "a.tif")
    with pytest.raises(InputError, match=r"seem to be feet. Set terrain.unit"):
        load(path, {"devices.sites.a.elevation": "185 m"})
    assert load(path, {"devices.sites.a.elevation": "185 m"}, unit="ft")
    assert load(path, {"devices.sites.a.elevation": "520 m"})


def test_proj_stays_offline_while_a_raster_is_placed(tmp_path, monkeypatch):
    settings = []
    monkeypatch.setattr(pyproj.network, "is_network_enabled", lambda: True)
    monkeypatch.setattr(pyproj.network, "set_network_enabled", settings.append)
    with open_raster(RasterSource(file=str(raster(tmp_path / "a.tif")))):
        assert settings == [False]
    assert settings == [False, True]


NORTH = np.s_[:90]
SETTLED = {
    "no system": ({"label": None}, f'set terrain.crs = "{UTM}"', {"crs": UTM}),
    "no system, in degrees": ({"crs": "EPSG:4326", "cell": 3e-4, "label": None}, '"EPSG:4326"', {"crs": 4326}),
    "metres called degrees": ({"label": "EPSG:4326"}, f'no place on Earth.*"{UTM}"', {"crs": UTM}),
    "the wrong zone": ({"label": "EPSG:32631"}, r"lat 46.2.*off the raster.*terrain.crs", {"crs": UTM}),
    "a grid in feet": ({"crs": FEET_GRID, "cell": 60}, "feet or metres. Set terrain.unit", {"unit": "m"}),
    "too high for metres": ({"heights": 20 * hills()}, 'terrain.unit = "ft"', {"unit": "ft"}),
    "an unknown unit": ({"units": "fathom"}, "terrain.unit", {"unit": "m"}),
    "bytes": ({"heights": (hills() / 4).astype("uint8")}, "shaded relief", {"unit": "m"}),
    "zeros": ({"heights": with_values(0, NORTH)}, r"at 46.20\d+ N, 7.\d+ E.*terrain.nodata = 0", {"nodata": 0}),
    "one zero": ({"heights": with_values(0, np.s_[90, 90])}, "terrain.nodata = 0", {"nodata": 0}),
    "a cliff to the sea": ({"heights": with_values(0, NORTH)}, 'nodata = "none"', {"nodata": "none"}),
    "zeros all round": ({"heights": with_values(0, np.s_[:, 40:])}, "nodata = 0", {"nodata": "none"}),
    "voids": ({"heights": with_values(-9999, NORTH)}, "terrain.nodata = -9999", {"nodata": -9999}),
    "small voids": ({"heights": with_values(-99, NORTH)}, "terrain.nodata = -99", {"nodata": [-99]}),
    "high voids": ({"heights": with_values(32767, NORTH)}, "terrain.nodata = 32767", {"nodata": 32767}),
    "least float": ({"heights": with_values(-3.4028235e38, NORTH)}, r"= -3.4028235e\+38", {"nodata": -3.4028235e38}),
}


@pytest.mark.parametrize(("options", "message", "keys"), SETTLED.values(), ids=SETTLED)
def test_a_doubtful_raster_is_refused_with_a_key_that_settles_it(tmp_path, options, message, keys):
    path = raster(tmp_path / "a.tif", **options)
    with pytest.raises(InputError, match=message):
        load(path)
    north_m = ground_of(load(path, **keys)).height_m(np.array([0, 400]))
    is_gap = keys.get("nodata", "none") != "none" and options["heights"][80, 100] != hills()[80, 100]
    assert np.isnan(north_m) == is_gap


@pytest.mark.parametrize("heights", [0 * hills(), np.maximum(hills() - 620, 0), hills() - 620, 0 * hills() - 3])
def test_a_shore_and_a_plain_at_sea_level_are_ground(tmp_path, heights):
    assert misses_m(load(path := raster(tmp_path / "a.tif", heights)), path).max() < 0.01


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ((100, 100), r"mission.start \(lat 46.200000, lon 7.300000\) is where the raster has a gap"),
        ((100, 120), r"mission.end \(lat 46.2000.*gap"),
        ((103, 110), r"devices.sites\[b\] \(lat 46.1995.*gap"),
    ],
)
def test_a_place_on_a_gap_is_named(tmp_path, cell, message):
    with pytest.raises(InputError, match=message):
        load(raster(tmp_path / "a.tif", with_values(-1, cell), nodata=-1))


def test_a_change_to_a_stored_scenario_must_stay_on_known_ground(tmp_path):
    path = raster(tmp_path / "a.tif", with_values(np.nan, np.s_[88:93, 98:103]))
    scenario = load(path)
    with pytest.raises(InputError, match=r"sites\[a\] \(lat.*gap"):
        fedflight.load_scenario(scenario, {"devices.sites.a.x": 0, "devices.sites.a.y": 200})
    with pytest.raises(InputError, match=r"outside the ground that was read.*terrain\.file"):
        fedflight.load_scenario(scenario, {"devices.sites.a.y": 900})
    assert (
        ground_of(fedflight.load_scenario(scenario, {"devices.sites.a.y": 900, "terrain.file": path})).box_m.max() > 900
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mission.origin": None}, "on the map.*mission.origin"),
        ({"terrain.file": None}, "file is missing"),
        ({"terrain.file": "https://example.invalid/a.tif"}, "URL"),
        ({"terrain.file": "absent.tif"}, "no such file"),
        ({"terrain.units": "m"}, "Did you mean unit"),
        ({"terrain.band": 2}, "has 1"),
        ({"terrain.crs": "+proj=utm +zone=32"}, "no known code"),
        ({"devices.sites.c.x": 5000}, r"sites\[c\] \(lat 46.2.*off the raster"),
        ({"uav.altitude": "15 m"}, "under the clearance of 20 m.*terrain.clearance"),
    ],
)
def test_bad_keys_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load(raster(tmp_path / "a.tif"), changes)


def test_a_picture_and_a_damaged_file_are_refused(tmp_path):
    with pytest.raises(InputError, match="picture"):
        load(raster(tmp_path / "a.tif", np.ones((3, 201, 201), "uint8")))
    (tmp_path / "cut.tif").write_bytes(raster(tmp_path / "b.tif").read_bytes()[:50_000])
    with pytest.raises(InputError, match=r"cut\.tif: this is damaged"):
        load(tmp_path / "cut.tif")


def virtual_raster(path, source):
    """GDAL's XML for a raster that is read from another file."""
    rasterio.shutil.copy(source, path, driver="VRT")
    return path


def test_a_raster_cannot_have_another_file_read(tmp_path):
    for name in ("a.vrt", "a.tif", "a.asc"):
        with pytest.raises(InputError, match=r"cannot be read|not what its suffix says"):
            load(virtual_raster(tmp_path / name, raster(tmp_path / "other.tif")))
    path = raster(tmp_path / "b.tif")
    with rasterio.open(raster(tmp_path / "mask.tif", np.zeros((201, 201), "uint8")), "r+") as mask:
        mask.update_tags(INTERNAL_MASK_FLAGS_1=2)
    virtual_raster(tmp_path / "b.tif.msk", tmp_path / "mask.tif")
    with rasterio.open(path) as file:
        assert not file.read_masks(1).any()
    assert not np.isnan(ground_of(load(path)).height_m(np.zeros(2)))
    with rasterio.open(path := raster(tmp_path / "c.tif"), "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(tmp_path / "other.tif"))
    with pytest.raises(InputError, match="names another file"):
        load(path)


@pytest.mark.parametrize(
    ("heights", "changes", "binds"),
    [
        ({"floor": "100 m AGL"}, {}, True),
        ({"floor": "130 m AGL"}, {}, False),
        ({"floor": "130 m AGL"}, {"airspace.ceiling": "150 m"}, True),
        ({"ceiling": "30 m AGL"}, {}, True),
        ({"ceiling": "10 m AGL"}, {}, False),
        ({"floor": "800 m AMSL"}, {}, True),
        ({"floor": "850 m AMSL"}, {}, False),
    ],
)
def test_over_terrain_a_zone_is_passed_only_if_it_is_clear_of_every_height(tmp_path, heights, changes, binds):
    zone = feature(shapely.box(7.302, 46.202, 7.303, 46.203), **heights)
    zones = saved(tmp_path / "zones.geojson", json.dumps({"type": "FeatureCollection", "features": [zone]}))
    scenario = load(raster(tmp_path / "a.tif"), {"airspace.no_fly_file": zones})
    assert bool(fedflight.load_scenario(scenario, changes).airspace.no_fly) == binds


def test_init_puts_home_on_known_ground(tmp_path, cli):
    path = raster(tmp_path / "a.tif", with_values(np.nan, np.s_[102:]), label=None)
    sites = saved(tmp_path / "sites.csv", "lat,lon\n46.2,7.3\n46.202,7.302\n")
    command = "init", "flying-server", "--sites", sites, "--terrain", path, "-o", tmp_path / "a.toml"
    status, _, errors = cli(*command)
    assert status == 2 and "--terrain-key crs=" in errors
    assert cli(*command, "--terrain-key", f"crs={UTM}")[0] == 0
    scenario = fedflight.load_scenario(tmp_path / "a.toml")
    home_m = scenario.mission.start.position_m
    assert np.hypot(*(scenario.devices.positions_m - home_m).T).min() == pytest.approx(40, abs=0.2)
    assert np.isfinite(ground_of(scenario).height_m(home_m))


def test_init_without_sites_makes_them_up_on_the_raster(tmp_path):
    scenario = fedflight.init("flying-server", tmp_path / "a.toml", terrain=raster(tmp_path / "a.tif", cell=3))
    assert len(scenario.devices) == 12 and scenario.terrain and scenario.uav.altitude_m < scenario.airspace.ceiling_m


@pytest.mark.parametrize(
    ("name", "lat", "lon", "refusal", "keys"),
    [
        ("big_butte_small.tif", 43.41, -113.018, None, {}),
        ("cook_10m.tif", 46.781, -117.085, None, {}),
        ("palouse_hires.tif", 46.7838, -117.0798, "off the raster", None),
        ("some_nodata.tif", 43.9, -113.6, None, {}),
        ("N43E007.hgt.zip", 43.75, 7.42, None, {}),
        ("geog.tif", 43.9, -113.74, "nodata = 0", {"nodata": 0}),
        ("reynolds_topo_50m.tif", 43.18, -116.77, 'crs = "EPSG:32611"', {"crs": "EPSG:32611"}),
        ("srtm_colorado.asc", 40.15, -105.5, 'crs = "EPSG:4326"', {"crs": "EPSG:4326"}),
    ],
)
def test_published_rasters(shared, name, lat, lon, refusal, keys):
    path, origin = shared / "data" / "terrain" / name, Origin(lat=lat, lon=lon)
    if refusal:
        with pytest.raises(InputError, match=refusal):
            load(path, origin=origin)
    scenario = load(path, {"mission.end": None} if keys is None else {}, origin=origin, **keys or {})
    if "crs" not in (keys or {}):
        assert misses_m(scenario, path).max() < 0.02
