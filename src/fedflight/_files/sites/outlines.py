"""No-fly zones and fences from GIS files, as a scenario could have written them inline."""

from collections.abc import Sequence

import shapely

from fedflight._core.errors import InputError, blaming
from fedflight._core.limits import MAX_ZONE_CORNERS
from fedflight._core.schema import Document
from fedflight._core.tables import is_blank
from fedflight._files.sites.columns import find_column, read_ids, read_value
from fedflight._files.sites.coordinates import as_places
from fedflight._files.sites.maps import Feature, attribute_table, read_shapes
from fedflight._files.sites.source import GIS_SUFFIXES, Source


def read_zones(source: Source) -> list[Document]:
    """A zone for each polygon or closed line, and for each point that has a radius. Other points are labels."""
    text = source.open(GIS_SUFFIXES)
    with blaming(source.path):
        features, crs = read_shapes(source, text, lambda shape: True, "zones")
        table = attribute_table(features)
        radius = find_column(table.header, "radius", ["radius"], source.columns)
        zones = []
        for row, name in enumerate(read_ids(table, source.columns, are_labels=True)):
            feature, where = features[row], table.where(row)
            if not isinstance(feature.shape, shapely.Point):
                zones.append(name | {"corners": _solid_outline(feature, crs)})
            elif radius is not None and not is_blank(table.rows[row][radius]):
                (centre,) = as_places(shapely.get_coordinates(feature.shape), crs, [where])
                zones.append(name | {"centre": centre, "radius": read_value(table, row, radius)})
        if not zones:
            raise InputError('there are only points here. Draw polygons, or give each point a "radius (m)".')
        _require_few_corners([feature.shape for feature in features if not isinstance(feature.shape, shapely.Point)])
    return zones


def read_fence(source: Source) -> tuple[list[Document], list[Document]]:
    """The corners of the file's one polygon, and a no-fly zone for each of its holes."""
    text = source.open(GIS_SUFFIXES)
    with blaming(source.path):
        features, crs = read_shapes(source, text, _is_outline, "polygons")
        if len(features) > 1:
            raise InputError(f"there are {len(features)} polygons, and a fence is one. Keep the one to fly in.")
        _require_few_corners([features[0].shape])
        outer, *holes = _rings(features[0], crs)
    return outer, [{"id": f"hole {number} in the fence", "corners": hole} for number, hole in enumerate(holes, 1)]


def _is_outline(shape: shapely.Geometry) -> bool:
    return isinstance(shape, shapely.Polygon) or (isinstance(shape, shapely.LineString) and shape.is_closed)


def _solid_outline(feature: Feature, crs: str) -> list[Document]:
    if not _is_outline(feature.shape):
        raise InputError(f"feature {feature.number} is an open line, which encloses nothing. Draw it as a polygon.")
    outer, *holes = _rings(feature, crs)
    if holes:
        raise InputError(
            f"feature {feature.number} has a hole, which no flight could enter or leave. "
            "Fill the hole or, to fly within it, make it the fence."
        )
    return outer


def _rings(feature: Feature, crs: str) -> list[list[Document]]:
    where = f"feature {feature.number}"
    rings = shapely.get_rings(feature.shape) if isinstance(feature.shape, shapely.Polygon) else [feature.shape]
    corners = [shapely.get_coordinates(ring)[:-1] for ring in rings]
    places = [as_places(ring, crs, [where] * len(ring)) for ring in corners]
    if any(len(ring) < 3 or not shapely.Polygon(ring).is_valid for ring in corners):
        raise InputError(f"{where} crosses itself or has no area. Redraw its outline.")
    return places


def _require_few_corners(shapes: Sequence[shapely.Geometry]) -> None:
    corners = len(shapely.get_coordinates(shapes)) - len(shapes)
    if corners > MAX_ZONE_CORNERS:
        raise InputError(f"there are {corners} corners, and the limit is {MAX_ZONE_CORNERS}. Simplify the outlines.")
