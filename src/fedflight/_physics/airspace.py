"""The [airspace] table: no-fly zones, a fence, and the margin to keep from both."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, model_validator

from fedflight._core.arrays import Array
from fedflight._core.limits import MAX_ZONE_CORNERS
from fedflight._core.places import Name, Place
from fedflight._core.schema import KeyFaultError, Length, LengthOrZero, Table

CIRCLE_CORNERS = 16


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
        angles = np.linspace(0, 2 * math.pi, CIRCLE_CORNERS, endpoint=False)
        to_corner_m = self.radius_m / math.cos(math.pi / CIRCLE_CORNERS)
        return Outline(self.id, self.centre.position_m + to_corner_m * np.c_[np.cos(angles), np.sin(angles)])


class ClearedZone(Zone):
    """A zone that the flight passes under or over. Its heights are above the ground."""

    floor_m: LengthOrZero = 0.0
    ceiling_m: Length | None = None


class AirspaceTable(Table):
    """`extent` and `cleared` record what was left out of a file of zones: all beyond the one, and those in the other.

    Paths must stay within `extent`. Proofs ignore it, so that they hold for the whole file too.
    """

    no_fly: tuple[Zone, ...] = ()
    fence: Corners | None = None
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
        corners = sum(len(zone.corners_m) for zone in self.zones) + len(self.fence or ())
        if corners > MAX_ZONE_CORNERS:
            raise KeyFaultError("no_fly", f"makes {corners} corners, and the limit is {MAX_ZONE_CORNERS}. Simplify it.")
        return self

    @property
    def is_open(self) -> bool:
        return not self.no_fly and self.fence is None and self.extent is None

    @property
    def zones(self) -> tuple[Outline, ...]:
        return tuple(zone.outline for zone in self.no_fly)

    @property
    def boundary(self) -> Outline | None:
        return _outline("fence", self.fence) if self.fence else None

    def trespass_m(self, starts_m: Array, ends_m: Array) -> dict[str, Array]:
        """For each zone or fence that is trespassed on, by name: how far each straight segment strays.

        That is the margin that the segment lacks, plus its length on the wrong side. It is zero for a legal segment.
        A segment of no length is a stop, and its depth on the wrong side stands in for that length.
        """
        if self.is_open:
            return {}
        from fedflight._physics import clearance  # Shapely is slow to import.

        return clearance.trespass_m(self, starts_m, ends_m)


def _outline(name: str, corners: tuple[Place, ...]) -> Outline:
    return Outline(name, np.array([(corner.x, corner.y) for corner in corners]))
