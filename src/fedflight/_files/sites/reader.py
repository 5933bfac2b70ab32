"""A site file as the `sites` that a scenario could have written inline."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from fedflight._core.arrays import Array
from fedflight._core.errors import InputError, blaming, did_you_mean
from fedflight._core.limits import MAX_SITES
from fedflight._core.places import Site
from fedflight._core.schema import Document
from fedflight._core.tables import Cells, TextTable, parse_table
from fedflight._files.sites import coordinates
from fedflight._files.sites.columns import (
    COORDINATES,
    find_place_columns,
    override_keys,
    place_forms,
    read_ids,
    read_overrides,
    with_units_in_header,
)
from fedflight._files.sites.source import GIS_SUFFIXES, TEXT_SUFFIXES, WORKBOOK_SUFFIXES, Source


def read_sites(source: Source, site_type: type[Site]) -> list[Document]:
    """The sites in the file's order, in degrees or in metres, each with any id and overrides that it has."""
    known = ["id", *COORDINATES, *override_keys(site_type)]
    for key in source.columns:
        if key not in known:
            raise InputError(f"columns.{key} is not something that a site has. {did_you_mean(key, known)}")
    text = source.open(TEXT_SUFFIXES + WORKBOOK_SUFFIXES + GIS_SUFFIXES)
    with blaming(source.path):
        is_map = source.suffix in GIS_SUFFIXES
        table, points, crs = _from_map(source, text) if is_map else _from_table(source, text)
        places = coordinates.as_places(points, crs, [table.where(row) for row in range(len(points))])
        ids = read_ids(table, source.columns, are_labels=is_map)
        overrides = read_overrides(table, site_type, source.columns)
    return [name | place | own for name, place, own in zip(ids, places, overrides, strict=True)]


def _from_map(source: Source, text: str) -> tuple[TextTable, Array, str]:
    import shapely  # Slow to import, and a table does not need it.

    from fedflight._files.sites.maps import attribute_table, read_shapes

    features, crs = read_shapes(source, text, lambda shape: shape.geom_type == "Point", "points")
    return attribute_table(features), shapely.get_coordinates([feature.shape for feature in features]), crs


def _from_table(source: Source, text: str) -> tuple[TextTable, Array, str]:
    table = with_units_in_header(_read_table(source, text))
    columns = find_place_columns(table.header, source.columns)
    if not table.rows:
        raise InputError("there is a header, but no site under it. Add a row for each.")
    crs = coordinates.crs_code(source.crs) if source.crs else None
    if "wkt" in columns:
        if crs is None:
            raise InputError(f"WKT does not say what its numbers are. {coordinates.DEGREES_OR_METRES}")
        return table, coordinates.read_wkt_points(table, columns["wkt"]), crs
    if "lat" in columns:
        degrees = [coordinates.read_degrees(table, columns[key], key) for key in ("lon", "lat")]
        return table, np.column_stack(degrees), coordinates.geographic(crs)
    crs = crs or coordinates.LOCAL
    lengths = [coordinates.read_lengths(table, columns[key], as_written=crs != coordinates.LOCAL) for key in "xy"]
    return table, np.column_stack(lengths), crs


def _read_table(source: Source, text: str) -> TextTable:
    is_header = partial(_names_places, chosen=source.columns)
    if source.suffix in WORKBOOK_SUFFIXES:
        from fedflight._files.sites.workbook import read_workbook

        return read_workbook(source.path, source.part, is_header)
    if source.part:
        raise InputError(f'a text file has no sheet or layer "{source.part}". Leave that out.')
    return parse_table(text, is_header=is_header, max_rows=MAX_SITES)


def _names_places(cells: Cells, chosen: Mapping[str, str]) -> bool:
    return bool(place_forms(cells, chosen))
