"""The one layer of a GIS file that holds the shapes wanted, whatever the format."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely

from fedflight._core.errors import InputError
from fedflight._core.limits import MAX_SITES
from fedflight._files.sites.coordinates import DEGREES_OR_METRES, LOCAL, crs_code
from fedflight._files.sites.features import Feature, Layer, several_parts, unknown_part
from fedflight._files.sites.geojson import parse_geojson
from fedflight._files.sites.markup import parse_gpx, parse_kml, read_kmz
from fedflight._files.sites.source import Source

ShapeTest = Callable[[shapely.Geometry], bool]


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
    layers = [parse_geojson(text)] if source.suffix in (".geojson", ".json") else _gdal_layers(source)
    named = [layer for layer in layers if source.part is None or layer.name.casefold() == source.part.casefold()]
    if source.part and not named:
        raise unknown_part("layer", source.part, [layer.name for layer in layers if layer.name])
    return named


def _gdal_layers(source: Source) -> list[Layer]:
    from fedflight._files.sites import ogr  # GDAL is slow to import.

    readers = {".gpkg": ogr.read_geopackage, ".shp": ogr.read_shapefile, ".zip": ogr.read_zipped_shapefiles}
    return readers[source.suffix](source.path)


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
