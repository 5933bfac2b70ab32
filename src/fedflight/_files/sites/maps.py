"""GIS files as features: shapes with text attributes, in named layers.

No link is ever followed. GDAL picks its driver by a file's name and content, and some drivers open other files or
URLs. So GeoJSON, KML and GPX are read as plain JSON and XML, and GDAL sees only a private copy of a GeoPackage or a
shapefile, under a plain name, after the first bytes have shown the format.
"""

import re
import sqlite3
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.errors import ShapelyError

from fedflight._core.errors import InputError
from fedflight._core.limits import MAX_FILE_ZONES, MAX_SITE_FILE_BYTES, MAX_SITES
from fedflight._core.storage import require_file
from fedflight._files.sites.crs import WGS84
from fedflight._files.sites.features import Feature, Layer
from fedflight._files.sites.geojson import geojson_layer, parse_json
from fedflight._files.sites.source import Source, as_text, counted, several_parts, unknown_part, unzip

_GPX_LAYERS = {"waypoints": "{*}wpt", "routes": "{*}rte/{*}rtept", "tracks": "{*}trk/{*}trkseg/{*}trkpt"}
_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_SHAPEFILE_START = (9994).to_bytes(4, "big")
_SQLITE_START = b"SQLite format 3\0"
_NOUNS = {"Point": "point", "LineString": "line", "LinearRing": "line", "Polygon": "polygon"}


def read_points(source: Source) -> Layer:
    """The points of the one layer that has any."""
    layers = [_gpx_points(source)] if source.suffix == ".gpx" else _layers(source, MAX_SITES, with_pictures=False)
    layer = _the_layer(layers, {"point"}, "points", MAX_SITES)
    kinds = layer.kinds
    if None in kinds:
        raise InputError(f"{layer.table.where(kinds.index(None))} has no geometry. Give it a place, or delete it.")
    points = layer.taken([row for row, kind in enumerate(kinds) if kind == "Point"])
    others = Counter(_NOUNS[kind] for kind in kinds if kind and kind != "Point")
    remarks = [f"passed over {counted(count, noun)}" for noun, count in others.items()]
    return replace(points, table=replace(points.table, remarks=remarks), crs=source.crs_code or layer.crs)


def read_outlines(source: Source, *, as_fence: bool) -> Layer:
    """All shapes of the one layer that could be meant."""
    layers = [_gpx_shapes(source)] if source.suffix == ".gpx" else _layers(source, MAX_FILE_ZONES, not as_fence)
    if as_fence and len(layers) > 1:
        layers = [layer for layer in layers if "Polygon" in layer.kinds] or layers
    return _the_layer(layers, set(_NOUNS.values()), "polygons" if as_fence else "zones", MAX_FILE_ZONES)


def _the_layer(layers: list[Layer], wanted: set[str], noun: str, most: int) -> Layer:
    held = [{_NOUNS[kind] for kind in layer.kinds if kind} for layer in layers]
    found = [layer for layer, nouns in zip(layers, held, strict=True) if nouns & wanted]
    if not found:
        holds = f"only {' and '.join(f'{noun}s' for noun in sorted(set().union(*held)))}" if any(held) else "no shapes"
        raise InputError(f"there are no {noun} here: the file has {holds}. Add them, or name another file.")
    if len(found) > 1:
        raise several_parts("layer", [layer.name for layer in found])
    if len(found[0].shapes) > most:
        raise InputError(f"there are more than {most} shapes, which is the limit. Split the file.")
    return found[0]


def _layers(source: Source, most: int, with_pictures: bool) -> list[Layer]:
    """GDAL stops reading a layer once it is known to have more than `most` features."""
    if source.suffix in (".kml", ".kmz"):
        return [_kml_layer(source, with_pictures)]
    readers = {".gpkg": _read_geopackage, ".shp": _read_shapefile, ".zip": _read_zipped_shapefiles}
    if source.suffix in readers:
        layers = readers[source.suffix](source.path, most)
    else:
        layers = [geojson_layer(parse_json(source.text()))]
    named = [layer for layer in layers if source.part is None or layer.name.casefold() == source.part.casefold()]
    if source.part and not named:
        raise unknown_part("layer", source.part, [layer.name for layer in layers if layer.name])
    return named


def _gpx_points(source: Source) -> Layer:
    """The waypoints, or else the routes' points. A track is a log and no list of sites, so it must be asked for."""
    root, part = _parse(source.text(), "gpx"), _gpx_part(source)
    for name in [part] if part else ["waypoints", "routes"]:
        if points := root.findall(_GPX_LAYERS[name]):
            return Layer.of(name, [_gpx_point(number, point) for number, point in enumerate(points, 1)], WGS84)
    raise InputError(f'there are no {part or "waypoints"}. To take the points of a track, set layer = "tracks".')


def _gpx_shapes(source: Source) -> Layer:
    """Each waypoint as a point, and each route and track as a line."""
    root, part = _parse(source.text(), "gpx"), _gpx_part(source)
    features: list[Feature] = []
    for name in [part] if part else _GPX_LAYERS:
        tag, _, inner = _GPX_LAYERS[name].partition("/")
        for number, element in enumerate(root.findall(tag), len(features) + 1):
            points = [_gpx_point(number, point).shape for point in element.findall(inner or ".")]
            shape = shapely.LineString(points) if len(points) > 1 else next(iter(points), None)
            features.append(Feature(number, shape, {"name": _text(element, "name")}))
    return Layer.of("", features, WGS84)


def _gpx_part(source: Source) -> str | None:
    if source.part is not None and source.part.lower() not in _GPX_LAYERS:
        raise unknown_part("layer", source.part, list(_GPX_LAYERS))
    return source.part and source.part.lower()


def _parse(content: str | bytes, root_tag: str) -> Element:
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"this is not valid XML: {error}. Mend it, or export it again.") from None
    if root.tag.rpartition("}")[2] not in (root_tag, "Document", "Folder"):
        raise InputError(f"this is XML, but not {root_tag.upper()}. Export it again, or correct its suffix.")
    return root


def _kml_layer(source: Source, with_pictures: bool) -> Layer:
    """Folders only sort a map's placemarks, so all are taken unless one is named. A picture may well show a zone."""
    packed = unzip(source.path, [".kml"]) if source.suffix == ".kmz" else {}
    if source.suffix == ".kmz" and not packed:
        raise InputError("this archive holds no KML document. Export it again.")
    scopes = [_parse(content, "kml") for content in packed.values()] or [_parse(source.text(), "kml")]
    if source.part is not None:
        folders = [found for root in scopes for found in root.iterfind(".//{*}Folder")]
        scopes = [found for found in folders if _text(found, "name").casefold() == source.part.casefold()]
        if not scopes:
            raise unknown_part("layer", source.part, [_text(found, "name") for found in folders])

    def elements(tag: str) -> list[Element]:
        return list(dict.fromkeys(found for scope in scopes for found in scope.iterfind(f".//{{*}}{tag}")))

    for link in elements("NetworkLink"):
        target = _text(link, "href", ".//")
        is_packed = source.part is None and any(name.match(target or "?") for name in packed)
        if not is_packed:
            raise InputError(
                f'the link "{_text(link, "name")}" leads to more places in "{target[:200]}", and links are never '
                "opened. Export the places themselves, or delete the link and name that file too."
            )
    marks = elements("Placemark") + (elements("GroundOverlay") if with_pictures else [])
    return Layer.of(source.part or "", [_placemark(number, mark) for number, mark in enumerate(marks, 1)], WGS84)


def _placemark(number: int, mark: Element) -> Feature:
    attributes = {data.get("name", ""): _text(data, "value") for data in mark.iterfind(".//{*}Data")}
    attributes |= {data.get("name", ""): data.text or "" for data in mark.iterfind(".//{*}SimpleData")}
    if name := _text(mark, "name"):
        attributes = {key: value for key, value in attributes.items() if key.lower() != "name"} | {"name": name}
    is_picture = mark.tag.endswith("GroundOverlay")
    if is_picture or all(mark.find(f".//{{*}}{tag}") is None for tag in ("coordinates", "coord", "Location")):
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
        # In any other mode, the third coordinate is measured from the ground, or means nothing.
        is_absolute = _text(point, "altitudeMode") == "absolute"
        yield shapely.Point(*position, *map(float, _text(point, "coordinates").split(",")[2:] * is_absolute))
    for model in mark.iterfind(".//{*}Model/{*}Location"):
        yield shapely.Point(float(_text(model, "longitude")), float(_text(model, "latitude")))
    bounding = {*mark.iterfind(".//{*}outerBoundaryIs/{*}LinearRing"), *mark.iterfind(".//{*}innerBoundaryIs/*")}
    for polygon in mark.iterfind(".//{*}Polygon"):
        holes = [_positions(hole) for hole in polygon.iterfind("{*}innerBoundaryIs/{*}LinearRing")]
        outer, *further = map(_positions, polygon.iterfind("{*}outerBoundaryIs/{*}LinearRing"))
        yield from (shapely.Polygon(outer, holes), *map(shapely.Polygon, further))
    for ring in mark.iterfind(".//{*}LinearRing"):
        if ring not in bounding:
            yield shapely.Polygon(_positions(ring))
    lines = [_positions(line) for line in mark.iterfind(".//{*}LineString")]
    for track in mark.iterfind(".//{*}Track"):
        fixes = [(fix.text or "").split() for fix in track.iterfind("{*}coord")]
        lines.append([(float(fix[0]), float(fix[1])) for fix in fixes if fix])
    # A line of one position is a line all the same, and no site.
    yield from (shapely.LineString(line if len(line) > 1 else line * 2) for line in lines)


def _positions(geometry: Element) -> list[tuple[float, float]]:
    spaced = " ".join(_text(geometry, "coordinates").split())
    tuples = [written.split(",") for written in re.sub(" ?, ?", ",", spaced).split()]
    if any(len(parts) > 3 for parts in tuples):
        raise ValueError("decimal commas")
    return [(float(parts[0]), float(parts[1])) for parts in tuples]


def _gpx_point(number: int, point: Element) -> Feature:
    lat, lon = point.get("lat", ""), point.get("lon", "")
    try:
        attributes = {tag: _text(point, tag) for tag in ("name", "ele")}
        return Feature(number, shapely.Point(float(lon), float(lat)), attributes)
    except ValueError:
        raise InputError(f'feature {number}: lat="{lat}" lon="{lon}" are not degrees. Write them like 46.78.') from None


def _text(parent: Element, tag: str, depth: str = "") -> str:
    return parent.findtext(f"{depth}{{*}}{tag}", "").strip()


def _read_geopackage(path: Path, most: int) -> list[Layer]:
    content = path.read_bytes()
    if not content.startswith(_SQLITE_START):
        raise InputError("this is not a GeoPackage. Export it again, or correct its suffix.")
    with TemporaryDirectory() as folder:
        copy = Path(folder, "places.gpkg")
        copy.write_bytes(content)
        # While QGIS has the file open, its last edits are in a journal beside it. SQLite merges that into the copy.
        for ending in ("-wal", "-journal"):
            if (journal := Path(f"{path.resolve()}{ending}")).exists():
                require_file(journal, MAX_SITE_FILE_BYTES)
                Path(f"{copy}{ending}").write_bytes(journal.read_bytes())
        return [_read_layer(copy, name, name, most) for name in _stored_layers(copy)]


def _read_shapefile(path: Path, most: int) -> list[Layer]:
    parts = [
        part for part in path.parent.iterdir() if part.stem == path.stem and part.suffix.lower() in _SHAPEFILE_PARTS
    ]
    for part in parts:
        require_file(part, MAX_SITE_FILE_BYTES)
    return _shapefiles({part: part.read_bytes() for part in parts}, most)


def _read_zipped_shapefiles(path: Path, most: int) -> list[Layer]:
    layers = _shapefiles(dict(unzip(path, _SHAPEFILE_PARTS).items()), most)
    if not layers:
        raise InputError("this archive holds no shapefile. Unpack it, and name the file of places.")
    return layers


def _shapefiles(files: Mapping[PurePath, bytes], most: int) -> list[Layer]:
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
            layers.append(_read_layer(Path(folder, "places.shp"), "places", main.stem, most))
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


def _read_layer(copy: Path, layer: str, name: str, most: int) -> Layer:
    import pyogrio  # GDAL is slow to import.
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with warnings.catch_warnings(action="ignore"):  # Of measures, which are dropped on purpose.
            about, _, geometries, fields = pyogrio.raw.read(
                copy, layer=layer, max_features=most + 1, datetime_as_string=True
            )
        shapes = shapely.from_wkb(geometries, on_invalid="fix")
        # Only a site's height is of use.
        shapes = np.where(shapely.get_dimensions(shapes) == 0, shapes, shapely.force_2d(shapes))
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
    return Layer.of(name, features, None if is_undefined else about["crs"])
