"""Cuts the patch that a site needs out of the raster that [terrain] names."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fedflight._core.arrays import Array, IntArray
from fedflight._core.errors import InputError, blaming, did_you_mean
from fedflight._core.geography import to_degrees, to_metres
from fedflight._core.places import Origin
from fedflight._core.schema import Document
from fedflight._core.units import LENGTH, exact_quantity, format_quantity
from fedflight._files.raster import Raster, RasterSource, open_raster
from fedflight._files.sites.source import tell
from fedflight._fleet.scenario import FleetScenario
from fedflight._flying_server.scenario import FlyingServerScenario
from fedflight._physics.terrain import MAX_PATCH_CELLS, Ground, Patch, quadratic_terms

AnyScenario = FlyingServerScenario | FleetScenario

# Room round the site, to stop beside a device and to go round a hill or a zone.
_LEAST_ROOM_M, _ROOM_OVER_WIDTH = 500.0, 0.5
_FIT_POINTS = 9
_STRIP_CELLS = 1_000_000
_MOST_CELLS_READ = 2_000_000_000
# Coarsened heights are rounded to this, which halves their deflated size.
_COARSE_STEP_M = 1 / 64
_NEGLIGIBLE_M = 0.01
# Land lies this far below the sea in few places, and the sea's bed in many.
_DEEP_M = -10.0


def with_terrain_read(scenario: AnyScenario, table: Mapping[str, Any]) -> AnyScenario:
    """`scenario`, with the [terrain] that `table` describes: a patch of its file in place of the keys that read it."""
    known = [*RasterSource.model_fields, "clearance"]
    for key in table:
        if key not in (*known, "patch"):
            raise InputError(f"terrain.{key} is not a known key. {did_you_mean(str(key), known)}")
    if "file" not in table:
        raise InputError('terrain.file is missing. Name a raster of the ground, like "ground.tif".')
    with blaming("terrain"):
        source = RasterSource.from_document({key: table[key] for key in RasterSource.model_fields if key in table})
    if (origin := scenario.mission.origin) is None:
        raise InputError(
            "terrain.file needs a scenario that is on the map, and this one is in plain metres. "
            "Give its places as lat and lon, or set mission.origin = { lat = ..., lon = ... }."
        )
    names, places_m = list(scenario.places_m), np.array(list(scenario.places_m.values()))
    degrees = to_degrees(places_m, origin)
    with open_raster(source, degrees[0]) as raster:
        require_on(raster, names, degrees)
        patch, stride = read_patch(raster, origin, box_round_m(places_m, scenario.airspace.margin_m))
        sites = scenario.targets if isinstance(scenario, FleetScenario) else scenario.devices
        raster.require_metres(Ground(patch).height_m(sites.positions_m), np.array(sites.each("elevation_m"), float))
    if "patch" in table and scenario.airspace.cleared:
        raise InputError(
            "airspace.cleared has zones that were judged against the ground that was read before. "
            "Change terrain.file in the scenario that names the file of zones."
        )
    terrain = {key: table[key] for key in ("clearance",) if key in table} | {"patch": patch.to_document()}
    grounded = type(scenario).from_document(scenario.to_document() | {"terrain": terrain})
    tell(source.path, _summary(raster, patch, stride), raster.remarks + _remarks(patch, stride))
    return grounded


def require_on(raster: Raster, names: list[str], degrees: Array) -> None:
    if (outside := np.flatnonzero(~raster.holds(degrees))).size:
        (lat, lon), others = degrees[outside[0]], f", with {outside.size - 1} more," * (outside.size > 1)
        raise InputError(
            f"{names[outside[0]]} (lat {lat:.6f}, lon {lon:.6f}){others} is off the raster, which reaches from "
            f"{raster.place(np.full(2, -0.5))} to {raster.place(raster.shape - 0.5)}. Move it, or give terrain.file "
            f"a raster that covers the site. If this one is not in {raster.crs.name}, set terrain.crs."
        )


def box_round_m(places_m: Array, margin_m: float = 0.0) -> Array:
    """The corners of the ground that a flight among (n, 2) places may need."""
    low_m, high_m = places_m.min(axis=0), places_m.max(axis=0)
    room_m = max(_LEAST_ROOM_M, _ROOM_OVER_WIDTH * max(high_m - low_m)) + margin_m
    return np.array([low_m - room_m, high_m + room_m])


def read_patch(raster: Raster, origin: Origin, box_m: Array) -> tuple[Patch, int]:
    """The raster's cells in a box about `origin`, and the stride at which they were kept."""
    box_m = _clipped_m(box_m, raster, origin)
    points_m = _lattice(box_m)
    cells = raster.cells(to_degrees(points_m, origin))
    if not np.isfinite(cells).all():
        raise InputError(f"the site lies at the edge of what {raster.crs.name} can map. Reproject the raster.")
    first = np.clip(np.floor(cells.min(axis=0)) - 1, 0, raster.shape - 1).astype(np.int64)
    last = np.clip(np.ceil(cells.max(axis=0)) + 1, 0, raster.shape - 1).astype(np.int64)
    stride = _stride(last - first + 1)
    if stride == 1:
        heights_m, error_m = raster.heights_m(*map(range, first, last + 1)).astype(float), 0.0
    else:
        heights_m, error_m = _coarsened(raster, first, last, stride)
        # Past its outer cells a patch is level for half a cell, which is true of the raster only for half of its own.
        heights_m, first = np.pad(heights_m, 1, constant_values=np.nan), first - stride
    weights, misfit = _fitted(points_m, (cells - first) / stride)
    steepest_m = [np.fmax.reduce(np.abs(np.diff(heights_m, axis=axis)), axis=None, initial=0) for axis in (0, 1)]
    error_m += float(misfit @ steepest_m)
    document = {
        "rows": len(heights_m),
        "columns": heights_m.shape[1],
        "row_of": weights[:, 0].tolist(),
        "column_of": weights[:, 1].tolist(),
        "south_west": _place(box_m[0]),
        "north_east": _place(box_m[1]),
        "error": exact_quantity(math.ceil(100 * error_m) / 100 if error_m > _NEGLIGIBLE_M else 0.0, LENGTH),
        "elevations": Patch.encoded(heights_m),
    }
    return Patch.from_document(document), stride


def _clipped_m(box_m: Array, raster: Raster, origin: Origin) -> Array:
    """The part of a box that the raster reaches, in whole metres."""
    reached_m = to_metres(raster.degrees(_lattice(np.array([(0, 0), raster.shape]) - 0.5)), origin)
    # The edges of a wide raster bulge between its lattice's points.
    bulge_m = np.ptp(reached_m, axis=0).max() / 100 if np.isfinite(reached_m).all() else math.inf
    if bulge_m < np.ptp(box_m, axis=0).max():
        box_m = np.clip(box_m, reached_m.min(axis=0) - bulge_m, reached_m.max(axis=0) + bulge_m)
    return np.array([np.floor(box_m[0]), np.ceil(box_m[1])])


def _lattice(box: Array) -> Array:
    return np.stack(np.meshgrid(*np.linspace(box[0], box[1], _FIT_POINTS).T), axis=-1).reshape(-1, 2)


def _fitted(points_m: Array, cells: Array) -> tuple[Array, Array]:
    """The (6, 2) weights of the quadratic map from places to cells, and its worst miss in rows and in columns."""
    terms = quadratic_terms(points_m)
    sizes = np.abs(terms).max(axis=0)
    weights = np.linalg.lstsq(terms / sizes, cells)[0] / sizes[:, None]
    # The last digits vary with the machine's linear algebra, and a sweep's key would vary with them.
    decimals = 6 + np.ceil(np.log10(sizes)).astype(int)
    weights = np.array([np.round(row, places) for row, places in zip(weights, decimals, strict=True)]) + 0.0
    return weights, np.abs(terms @ weights - cells).max(axis=0)


def _stride(shape: IntArray) -> int:
    if (count := int(shape.prod())) > _MOST_CELLS_READ:
        raise InputError(
            f"the site covers {count:.3g} cells, and the limit is {_MOST_CELLS_READ:.3g}. Export a coarser raster."
        )
    if count <= MAX_PATCH_CELLS:
        return 1
    stride = 2
    while (shape // stride + 4).prod() > MAX_PATCH_CELLS:
        stride += 1
    return stride


def _coarsened(raster: Raster, first: IntArray, last: IntArray, stride: int) -> tuple[Array, float]:
    """Every `stride`-th cell, and the most by which the ground through those differs from the raster's.

    Both grounds are bilinear between the raster's centres, so they differ most at one of those.
    """
    spans = np.minimum(-((first - last) // stride), (raster.shape - 1 - first) // stride)
    columns = range(first[1], first[1] + spans[1] * stride + 1)
    coarse_m, is_gap = np.empty(spans + 1, np.float32), np.zeros(spans + 1, bool)
    spans_a_strip, error_m = max(1, _STRIP_CELLS // (stride * len(columns))), 0.0
    for top in range(0, max(spans[0], 1), spans_a_strip):
        bottom = min(top + spans_a_strip, spans[0])
        fine_m = raster.heights_m(range(first[0] + top * stride, first[0] + bottom * stride + 1), columns)
        kept_m = coarse_m[top : bottom + 1] = np.round(fine_m[::stride, ::stride] / _COARSE_STEP_M) * _COARSE_STEP_M
        if (is_void := np.isnan(fine_m)).any():  # The nearest kept cell is a corner of every span that a gap touches.
            void_rows, void_columns = np.nonzero(is_void)
            is_gap[top + (void_rows + stride // 2) // stride, (void_columns + stride // 2) // stride] = True
        fine_m -= _refined(_refined(kept_m.T, stride).T, stride)
        error_m = max(error_m, float(np.fmax.reduce(np.abs(fine_m, out=fine_m), axis=None, initial=0)))
    return np.where(is_gap, np.nan, coarse_m), error_m


def _refined(heights_m: Array, stride: int) -> Array:
    """The rows, with `stride` - 1 more put evenly between each two."""
    heights_m = np.ascontiguousarray(heights_m)
    refined_m = np.empty(((len(heights_m) - 1) * stride + 1, heights_m.shape[1]), heights_m.dtype)
    refined_m[::stride] = heights_m
    rises_m = np.diff(heights_m, axis=0) / stride
    for step in range(1, stride):
        np.add(heights_m[:-1], step * rises_m, out=refined_m[step::stride])
    return refined_m


def _summary(raster: Raster, patch: Patch, stride: int) -> str:
    ground = Ground(patch)
    (lowest_m, highest_m), (width_m, depth_m) = ground.span_m, np.ptp(ground.box_m, axis=0)
    unit = {1.0: "metres", 0.01: "centimetres"}.get(raster.unit_m, "feet")
    return (
        f"read {_length(width_m)} by {_length(depth_m)} of ground in {raster.crs.name}, with cells of "
        f"{_length(ground.cell_m / stride)} and heights in {unit}, from {lowest_m:.0f} to {highest_m:.0f} m"
    )


def _remarks(patch: Patch, stride: int) -> list[str]:
    ground, remarks = Ground(patch), []
    if stride > 1:
        remarks.append(f"kept a height every {_length(ground.cell_m)}")
    if stride > 1 or patch.error_m:
        remarks.append(f"the flight allows {_length(patch.error_m)} more for what that patch misses")
    if ground.span_m[0] < _DEEP_M:
        remarks.append("part of it is below the sea, and is taken as dry land")
    return remarks


def _place(point_m: Array) -> Document:
    return {"x": float(point_m[0]), "y": float(point_m[1])}


def _length(metres: float) -> str:
    return format_quantity(metres, LENGTH, 3)
