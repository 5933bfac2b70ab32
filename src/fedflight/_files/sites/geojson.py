"""GeoJSON, read as plain JSON. GDAL would fetch a linked coordinate system, and reorder features by their ids."""

import json
from typing import Any

from shapely.errors import ShapelyError
from shapely.geometry import shape

from fedflight._core.errors import InputError
from fedflight._files.sites.coordinates import WGS84, crs_code
from fedflight._files.sites.features import Feature, Layer, as_text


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
        return Feature(number, shape(geometry) if geometry else None, attributes)
    except (ShapelyError, AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
        example = '{"type": "Point", "coordinates": [lon, lat]}'
        raise InputError(f"feature {number} is not valid GeoJSON. It needs a geometry like {example}.") from None


def _crs(member: Any) -> str | None:
    if member is None:
        return WGS84
    properties = member.get("properties") if isinstance(member, dict) else None
    name = properties.get("name", properties.get("code")) if isinstance(properties, dict) else None
    return None if name is None else crs_code(str(name))
