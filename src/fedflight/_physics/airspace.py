"""The [airspace] table: no-fly zones, a fence, the range of sight, and the margin to keep from them all."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from fedflight._core.arrays import Array
from fedflight._core.limits import MAX_REACH_M, MAX_SPOTTERS, MAX_ZONE_CORNERS
from fedflight._core.places import Name, Place
from fedflight._core.schema import KeyFaultError, Length, LengthOrZero, Table

# A circle counts as a polygon that closes a little more: around it for a zone, and inside it for a fence or for sight.
CIRCLE_CORNERS, INNER_CIRCLE_CORNERS = 16, 64
OUT_OF_SIGHT = "area out of sight"


@dataclass(frozen=True, eq=False)
class Outline:
    """A named polygon, as (n, 2) corners that do not repeat the first."""

    id: str
    corners_m: Array


def _is_a_polygon(corners: tuple[Place, ...]) -> tuple[Place, ...]:
    import shapely  # Slow to import, and most scenarios have no airspace.

    if len(corners) > MAX_ZONE_CORNERS:
        raise ValueError(f"has {len(corners)} corners, and the limit is {MAX_ZONE_CORNERS}. Simplify the outline.")
    if len(corners) > 1 and corners[0] == corners[-1]:
        corners = corners[:-1]
    if len(corners) < 3:
        raise ValueError("needs at least three corners.")
    if not shapely.Polygon([(corner.x, corner.y) for corner in corners]).is_valid:
        raise ValueError("crosses itself or has no area. List the corners in order around the outline.")
    return corners


Corners = Annotated[tuple[Place, ...], AfterValidator(_is_a_polygon)]


class Zone(Table):
    """A polygon, or a circle, which becomes the 16-sided polygon around it."""

    id: Name
    corners: Corners | None = None
    centre: Place | None = None
    radius_m: Length | None = None

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        if [self.centre is None, self.radius_m is None] != [self.corners is not None] * 2:
            raise ValueError("needs either corners, or a centre and a radius.")
        return self

    @property
    def outline(self) -> Outline:
        if self.corners:
            return _outline(self.id, self.corners)
        assert self.centre is not None and self.radius_m is not None
        to_corner_m = self.radius_m / math.cos(math.pi / CIRCLE_CORNERS)
        return _regular(self.id, self.centre, to_corner_m, CIRCLE_CORNERS)


class ClearedZone(Zone):
    """A zone that the flight passes under or over. Its heights are above the ground."""

    floor_m: LengthOrZero = 0.0
    ceiling_m: Length | None = None


def _is_within_reach(radius_m: float) -> float:
    if radius_m > MAX_REACH_M:
        raise ValueError(f"is past the limit of {MAX_REACH_M / 1e3:.0f} km. Check its unit.")
    return radius_m


Radius = Annotated[Length, AfterValidator(_is_within_reach)]


class Circle(Table):
    centre: Place
    radius_m: Radius


def _circle_or_corners(fence: object) -> Circle | tuple[Place, ...]:
    """Choosing the shape first lets an error speak of that shape alone."""
    if isinstance(fence, Mapping | Circle):
        return Circle.model_validate(fence)
    return TypeAdapter(Corners).validate_python(fence)


def _some_places(places: object) -> object:
    if isinstance(places, list | tuple) and not 1 <= len(places) <= MAX_SPOTTERS:
        raise ValueError(f"has {len(places)} places. Give from 1 to {MAX_SPOTTERS}.")
    return [places] if isinstance(places, Mapping) else places


class Sight(Table):
    """The flight stays within `range_m`, on the map, of one of the `places`: where the pilot and the spotters stand."""

    range_m: Radius
    places: Annotated[tuple[Place, ...], BeforeValidator(_some_places), Field(alias="from")]


class AirspaceTable(Table):
    """`extent` and `cleared` record what was left out of a file of zones: all beyond the one, and those in the other.

    Paths must stay within `extent`. Proofs ignore it, so that they hold for the whole file too.
    """

    no_fly: tuple[Zone, ...] = ()
    fence: Annotated[tuple[Place, ...] | Circle, BeforeValidator(_circle_or_corners)] | None = None
    sight: Sight | None = None
    margin_m: LengthOrZero = 0.0
    ceiling_m: Length | None = None
    extent: Corners | None = None
    cleared: tuple[ClearedZone, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _name_zones(cls, table: Any) -> Any:
        zones = table.get("no_fly") if isinstance(table, Mapping) else None
        if not isinstance(zones, list | tuple) or not all(isinstance(zone, Mapping) for zone in zones):
            return table
        return {**table, "no_fly": [{"id": f"zone {number}", **zone} for number, zone in enumerate(zones, 1)]}

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        corners = sum(len(outline.corners_m) for outline in (*self.zones, self.boundary) if outline)
        if corners > MAX_ZONE_CORNERS:
            raise KeyFaultError("no_fly", f"makes {corners} corners, and the limit is {MAX_ZONE_CORNERS}. Simplify it.")
        return self

    @property
    def is_open(self) -> bool:
        return not self.no_fly and not self.is_enclosed and self.extent is None

    @property
    def is_enclosed(self) -> bool:
        return self.fence is not None or self.sight is not None

    @property
    def zones(self) -> tuple[Outline, ...]:
        return tuple(zone.outline for zone in self.no_fly)

    @property
    def boundary(self) -> Outline | None:
        if isinstance(self.fence, Circle):
            return _regular("fence", self.fence.centre, self.fence.radius_m, INNER_CIRCLE_CORNERS)
        return _outline("fence", self.fence) if self.fence else None

    @property
    def in_sight(self) -> tuple[Outline, ...]:
        """What is in range of each place of `sight`."""
        if self.sight is None:
            return ()
        return tuple(
            _regular(f"in sight of place {number}", place, self.sight.range_m, INNER_CIRCLE_CORNERS)
            for number, place in enumerate(self.sight.places, 1)
        )

    def trespass_m(self, starts_m: Array, ends_m: Array) -> dict[str, Array]:
        """For each closed area that is trespassed on, by name: how far each straight segment strays.

        That is the margin that the segment lacks, plus its length on the wrong side. It is zero for a legal segment.
        A segment of no length is a stop, and its depth on the wrong side stands in for that length.
        """
        if self.is_open:
            return {}
        from fedflight._physics import clearance  # Shapely is slow to import.

        return clearance.trespass_m(self, starts_m, ends_m)


def _regular(name: str, centre: Place, to_corner_m: float, corners: int) -> Outline:
    angles = np.linspace(0, 2 * math.pi, corners, endpoint=False)
    return Outline(name, centre.position_m + to_corner_m * np.c_[np.cos(angles), np.sin(angles)])


def _outline(name: str, corners: tuple[Place, ...]) -> Outline:
    return Outline(name, np.array([(corner.x, corner.y) for corner in corners]))
