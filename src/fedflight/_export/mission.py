"""One UAV's mission as MAVLink items, fitted to an autopilot and checked against its limits."""

from dataclasses import dataclass

import numpy as np

from fedflight._core.errors import FedflightError, InputError
from fedflight._core.geography import to_degrees
from fedflight._core.places import Origin
from fedflight._core.slack import TOLERANCE
from fedflight._export.route import Route, exact_route, is_same_speed, with_whole_holds
from fedflight._plans.timeline import Flight

WAYPOINT, LAND, TAKE_OFF, CHANGE_SPEED = 16, 21, 22, 178
ABOVE_SEA, NO_PLACE, ABOVE_HOME = 0, 2, 3
DEGREE_DIGITS = 8
_GROUND_SPEED, _KEEP_THROTTLE = 1, -1


class MissionTooLong(InputError):
    """A mission has more items than its autopilot holds."""


@dataclass(frozen=True)
class Autopilot:
    """`unset` is what a parameter with no value holds."""

    name: str
    firmware: int
    max_items: int
    holds_whole_seconds: bool
    drops_first_speed: bool
    unset: float | None


AUTOPILOTS = {
    "px4": Autopilot("PX4", 12, 500, holds_whole_seconds=False, drops_first_speed=False, unset=None),
    "ardupilot": Autopilot("ArduPilot", 3, 650, holds_whole_seconds=True, drops_first_speed=True, unset=0),
}


@dataclass(frozen=True)
class Item:
    command: int
    frame: int
    params: tuple[float | None, ...]


@dataclass(frozen=True, eq=False)
class Mission:
    """`home` is a latitude and a longitude, and is not among the items."""

    autopilot: Autopilot
    home: tuple[float, float]
    items: list[Item]
    route: Route


def build_mission(flight: Flight, origin: Origin, autopilot: Autopilot, *, keep_schedule: bool) -> Mission:
    """`keep_schedule` is for a fleet. A flying server must not hurry, as devices train while it flies."""
    route = exact_route(flight.trajectory)
    if autopilot.holds_whole_seconds:
        route = with_whole_holds(route, catch_up=keep_schedule)
    positions_m = np.array([waypoint.position_m for waypoint in route.waypoints])
    places = to_degrees(positions_m, origin).round(DEGREE_DIGITS).tolist()
    items = _items(route, places, flight.aircraft.altitude_m, autopilot)
    _require_room(flight, len(items) + 1, autopilot)
    _require_battery(flight, route, autopilot)
    return Mission(autopilot, tuple(places[0]), items, route)


def _items(route: Route, places: list[list[float]], altitude_m: float, autopilot: Autopilot) -> list[Item]:
    yaw, speed_mps = autopilot.unset, 0.0
    items = [Item(TAKE_OFF, ABOVE_HOME, (0, 0, 0, yaw, *places[0], altitude_m))]
    for waypoint, place in zip(route.waypoints, places, strict=True):
        if not is_same_speed(waypoint.speed_mps, speed_mps):
            speed_mps = round(waypoint.speed_mps, 4)
            items.append(Item(CHANGE_SPEED, NO_PLACE, (_GROUND_SPEED, speed_mps, _KEEP_THROTTLE, 0, 0, 0, 0)))
        # A waypoint above the home keeps the first change of speed from following the take-off directly.
        if waypoint.speed_mps or waypoint.hold_s or autopilot.drops_first_speed:
            items.append(Item(WAYPOINT, ABOVE_HOME, (waypoint.hold_s, 0, 0, yaw, *place, altitude_m)))
    return [*items, Item(LAND, ABOVE_HOME, (0, 0, 0, yaw, *places[-1], 0))]


def _require_room(flight: Flight, count: int, autopilot: Autopilot) -> None:
    if count > autopilot.max_items:
        roomier = [f"use --autopilot {key}, " for key, other in AUTOPILOTS.items() if count < other.max_items]
        raise MissionTooLong(
            f"The mission of {flight.id} has {count} items, and {autopilot.name} holds {autopilot.max_items}. "
            f"Each stop, corner and change of speed is one. To fit it, {''.join(roomier)}plan with fewer "
            "mission.rounds, or split the site among several missions."
        )


def _require_battery(flight: Flight, route: Route, autopilot: Autopilot) -> None:
    """Time that the legs win back is not credited, as flying faster may draw more."""
    extra_j = route.added_s * flight.aircraft.hover_power_w
    over_j = flight.energy_j + extra_j - flight.aircraft.usable_j
    if extra_j and over_j > TOLERANCE * flight.aircraft.usable_j:
        raise FedflightError(
            f"{autopilot.name} holds for whole seconds, which adds {route.added_s:.1f} s and takes {flight.id} "
            f"{over_j:,.0f} J into its reserve. Export for PX4; or plan with a battery {2 * extra_j / 3600:.2g} Wh "
            "smaller, and export with --set for the true one."
        )
