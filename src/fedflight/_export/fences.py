"""Zones and the fence as an autopilot stores them, and how to fit them into its little room."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from fedflight._core.arrays import Array
from fedflight._core.errors import InputError
from fedflight._export.firmware import Firmware
from fedflight._physics.airspace import INNER_CIRCLE_CORNERS, OUT_OF_SIGHT, AirspaceTable, Circle, Zone
from fedflight._physics.autopilot import HOLD_ERROR_M

# In ArduCopter's simulator, in a steady wind, a path this far from a fence did not breach it.
CLEARANCE_M = 2.0
# Only a zone beyond this may be left out. Stock ArduPilot stops from 12 m/s in 46 m.
DISTANT_M = 50.0
_TOLERANCES_M = (1, 2, 4, 8, 16, 32, 64)
_LOOK_AHEAD = 128


@dataclass(frozen=True, eq=False)
class Area:
    """A polygon of (n, 2) `points`, or a circle round one point, to keep out of or else to stay in.

    An area to stay in may also be the circles round several points. It applies between `floor_m` and `ceiling_m`.
    """

    name: str
    points: Array
    radius_m: float = 0.0
    is_inclusion: bool = False
    floor_m: float = -math.inf
    ceiling_m: float = math.inf

    @cached_property
    def shape(self) -> shapely.Geometry:
        """The polygon, or the circle's centre."""
        return shapely.Point(self.points[0]) if self.radius_m else shapely.Polygon(self.points)

    def clearance_m(self, paths: Array) -> Array:
        """How far each of some lines keeps from the wrong side. It is zero for one that gets there."""
        if not self.is_inclusion:
            return np.maximum(shapely.distance(self.shape, paths) - self.radius_m, 0)
        if self.radius_m and len(self.points) == 1:
            return np.maximum(self.radius_m - shapely.hausdorff_distance(self.shape, paths), 0)
        inside = self.shape
        if self.radius_m:  # These polygons are finer than a plan's, and hold those.
            circles = shapely.buffer(shapely.points(self.points), self.radius_m, quad_segs=INNER_CIRCLE_CORNERS)
            inside = shapely.union_all(circles)
        return shapely.distance(inside.boundary, paths) * shapely.intersects(inside, paths)


def areas_of(airspace: AirspaceTable) -> list[Area]:
    """The fence and the zones as they were drawn, in metres."""
    if isinstance(circle := airspace.fence, Circle):
        areas = [Area("the fence", circle.centre.position_m[None], circle.radius_m, is_inclusion=True)]
    else:
        areas = [Area("the fence", fence.corners_m, is_inclusion=True)] if (fence := airspace.boundary) else []
    return areas + [_area_of(zone) for zone in airspace.no_fly]


def all_areas_of(airspace: AirspaceTable) -> list[Area]:
    """Also what no autopilot is told of: sight, zones that are passed over or under, and the edge of the known ones."""
    areas = areas_of(airspace)
    if sight := airspace.sight:
        places_m = np.array([place.position_m for place in sight.places])
        areas.append(Area(f"the {OUT_OF_SIGHT}", places_m, sight.range_m, is_inclusion=True))
    for zone in airspace.cleared or ():
        areas.append(replace(_area_of(zone), floor_m=zone.floor_m, ceiling_m=zone.ceiling_m or math.inf))
    if airspace.extent:
        corners_m = np.array([corner.position_m for corner in airspace.extent])
        areas.append(Area("the edge of the area whose zones were read", corners_m, is_inclusion=True))
    return areas


def _area_of(zone: Zone) -> Area:
    points = zone.centre.position_m[None] if zone.centre else zone.outline.corners_m
    return Area(f"no-fly zone {zone.id}", points, zone.radius_m or 0.0)


def fit_fence(airspace: AirspaceTable, paths: Array, firmwares: Sequence[Firmware]) -> tuple[list[Area], list[str]]:
    """Areas that all the `firmwares` can store, and a warning for each way in which they differ from the airspace.

    Zones only grow and the fence only shrinks, and neither onto the flown `paths`. If that is not enough, the farthest
    zones are left out.
    """
    drawn = areas_of(airspace)
    if not (tight := _overfilled(drawn, firmwares)):
        return drawn, []
    path = shapely.multilinestrings(paths)
    away_m = {area: 0.0 if area.is_inclusion else float(area.clearance_m(path)) for area in drawn}
    nearest = sorted(drawn, key=away_m.__getitem__)
    needed = sum(distance_m <= DISTANT_M for distance_m in away_m.values())

    # No area takes less room than a circle.
    areas = nearest[: min(firmware.fence_room // firmware.fence_size(1) for firmware in firmwares)]
    corridor = path.buffer(max(CLEARANCE_M + HOLD_ERROR_M, airspace.margin_m / 2), quad_segs=4)
    for tolerance_m in _TOLERANCES_M:
        if _overfilled(areas, firmwares):
            areas = [
                min([best, *_simplified(area, corridor, tolerance_m)], key=lambda own: len(own.points))
                for best, area in zip(areas, nearest, strict=False)
            ]
    while _overfilled(areas, firmwares):
        areas.pop()

    room = f"{tight.name} stores {tight.fence_room} {tight.fence_unit} of fences"
    if len(areas) < needed:
        raise InputError(
            f"{room}, and the {needed} outlines within {DISTANT_M:g} m of the path do not fit, even when simplified. "
            "Merge neighbouring zones or raise airspace.margin, and plan again."
        )
    warnings = []
    if changed := [area for area in areas if area not in away_m]:
        warnings.append(f"{room}, so it gets simpler outlines, which close more airspace, for {_named(changed)}.")
    if dropped := nearest[len(areas) :]:
        warnings.append(
            f"{room}, so it will not know of {_named(dropped)}, at least {away_m[dropped[0]]:.0f} m from the path."
        )
    return areas, warnings


def _overfilled(areas: list[Area], firmwares: Sequence[Firmware]) -> Firmware | None:
    full = (own for own in firmwares if sum(own.fence_size(len(area.points)) for area in areas) > own.fence_room)
    return next(full, None)


def _named(areas: list[Area]) -> str:
    return areas[0].name + f" and {len(areas) - 1} more" * (len(areas) > 1)


def _simplified(area: Area, corridor: shapely.Geometry, tolerance_m: float) -> list[Area]:
    """Stand-ins that close all that `area` closes, up to about `tolerance_m` more, and none of the `corridor`."""
    if area.radius_m:
        return []
    drawn = area.shape
    widest = _widened(area, tolerance_m, corridor)
    if not area.is_inclusion:
        centre = shapely.minimum_bounding_circle(drawn).centroid
        radius_m = shapely.hausdorff_distance(centre, drawn)
        if widest.contains(centre) and widest.boundary.distance(centre) >= radius_m:
            return [replace(area, points=shapely.get_coordinates(centre), radius_m=radius_m)]

    # Corners come from midway across the band that may be closed, which leaves the most room for long sides.
    midway = _widened(area, tolerance_m / 2, corridor.buffer(HOLD_ERROR_M / 2, quad_segs=2))
    inside = corridor if area.is_inclusion else drawn
    part = max(shapely.get_parts(midway), key=lambda part: part.intersection(inside).area)
    corners_m = _shortcut(shapely.get_coordinates(part.exterior), drawn.symmetric_difference(widest))
    if len(corners_m) < 3 or not (simpler := shapely.Polygon(corners_m)).is_valid:
        return []
    # A long side may have passed round the path, or round a whole arm of the area.
    opened = simpler - drawn if area.is_inclusion else drawn - simpler
    closed = drawn - simpler if area.is_inclusion else simpler - drawn
    is_safe = opened.area + closed.intersection(corridor).area < 1e-6
    return [replace(area, points=corners_m)] * is_safe


def _widened(area: Area, by_m: float, spared: shapely.Geometry) -> shapely.Geometry:
    """The area's shape with its closed side wider, but for what is `spared`."""
    moved = area.shape.buffer(-by_m if area.is_inclusion else by_m, quad_segs=4)
    return (moved | spared) & area.shape if area.is_inclusion else (moved - spared) | area.shape


def _shortcut(ring_m: Array, band: shapely.Geometry) -> Array:
    """The corners of a closed ring that remain when each side goes as far ahead as it can within the `band`."""
    shapely.prepare(band)
    kept = [0]
    while kept[-1] < len(ring_m) - 1:
        ahead_m = ring_m[kept[-1] + 1 :][:_LOOK_AHEAD]
        sides = shapely.linestrings(np.stack(np.broadcast_arrays(ring_m[kept[-1]], ahead_m), axis=1))
        kept.append(kept[-1] + 1 + np.flatnonzero(shapely.covers(band, sides)).max(initial=0))
    return ring_m[kept[:-1]]
