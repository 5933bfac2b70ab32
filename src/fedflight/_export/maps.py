"""The plan as a map, in GeoJSON and in KML."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import shapely

from fedflight._core.arrays import Array
from fedflight._core.geography import to_degrees
from fedflight._core.places import Origin
from fedflight._export.mission import DEGREE_DIGITS
from fedflight._export.route import route_of
from fedflight._physics.airspace import Outline
from fedflight._plans.timeline import Flight, Timeline

# By role: the folder's name, and the colour as KML writes it, in blue, green and red.
_KML_LOOKS = {
    "path": ("Paths", "b4771f"),
    "stop": ("Stops", "b4771f"),
    "device": ("Devices", "2ca02c"),
    "home": ("Homes", "0e7fff"),
    "no-fly": ("No-fly zones", "2827d6"),
    "fence": ("Fence", "bd6794"),
    "sight": ("In sight", "cfbe17"),
}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class _Shape:
    """`places` are longitudes and latitudes. A shape with no `altitude_m` among its figures lies on the ground."""

    role: str
    name: str
    geometry: Literal["Point", "LineString", "Polygon"]
    places: list[list[float]]
    figures: dict[str, float]


def geojson_text(timeline: Timeline) -> str:
    """Heights are properties, since a third coordinate would mean height above the ellipsoid."""
    features = []
    for shape in _shapes(timeline):
        coordinates = {"Point": shape.places[0], "LineString": shape.places, "Polygon": [shape.places]}[shape.geometry]
        geometry = {"type": shape.geometry, "coordinates": coordinates}
        properties = {"role": shape.role, "name": shape.name, **shape.figures}
        features.append(json.dumps({"type": "Feature", "properties": properties, "geometry": geometry}))
    return '{"type": "FeatureCollection", "features": [\n' + ",\n".join(features) + "\n]}\n"


def kml_text(timeline: Timeline) -> str:
    """Users' text goes only in names, because viewers show descriptions and data as HTML."""
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document")
    SubElement(document, "name").text = "fedflight mission"
    for role, (_, colour) in _KML_LOOKS.items():
        style = SubElement(document, "Style", id=role)
        for part, opacity in (
            ("IconStyle", "ff"),
            ("LineStyle", "ff"),
            ("PolyStyle", "50" if role == "no-fly" else "00"),
        ):
            SubElement(SubElement(style, part), "color").text = opacity + colour
    for role, shapes in groupby(_shapes(timeline), key=lambda shape: shape.role):
        folder = SubElement(document, "Folder")
        SubElement(folder, "name").text = _KML_LOOKS[role][0]
        folder.extend([_placemark(shape) for shape in shapes])
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _anticlockwise_degrees(outline: Outline, origin: Origin) -> list[list[float]]:
    """The corners' latitudes and longitudes, with the first not repeated."""
    corners_m = outline.corners_m if shapely.LinearRing(outline.corners_m).is_ccw else outline.corners_m[::-1]
    return to_degrees(corners_m, origin).round(DEGREE_DIGITS).tolist()


def _shapes(timeline: Timeline) -> Iterator[_Shape]:
    """Grouped by role."""
    origin, fence = timeline.origin, timeline.airspace.boundary
    assert origin is not None
    flights = [list(_flight(flight, origin)) for flight in timeline.flights]
    yield from (shape for role in ("path", "stop", "home") for own in flights for shape in own if shape.role == role)
    if not timeline.has_base:
        visits = np.bincount(np.concatenate([own.participants for own in timeline.rounds]), None, len(timeline.clients))
        places = _lon_lat(np.array([client.position_m for client in timeline.clients]), origin)
        for client, place, count in zip(timeline.clients, places, visits.tolist(), strict=True):
            yield _Shape("device", client.id, "Point", [place], {"rounds": count})
    fences, in_sight = [fence] if fence else [], timeline.airspace.in_sight
    for role, outlines in (("no-fly", timeline.airspace.zones), ("fence", fences), ("sight", in_sight)):
        for outline in outlines:
            ring = [[lon, lat] for lat, lon in _anticlockwise_degrees(outline, origin)]
            yield _Shape(role, outline.id, "Polygon", [*ring, ring[0]], {})


def _flight(flight: Flight, origin: Origin) -> Iterator[_Shape]:
    waypoints, height = route_of(flight), {"altitude_m": flight.aircraft.altitude_m}
    places = _lon_lat(np.array([waypoint.position_m[:2] for waypoint in waypoints]), origin)
    yield _Shape("home", f"{flight.id} home", "Point", places[:1], {})
    if len(places) > 1:
        yield _Shape("path", flight.id, "LineString", places, height | {"energy_j": round(flight.energy_j, 1)})
    stops = [(waypoint, place) for waypoint, place in zip(waypoints, places, strict=True) if waypoint.hold_s]
    for number, (waypoint, place) in enumerate(stops, 1):
        yield _Shape("stop", f"{flight.id} stop {number}", "Point", [place], height | {"hold_s": waypoint.hold_s})


def _lon_lat(positions_m: Array, origin: Origin) -> list[list[float]]:
    return to_degrees(positions_m, origin)[:, ::-1].round(DEGREE_DIGITS).tolist()


def _placemark(shape: _Shape) -> Element:
    mark = Element("Placemark")
    SubElement(mark, "name").text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", shape.name)
    SubElement(mark, "styleUrl").text = f"#{shape.role}"
    data = SubElement(mark, "ExtendedData")
    for name, value in shape.figures.items():
        SubElement(SubElement(data, "Data", name=name), "value").text = str(value)
    geometry, altitude_m = SubElement(mark, shape.geometry), shape.figures.get("altitude_m", 0)
    if altitude_m:
        SubElement(geometry, "altitudeMode").text = "relativeToGround"
    if shape.geometry == "Polygon":
        geometry = SubElement(SubElement(geometry, "outerBoundaryIs"), "LinearRing")
    places = (f"{lon:.{DEGREE_DIGITS}f},{lat:.{DEGREE_DIGITS}f},{altitude_m:g}" for lon, lat in shape.places)
    SubElement(geometry, "coordinates").text = " ".join(places)
    return mark
