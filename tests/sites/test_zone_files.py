import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod
from support import site_files as files
from support.site_files import feature, saved
from support.small_mission import small_scenario

import fedflight
from fedflight import InputError
from fedflight._core.geography import to_degrees, to_metres
from fedflight._core.places import Origin

ORIGIN = Origin(lat=46.2, lon=7.3)
# The mission flies due north for 1.1 km, at 50 m.
SITE = {
    "mission.start": ORIGIN.to_document(),
    "mission.end": None,
    "devices.sites": [{"lat": 46.201, "lon": 7.3}, {"lat": 46.21, "lon": 7.3}],
    "uav.altitude": "50 m",
}
YARD = shapely.box(7.299, 46.2045, 7.301, 46.2055)
CORNERS = list(YARD.exterior.coords)[:-1]
MAST = shapely.Point(7.3, 46.205)
FIELD = shapely.box(7.29, 46.19, 7.31, 46.215)
AGL = {"lowerReference": "AGL", "upperReference": "AGL", "uom": "m"}


def drawn(shape_m):
    return shapely.transform(shape_m, lambda points_m: to_degrees(points_m, ORIGIN)[:, ::-1])


def in_metres(shape):
    return shapely.transform(shape, lambda points: to_metres(points[:, ::-1], ORIGIN))


def closed(airspace):
    return shapely.union_all([shapely.Polygon(zone.corners_m) for zone in airspace.zones])


def layered(shape, name, lower, upper, **layer):
    zone = feature(shape, name=name)
    zone["geometry"]["layer"] = AGL | {"lower": lower, "upper": upper} | layer
    return zone


def collection(*features):
    return json.dumps({"type": "FeatureCollection", "features": features})


def ed269(projection, **volume):
    heights = {"uomDimensions": "M", "lowerLimit": 0, "lowerVerticalReference": "AGL", "upperLimit": 120}
    geometry = [heights | volume | {"horizontalProjection": projection}]
    return json.dumps({"UASZoneList": [{"identifier": "Z1", "restriction": "PROHIBITED", "geometry": geometry}]})


def ground_station_plan(polygons=(), circles=()):
    polygons = [
        {"inclusion": keeps_in, "polygon": [c[::-1] for c in p.exterior.coords[:-1]]} for p, keeps_in in polygons
    ]
    circles = [{"inclusion": keeps_in, "circle": {"center": [46.205, 7.3], "radius": r}} for r, keeps_in in circles]
    return json.dumps({"fileType": "Plan", "geoFence": {"polygons": polygons, "circles": circles}})


def waypoints(*items):
    lines = (
        f"{n}\t0\t0\t{command}\t{size}\t0\t0\t0\t{lat}\t{lon}\t0\t0"
        for n, (command, size, lon, lat) in enumerate(items)
    )
    return "QGC WPL 110\n" + "\n".join(lines)


def kml(geometry, name="yard"):
    return f"<Placemark><name>{name}</name>{geometry}</Placemark>"


RING = f"<LinearRing><coordinates>{' '.join(f'{x},{y}' for x, y in YARD.exterior.coords)}</coordinates></LinearRing>"
LAT_LON = "".join(f"{lat} {lon}\n" for lon, lat in YARD.exterior.coords)


@pytest.fixture
def load(tmp_path):
    def load(content, name="zones.geojson", key="no_fly_file", changes=None, **options):
        path = saved(tmp_path / name, content if isinstance(content, str) else collection(*content))
        return small_scenario(SITE | {f"airspace.{key}": {"file": path, **options}} | (changes or {}))

    return load


YARDS = {
    "ed269.json": ed269(shapely.geometry.mapping(YARD)),
    "a.plan": ground_station_plan([(YARD, False)]),
    "fence.txt": waypoints((5000, 0, 7.3, 46.2), *((5002, 4, *corner) for corner in CORNERS)),
    "a.poly": f"#saved by Mission Planner 1.3\n{LAT_LON}",
    "air.txt": "* a comment\nAC P\nAN yard\nAL GND\nAH 1000ft AGL\nDP 46:12:16.2 N 007:17:56.4 E\n"
    "DP 46:12:16.2 N 007:18:03.6 E\nDP 46:12.33N 007:18.06E\nDP 46:12:19.8 N 007:17:56.4 E\n",
    "wkt.csv": f'name,lat,lon,outline\nyard,46.205,7.3,"{YARD.wkt}"',
    "bare.wkt": YARD.wkt,
    "ring.kml": files.kml_text(kml(f"<MultiGeometry>{RING}</MultiGeometry>")),
    "line.geojson": collection(feature(shapely.LineString(YARD.exterior))),
    "track.gpx": "<gpx><trk><trkseg>"
    + "".join(f'<trkpt lat="{lat}" lon="{lon}"/>' for lon, lat in YARD.exterior.coords)
    + "</trkseg></trk></gpx>",
}


@pytest.mark.parametrize("name", YARDS)
def test_every_format_gives_the_same_polygon(load, name):
    airspace = load(YARDS[name], name).airspace
    assert len(airspace.no_fly) == 1 and airspace.extent is None
    assert closed(airspace).hausdorff_distance(in_metres(YARD)) < 0.01


MASTS = {
    "ed318.json": collection(
        {"geometry": {"type": "Point", "coordinates": [7.3, 46.205], "extent": {"subType": "Circle", "radius": 100}}}
    ),
    "ed269.json": ed269({"type": "Circle", "center": [7.3, 46.205], "radius": 100}, uomDimensions="FT"),
    "named.geojson": collection(feature(MAST, radiusMeters=100)),
    "km.geojson": collection(feature(MAST, radius=0.1, radius_unit="km")),
    "diameter.geojson": collection(feature(MAST, diameter="200m")),
    "leaflet.geojson": collection(feature(MAST, subType="Circle", radius=100)),
    "a.plan": ground_station_plan(circles=[(100, False)]),
    "a.waypoints": waypoints((5004, 100, 7.3, 46.205)),
    "a.air": f"AC R\nAN mast\nV X=46:12:18 N 007:18:00 E\nDC {100 / 1852}",
    "a.csv": "name,lat,lon,radius (m)\nmast,46.205,7.3,100",
    "b.csv": "name;X;Y;Radius [km]\nmast;7,3;46,205;0,1",
}


@pytest.mark.parametrize("name", MASTS)
def test_every_format_gives_the_same_circle_and_it_stays_one(load, name):
    (zone,) = load(MASTS[name], name).airspace.no_fly
    assert [zone.centre.x, zone.centre.y, zone.radius_m] == pytest.approx([0, 555.78, 100], abs=0.01)


def test_an_openair_arc_turns_the_way_that_it_says(load):
    start = "AC R\nAN arc\nV X=46:12:18 N 007:18:00 E\nDP 46:12:18 N 007:18:00 E\n"
    lon, lat, _ = Geod(ellps="WGS84").fwd([7.3] * 2, [46.205] * 2, [0, 90], [185.2] * 2)
    by_points = f"DB {lat[0]} N {lon[0]} E, {lat[1]} N {lon[1]} E"
    for arc, share in (("DA 0.1,0,90", 0.25), ("V D=-\nDA 0.1,0,90", 0.75), (by_points, 0.25)):
        assert closed(load(start + arc, "a.txt").airspace).area == pytest.approx(share * np.pi * 185.2**2, rel=1e-3)


def test_names_are_texts_and_repeats_are_numbered(load):
    names = [{"text": "Weiher", "lang": "de"}, {"text": "pond", "lang": "en-GB"}]
    assert load([feature(YARD, name=names)]).airspace.no_fly[0].id == "pond"
    zones = load([feature(YARD, id="Z7"), feature(YARD, id="Z7"), feature(YARD, id="x" * 300)]).airspace.no_fly
    assert [zone.id[:6] for zone in zones] == ["Z7", "Z7 (2)", "xxxxxx"]


def test_several_files_follow_the_inline_zones(tmp_path):
    paths = [saved(tmp_path / "a.plan", YARDS["a.plan"]), {"file": saved(tmp_path / "a.csv", MASTS["a.csv"])}]
    inline = [{"centre": {"lat": 46.2, "lon": 7.31}, "radius": "9 m"}]
    airspace = small_scenario(SITE | {"airspace": {"no_fly": inline, "no_fly_file": paths}}).airspace
    assert [zone.id for zone in airspace.no_fly] == ["zone 1", "zone 2", "mast"]


@pytest.mark.parametrize("keys", [["no_fly_file"], ["fence_file"], ["no_fly_file", "fence_file"]])
def test_a_ground_stations_file_gives_its_fence_and_its_zones_under_either_key(tmp_path, keys):
    path = saved(tmp_path / "a.plan", ground_station_plan([(FIELD, True), (YARD, False)], [(900, True)]))
    airspace = small_scenario(SITE | {f"airspace.{key}": path for key in keys}).airspace
    both = in_metres(FIELD) & in_metres(MAST).buffer(900, 200)
    fence = shapely.Polygon(airspace.boundary.corners_m)
    assert len(airspace.no_fly) == 1 and both.buffer(0.02).covers(fence) and fence.area > 0.99 * both.area


@pytest.mark.parametrize("keys", [["fence_file"], ["no_fly_file", "fence_file"]])
def test_a_circle_that_is_the_only_fence_stays_a_circle(tmp_path, keys):
    path = saved(tmp_path / "a.plan", ground_station_plan([(YARD, False)], [(900, True)]))
    airspace = small_scenario(SITE | {f"airspace.{key}": path for key in keys}).airspace
    assert airspace.fence.radius_m == 900 and len(airspace.no_fly) == 1
    assert in_metres(MAST).distance(shapely.Point(airspace.fence.centre.position_m)) < 0.01


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.fen", f"#saved by APM Planner 1.3\n46.2 7.3\n{LAT_LON}"),
        ("a.csv", "lat,lon\n" + LAT_LON.replace(" ", ",")),
        ("a.waypoints", waypoints(*((5001, 4, *corner) for corner in CORNERS))),
    ],
)
def test_fences_as_lists_of_corners(load, name, text):
    fence = shapely.Polygon(load(text, name, "fence_file").airspace.boundary.corners_m)
    assert fence.hausdorff_distance(in_metres(YARD)) < 0.01


def test_a_fences_holes_become_zones(load):
    airspace = load([feature(FIELD - YARD)], key="fence_file").airspace
    assert (len(airspace.fence), [zone.id for zone in airspace.zones]) == (4, ["hole 1 in the fence"])


def test_a_line_and_a_mast_are_obstacles(load, caplog):
    line = drawn(shapely.LineString([(-100, 500), (100, 500)]))
    assert closed(load([feature(line, name="wire")]).airspace).bounds == pytest.approx((-105, 495, 105, 505))
    assert '"wire" is taken as 10 m wide' in caplog.text
    for wide in (load([feature(line, width="40 m")]), load([feature(line)], width="40 m")):
        assert closed(wide.airspace).bounds == pytest.approx((-120, 480, 120, 520))
    assert load([feature(MAST)], radius="30 m").airspace.no_fly[0].radius_m == 30
    assert load([feature(MAST, r=30)], columns={"radius": "r"}, unit="ft").airspace.no_fly[0].radius_m == 30 * 0.3048


def test_what_is_left_out_is_named(load, caplog):
    features = [
        feature(YARD, name="yard"),
        feature(MAST, name="Yard"),
        feature(FIELD, name="free", type="NO_RESTRICTION"),
    ]
    airspace = load([*features, feature(FIELD, name="permitted")], skip=["permitted"]).airspace
    assert [zone.id for zone in airspace.no_fly] == ["yard"]
    (line,) = caplog.messages
    assert "read 1 zone about 46.2050 N, 7.3000 E, 154 m across" in line
    assert all(f'"{name}"' in line for name in ("Yard", "free", "permitted"))


LINK = "<NetworkLink><name>airport</name><Link><href>more.kml</href></Link></NetworkLink>"
BOW_TIE = shapely.Polygon([CORNERS[0], CORNERS[2], CORNERS[1], CORNERS[3]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.geojson",
            [feature(YARD), feature(MAST, name="mast", r=500)],
            r'feature 2 \("mast"\) is a point with no radius',
        ),
        ("a.geojson", [feature(MAST, radius=5)], "has no unit"),
        ("a.geojson", [feature(MAST, radius="5 chains")], "is not a length"),
        ("a.geojson", [feature(YARD), feature(None)], "feature 2 .* has no geometry"),
        ("a.geojson", [feature(BOW_TIE)], "crosses itself"),
        ("a.geojson", [{"geometry": {**feature(MAST)["geometry"], "extent": {"subType": "Sector"}}}], "not valid"),
        ("a.geojson", [feature(shapely.box(46.2, 7.3, 46.3, 7.4))], "lat and lon swapped"),
        ("a.geojson", [feature(YARD), feature(shapely.box(46.2, 7.3, 46.3, 7.4))], "feature 2 lies at .* swapped"),
        ("a.json", '{"UASZoneList": [{"geometry": [{}]}]}', "not valid ED-269"),
        ("a.json", '{"geometryType": "esriGeometryPolygon", "features": []}', "Esri JSON"),
        ("a.json", '{"exceededTransferLimit": true, "features": []}', "cut this file short"),
        ("a.gml", "<gml/>", "GML cannot be read"),
        ("a.kml", files.kml_text(kml(RING) + LINK), '"airport" leads to more places in "more.kml"'),
        ("a.kml", files.kml_text(kml(RING) + "<GroundOverlay><name>chart</name></GroundOverlay>"), "only a picture"),
        ("a.plan", ground_station_plan(), "no geoFence"),
        ("a.txt", waypoints((16, 0, 7.3, 46.2), (16, 0, 7.3, 46.21)), "line 3 has command 16"),
        ("a.txt", waypoints(*((5002, 5, *corner) for corner in CORNERS)), "4 of its 5 corners"),
        ("a.txt", "AC R\nAN a\nDY 46:12:18 N 007:18:00 E", 'line 3: the OpenAir record "DY'),
        ("a.csv", "lat,lon,radius (m)\n46.205,7.3,100\n46.206,7.3,", "row 3 .* no radius"),
        ("a.csv", "x,y,radius (m)\n2600000,1200000,100", "name its system"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_feature_that_is_not_understood_stops_the_plan(load, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load(content, name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([feature(YARD), feature(FIELD)], "2 polygons, and a fence is one"),
        ([feature(MAST)], "no polygons"),
        (ground_station_plan([(YARD, False)]), "no fence"),
    ],
)
def test_what_cannot_be_a_fence_is_refused(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content, "a.json", "fence_file")


def test_a_zone_that_is_still_in_a_geopackages_journal_is_read(tmp_path):
    path = files.write_layer(tmp_path / "a.gpkg", [YARD], layer="zones", layer_options={"SPATIAL_INDEX": "NO"})
    with closing(sqlite3.connect(path)) as editor:
        editor.executescript("PRAGMA journal_mode = WAL; INSERT INTO zones (geom) SELECT geom FROM zones;")
        assert len(small_scenario(SITE | {"airspace.no_fly_file": path}).airspace.no_fly) == 2


def test_far_zones_are_left_out_before_any_limit_or_check(load, caplog):
    far = [
        shapely.Point(7.8, 46.6).buffer(0.05, 600),
        shapely.box(7.3, 52.2, 7.4, 52.3),
        shapely.affinity.translate(BOW_TIE, 0.05),
        shapely.Point(7.6, 46.2),
        shapely.box(-180, -60, -160, -30),
    ]
    airspace = load([feature(YARD, name="yard"), *map(feature, far)]).airspace
    assert [zone.id for zone in airspace.no_fly] == ["yard"]
    assert "read 6 zones, and kept the 1 within 2 km" in caplog.text and "left out 5 farther away" in caplog.text


def test_no_change_or_stored_plan_can_reach_a_zone_that_was_left_out(load, tmp_path):
    scenario = load([feature(YARD), feature(drawn(shapely.box(-500, 15_000, 500, 16_000)))])
    result = fedflight.plan(scenario, gap=0.5)
    assert result.feasible and len(scenario.airspace.no_fly) == 1
    result.save(tmp_path / "plan.json")
    stored = fedflight.load_plan(tmp_path / "plan.json")
    assert stored.scenario == scenario and stored.lower_bound == result.lower_bound
    assert fedflight.load_scenario(scenario, {"mission.end": {"x": 0, "y": 9000}}).mission.end.y == 9000
    with pytest.raises(InputError, match=r"outside airspace\.extent"):
        fedflight.load_scenario(stored.scenario, {"mission.end": {"x": 0, "y": 17_000}})
    strays = stored.scenario.airspace.trespass_m(
        np.array([[900.0, 0], [900, 0]]), np.array([[900.0, 900], [0, 15_500]])
    )
    assert [(stray_m > 0).tolist() for stray_m in strays.values()] == [[False, True]]


def test_a_site_with_no_zone_near_it_plans_as_in_open_sky(load):
    scenario = load([feature(drawn(shapely.box(0, 30_000, 500, 31_000)))])
    plans = [fedflight.plan(each) for each in (scenario, small_scenario(SITE))]
    assert not scenario.airspace.no_fly and plans[0].objective == pytest.approx(plans[1].objective, rel=1e-3)


def test_the_zones_on_a_long_way_round_are_kept(load):
    wall, beyond = shapely.box(-50_000, 540, 3000, 560), shapely.Point(3300, 550).buffer(400, 70)
    airspace = load([feature(drawn(wall).segmentize(0.01)), feature(drawn(beyond))]).airspace
    assert closed(airspace).covers(beyond.buffer(-0.01))
    assert shapely.Polygon([corner.position_m for corner in airspace.extent]).contains(beyond)


@settings(max_examples=12, deadline=None)
@given(st.integers(0, 2**32))
def test_within_the_extent_all_that_a_file_closes_is_closed(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    zones = []
    for centre_m in random.normal(0, random.choice([1500, 6000]), (30, 2)):
        angles = np.sort(random.uniform(0, 2 * np.pi, 150))
        radii_m = random.uniform(30, 900) * (1 + 0.2 * np.sin(5 * angles)) + random.normal(0, 0.2, 150)
        zones.append(shapely.Polygon(centre_m + radii_m[:, None] * np.c_[np.cos(angles), np.sin(angles)]))
    path = saved(tmp_path_factory.mktemp("zones") / "a.geojson", collection(*(feature(drawn(zone)) for zone in zones)))
    airspace = small_scenario(SITE | {"airspace.no_fly_file": path}).airspace
    missed = shapely.union_all(zones) - closed(airspace).buffer(1e-3)
    extent = shapely.Polygon([corner.position_m for corner in airspace.extent]) if airspace.extent else missed
    assert (missed & extent).area < 1e-6


def test_dense_outlines_are_simplified_on_their_safe_side(load, caplog):
    disc = shapely.Point(0, 500).buffer(900, 600)
    zone = closed(load([feature(drawn(disc))]).airspace)
    fence = shapely.Polygon(load([feature(drawn(disc))], key="fence_file").airspace.boundary.corners_m)
    assert disc.buffer(1).covers(zone) and zone.covers(disc) and disc.covers(fence) and fence.covers(disc.buffer(-1))
    assert "simplified zones outwards" in caplog.text and "simplified the fence inwards" in caplog.text


def test_a_long_edge_follows_its_parallel(load):
    zone = closed(load([feature(shapely.box(6.8, 46.205, 7.8, 46.5))]).airspace)
    assert zone.distance(shapely.Point(0, 0)) == pytest.approx(555.78, abs=0.3)


def test_a_hole_is_filled_unless_the_mission_is_in_it(load):
    pond = shapely.box(7.2995, 46.2048, 7.3005, 46.2052)
    assert closed(load([feature(YARD - pond)]).airspace).hausdorff_distance(in_metres(YARD)) < 0.01
    for around in (FIELD.buffer(0.005, join_style="mitre"), shapely.box(-180, -90, 180, 90)):
        zones = closed(load([feature(around - FIELD)]).airspace)
        assert zones.covers(in_metres(FIELD).buffer(2).exterior) and zones.disjoint(in_metres(FIELD).buffer(-1))


@pytest.mark.parametrize(
    ("zone", "options", "binds"),
    [
        (layered(YARD, "z", 1000, 3000), {}, False),
        (layered(YARD, "z", 100, 400, uom="ft"), {}, True),
        (layered(YARD, "z", 52, 120), {}, True),
        (layered(YARD, "z", 0, 30), {}, False),
        (layered(FIELD, "z", 0, 30), {}, True),
        (layered(YARD, "z", 0, 0), {}, True),
        (layered(YARD, "z", 0, 30, upperReference="AMSL"), {}, True),
        (layered(YARD, "z", 1000, 3000, lowerReference="AMSL"), {}, True),
        (layered(YARD, "z", 1000, 3000, lowerReference="AMSL"), {"ground": "480 m"}, False),
        (layered(YARD, "z", 1000, 3000, lowerReference="AMSL"), {"ground": "980 m"}, True),
        (feature(YARD, floor="FL95"), {"ground": "480 m"}, False),
        (feature(YARD, floor="500 ft AGL"), {}, False),
        (feature(YARD, floor=500), {}, True),
        (feature(YARD, **{"ceiling (m AGL)": 20}), {}, False),
        (feature(YARD, ceiling="1.000 m AGL"), {}, True),
    ],
)
def test_floors_and_ceilings_count_only_where_they_are_certain(load, zone, options, binds):
    assert len(load([zone], **options).airspace.no_fly) == binds


def test_a_floor_that_is_not_heeded_is_named(load, caplog):
    load([layered(YARD, "airway", 1000, 3000, lowerReference="AMSL")])
    assert '"airway" counts from the ground up, as its floor (1000 m AMSL) is uncertain' in caplog.text


@pytest.mark.parametrize(
    ("change", "binding"),
    [
        ({"uav.altitude": "60 m"}, []),
        ({"uav.altitude": "110 m"}, ["high"]),
        ({"uav.altitude": "25 m"}, ["low"]),
        ({"mission.end": {"lat": 46.205, "lon": 7.3}}, ["low"]),
    ],
)
def test_a_change_to_a_stored_scenario_meets_the_zones_at_other_heights(load, change, binding):
    scenario = load([layered(YARD, "low", 0, 30), layered(YARD, "high", 100, 200)])
    assert [zone.id for zone in fedflight.load_scenario(scenario, change).airspace.no_fly] == binding


def test_a_site_on_the_180th_meridian(load):
    site = {"mission.start": {"lat": -17.0, "lon": 179.999}, "devices.sites": [{"lat": -17.0, "lon": -179.99}]}
    across = shapely.Polygon([(179.9995, -17.001), (-179.9995, -17.001), (-179.9995, -16.999), (179.9995, -16.999)])
    assert closed(load([feature(across)], changes=site).airspace).area == pytest.approx(106.5 * 221.3, rel=0.01)


def test_zones_in_metres_need_a_site_in_metres(tmp_path, load):
    path = saved(tmp_path / "a.csv", "x,y,radius (m)\n100,200,30\n90000,0,30")
    assert [zone.centre.y for zone in small_scenario({"airspace.no_fly_file": path}).airspace.no_fly] == [200]
    with pytest.raises(InputError, match="the scenario's are in metres"):
        small_scenario({"airspace.no_fly_file": saved(tmp_path / "b.csv", MASTS["a.csv"])})
