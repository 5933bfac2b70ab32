"""GIS files as features: shapes with text attributes, in named layers.

No link is ever followed. GDAL picks its driver by a file's name and content, and some drivers open other files or
URLs. So GeoJSON, KML and GPX are read as plain JSON and XML, and GDAL sees only a private copy of a GeoPackage or a
shapefile, under a plain name, after the first bytes have shown the format.
"""

import json
import re
import sqlite3
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.errors import ShapelyError

from fedflight._core.errors import InputError
from fedflight._core.limits import MAX_SITE_FILE_BYTES, MAX_SITES
from fedflight._core.storage import require_file
from fedflight._core.tables import TextTable
from fedflight._files.sites.coordinates import DEGREES_OR_METRES, LOCAL, WGS84, crs_code
from fedflight._files.sites.source import Source, as_text, several_parts, unknown_part, unzip

ShapeTest = Callable[[shapely.Geometry], bool]
_GPX_LAYERS = {"waypoints": "{*}wpt", "routes": "{*}rte/{*}rtept", "tracks": "{*}trk/{*}trkseg/{*}trkpt"}
_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_SHAPEFILE_START = (9994).to_bytes(4, "big")
_SQLITE_START = b"SQLite format 3\0"


@dataclass(frozen=True, eq=False)
class Feature:
    """`number` counts from one in the file's order. `shape` is None where the file has no geometry."""

    number: int
    shape: shapely.Geometry | None
    attributes: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Layer:
    """`crs` is None where the file states none."""

    name: str
    features: Sequence[Feature]
    crs: str | None


def attribute_table(features: Sequence[Feature]) -> TextTable:
    header = list(dict.fromkeys(name for feature in features for name in feature.attributes))
    rows = [[feature.attributes.get(name, "").strip() for name in header] for feature in features]
    return TextTable(header, rows, [feature.number for feature in features], row_word="feature")


def read_shapes(source: Source, text: str, is_wanted: ShapeTest, noun: str) -> tuple[list[Feature], str]:
    """A feature for each wanted shape, with those that have several split up, and their coordinate system.

    `text` is the file's content, for the formats that are text.
    """
    layers = _layers(source, text)
    found = [(layer, shapes) for layer in layers if (shapes := _wanted(layer, is_wanted))]
    if not found:
        kinds = {part.geom_type for layer in layers for feature in layer.features for part in _parts(feature.shape)}
        holds = f"only shapes of the kind {', '.join(sorted(kinds))}" if kinds else "no shapes"
        raise InputError(f"there are no {noun} here: the file has {holds}. Add them, or name another file.")
    if len(found) > 1:
        raise several_parts("layer", [layer.name for layer, _ in found])
    layer, shapes = found[0]
    if max(len(shapes), len(layer.features)) > MAX_SITES:
        raise InputError(f"there are more than {MAX_SITES} shapes, which is the limit. Split the file.")
    if empty := [feature for feature in layer.features if feature.shape is None]:
        raise InputError(f"feature {empty[0].number} has no geometry. Give it a place, or delete it.")
    return shapes, crs_code(source.crs) if source.crs else layer.crs or _unstated_crs(shapes)


def _layers(source: Source, text: str) -> list[Layer]:
    if source.suffix == ".kml":
        return [parse_kml(text, source.part)]
    if source.suffix == ".kmz":
        return [read_kmz(source.path, source.part)]
    if source.suffix == ".gpx":
        return [parse_gpx(text, source.part)]
    readers = {".gpkg": read_geopackage, ".shp": read_shapefile, ".zip": read_zipped_shapefiles}
    layers = readers[source.suffix](source.path) if source.suffix in readers else [parse_geojson(text)]
    named = [layer for layer in layers if source.part is None or layer.name.casefold() == source.part.casefold()]
    if source.part and not named:
        raise unknown_part("layer", source.part, [layer.name for layer in layers if layer.name])
    return named


def _wanted(layer: Layer, is_wanted: ShapeTest) -> list[Feature]:
    features = layer.features[: MAX_SITES + 1]
    return [replace(feature, shape=part) for feature in features for part in _parts(feature.shape) if is_wanted(part)]


def _parts(shape: shapely.Geometry | None) -> list[shapely.Geometry]:
    if shape is None or shape.is_empty:
        return []
    return [part for member in shape.geoms for part in _parts(member)] if hasattr(shape, "geoms") else [shape]


def _unstated_crs(features: list[Feature]) -> str:
    """Coordinates too large for degrees are metres. Smaller ones could be either."""
    if (np.abs(shapely.get_coordinates([feature.shape for feature in features])) <= (180, 90)).all():
        raise InputError(
            "the file states no coordinate system that can be used, so its numbers could be degrees or metres. "
            + DEGREES_OR_METRES
        )
    return LOCAL


def parse_geojson(text: str) -> Layer:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}. Mend it, or export it again.") from None
    if isinstance(document, list):
        document = {"features": document}
    if not isinstance(document, dict) or not isinstance(members := document.get("features", [document]), list):
        raise InputError("this is JSON, but not GeoJSON. Export the places as a FeatureCollection.")
    return Layer("", [_feature(number, member) for number, member in enumerate(members, 1)], _crs(document.get("crs")))


def _feature(number: int, member: Any) -> Feature:
    try:
        geometry = member["geometry"] if "geometry" in member or member["type"] == "Feature" else member
        attributes = {name: as_text(value) for name, value in (member.get("properties") or {}).items()}
        # Many programs write the row's number as its id, so a name among the properties comes first.
        own_id = {"label" if isinstance(member["id"], int) else "id": as_text(member["id"])} if "id" in member else {}
        taken = {name.lower() for name in attributes}
        attributes |= {name: value for name, value in own_id.items() if name not in taken}
        return Feature(number, shapely.geometry.shape(geometry) if geometry else None, attributes)
    except (ShapelyError, AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
        example = '{"type": "Point", "coordinates": [lon, lat]}'
        raise InputError(f"feature {number} is not valid GeoJSON. It needs a geometry like {example}.") from None


def _crs(member: Any) -> str | None:
    if member is None:
        return WGS84
    properties = member.get("properties") if isinstance(member, dict) else None
    name = properties.get("name", properties.get("code")) if isinstance(properties, dict) else None
    return None if name is None else crs_code(str(name))


def read_kmz(path: Path, folder: str | None) -> Layer:
    documents = unzip(path, [".kml"])
    if not documents:
        raise InputError("this archive holds no KML document. Export it again.")
    return _placemarks([_parse(content, "kml") for content in documents.values()], folder)


def parse_kml(text: str, folder: str | None) -> Layer:
    return _placemarks([_parse(text, "kml")], folder)


def parse_gpx(text: str, part: str | None) -> Layer:
    """The waypoints, or else the routes' points. A track is a log and no list of sites, so it must be asked for."""
    root = _parse(text, "gpx")
    if part is not None and part.lower() not in _GPX_LAYERS:
        raise unknown_part("layer", part, list(_GPX_LAYERS))
    for name in [part.lower()] if part else ["waypoints", "routes"]:
        if points := root.findall(_GPX_LAYERS[name]):
            return Layer(name, [_gpx_point(number, point) for number, point in enumerate(points, 1)], WGS84)
    raise InputError(f'there are no {part or "waypoints"}. To take the points of a track, set layer = "tracks".')


def _parse(content: str | bytes, root_tag: str) -> Element:
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"this is not valid XML: {error}. Mend it, or export it again.") from None
    if root.tag.rpartition("}")[2] not in (root_tag, "Document", "Folder"):
        raise InputError(f"this is XML, but not {root_tag.upper()}. Export it again, or correct its suffix.")
    return root


def _placemarks(scopes: list[Element], folder: str | None) -> Layer:
    """Folders only sort a map's placemarks, so all are taken unless one is named."""
    if folder is not None:
        folders = [found for root in scopes for found in root.iterfind(".//{*}Folder")]
        scopes = [found for found in folders if _text(found, "name").casefold() == folder.casefold()]
        if not scopes:
            raise unknown_part("layer", folder, [_text(found, "name") for found in folders])
    marks = list(dict.fromkeys(mark for scope in scopes for mark in scope.iterfind(".//{*}Placemark")))
    if not marks and any(scope.find(".//{*}NetworkLink") is not None for scope in scopes):
        raise InputError(
            "this file only links to its places, and links are never opened. Export the places themselves."
        )
    return Layer(folder or "", [_placemark(number, mark) for number, mark in enumerate(marks, 1)], WGS84)


def _placemark(number: int, mark: Element) -> Feature:
    attributes = {data.get("name", ""): _text(data, "value") for data in mark.iterfind(".//{*}Data")}
    attributes |= {data.get("name", ""): data.text or "" for data in mark.iterfind(".//{*}SimpleData")}
    if name := _text(mark, "name"):
        attributes = {key: value for key, value in attributes.items() if key.lower() != "name"} | {"name": name}
    if all(mark.find(f".//{{*}}{tag}") is None for tag in ("coordinates", "coord", "Location")):
        return Feature(number, None, attributes)
    try:
        return Feature(number, shapely.GeometryCollection(list(_shapes(mark))), attributes)
    except (ValueError, IndexError, ShapelyError):
        written = " ".join(_text(mark, "coordinates", ".//").split())[:60]
        raise InputError(
            f'feature {number} ({name}): the coordinates "{written}" cannot be read. Write each as lon,lat.'
        ) from None


def _shapes(mark: Element) -> Iterator[shapely.Geometry]:
    for point in mark.iterfind(".//{*}Point"):
        (position,) = _positions(point)
        yield shapely.Point(position)
    for polygon in mark.iterfind(".//{*}Polygon"):
        outer = polygon.findall("{*}outerBoundaryIs/{*}LinearRing")[0]
        holes = polygon.iterfind("{*}innerBoundaryIs/{*}LinearRing")
        yield shapely.Polygon(_positions(outer), [_positions(hole) for hole in holes])
    for line in [*mark.iterfind(".//{*}LineString"), *mark.iterfind("{*}LinearRing")]:
        if len(positions := _positions(line)) > 1:
            yield shapely.LineString(positions)


def _positions(geometry: Element) -> list[tuple[float, float]]:
    spaced = " ".join(_text(geometry, "coordinates").split())
    tuples = [written.split(",") for written in re.sub(" ?, ?", ",", spaced).split()]
    if any(len(parts) > 3 for parts in tuples):
        raise ValueError("decimal commas")
    return [(float(parts[0]), float(parts[1])) for parts in tuples]


def _gpx_point(number: int, point: Element) -> Feature:
    lat, lon = point.get("lat", ""), point.get("lon", "")
    try:
        return Feature(number, shapely.Point(float(lon), float(lat)), {"name": _text(point, "name")})
    except ValueError:
        raise InputError(f'feature {number}: lat="{lat}" lon="{lon}" are not degrees. Write them like 46.78.') from None


def _text(parent: Element, tag: str, depth: str = "") -> str:
    return parent.findtext(f"{depth}{{*}}{tag}", "").strip()


def read_geopackage(path: Path) -> list[Layer]:
    content = path.read_bytes()
    if not content.startswith(_SQLITE_START):
        raise InputError("this is not a GeoPackage. Export it again, or correct its suffix.")
    with TemporaryDirectory() as folder:
        copy = Path(folder, "places.gpkg")
        copy.write_bytes(content)
        return [_read_layer(copy, name, name) for name in _stored_layers(copy)]


def read_shapefile(path: Path) -> list[Layer]:
    parts = [
        part for part in path.parent.iterdir() if part.stem == path.stem and part.suffix.lower() in _SHAPEFILE_PARTS
    ]
    for part in parts:
        require_file(part, MAX_SITE_FILE_BYTES)
    return _shapefiles({part: part.read_bytes() for part in parts})


def read_zipped_shapefiles(path: Path) -> list[Layer]:
    layers = _shapefiles(dict(unzip(path, _SHAPEFILE_PARTS).items()))
    if not layers:
        raise InputError("this archive holds no shapefile. Unpack it, and name the file of places.")
    return layers


def _shapefiles(files: Mapping[PurePath, bytes]) -> list[Layer]:
    layers = []
    for main in [name for name in files if name.suffix.lower() == ".shp"]:
        parts = {name.suffix.lower(): files[name] for name in files if name.with_suffix("") == main.with_suffix("")}
        if not parts[".shp"].startswith(_SHAPEFILE_START):
            raise InputError(f"{main.name} is not a shapefile. Export it again, or correct its suffix.")
        if ".shx" not in parts:
            raise InputError(f"{main.stem}.shx is missing. Keep a shapefile's .shp, .shx, .dbf and .prj together.")
        with TemporaryDirectory() as folder:
            for suffix, content in parts.items():
                Path(folder, f"places{suffix}").write_bytes(content)
            layers.append(_read_layer(Path(folder, "places.shp"), "places", main.stem))
    return layers


def _stored_layers(copy: Path) -> list[str]:
    """The layers that are plain tables. Views, triggers and virtual tables can run code, so the copy loses them."""
    try:
        with closing(sqlite3.connect(copy)) as database:
            database.executescript("PRAGMA writable_schema = ON; DELETE FROM sqlite_master WHERE rootpage = 0;")
        with closing(sqlite3.connect(copy)) as database:
            stored = "table_name IN (SELECT name FROM sqlite_master)"
            query = f"SELECT table_name FROM gpkg_contents WHERE data_type = 'features' AND {stored}"
            return [name for (name,) in database.execute(query)]
    except sqlite3.Error as error:
        raise InputError(f"this is not a readable GeoPackage ({error}). Export it again.") from None


def _read_layer(copy: Path, layer: str, name: str) -> Layer:
    import pyogrio  # GDAL is slow to import.
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with warnings.catch_warnings(action="ignore"):  # Of heights and measures, which are dropped on purpose.
            about, _, geometries, fields = pyogrio.raw.read(
                copy, layer=layer, force_2d=True, max_features=MAX_SITES + 1, datetime_as_string=True
            )
        shapes = shapely.from_wkb(geometries, on_invalid="fix")
    except (DataSourceError, DataLayerError, ShapelyError, UnicodeError) as error:
        cause = str(error).replace(str(copy), name)
        raise InputError(f'the layer "{name}" cannot be read ({cause}). Export it again.') from None
    columns = {
        field: list(map(as_text, values.tolist())) for field, values in zip(about["fields"], fields, strict=True)
    }
    features = [
        Feature(row + 1, shape, {field: values[row] for field, values in columns.items()})
        for row, shape in enumerate(shapes)
    ]
    is_undefined = about["crs"] is None or "Undefined" in about["crs"][:40]
    return Layer(name, features, None if is_undefined else about["crs"])
