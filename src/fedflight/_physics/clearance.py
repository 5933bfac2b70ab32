"""How far straight segments stray into airspace that is closed to them."""

import numpy as np
import shapely

from fedflight._core.arrays import Array
from fedflight._physics.airspace import AirspaceTable

# A segment may run along an outline: it is inside only once it is this deep.
_SKIN_M = 1e-6


def trespass_m(airspace: AirspaceTable, starts_m: Array, ends_m: Array) -> dict[str, Array]:
    """For each zone and the fence, by name: how far each segment strays, with shape (segment,).

    That is the margin that the segment lacks, plus its length on the wrong side. It is zero for a legal segment.
    A segment of no length is a stop, and its depth on the wrong side stands in for that length.
    """
    is_stop = (starts_m == ends_m).all(axis=1)
    segments = np.where(is_stop, shapely.points(starts_m), shapely.linestrings(np.stack([starts_m, ends_m], axis=1)))
    closed = [(f"no-fly zone {zone.id}", shapely.Polygon(zone.corners_m)) for zone in airspace.zones]
    if airspace.boundary is not None:
        everything = np.concatenate([starts_m, ends_m, airspace.boundary.corners_m])
        pad_m = 2 * airspace.margin_m + np.ptp(everything)
        world = shapely.box(*(everything.min(axis=0) - pad_m), *(everything.max(axis=0) + pad_m))
        closed.append(("fence", world.difference(shapely.Polygon(airspace.boundary.corners_m))))
    strays: dict[str, Array] = {}
    for name, area in closed:
        stray = np.maximum(airspace.margin_m - shapely.distance(area, segments), 0)
        core = area.buffer(-_SKIN_M, join_style="mitre")
        inside = shapely.intersects(core, segments)
        depth = shapely.distance(area.boundary, segments[inside])
        stray[inside] += np.maximum(shapely.length(shapely.intersection(core, segments[inside])), depth)
        strays[name] = strays.get(name, 0) + stray
    return strays
