"""What every file of shapes comes down to: simple shapes, each with a row of attributes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import shapely

from fedflight._core.arrays import Array
from fedflight._core.errors import InputError
from fedflight._core.tables import TextTable
from fedflight._files.sites.crs import crs_code

NO_CRS = "the file states no coordinate system that can be used, so its numbers could be degrees or metres."


@dataclass(frozen=True, eq=False)
class Feature:
    """`number` counts from one in the file's order. `shape` is None where the file has no geometry.

    `keeps_in` is for formats that say whether a shape is a fence or a zone.
    """

    number: int
    shape: shapely.Geometry | None
    attributes: Mapping[str, str]
    keeps_in: bool | None = None


@dataclass(frozen=True, eq=False)
class Layer:
    """A point, line, polygon or None for each row of `table`. `crs` is None where the file states none."""

    name: str
    table: TextTable
    shapes: Sequence[shapely.Geometry | None]
    keeps_in: Sequence[bool | None]
    crs: str | None

    @classmethod
    def of(cls, name: str, features: Sequence[Feature], crs: str | None) -> Self:
        header = list(dict.fromkeys(key for feature in features for key in feature.attributes)) or [""]
        rows = ([feature.attributes.get(key, "") for key in header] for feature in features)
        table = TextTable.of(header, rows, [feature.number for feature in features], "feature")
        shapes, keeps_in = [feature.shape for feature in features], [feature.keeps_in for feature in features]
        return cls(name, table, shapes, keeps_in, crs).split()

    @classmethod
    def of_wkt(cls, table: TextTable, column: int, crs: str | None) -> Self:
        """PostGIS may start a cell with its system, as in SRID=4326;POINT (7.3 46.2)."""
        cells = [re.split(r"(?i)^SRID=(\d+);", cell) for cell in table.column(column)]
        shapes = shapely.from_wkt([parts[-1] for parts in cells], on_invalid="ignore")
        for row, shape in enumerate(shapes):
            if shape is None or shape.is_empty:
                raise table.fault(row, column, "is not a shape in WKT. Write it like POINT (-117.08 46.78).")
        stated = {parts[1] for parts in cells if len(parts) > 1}
        if len(stated) > 1:
            raise InputError(f"the rows have the SRIDs {' and '.join(sorted(stated))}. Export them in one system.")
        return cls("", table, shapes, [None] * len(table), crs or (crs_code(*stated) if stated else None)).split()

    @property
    def corners(self) -> Array:
        return shapely.get_coordinates(self.shapes)

    @property
    def z(self) -> Array:
        """The third coordinate of each corner. It is not a number where there is none."""
        return shapely.get_coordinates(self.shapes, include_z=True)[:, 2]

    @property
    def kinds(self) -> list[str | None]:
        return [None if shape is None else shape.geom_type for shape in self.shapes]

    def taken(self, rows: Sequence[int]) -> Self:
        shapes, keeps_in = [self.shapes[row] for row in rows], [self.keeps_in[row] for row in rows]
        return replace(self, table=self.table.taken(rows), shapes=shapes, keeps_in=keeps_in)

    def split(self) -> Self:
        """With a row for each part of a shape that has several."""
        parts = [(row, part) for row, shape in enumerate(self.shapes) for part in parts_of(shape) or [None]]
        return replace(self.taken([row for row, _ in parts]), shapes=[part for _, part in parts])


def parts_of(shape: shapely.Geometry | None) -> list[shapely.Geometry]:
    if shape is None or shape.is_empty:
        return []
    return [part for member in shape.geoms for part in parts_of(member)] if hasattr(shape, "geoms") else [shape]
