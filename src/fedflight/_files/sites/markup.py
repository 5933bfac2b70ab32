"""KML, KMZ and GPX, read as plain XML, so that no link is followed and no other GDAL driver can claim the file."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import shapely

from fedflight._core.errors import InputError
from fedflight._files.sites.coordinates import WGS84
from fedflight._files.sites.features import Feature, Layer, unknown_part, unzip

_GPX_LAYERS = {"waypoints": "{*}wpt", "routes": "{*}rte/{*}rtept", "tracks": "{*}trk/{*}trkseg/{*}trkpt"}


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
    except (ValueError, IndexError, shapely.errors.ShapelyError):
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
    tuples = [
        written.split(",")
        for written in re.sub(r"\s*,\s*", ",", " ".join(_text(geometry, "coordinates").split())).split()
    ]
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
