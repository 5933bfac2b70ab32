"""What the sites' own elevations show of a level flight, where there is no raster."""

import math
from collections.abc import Iterator

import numpy as np

from fedflight._core.places import Site, Spot, elevation_at_m
from fedflight._core.scenario import Scenario
from fedflight._fleet.scenario import FleetScenario
from fedflight._flying_server.scenario import FlyingServerScenario
from fedflight._physics.terrain import Terrain
from fedflight._plans.timeline import Timeline

_CLEARANCE_M = Terrain.model_fields["clearance_m"].default


def levelled_sites(scenario: Scenario) -> list[Site]:
    """The sites that have an elevation. A raster takes their place."""
    assert isinstance(scenario, FlyingServerScenario | FleetScenario)
    if scenario.terrain:
        return []
    tables = (scenario.uavs, scenario.targets) if isinstance(scenario, FleetScenario) else (scenario.devices,)
    sites = [site for table in tables for site in table.sites]
    if isinstance(scenario, FlyingServerScenario) and (end := scenario.mission.end) != scenario.mission.start:
        sites.append(Site.from_document({"id": "mission.end", **end.to_document()}))
    return [site for site in sites if site.elevation_m is not None]


def rising_ground(scenario: Scenario) -> str | None:
    """The fault and its remedies, if a site stands within the clearance of a flight's altitude.

    Nothing is known of the ground between the sites, so it does not matter how near the flight comes.
    """
    assert isinstance(scenario, FlyingServerScenario | FleetScenario)
    if not (sites := levelled_sites(scenario)):
        return None
    top = max(sites, key=lambda site: site.elevation_m or 0.0)
    for home, altitude_m, table in _homes(scenario):
        rise_m = (top.elevation_m or 0.0) - (elevation_at_m(home, sites) or 0.0)
        if rise_m + _CLEARANCE_M <= altitude_m or not rise_m > 0:
            continue
        nearest = sites[np.argmin([math.dist((home.x, home.y), (site.x, site.y)) for site in sites])]
        foot = "home" if home.elevation_m is not None else f'"{nearest.id}", beside which home stands'
        needed_m = math.ceil(rise_m + _CLEARANCE_M)
        is_allowed = needed_m <= (scenario.airspace.ceiling_m or math.inf)
        other = (
            f'set {table}.altitude = "{needed_m} m"'
            if is_allowed
            else f"take off higher, as {needed_m} m is over airspace.ceiling"
        )
        return (
            f'"{top.id}" lies {rise_m:.0f} m above {foot}, and the mission flies level, {altitude_m:g} m above home. '
            f'To keep {_CLEARANCE_M:g} m clear, give a raster, like [terrain] file = "ground.tif" (for init, '
            f"--terrain); or {other}."
        )
    return None


def falling_ground(scenario: Scenario, timeline: Timeline) -> str | None:
    """The fault and its remedies, if a waypoint is over the ceiling, on ground as high as the site nearest to it."""
    if not (sites := levelled_sites(scenario)) or not (ceiling_m := timeline.airspace.ceiling_m):
        return None
    from scipy.spatial import KDTree  # Slow to import, and `init` does not need it.

    for (home, altitude_m, table), flight in zip(_homes(scenario), timeline.flights, strict=True):
        spots: list[Spot] = [home, *sites]
        elevations_m = np.array([elevation_at_m(home, sites), *(site.elevation_m for site in sites)])
        nearest = KDTree([(spot.x, spot.y) for spot in spots]).query(flight.trajectory.ground_track_m)[1]
        lowest = nearest[np.argmin(elevations_m[nearest])]
        if altitude_m <= ceiling_m < (height_m := altitude_m + elevations_m[0] - elevations_m[lowest]):
            return (
                f'it flies level, and so {height_m:.0f} m above "{sites[lowest - 1].id}", where airspace.ceiling is '
                f"{ceiling_m:g} m. Give a raster as terrain.file, or lower {table}.altitude or home."
            )
    return None


def home_elevations_m(scenario: Scenario) -> list[float | None]:
    """The elevation that is given for each UAV's home."""
    return [home.elevation_m for home, _, _ in _homes(scenario)]


def ground_warning(scenario: Scenario) -> list[str]:
    """What a pilot must know of a mission that was planned with no raster."""
    assert isinstance(scenario, FlyingServerScenario | FleetScenario)
    if scenario.terrain:
        return []
    known = "is known only at the sites" if levelled_sites(scenario) else "was taken as flat"
    return [f"The ground {known}, and the mission flies level above home. Check it against the ground's heights."]


def _homes(scenario: Scenario) -> Iterator[tuple[Spot, float, str]]:
    """Each UAV's home, its altitude, and the table that sets that."""
    if isinstance(scenario, FlyingServerScenario):
        yield scenario.mission.start, scenario.uav.altitude_m, "uav"
    elif isinstance(scenario, FleetScenario):
        for pad, altitude_m in zip(scenario.uavs.sites, scenario.uavs.each("altitude_m"), strict=True):
            yield pad, altitude_m, "uavs" if pad.altitude_m is None else f"uavs.sites.{pad.id}"
