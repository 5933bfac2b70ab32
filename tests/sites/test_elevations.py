import json

import pyogrio
import pytest
import shapely
from support.field_plans import fleet_plan, server_plan

import fedflight
from fedflight._core.places import Site
from fedflight._files.sites.reader import read_sites
from fedflight._files.sites.source import Source


def elevations_of(path, **options):
    sites = read_sites(Source(file=str(path), **options), Site)
    return [float(site["elevation"].split()[0]) if "elevation" in site else None for site in sites]


def table(folder, header, first, second):
    (path := folder / "sites.csv").write_text(
        f"name,lat,lon,{header}\nfoot,46.2,7.3,{first}\ntop,46.202,7.3,{second}\n"
    )
    return path


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("elevation (m)", (480, 690), [480, 690]),
        ("Elev_ft", (1000, 2000), [304.8, 609.6]),
        ("Elevation", ("1000 ft", "-20 m"), [304.8, -20]),
        ("altitude AMSL", (0, 90), [0, 90]),
        ("altitude", (480, 690), [480, 690]),
        ("elevation", (480, -9999), [480, None]),
        ("altitude", (2, 30), [None, None]),
        ("height", (480, 690), [480, 690]),
        ("height", (2, 30), [None, None]),
        ("elevation", (0, 0), [None, None]),
        ("elevation (deg)", (10, 45), [None, None]),
        ("height above ground", (10, 45), [None, None]),
        ("altitude AGL", (480, 690), [None, None]),
    ],
)
def test_a_column_is_read_only_if_it_is_certainly_the_ground(tmp_path, header, cells, expected):
    assert elevations_of(table(tmp_path, header, *cells)) == expected


def test_a_column_can_be_chosen_or_ignored(tmp_path):
    assert elevations_of(table(tmp_path, "z", 2, 30), columns={"elevation": "z"}) == [2, 30]
    assert elevations_of(table(tmp_path, "elevation", 2, 30), columns={"elevation": ""}) == [None, None]


def test_third_coordinates_are_read_unless_zero_or_measured_from_the_ground(tmp_path):
    points = [{"type": "Point", "coordinates": [7.3, 46.2, z]} for z in (480, 0)]
    (tmp_path / "s.geojson").write_text(json.dumps(points))
    assert elevations_of(tmp_path / "s.geojson") == [480, None]

    mark = (
        "<Placemark><Point><altitudeMode>{}</altitudeMode><coordinates>7.3,46.2,480</coordinates></Point></Placemark>"
    )
    (tmp_path / "s.kml").write_text(f"<kml>{''.join(map(mark.format, ('absolute', 'relativeToGround', '')))}</kml>")
    assert elevations_of(tmp_path / "s.kml") == [480, None, None]

    (tmp_path / "s.gpx").write_text('<gpx><wpt lat="46.2" lon="7.3"><ele>480.5</ele></wpt></gpx>')
    assert elevations_of(tmp_path / "s.gpx") == [480.5]

    in_feet = shapely.to_wkb([shapely.Point(6_000_000, 2_100_000, 1000)])
    pyogrio.raw.write(tmp_path / "s.gpkg", in_feet, [], [], geometry_type="Point Z", crs="EPSG:2227")
    assert elevations_of(tmp_path / "s.gpkg") == [304.8]


def test_init_warns_of_a_site_above_the_flight(tmp_path, caplog):
    fedflight.init("flying-server", tmp_path / "s.toml", table(tmp_path, "elevation (m)", 480, 690))
    assert '"top" lies 210 m above "foot", beside which home stands' in caplog.text
    assert "230 m is over airspace.ceiling" in caplog.text


def test_no_mission_is_written_that_the_heights_show_to_be_unsafe(tmp_path):
    heights = {"devices.sites.fourth.elevation": "511 m", "mission.start.elevation": "480 m"}
    with pytest.raises(fedflight.FedflightError, match=r'"fourth" lies 31 m above home.* uav.altitude = "51 m"'):
        fedflight.export(server_plan(heights), tmp_path / "m.plan")
    pads = {"uavs.sites": [{"x": 0, "y": 0, "elevation": "0 m"}, {"x": 0, "y": 50, "elevation": "300 m"}]}
    with pytest.raises(fedflight.FedflightError, match='"u2" lies 300 m above home'):
        fedflight.export(fleet_plan(pads), tmp_path / "m.plan")
    assert not list(tmp_path.iterdir())
    assert fedflight.export(server_plan(heights | {"uav.altitude": "51 m"}), tmp_path / "m.plan").files


def test_nor_one_that_they_show_to_pass_the_ceiling_or_to_end_in_a_hill(tmp_path):
    heights = {"devices.sites.fourth.elevation": "409 m", "mission.start.elevation": "480 m"}
    with pytest.raises(fedflight.FedflightError, match='121 m above "fourth"'):
        fedflight.export(server_plan(heights | {"airspace.ceiling": "120 m"}), tmp_path / "m.plan")
    with pytest.raises(fedflight.FedflightError, match="lies 60 m above home"):
        fedflight.export(
            server_plan(heights | {"mission.end": {"x": 0, "y": 9, "elevation": "540 m"}}), tmp_path / "m.plan"
        )
    exported = fedflight.export(server_plan(heights | {"airspace.ceiling": "121 m"}), tmp_path / "m.plan")
    assert json.loads(exported.files[0].read_text())["mission"]["plannedHomePosition"][2] == 480
    assert "known only at the sites" in exported.warnings[-1]
