"""What the remedies of both kinds share: changes to the wind and the airspace, and how far a drone may be pushed."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fedflight._core.arrays import Array
from fedflight._core.limits import MAX_REACH_M
from fedflight._core.remedies import Setting, choice, lowered, raised

# At this ratio of airspeed to wind, a flight upwind and back takes twice as long as in calm air. No remedy leaves less.
HEADWAY = math.sqrt(2)
# No remedy flies a multirotor faster than this, or lands it with less of its battery.
MOST_SPEED_MPS, LEAST_RESERVE = 50.0, 0.05
_ZONES_TRIED = 8


def lighter_wind(scenario: Any, top_airspeed_mps: float) -> Setting:
    return lowered(scenario, "wind.speed_mps", "m/s", to=0.1, below=top_airspeed_mps / HEADWAY)


def narrower_margin(scenario: Any) -> Setting:
    return lowered(scenario, "airspace.margin_m", "m", to=0.1)


def longer_sight(scenario: Any) -> Setting:
    return raised(scenario, "airspace.sight.range_m", "m", to=MAX_REACH_M)


def wider_airspace(scenario: Any, way_m: Array) -> Iterator[Setting]:
    """A smaller margin, longer sight, no fence, or one zone fewer, of those nearest to `way_m`, a blocked leg."""
    import shapely  # Slow to import, and most scenarios have no airspace.

    airspace = scenario.airspace
    yield narrower_margin(scenario)
    yield longer_sight(scenario)
    zones = [shapely.Polygon(zone.corners_m) for zone in airspace.zones]
    # Of the zones that the leg crosses, those at its far end come first.
    apart_m = [shapely.distance(zones, place) for place in (shapely.Point(way_m[-1]), shapely.LineString(way_m))]
    for number in sorted(np.lexsort(apart_m)[:_ZONES_TRIED]):
        others = airspace.no_fly[:number] + airspace.no_fly[number + 1 :]
        yield choice(scenario, f'airspace.no_fly without "{airspace.no_fly[number].id}"', "airspace.no_fly", others)
    if airspace.fence:
        yield choice(scenario, "airspace without its fence", "airspace.fence", None)
