"""The zones and fences of one file, as areas in metres about the scenario's origin."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np
import shapely

from fedflight._core.arrays import Array
from fedflight._core.errors import InputError, blaming
from fedflight._core.geography import to_metres
from fedflight._core.limits import MAX_REACH_M
from fedflight._core.places import Origin
from fedflight._core.tables import TextTable
from fedflight._files.sites import crs as systems
from fedflight._files.sites import fences, maps
from fedflight._files.sites.columns import (
    find_place_columns,
    listed,
    matching,
    read_ids,
    require_known_keys,
    shown,
)
from fedflight._files.sites.coordinates import looks_like_degrees, read_points
from fedflight._files.sites.crs import DEGREES_OR_METRES, LOCAL, WGS84
from fedflight._files.sites.dimensions import KEYS, Dimensions
from fedflight._files.sites.features import NO_CRS, Layer
from fedflight._files.sites.geojson import geojson_layer, parse_json
from fedflight._files.sites.sheets import read_sheet
from fedflight._files.sites.source import FENCE_SUFFIXES, GIS_SUFFIXES, TABLE_SUFFIXES, TEXT_SUFFIXES, ZoneSource

LINE_WIDTH_M = 10.0
# A point of unknown size stops the plan if it is this near the zones that are kept.
_UNKNOWN_RADIUS_M = 10_000.0
# An edge is straight in its file's own system. Pieces this long are straight in ours too, within 0.2 m.
_EDGE_DEG, _EDGE_M = 0.03, 3000.0


@dataclass(frozen=True, eq=False)
class Area:
    """A polygon, or a point with `radius_m`. Its floor and ceiling are above the ground, and certain.

    Its `flaw` stops the plan, and its `remark` is passed on, only if it turns out to be near the site.
    """

    name: str
    shape: shapely.Geometry
    radius_m: float = 0.0
    floor_m: float = 0.0
    ceiling_m: float = math.inf
    keeps_in: bool = False
    flaw: str = ""
    remark: str = ""


@dataclass(frozen=True, eq=False)
class AreaFile:
    """`far` counts the zones that are not among `areas`, as they are out of range. `columns` says which were read."""

    source: ZoneSource
    areas: list[Area]
    far: int
    columns: str
    remarks: list[str]


def read_areas(source: ZoneSource, origin: Origin | None, range_m: float, *, as_fence: bool, before: int) -> AreaFile:
    """The file's areas that come within `range_m` of the origin. Nameless zones are numbered on from `before`."""
    require_known_keys(source.columns, KEYS, "zone")
    source.require(TABLE_SUFFIXES + GIS_SUFFIXES + FENCE_SUFFIXES)
    with blaming(source.path):
        layer, place_columns = _read_layer(source, as_fence=as_fence)
        layer = replace(layer, crs=_settled_crs(layer, source, origin))
        dimensions = Dimensions(layer.table, source)
        names = read_ids(layer.table, dimensions.columns.get("id"), may_repeat=True, number_all=True)
        names = [name or f"zone {number}" for number, name in enumerate(names, before + 1)]
        remarks = list(layer.table.remarks)
        rows = _rows_to_heed(layer, names, source.skip, remarks)
        if as_fence:
            layer, rows = _marking_the_fence(layer, rows, remarks)
        shapes = _in_range(layer.taken(rows), origin, range_m)
        areas = [
            _area(names[row], shape, dimensions, row, keeps_in=bool(layer.keeps_in[row]))
            for row, shape in zip(rows, shapes, strict=True)
            if shape is not None
        ]
    columns = shown(layer.table.header, place_columns | dimensions.columns) if layer.table.row_word == "row" else ""
    return AreaFile(source, _without_labels(areas, remarks), len(rows) - len(areas), columns, remarks)


def _read_layer(source: ZoneSource, *, as_fence: bool) -> tuple[Layer, dict[str, int]]:
    """The file's shapes and, for a table, the columns that give them."""
    if source.suffix in (".plan", ".json") and not source.part:
        document = parse_json(source.text())
        is_plan = isinstance(document, dict) and (document.get("fileType") == "Plan" or "geoFence" in document)
        return (Layer.of("", fences.plan_fence(document), WGS84) if is_plan else geojson_layer(document)), {}
    if source.suffix in GIS_SUFFIXES:
        return maps.read_outlines(source, as_fence=as_fence), {}
    if source.suffix in TEXT_SUFFIXES + FENCE_SUFFIXES:
        if (features := fences.parse_text(source.text(), source.suffix)) is not None:
            return Layer.of("", features, WGS84), {}
        if source.suffix in FENCE_SUFFIXES:
            raise InputError("this is neither a ground station's fence nor OpenAir. Save it again, or mend its suffix.")
    table = read_sheet(source, "zone")
    columns = find_place_columns(table, source.columns, prefer_wkt=True)
    if "wkt" in columns:
        return Layer.of_wkt(table, columns["wkt"], source.crs_code), columns
    points = read_points(table, columns, source.columns, source.crs_code)
    table = replace(table, remarks=[*table.remarks, *points.remarks])
    shapes = list(shapely.points(points.values))
    if as_fence and len(table) > 2 and not Dimensions(table, source).has_sizes:
        table, shapes = table.taken([0]), [shapely.Polygon(points.values)]
    return Layer("", table, shapes, [None] * len(table), points.crs), dict(points.columns)


def _settled_crs(layer: Layer, source: ZoneSource, origin: Origin | None) -> str:
    """Numbers that could be degrees are degrees on a map: were they metres, `_in_range` would find no zone near."""
    crs, corners = source.crs_code or layer.crs, layer.corners
    if not len(corners):
        raise InputError("there are no zones here: the file has no shapes. Add them, or name another file.")
    if origin is None:
        if crs is None and looks_like_degrees(corners):
            raise InputError(f"{NO_CRS} {DEGREES_OR_METRES}")
        if crs not in (None, LOCAL):
            raise InputError(
                "these places are on the globe, and the scenario's are in metres (x, y). "
                "Give the scenario's in degrees, or give mission.origin."
            )
        return LOCAL
    if crs is None and not systems.could_be_degrees(corners):
        raise InputError(f"the file's numbers are not degrees, and the scenario is on a map. So {systems.NAME_A_CRS}.")
    return crs or WGS84


def _rows_to_heed(layer: Layer, names: list[str], skip: tuple[str, ...], remarks: list[str]) -> list[int]:
    """All but those that the user skips, and those that the file says are no restriction."""
    plain_names = [re.sub(r" \(\d+\)$", "", name) for name in names]
    if unknown := set(skip) - {*names, *plain_names}:
        raise InputError(f"skip names {listed(sorted(unknown))}, and the zones are {listed(names)}. Mend it.")
    kinds = [layer.table.column(column) for column in matching(layer.table.header, "", ("type", "restriction"), {})]
    free = {row for cells in kinds for row, cell in enumerate(cells) if cell == "NO_RESTRICTION"}
    skipped = {row for row, pair in enumerate(zip(names, plain_names, strict=True)) if set(pair) & set(skip)}
    for rows, reason in ((free, "marked NO_RESTRICTION"), (skipped, "named in skip")):
        remarks += [f"left out as {reason}: {listed([names[row] for row in sorted(rows)], 5)}"] if rows else []
    heeded = sorted(set(range(len(names))) - free - skipped)
    for row in heeded:
        if layer.shapes[row] is None:
            raise InputError(
                f'{layer.table.where(row)} ("{names[row]}") has no geometry, or is only a picture. '
                f'Give it an outline, or leave it out with skip = ["{names[row]}"].'
            )
    return heeded


def _marking_the_fence(layer: Layer, rows: list[int], remarks: list[str]) -> tuple[Layer, list[int]]:
    """Unless the format says which shapes keep a drone in, that is the one outline, or else the one shape."""
    if any(keeps_in is not None for keeps_in in layer.keeps_in):
        if not any(layer.keeps_in[row] for row in rows):
            raise InputError("there are only zones to keep out of here, and no fence. Name the file as no_fly_file.")
        return layer, rows
    outlines = [row for row in rows if _encloses(layer.shapes[row])]
    if len(outlines) > 1:
        raise InputError(f"there are {len(outlines)} polygons, and a fence is one. Keep the one to fly in.")
    if not outlines and not (len(rows) == 1 and layer.kinds[rows[0]] == "Point"):
        raise InputError("there are no polygons here, only points or open lines. Draw the fence as a polygon.")
    if outlines and len(rows) > 1:
        remarks.append(f"passed over the points and open lines, of which there are {len(rows) - 1}")
    return replace(layer, keeps_in=[True] * len(layer.shapes)), outlines or rows


def _encloses(shape: shapely.Geometry) -> bool:
    """A line that ends near its start was drawn round something. Three sides of a square count."""
    if isinstance(shape, shapely.LineString):
        return len(shape.coords) > 3 and math.dist(shape.coords[0], shape.coords[-1]) <= 0.35 * shape.length
    return isinstance(shape, shapely.Polygon)


def _in_range(layer: Layer, origin: Origin | None, range_m: float) -> list[shapely.Geometry | None]:
    """Each shape in metres, or None if it is out of range. Points are all kept, as their radius is not known yet."""
    crs, shapes = layer.crs or LOCAL, np.array(layer.shapes, dtype=object)
    if not len(shapes):
        return []
    corners, owners = shapely.get_coordinates(shapes, return_index=True)
    firsts = np.searchsorted(owners, np.arange(len(shapes)))
    # A national file may reach far out to sea. So a zone need only touch the area of its system.
    is_served = systems.is_served(corners, crs)
    is_finite = np.isfinite(systems.to_lon_lat(corners, crs)).all(axis=1) if crs != WGS84 else is_served
    held = ~is_finite | ~np.logical_or.reduceat(is_served, firsts)[owners] | is_served
    systems.require_served(corners[held], crs, lambda index: layer.table.where(owners[held][index]))
    if origin is None or crs == LOCAL:
        return list(shapes)

    def unwrapped(lon_lat: Array) -> Array:
        """At the 180th meridian, longitudes run on past it."""
        lon = origin.lon + (lon_lat[:, 0] - origin.lon + 180) % 360 - 180
        return np.column_stack([lon, lon_lat[:, 1]]) if abs(origin.lon) > 170 else lon_lat

    def in_degrees(points: Array) -> Array:
        return unwrapped(systems.to_lon_lat(points, crs))

    if systems.is_in_degrees(crs):
        shapes = shapely.transform(shapes, unwrapped)
    bounds = shapely.bounds(shapely.transform(shapes, in_degrees))
    nearest = np.clip((origin.lon, origin.lat), bounds[:, :2], bounds[:, 2:])
    distances_m = np.hypot(*to_metres(nearest[:, ::-1], origin).T)
    _refuse_misplaced(layer.table, bounds, distances_m, origin)
    # The nearest point of a box in degrees is a little farther than its nearest on the globe.
    is_near = (distances_m <= 1.5 * range_m) | (shapely.get_dimensions(shapes) == 0) | np.array(layer.keeps_in, bool)
    edge = _EDGE_DEG if systems.is_in_degrees(crs) else _EDGE_M
    near = shapely.transform(_with_short_edges(shapes[is_near], edge), in_degrees)
    # A shape that spans continents cannot be projected whole.
    window = (origin.lon - 60, origin.lat - 20, origin.lon + 60, origin.lat + 20)
    is_vast = np.ptp(bounds[is_near].reshape(-1, 2, 2), axis=1).max(axis=1) > 60
    near[is_vast] = shapely.segmentize(shapely.clip_by_rect(shapely.make_valid(near[is_vast]), *window), 1.0)
    placed = np.full(len(shapes), None, dtype=object)
    placed[is_near] = shapely.transform(near, lambda points: to_metres(points[:, ::-1], origin).reshape(-1, 2))
    return [None if shape is None or shape.is_empty else shape for shape in placed]


def _with_short_edges(shapes: Array, edge: float) -> list[shapely.Geometry]:
    """GEOS would also drop half of a polygon that crosses itself, so polygons are divided ring by ring."""
    divided = list(shapes)
    for index in np.flatnonzero(shapely.length(shapes) > edge):
        if isinstance(shapes[index], shapely.Polygon):
            rings = [shapely.LineString(ring).segmentize(edge) for ring in shapely.get_rings(shapes[index])]
            divided[index] = shapely.Polygon(rings[0].coords, [ring.coords for ring in rings[1:]])
        else:
            divided[index] = shapes[index].segmentize(edge)
    return divided


def _refuse_misplaced(table: TextTable, bounds: Array, distances_m: Array, origin: Origin) -> None:
    """A slip must not pass for a distant zone: refuse a file that is all far, or a zone that mirrors onto the site."""
    is_far = distances_m > MAX_REACH_M
    lon, lat = origin.lon, origin.lat
    mirrors = np.array([(lat, lon), (-lon, lat), (lon, -lat), (-lon, -lat)])[:, None]
    is_small = (bounds[:, 2:] - bounds[:, :2]).max(axis=1) < 1
    is_mirrored = is_small & np.any(
        np.abs(np.clip(mirrors, bounds[:, :2], bounds[:, 2:]) - mirrors).max(axis=2) < 0.05, axis=0
    )
    if is_far.all() or (is_far & is_mirrored).any():
        row = int(np.argmin(distances_m) if is_far.all() else np.argmax(is_far & is_mirrored))
        raise InputError(
            f"{table.where(row)} lies at {systems.on_the_globe(bounds[row, :2])}, "
            f"{distances_m[row] / 1e3:.0f} km from the site. Look for a lost sign, lat and lon swapped, or another crs."
        )


def _area(name: str, shape: shapely.Geometry, dimensions: Dimensions, row: int, *, keeps_in: bool) -> Area:
    where = f'{dimensions.table.where(row)} ("{name}")'
    floor_m, ceiling_m, remark = dimensions.heights_m(row, name)
    area = Area(name, shape, floor_m=floor_m, ceiling_m=ceiling_m, keeps_in=keeps_in, remark=remark)
    if isinstance(shape, shapely.Point):
        if radius_m := dimensions.size_m(row, "radius", "diameter") or dimensions.source.radius_m:
            return replace(area, radius_m=radius_m)
        flaw = (
            f'{where} is a point with no radius. Give it a "radius (m)", or name the attribute that has one with '
            f'columns = {{ radius = "..." }}. Or give every such point one, with radius = "30 m". '
            f'If it is only a label, leave it out with skip = ["{name}"].'
        )
        return replace(area, radius_m=_UNKNOWN_RADIUS_M, flaw=flaw)
    if isinstance(shape, shapely.LineString):
        half_width_m = dimensions.size_m(row, "width", "radius", "diameter") or (dimensions.source.width_m or 0) / 2
        area = _along_line(area, 0.0 if keeps_in else half_width_m)
    if area.shape.is_valid:
        return area
    # Surveyed outlines often cross themselves by a sliver. Corners in the wrong order have no one meaning.
    mended = shapely.make_valid(area.shape, method="structure", keep_collapsed=False)
    if mended.area and math.isclose(mended.area, area.shape.area, rel_tol=0.01):
        return replace(area, shape=mended, remark=f'"{name}" crosses itself by a sliver, which is mended')
    flaw = f"{where} crosses itself or has no area. Redraw its outline."
    return replace(area, shape=area.shape.convex_hull, flaw=flaw)


def _along_line(line: Area, half_width_m: float) -> Area:
    """A line is an obstacle, unless it was drawn round one. A width says that a line that only nearly closes is not."""
    name, shape = line.name, line.shape
    strip = shape.buffer(half_width_m or LINE_WIDTH_M / 2, cap_style="square", join_style="mitre", mitre_limit=2)
    if half_width_m:
        return replace(line, shape=shapely.Polygon(strip.exterior) if shape.is_closed else strip)
    if not _encloses(shape):
        remark = f'the line "{name}" is taken as {LINE_WIDTH_M:g} m wide, unless you set width'
        return replace(line, shape=strip, remark=remark)
    remark = line.remark if shape.is_closed else f'the line "{name}" nearly closes, and is taken as an outline'
    return replace(line, shape=shapely.Polygon(shape.coords), remark=remark)


def _without_labels(areas: list[Area], remarks: list[str]) -> list[Area]:
    """Maps pin a zone's name inside it, as a point with no radius."""
    solid = [area for area in areas if not (area.flaw or area.keeps_in or area.radius_m)]
    tree = shapely.STRtree([area.shape for area in solid])
    labels = {
        area
        for area in areas
        if area.flaw
        and area.radius_m
        and any(_shares_name(area, solid[hit]) for hit in tree.query(area.shape, "within"))
    }
    if labels:
        remarks.append(f"passed over as labels inside their zones: {listed([a.name for a in areas if a in labels], 5)}")
    return [area for area in areas if area not in labels]


def _shares_name(point: Area, zone: Area) -> bool:
    first, second = (re.sub(r" \(\d+\)$", "", area.name).casefold() for area in (point, zone))
    return first in second or second in first
