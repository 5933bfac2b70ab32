"""Flights that cannot be flown: for the wind, for closed airspace, or within the mission's time and the battery."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._core.remedies import (
    MOST_POWER_W,
    Change,
    Obstacle,
    Setting,
    at_sites,
    changed,
    choice,
    lowered,
    names,
    once_posed,
    raised,
)
from fedflight._core.slack import LENIENCE, PLACE_M, ROUNDING, ZONE_LENIENCE_M
from fedflight._flying_server import relaxation
from fedflight._flying_server.problem import Problem
from fedflight._flying_server.relaxation import FlightCost, Hops
from fedflight._physics.remedies import HEADWAY, LEAST_RESERVE, MOST_SPEED_MPS, lighter_wind, wider_airspace
from fedflight._physics.router import router_of


def strong_wind(problem: Problem) -> Obstacle | None:
    wind_mps, airspeed_mps = problem.aircraft.wind_speed_mps, problem.max_airspeed_mps
    if wind_mps * (1 + ROUNDING) < airspeed_mps:
        return None
    return Obstacle(
        f"the UAV flies at {airspeed_mps:.4g} m/s at most, and cannot make way against a wind of {wind_mps:.4g} m/s",
        [_faster(problem), lighter_wind(problem.scenario, airspeed_mps)],
    )


def _faster(problem: Problem) -> Setting:
    scenario, top_mps = problem.scenario, min(problem.aircraft.curve.top_speed_mps, MOST_SPEED_MPS)
    least_mps = max(problem.max_airspeed_mps, HEADWAY * problem.aircraft.wind_speed_mps)
    if problem.airspeed_mps:
        return raised(scenario, "uav.speed_mps", "m/s", to=scenario.uav.max_speed_mps or top_mps, above=least_mps)
    return raised(scenario, "uav.max_speed_mps", "m/s", to=top_mps, above=least_mps)


def closed_airspace(problem: Problem) -> Obstacle | None:
    airspace = problem.scenario.airspace
    if airspace.is_open:
        return None
    ends_m = np.stack([problem.start_m, problem.end_m])
    for name, strays_m in airspace.trespass_m(ends_m, ends_m).items():
        if strays_m.max() > ZONE_LENIENCE_M:
            end = int(strays_m.argmax())
            margin = ", or within its margin" * (airspace.margin_m > 0)
            side = "outside" if name == "fence" else "inside"
            cause = f"mission.{('start', 'end')[end]} is {side} the {name}{margin}"
            return Obstacle(cause, _airspace_settings(problem, ends_m[end]))
    router = router_of(airspace, "optimistic")
    if np.ptp(router.regions(ends_m)):
        cause = "closed airspace cuts mission.end off from mission.start"
        return Obstacle(cause, _airspace_settings(problem, problem.end_m))
    radii_m = relaxation.uplink_radii_m(problem, problem.min_participants, relaxation.lightest_by_lap(problem).max())
    apart_m = np.hypot(*(router.nearest_reachable(ends_m[:1], problem.positions_m) - problem.positions_m).T)
    if not (cut_off := np.flatnonzero(apart_m > radii_m + PLACE_M)).size:
        return None
    first, others = cut_off[0], [problem.ids[device] for device in cut_off[1:]]
    cause = (
        f"closed airspace keeps the UAV {apart_m[first]:.0f} m from device {problem.ids[first]}, which reaches "
        f"{radii_m[first]:.0f} m" + (f" (it is much the same for {names(others)})" if others else "")
    )
    more_power = at_sites(problem.scenario, "devices.max_power_w", "dBm", cut_off, to=MOST_POWER_W)
    return Obstacle(cause, chain(more_power, _airspace_settings(problem, problem.positions_m[first])))


def _airspace_settings(problem: Problem, blocked_m: Array) -> Iterator[Setting]:
    for end in ("start", "end"):
        yield from _way_out(problem, end)
    yield from wider_airspace(problem.scenario, np.stack([problem.start_m, blocked_m]))


def _way_out(problem: Problem, end: str) -> Iterator[Setting]:
    """Move one end of the mission to open airspace, in whole metres. The other end follows if they are one place."""
    mission, router = problem.scenario.mission, router_of(problem.scenario.airspace)
    place = getattr(mission, end)
    moving = [name for name in ("start", "end") if getattr(mission, name) == place]
    way_m = router.nearest_open(place.position_m[None])[0] - place.position_m
    if end != moving[0] or not way_m.any():
        return

    def at_step(step: int) -> Change:
        east, north = np.round(way_m * (1 + step / np.hypot(*way_m))).tolist()
        moved = dict.fromkeys(moving, place.model_copy(update={"x": place.x + east, "y": place.y + north}))
        scenario = changed(problem.scenario, "mission", mission.model_copy(update=moved))
        if (sight := scenario.airspace.sight) and sight.places == (place,):
            # In a file that leaves `from` out, the pilot moves too. This range is in sight from both places.
            range_m = max(sight.range_m - float(np.hypot(east, north)), PLACE_M)
            scenario = changed(scenario, "airspace.sight.range_m", range_m)
        return Change(
            f"{' and '.join(f'mission.{name}' for name in moving)} moved {abs(east):.0f} m "
            f"{'west' if east < 0 else 'east'} and {abs(north):.0f} m {'south' if north < 0 else 'north'}",
            scenario,
        )

    yield Setting(3, at_step)


@dataclass(frozen=True)
class Needs:
    """What every plan must do: fly `length_m` in the metric of `cost`, in `hops`, and stay aloft for `busy_s`."""

    cost: FlightCost
    length_m: float
    busy_s: float
    hops: Hops


def short_endurance(problem: Problem, needs: Needs) -> Obstacle | None:
    """The mission outlasts its time limit or its battery."""

    def stands(other: Problem) -> bool:
        # A lesser stretch shortens a path by no more than the ratio of the two.
        cost = FlightCost(other)
        others = Needs(cost, needs.length_m * min(cost.aspect / needs.cost.aspect, 1), needs.busy_s, needs.hops)
        return bool(_lateness(other, others) if is_late else _drain(other, others))

    cause = _lateness(problem, needs)
    is_late, cause = bool(cause), cause or _drain(problem, needs)
    return Obstacle(cause, endurance_settings(problem), once_posed(Problem, stands)) if cause else None


def _lateness(problem: Problem, needs: Needs) -> str | None:
    moving_s, fixed_s = needs.cost.least_s(needs.length_m, needs.busy_s, needs.hops), problem.fixed_s
    if moving_s + fixed_s <= problem.max_duration_s * LENIENCE:
        return None
    reasons = {needs.cost.climbing_s(needs.hops): "to climb and descend", needs.busy_s: "for the devices to compute"}
    doing = reasons.get(moving_s, "to fly within reach of every device")
    vertical = " and to take off and land" * (problem.aircraft.takeoff_s > 0)
    return (
        f"the mission takes at least {_seconds(moving_s + fixed_s)} ({_seconds(moving_s)} {doing}, and "
        f"{_seconds(fixed_s)} at its stops{vertical}){_in_wind(problem)}, "
        f"and max_duration is {_seconds(problem.max_duration_s)}"
    )


def _drain(problem: Problem, needs: Needs) -> str | None:
    def battery_j(cost: FlightCost, busy_s: float) -> float:
        return problem.fixed_j + cost.least_j(needs.length_m, busy_s, needs.hops)

    needed_j, usable_j = battery_j(needs.cost, needs.busy_s), problem.aircraft.usable_j
    if needed_j <= usable_j * LENIENCE:
        return None
    unhurried = FlightCost(Problem(changed(problem.scenario, "mission.max_duration_s", None)))
    if battery_j(unhurried, needs.busy_s) <= usable_j:
        doing = "flying fast enough for max_duration takes"
    elif battery_j(needs.cost, 0.0) <= usable_j:
        doing = f"staying aloft while the devices compute for {_seconds(needs.busy_s)} takes"
    else:
        doing = "flying and hovering take"
    return (
        f"{doing} at least {needed_j / 3600:.4g} Wh{_in_wind(problem)}, and the battery gives "
        f"{usable_j / 3600:.4g} Wh above its reserve"
    )


def endurance_settings(problem: Problem) -> Iterator[Setting]:
    """All that gives a mission more time or energy, or lets it do with less."""
    scenario = problem.scenario
    yield raised(scenario, "mission.max_duration_s", "s")
    yield raised(scenario, "uav.charge_j", "Wh", to=scenario.uav.battery_j or 0)
    yield raised(scenario, "uav.battery_j", "Wh")
    if scenario.uav.battery_j:
        yield lowered(scenario, "uav.reserve", to=LEAST_RESERVE)
    if scenario.uav.battery_j and problem.airspeed_mps:
        yield choice(scenario, 'uav.speed = "best"', "uav.speed_mps", None)
    if scenario.uav.battery_j or scenario.mission.max_duration_s:
        yield _faster(problem)
        yield lighter_wind(scenario, problem.max_airspeed_mps)


def _in_wind(problem: Problem) -> str:
    wind_mps = problem.aircraft.wind_speed_mps
    return f" in a wind of {wind_mps:.4g} m/s" if wind_mps else ""


def _seconds(time_s: float) -> str:
    return units.format_quantity(time_s, units.TIME)
