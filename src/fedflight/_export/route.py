"""A trajectory as an autopilot can fly it: waypoints, each with a ground speed to reach it and a hold."""

import math
from dataclasses import dataclass, replace

import numpy as np
import shapely

from fedflight._core.arrays import Array
from fedflight._physics.trajectory import Trajectory

# Far under any drone's accuracy of position.
_SAME_PLACE_M = 0.05
_SAME_SPEED = 1e-3
# Autopilots ignore a commanded crawl.
_LEAST_SPEED_MPS = 0.5
_DIGITS = 6


@dataclass(frozen=True, eq=False)
class Waypoint:
    """`speed_mps` is over the ground, on the way here. The first waypoint is above the home, and has none."""

    position_m: Array
    speed_mps: float
    hold_s: float


@dataclass(frozen=True, eq=False)
class Route:
    """`added_s` is what rounding added to the holds, and `late_s` the most that the UAV is ever behind its plan."""

    waypoints: list[Waypoint]
    added_s: float = 0.0
    late_s: float = 0.0


def exact_route(trajectory: Trajectory) -> Route:
    """Holds at one place merge, and so do legs that go straight on at one speed. Every arrival is as planned."""
    level = trajectory.en_route
    waypoints = [Waypoint(level.ground_track_m[0], 0.0, 0.0)]
    passed_m: list[Array] = []
    segments = zip(level.ground_track_m[1:], level.durations_s.tolist(), level.speed_mps.tolist(), strict=True)
    for position_m, step_s, planned_mps in segments:
        last = waypoints[-1]
        length_m = math.dist(last.position_m, position_m)
        if not planned_mps or length_m <= _SAME_PLACE_M:
            waypoints[-1] = replace(last, hold_s=last.hold_s + step_s)
            continue
        speed_mps = max(length_m / step_s, _LEAST_SPEED_MPS)
        goes_on = not round(last.hold_s, _DIGITS) and math.isclose(speed_mps, last.speed_mps, rel_tol=_SAME_SPEED / 10)
        passed_m = [*passed_m, last.position_m]
        if goes_on and _lie_on_leg(passed_m, waypoints[-2].position_m, position_m):
            waypoints.pop()
        else:
            passed_m = []
        waypoints.append(Waypoint(position_m, speed_mps, max(step_s - length_m / speed_mps, 0.0)))
    return Route([replace(waypoint, hold_s=round(waypoint.hold_s, _DIGITS)) for waypoint in waypoints])


def with_whole_holds(route: Route, *, catch_up: bool) -> Route:
    """Round each hold up to whole seconds. With `catch_up`, the legs after it win the time back where they can."""
    flyable = _flyable_velocities(route)
    waypoints: list[Waypoint] = []
    added_s = late_s = latest_s = 0.0
    for waypoint in route.waypoints:
        if catch_up and late_s > 0:
            leg_m = waypoint.position_m - waypoints[-1].position_m
            length_m = math.hypot(*leg_m)
            planned_s = length_m / waypoint.speed_mps
            least_s = length_m / max(_fastest_mps(flyable, leg_m / length_m), waypoint.speed_mps)
            won_s = min(late_s, planned_s - least_s)
            waypoint, late_s = replace(waypoint, speed_mps=length_m / (planned_s - won_s)), late_s - won_s
        extra_s = math.ceil(waypoint.hold_s) - waypoint.hold_s
        added_s, late_s = added_s + extra_s, late_s + extra_s
        latest_s = max(latest_s, late_s)
        waypoints.append(replace(waypoint, hold_s=float(math.ceil(waypoint.hold_s))))
    return Route(waypoints, added_s, latest_s)


def is_same_speed(first_mps: float, second_mps: float) -> bool:
    return math.isclose(first_mps, second_mps, rel_tol=_SAME_SPEED)


def _lie_on_leg(points_m: list[Array], start_m: Array, end_m: Array) -> bool:
    return bool(
        (shapely.distance(shapely.points(points_m), shapely.LineString([start_m, end_m])) <= _SAME_PLACE_M).all()
    )


def _flyable_velocities(route: Route) -> shapely.Geometry:
    """In any steady wind a drone's ground velocities fill a disc, so it can fly any mix of those in its plan."""
    legs_m = np.diff([waypoint.position_m for waypoint in route.waypoints], axis=0)
    speeds_mps = np.array([waypoint.speed_mps for waypoint in route.waypoints[1:]])
    velocities_mps = legs_m * (speeds_mps / np.hypot(*legs_m.T))[:, None]
    return shapely.multipoints([(0.0, 0.0), *velocities_mps]).convex_hull.buffer(1e-9, quad_segs=1)


def _fastest_mps(flyable: shapely.Geometry, heading: Array) -> float:
    return float(shapely.LineString([(0, 0), heading * flyable.length]).intersection(flyable).length)
