import logging
import re
import shlex

import pytest
import shapely
from pyproj import Transformer
from support import site_files as files
from support.site_files import read, saved

from fedflight import InputError

SANTIAGO = {"lat": -33.405, "lon": -70.6025}


def sites(tmp_path, text, **options):
    return read(saved(tmp_path / "a.csv", text), **options)


def places(found):
    return [pytest.approx({key: value for key, value in site.items() if key != "id"}, abs=1e-5) for site in found]


def remedy(tmp_path, text, number=0, **options):
    """The columns that the refusal's remedy names, as `init` would pass them."""
    with pytest.raises(InputError) as refusal:
        sites(tmp_path, text, **options)
    flags = re.findall(r"\(for init, (--column .*?\")\)", str(refusal.value))[number]
    return dict(flag.split("=", 1) for flag in shlex.split(flags)[1::2])


def on_grid(crs, lon, lat):
    return Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(lon, lat)


@pytest.mark.parametrize(
    "text",
    [
        "LATITUDE,N/S,LONGITUDE,E/W\n33.405,S,70.6025,W",
        "lat,lon,lat_hem,lon_hem\n33.405,70.6025,South,west",
        "GPSLatitudeRef,GPSLatitude,GPSLongitudeRef,GPSLongitude\nS,33.405,W,70.6025",
        "lat,lon,hemisphere\n33.405,70.6025,SW",
        "lat,,lon,\n33.405,S,-70.6025,W",
        "lat,lon,aspect\n-33.405,-70.6025,W",
        "Latitude (deg S),Longitude (deg W)\n33.405,70.6025",
        "Latitude South,West longitude\n33.405,70.6025",
        "lat_S,lon_W\n33.405,70.6025",
        "Lat °S,Long [degrees west]\n33.405,70.6025",
        "Latitude (N/S),Longitude (west is negative)\n-33.405,-70.6025",
        "lat_deg,lat_min,lon_deg,lon_min\n-33,24.3,-70,36.15",
        "lat_d,lat_m,lat_s,lat_ns,lon_d,lon_m,lon_s,lon_ew\n33,24,18,S,70,36,9,W",
        "LatDeg,LatMin,LatSec,LonDeg,LonMin,LonSec\n-33,24,18,-70,36,9",
        "lat,min,sec,lon,min,sec\n-33,24,18,-70,36,9",
        "Latitude,,,,Longitude,,,\n33,24,18,S,70,36,9,W",
        "Latitude,,,Longitude,,\ndeg,min,sec,deg,min,sec\n-33,24,18,-70,36,9",
        "Latitude (S);;Longitude (W);\n°;';°;'\n33;24,3;70;36,15",
        "lat,lat_min,lat_max,lon\n-33.405,33,34,-70.6025",
        "lat,lon\n33º24´18´´S,70º36´09´´W",  # noqa: RUF001
        "lat,lon\n33d24m18sS,70d36m9sW",
        "lat,lon\n-33d24m18s,-70d 36m 9s",
        "lat,lon\n33 deg 24' 18'' South,70-36-09W",
        "lat,lon\n-33\N{FULLWIDTH FULL STOP}\N{FULLWIDTH DIGIT FOUR}05,-70.6025",
        "lat,lon\n332418S,0703609W",
        "lat,lon\n3324.300S,07036.150W",
        'name,Location\na,"(-33.405, -70.6025)"',
        "name;lon/lat\na;-70,6025 -33,405",
        'name,coordinates\na,"70.6025W, 33.405S"',
        "name\tGPS\na\t33°24'18\"S 70°36'09\"W",
        "name,shape\na,SRID=4326;POINT (-70.6025 -33.405)",
        "X (lon),Y (lat)\n-70.6025,-33.405",
    ],
)
def test_degrees_however_they_are_spread_and_spelt(tmp_path, text):
    assert places(sites(tmp_path, text)) == [SANTIAGO]


def test_the_sign_of_zero_degrees_is_kept(tmp_path):
    assert sites(tmp_path, "lat_deg,lat_min,lon_deg,lon_min\n51,30,-0,7.5") == [{"lat": 51.5, "lon": -0.125}]


def test_chosen_columns_keep_their_minutes_and_hemisphere(tmp_path):
    text = "a deg,a min,b west,b min\n-33,24.3,70,36.15"
    assert places(sites(tmp_path, text, columns={"lat": "a deg", "lon": "b west"})) == [SANTIAGO]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("lat,lon,side\n-33.405,70.6025,W", 0),
        ("lat,a,lon,b\n-33,24.3,-70,36.15", 0),
        ('name,coordinates\na,"-33.405, -70.6025"', 0),
        ('name,coordinates\na,"[-70.6025, -33.405]"', 1),
        ("X,Y\n-33.405,-70.6025", 0),
    ],
)
def test_a_table_with_two_readings_is_refused_with_a_remedy_that_reads_rightly(tmp_path, text, number):
    assert places(sites(tmp_path, text, columns=remedy(tmp_path, text, number))) == [SANTIAGO]


def test_degrees_under_x_and_y_are_not_taken_for_metres(tmp_path):
    text = "X,Y\n-70.6025,-33.405"
    with pytest.raises(InputError, match=r"degrees or metres.*--crs EPSG:4326.*--crs local"):
        sites(tmp_path, text)
    assert sites(tmp_path, text, crs="EPSG:4326") == [SANTIAGO]
    assert sites(tmp_path, text, crs="local") == [{"x": -70.6025, "y": -33.405}]
    assert len(sites(tmp_path, "x,y\n0.5,0\n80.25,45.5")) == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("lat,NS,lon\n-33.4,N,7.1", {}, "contradicts N"),
        ("lat,NS,lon\n33.4,S,7.1\n33.5,,7.2", {}, "row 3: .* names no hemisphere"),
        ("lat,lon (W)\n1.5,7.1\n1.6,-7.2", {}, "with and without a minus sign"),
        ("lat_deg,lat_min,lon_deg,lon_min\n33,75,7,1", {}, 'with "75" is not in degrees'),
        ("lat (DMS),lon (DMS)\n33.2418,70.3609", {}, "promises minutes"),
        ("x (m),y (m)\n2000000,600000", {"crs": "EPSG:2285"}, "is in m, and EPSG:2285 is not"),
        ("x,y\n493.893,5180.7199", {"crs": "EPSG:32611"}, "too small for EPSG:32611"),
        ("x,y\n7.3,46.2", {"crs": "EPSG:3857"}, "too small for EPSG:3857"),
        ("zone,x,y\n11T,730000,5180000\n12T,270000,5180000", {"crs": "EPSG:32611"}, 'row 3: zone = "12T" is not 11'),
        ("epsg,x,y\n32611,730000,5180000\n32612,270000,5180000", {}, "is not 32611"),
        ("x,y\n600000,200000", {"crs": "EPSG:2056"}, "outside the area"),
        ("lat,lon\n46.78,100.5", {"crs": "EPSG:4269"}, "outside the area of NAD83"),
        ("x,y\n1,2", {"crs": "EPSG:5783"}, "no map of the Earth"),
        ('id,x,y,channels\na,"1,250",300,"1,6"', {}, "could mean 1250 or 1.25"),
    ],
)
def test_what_cannot_be_placed_is_refused(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        sites(tmp_path, text, **options)


def test_units_beside_a_crs_are_heeded(tmp_path):
    x, y = on_grid("EPSG:32611", -117.08, 46.78)
    in_km = sites(tmp_path, f"Easting (km),Northing (km)\n{x / 1e3},{y / 1e3}", crs="EPSG:32611")
    x, y = on_grid("EPSG:2285", -117.08, 47.78)
    in_feet = sites(tmp_path, f"x (ft),y (ft)\n{x},{y}", crs="EPSG:2285")
    assert places(in_km + in_feet) == [{"lat": 46.78, "lon": -117.08}, {"lat": 47.78, "lon": -117.08}]


def test_a_grid_whose_x_is_north(tmp_path, caplog):
    east, north = on_grid("EPSG:3006", 17.63, 59.81)
    for row in (f"{north},{east}", f"{east},{north}"):
        assert places(sites(tmp_path, f"X,Y\n{row}", crs="EPSG:3006")) == [{"lat": 59.81, "lon": 17.63}]
    assert caplog.text.count('"X" is read as the northing') == 1
    for crs, lon, lat, number in (("EPSG:2180", 21.0, 52.2, 1), ("EPSG:32611", -117.08, 46.78, 0)):
        text = "X,Y\n{1},{0}".format(*on_grid(crs, lon, lat))
        chosen = remedy(tmp_path, text, number, crs=crs)
        assert places(sites(tmp_path, text, crs=crs, columns=chosen)) == [{"lat": lat, "lon": lon}]


@pytest.mark.parametrize(
    "name",
    ["urn:ogc:def:crs,crs:EPSG::4258,crs:EPSG::5783", "EPSG:4258+5783", "urn:ogc:def:crs:EPSG:6.6:4258", "EPSG:9518"],
)
def test_a_compound_crs_keeps_its_axes(tmp_path, name):
    crs = {"type": "name", "properties": {"name": name}}
    path = files.write_geojson(tmp_path / "a.geojson", [files.feature(shapely.Point(7.048, 46.95))], crs=crs)
    assert places(read(path)) == [{"lat": 46.95, "lon": 7.048}]


def test_one_line_says_what_was_read(tmp_path, caplog):
    caplog.set_level(logging.INFO, "fedflight")
    assert sites(tmp_path, "Sensor,Lat,lon\n17,46.2,-7.3\n4,46.21,-7.3")[0]["id"] == "17"
    sites(tmp_path, "tag,x,y\nq,0,0\nr,300,400")
    read(files.write_kml(tmp_path / "a.kml"))
    assert caplog.messages[:2] == [
        'a.csv: read 2 sites about 46.2050 N, 7.3000 W, 1.11 km across (id from "Sensor", lat from "Lat", lon).',
        "a.csv: read 2 sites in plain metres, 500 m across (x, y), and made up 2 ids; "
        'to take the ids from "tag", set columns = { id = "tag" } (for init, --column id="tag").',
    ]
    assert caplog.messages[2].endswith("passed over 1 line.")


def test_the_command_line_says_it_once(cli, tmp_path):
    path = saved(tmp_path / "a.csv", files.csv_text())
    _, _, error = cli("init", "flying-server", "--sites", path, "-o", tmp_path / "s.toml")
    assert error.count("a.csv: read 3 sites") == 1 and "Warning: a.csv" not in error
