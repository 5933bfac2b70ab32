"""Places that the UAV cannot get to, for the wind or for closed airspace."""

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._core.places import Place
from fedflight._core.slack import LENIENCE
from fedflight._flying_server.infeasibility import dials
from fedflight._flying_server.infeasibility.remedies import (
    Change,
    Dial,
    Dials,
    Obstacle,
    changed,
    choice,
    named,
    quantity,
)
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.relaxation import groups

_MOST_ZONES_TRIED = 40
_SURE_M = 1e-3


def _radii_m(problem: Problem) -> Array:
    return groups.uplink_radii_m(problem, problem.min_participants, groups.lightest_by_lap(problem).max())


def _wind_cause(problem: Problem) -> str | None:
    wind_mps, airspeed_mps = problem.flight.wind_speed_mps, problem.max_airspeed_mps
    if wind_mps < airspeed_mps * (1 - 1e-12):
        return None
    in_reach = np.hypot(*(problem.positions_m - problem.start_m).T) <= _radii_m(problem)
    if wind_mps <= airspeed_mps * LENIENCE and in_reach.all() and (problem.start_m == problem.end_m).all():
        return None
    return f"the UAV flies at {airspeed_mps:.4g} m/s at most, and cannot make way against a wind of {wind_mps:.4g} m/s"


def _wind_dials(problem: Problem) -> Dials:
    yield dials.faster(problem)
    yield quantity(problem, "wind.speed_mps", -1, units.SPEED)


def _closed_cause(problem: Problem) -> str | None:
    airspace = problem.scenario.airspace
    if airspace.is_open:
        return None
    import shapely  # Slow to import, and most scenarios have no airspace.

    from fedflight._physics.clearance import trespass_m
    from fedflight._physics.detours import Detours

    ends_m = np.stack([problem.start_m, problem.end_m])
    for name, strays_m in trespass_m(airspace, ends_m, ends_m).items():
        if strays_m.max() > _SURE_M:
            end = ("start", "end")[int(strays_m.argmax())]
            margin = ", or within its margin" * (airspace.margin_m > 0)
            return f"mission.{end} is {'outside' if name == 'fence' else 'inside'} the {name}{margin}"
    parts = shapely.get_parts(Detours(airspace, side="optimistic").open_area)
    reachable = shapely.union_all(parts[shapely.dwithin(parts, shapely.Point(problem.start_m), 10 * _SURE_M)])
    if not shapely.dwithin(reachable, shapely.Point(problem.end_m), 10 * _SURE_M):
        return "closed airspace cuts mission.end off from mission.start"
    apart_m, radii_m = shapely.distance(reachable, shapely.points(problem.positions_m)), _radii_m(problem)
    if not (cut_off := np.flatnonzero(apart_m > radii_m + _SURE_M)).size:
        return None
    first, others = cut_off[0], [problem.ids[device] for device in cut_off[1:]]
    return (
        f"closed airspace keeps the UAV {apart_m[first]:.0f} m from device {problem.ids[first]}, which reaches "
        f"{radii_m[first]:.0f} m" + (f" (it is much the same for {named(others)})" if others else "")
    )


def _closed_dials(problem: Problem) -> Dials:
    airspace = problem.scenario.airspace
    yield from (_way_out(problem, end) for end in ("start", "end"))
    yield from dials.device_power(problem)
    yield quantity(problem, "airspace.margin_m", -1, units.LENGTH, last=0.01)
    for number, zone in enumerate(airspace.no_fly[:_MOST_ZONES_TRIED]):
        others = airspace.no_fly[:number] + airspace.no_fly[number + 1 :]
        yield choice(problem, f'airspace.no_fly without "{zone.id}"', "airspace.no_fly", others)
    if airspace.fence:
        yield choice(problem, "airspace without its fence", "airspace.fence", None)


def _way_out(problem: Problem, end: str) -> Dial | None:
    """Move one end of the mission to open airspace, in whole metres. The other end follows if they are one place."""
    from fedflight._physics.detours import Detours

    mission, detours = problem.scenario.mission, Detours(problem.scenario.airspace)
    place = getattr(mission, end)
    moving = [name for name in ("start", "end") if getattr(mission, name) == place]
    if end != moving[0] or detours.open_area.is_empty or detours.is_open(place.position_m[None])[0]:
        return None
    way_m = detours.nearest_open(place.position_m[None])[0] - place.position_m

    def turn(step: int) -> Change:
        east, north = np.round(way_m * (1 + step / np.hypot(*way_m))).tolist()
        moved = dict.fromkeys(moving, Place(x=place.x + east, y=place.y + north))
        return (
            f"{' and '.join(f'mission.{name}' for name in moving)} moved {abs(east):.0f} m "
            f"{'west' if east < 0 else 'east'} and {abs(north):.0f} m {'south' if north < 0 else 'north'}",
            changed(problem.scenario, "mission", mission.model_copy(update=moved)),
        )

    return Dial(3, turn)


WIND = Obstacle(_wind_cause, _wind_dials)
CLOSED = Obstacle(_closed_cause, _closed_dials)
