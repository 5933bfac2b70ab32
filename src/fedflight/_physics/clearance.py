"""What airspace is open, and how far straight segments stray from it. `check` and the router both start from here."""

from functools import lru_cache, reduce

import numpy as np
import shapely

from fedflight._core.arrays import Array
from fedflight._core.limits import MAX_COORDINATE_M
from fedflight._core.slack import SEAM_M, ZONE_SKIN_M
from fedflight._physics.airspace import OUT_OF_SIGHT, AirspaceTable

# The outline of a site that nothing encloses.
WORLD_M = 2 * MAX_COORDINATE_M
# No part of a seam is this far from its outlines.
_SEAM_REACH_M = 2 * SEAM_M


@lru_cache(maxsize=4)
def open_area(airspace: AirspaceTable) -> shapely.Geometry:
    """All that is inside the fence, in sight, and in no zone or seam, before the margin is taken off."""
    zones = [shapely.Polygon(zone.corners_m) for zone in airspace.zones]
    enclosures = list(_enclosures(airspace).values()) or [shapely.box(-WORLD_M, -WORLD_M, WORLD_M, WORLD_M)]
    area = reduce(shapely.intersection, enclosures).difference(shapely.union_all(zones))
    if 2 * airspace.margin_m >= SEAM_M:
        return area
    # What is too narrow is a seam if it lies between two outlines. A corner of a single outline stays open.
    wide = area.buffer(-SEAM_M / 2, join_style="mitre", mitre_limit=1.5)
    narrow = shapely.get_parts(area.difference(wide.buffer(SEAM_M / 2 + ZONE_SKIN_M, join_style="bevel")))
    touching, _ = shapely.STRtree(shapely.boundary([*enclosures, *zones])).query(narrow, "dwithin", ZONE_SKIN_M)
    seams = narrow[np.bincount(touching, minlength=len(narrow)) > 1]
    # Where a sharp tip makes the seam, it is thinner than what proofs take off closed airspace. So seams are widened.
    return area.difference(shapely.union_all(shapely.buffer(seams, SEAM_M, quad_segs=2)))


def trespass_m(airspace: AirspaceTable, starts_m: Array, ends_m: Array) -> dict[str, Array]:
    """See `AirspaceTable.trespass_m`."""
    is_stop = (starts_m == ends_m).all(axis=1)
    segments = np.where(is_stop, shapely.points(starts_m), shapely.linestrings(np.stack([starts_m, ends_m], axis=1)))
    # Zones are judged together, since a path between two that touch is inside neither.
    legal, names, areas = _shapes(airspace)
    for name, enclosure in _enclosures(airspace).items():
        outside = _outside(enclosure, np.concatenate([starts_m, ends_m]), airspace.margin_m)
        names, areas = [*names, name], [*areas, outside]
    owners, nearby = shapely.STRtree(segments).query(
        np.array(areas, object), "dwithin", airspace.margin_m + _SEAM_REACH_M
    )
    is_illegal, strays = ~shapely.covers(legal, segments), dict[str, Array]()
    for owner in np.unique(owners):
        name, area, near = names[owner], areas[owner], nearby[owners == owner]
        stray_m = np.maximum(airspace.margin_m - shapely.distance(area, segments[near]), 0)
        if (inside := is_illegal[near]).any():
            pieces = shapely.intersection(segments[near[inside]], area.buffer(_SEAM_REACH_M))
            stray_m[inside] += _extent_m(shapely.difference(pieces, legal), legal)
        if stray_m.any():
            strays.setdefault(name, np.zeros(len(segments)))[near] += stray_m
    if airspace.extent:
        known = known_area(airspace).buffer(ZONE_SKIN_M - airspace.margin_m, join_style="mitre")
        if not shapely.covers(known, segments).all():
            beyond_m = _extent_m(shapely.difference(segments, known), known)
            strays["edge of the area whose zones were read"] = np.nan_to_num(beyond_m)
    return strays


def edges_of_sight_m(airspace: AirspaceTable) -> list[Array]:
    """The rings round each piece of what is in sight, and round each hole in it."""
    rings = shapely.get_rings(shapely.get_parts(_enclosures(airspace)[OUT_OF_SIGHT]))
    return [shapely.get_coordinates(ring) for ring in rings]


def known_area(airspace: AirspaceTable) -> shapely.Geometry:
    """The area in which no zone of a file was left out, for an airspace that has an `extent`."""
    return shapely.Polygon([corner.position_m for corner in airspace.extent or ()])


@lru_cache(maxsize=4)
def _shapes(airspace: AirspaceTable) -> tuple[shapely.Geometry, list[str], list[shapely.Geometry]]:
    """The open area with its skin, and the zones' names and polygons. A search checks many plans against them."""
    legal, zones = open_area(airspace).buffer(ZONE_SKIN_M, join_style="mitre"), airspace.zones
    shapely.prepare(legal)
    return legal, [f"no-fly zone {zone.id}" for zone in zones], [shapely.Polygon(zone.corners_m) for zone in zones]


@lru_cache(maxsize=4)
def _enclosures(airspace: AirspaceTable) -> dict[str, shapely.Geometry]:
    """The areas that a flight stays within, by the name of what it trespasses on if it leaves one."""
    areas = {"fence": shapely.Polygon(fence.corners_m)} if (fence := airspace.boundary) else {}
    if airspace.sight:
        areas[OUT_OF_SIGHT] = shapely.union_all([shapely.Polygon(disc.corners_m) for disc in airspace.in_sight])
    return areas


def _outside(enclosure: shapely.Geometry, points_m: Array, margin_m: float) -> shapely.Geometry:
    """What is outside the enclosure, as far out as the points."""
    everything_m = np.concatenate([points_m, shapely.get_coordinates(enclosure)])
    pad_m = 2 * margin_m + np.ptp(everything_m)
    world = shapely.box(*(everything_m.min(axis=0) - pad_m), *(everything_m.max(axis=0) + pad_m))
    return world.difference(enclosure)


def _extent_m(pieces: Array, legal: shapely.Geometry) -> Array:
    """Each piece's length, or its depth in closed airspace if that is more. Zero for an empty piece."""
    depth_m = np.where(shapely.is_empty(pieces), 0.0, SEAM_M) if legal.is_empty else shapely.distance(legal, pieces)
    return np.fmax(shapely.length(pieces), depth_m)
