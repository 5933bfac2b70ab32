"""One small list of sites, in every format that fedflight reads."""

import json
import zipfile

import numpy as np
import openpyxl
import pyogrio
import shapely

from fedflight._files.sites.reader import read_sites
from fedflight._files.sites.source import Source
from fedflight._flying_server.scenario import Device

# Id, latitude, longitude and power in dBm.
ROWS = [
    ("Müller 1", 46.783281, -117.081408, -8.0),
    ("pump", 46.781553, -117.084484, None),
    ("7", 46.779569, -117.087097, 3.5),
]
HEADER = ("id", "lat", "lon", "max_power (dBm)")
SITES = [
    {"id": name, "lat": lat, "lon": lon} | ({"max_power": f"{dbm} dBm"} if dbm else {}) for name, lat, lon, dbm in ROWS
]


def read(path, site_type=Device, **options):
    return read_sites(Source.from_document({"file": str(path), **options}), site_type)


def saved(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def csv_text(delimiter=",", decimal="."):
    rows = [[name, *(str(value or "").replace(".", decimal) for value in values)] for name, *values in ROWS]
    return "".join(delimiter.join(row) + "\n" for row in [HEADER, *rows])


def feature(shape, **properties):
    return {"type": "Feature", "properties": properties, "geometry": shape and shapely.geometry.mapping(shape)}


def write_geojson(path, features=None, **members):
    points = [feature(shapely.Point(lon, lat), id=name, **{HEADER[3]: dbm}) for name, lat, lon, dbm in ROWS]
    return saved(path, json.dumps({"type": "FeatureCollection", "features": features or points, **members}))


def kml_text(body):
    return f'<?xml version="1.0"?>\n<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>'


def placemarks():
    return "".join(
        f"<Placemark><name>{name}</name><LookAt><longitude>1</longitude><latitude>2</latitude></LookAt><ExtendedData>"
        f'<Data name="{HEADER[3]}"><value>{dbm or ""}</value></Data></ExtendedData>'
        f"<Point><coordinates>\n {lon}, {lat},0 </coordinates></Point></Placemark>"
        for name, lat, lon, dbm in ROWS
    )


def write_kml(path):
    line = "<Placemark><LineString><coordinates>1,2 3,4</coordinates></LineString></Placemark>"
    return saved(path, kml_text(f"{line}<Folder><name>Sensors</name>{placemarks()}</Folder>"))


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, f"export/{file.name}")
            archive.writestr(f"__MACOSX/export/._{file.name}", b"\0\5")
    return path


def write_workbook(path, sheets=("Sensors",)):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for title in sheets:
        sheet = book.create_sheet(title)
        for row in (["Survey, March"], [], HEADER, *([int(r[0]) if r[0].isdigit() else r[0], *r[1:]] for r in ROWS)):
            sheet.append(row)
    book.save(path)
    return path


def write_layer(path, shapes=None, crs="EPSG:4326", **options):
    """A GeoPackage or a shapefile."""
    fields = {}
    if shapes is None:
        shapes = [shapely.Point(lon, lat) for _, lat, lon, _ in ROWS]
        powers = [f"{dbm} dBm" if dbm else None for *_, dbm in ROWS]
        fields = {"id": np.array([row[0] for row in ROWS], dtype=object), "max_power": np.array(powers, dtype=object)}
    wkb, kind = shapely.to_wkb(shapes), shapes[0].geom_type
    pyogrio.raw.write(path, wkb, list(fields.values()), list(fields), geometry_type=kind, crs=crs, **options)
    return path
