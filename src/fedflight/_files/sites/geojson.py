"""GeoJSON, and the European formats for drone zones that build on it: ED-318 and ED-269.

They are read as plain JSON. GDAL would fetch a linked coordinate system, reorder features, and drop ED-318's circles.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import shapely
from shapely.errors import ShapelyError

from fedflight._core.errors import InputError
from fedflight._files.sites.crs import WGS84, crs_code
from fedflight._files.sites.features import Feature, Layer
from fedflight._files.sites.source import as_text

Attributes = dict[str, str]

_LISTS = ("features", "UASZoneList", "UASZones")
_FAULTS = (ShapelyError, AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}. Mend it, or export it again.") from None


def geojson_layer(document: Any) -> Layer:
    if isinstance(document, list):
        document = {"features": document}
    members = (
        next((document[key] for key in _LISTS if key in document), [document]) if isinstance(document, dict) else 0
    )
    if not isinstance(members, list):
        raise InputError("this is JSON, but not GeoJSON. Export the places as a FeatureCollection.")
    if document.get("type") == "Topology" or {"spatialReference", "geometryType"} & document.keys():
        name = "TopoJSON" if "arcs" in document else "Esri JSON"
        raise InputError(f"this is {name}, which cannot be read. Export it as GeoJSON.")
    if any(
        isinstance(part, dict) and part.get("exceededTransferLimit") for part in (document, document.get("properties"))
    ):
        raise InputError("the server cut this file short (exceededTransferLimit). Download a smaller area.")
    features = [feature for number, member in enumerate(members, 1) for feature in _features(number, member)]
    return Layer.of("", features, _crs(document.get("crs")))


def _features(number: int, member: Any) -> list[Feature]:
    is_ed269 = isinstance(member, dict) and isinstance(member.get("geometry"), list)
    try:
        if is_ed269:
            attributes = _attributes({key: value for key, value in member.items() if key != "geometry"})
            volumes = [volume for entry in member["geometry"] for volume in _ed269_volumes(entry)]
        else:
            attributes = _properties(member)
            geometry = member["geometry"] if "geometry" in member or member["type"] == "Feature" else member
            volumes = list(_volumes(geometry, {})) if geometry else []
    except _FAULTS:
        if is_ed269:
            fault = "is not valid ED-269. Each volume needs a horizontalProjection that is a Polygon or a Circle"
        else:
            fault = "is not valid GeoJSON. It needs a geometry with a type, such as Point or Polygon, and coordinates"
        raise InputError(f"feature {number} {fault}.") from None
    return [Feature(number, shape, attributes | own) for shape, own in volumes or [(None, {})]]


def _properties(member: Mapping[str, Any]) -> Attributes:
    attributes = _attributes(member.get("properties") or {})
    if "id" in member:
        # Many programs write the row's number as its id, so a name among the properties comes first.
        key = "label" if isinstance(member["id"], int) else "id"
        if key not in map(str.lower, attributes):
            attributes[key] = as_text(member["id"])
    # Leaflet draws a circle as a point with a radius in metres.
    if attributes.get("subType") == "Circle" and attributes.get("radius", "")[-1:].isdigit():
        attributes["radius"] += " m"
    return attributes


def _volumes(geometry: Mapping[str, Any], inherited: Attributes) -> Iterator[tuple[shapely.Geometry, Attributes]]:
    """Each shape, with what its geometry says of its radius and its heights."""
    own = inherited
    if isinstance(layer := geometry.get("layer"), dict):
        own = {"uom": "m"} | _attributes(layer)
    if geometry["type"] == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _volumes(member, own)
    elif geometry["type"] == "Circle":
        centre = geometry.get("center") or geometry["coordinates"]
        yield shapely.Point(centre[:2]), own | {"radius": f"{geometry['radius']} {geometry.get('radius_units', 'm')}"}
    elif geometry.get("extent"):
        if geometry["type"] != "Point" or geometry["extent"]["subType"] != "Circle":
            raise ValueError("an unknown extent")
        yield shapely.geometry.shape(geometry), own | {"radius": f"{geometry['extent']['radius']} m"}
    else:
        yield (
            shapely.geometry.shape(geometry),
            own | _attributes({key: geometry[key] for key in {"radius"} & {*geometry}}),
        )


def _ed269_volumes(volume: Mapping[str, Any]) -> Iterator[tuple[shapely.Geometry, Attributes]]:
    """Where heights are in feet, programs disagree on the unit of a radius. Metres make the larger circle."""
    heights = _attributes({key: value for key, value in volume.items() if key != "horizontalProjection"})
    return _volumes(volume["horizontalProjection"], heights)


def _attributes(properties: Mapping[str, Any]) -> Attributes:
    return {name: as_text(_in_one_language(value)) for name, value in properties.items()}


def _in_one_language(value: Any) -> Any:
    """ED-318 gives a name as a list of translations."""
    if isinstance(value, list) and value and all(isinstance(entry, dict) and "text" in entry for entry in value):
        return next((entry for entry in value if str(entry.get("lang")).startswith("en")), value[0])["text"]
    return value


def _crs(member: Any) -> str | None:
    if member is None:
        return WGS84
    properties = member.get("properties") if isinstance(member, dict) else None
    name = properties.get("name", properties.get("code")) if isinstance(properties, dict) else None
    return None if name is None else crs_code(str(name))
