"""Proofs that no plan exists on the mission clock, each with the smallest changes that remove its obstacle."""

import math

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._core.errors import Infeasible
from fedflight._fleet.infeasibility import refute_too_few_targets
from fedflight._fleet.mission_clock.access import Access
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._fleet.remedies import for_uavs, lower_min_sinr, names, quantity, raise_for_uavs, rounded
from fedflight._numerics.matching import crowded_rows
from fedflight._physics.airspace import AirspaceTable
from fedflight._physics.propulsion import Endurance

_MARGIN_BISECTIONS = 14
_MOST_ZONES_TRIED = 20
_ROOM_M, _ROOM_OF_MARGIN = 1.0, 0.1
_JOULES_A_WATT_HOUR = 3600


def refute(problem: Problem) -> None:
    """All but the battery's proof, which is a bound's."""
    refute_too_few_targets(problem)
    _refute_wind(problem)
    _refute_weak_radar(problem)
    access = Access.of(problem, problem.scenario.airspace)
    _refute_closed_airspace(problem, access)
    _refute_weak_links(problem, access.floor_m)


def battery_remedies(problem: Problem, need_j: Array, unscaled_j: Array | float = 0.0) -> list[str]:
    """Changes that let each UAV spend `need_j`, of which `unscaled_j` does not depend on its propulsion's power."""
    short = np.flatnonzero(need_j > problem.usable_battery_j)
    battery_j, need_j, usable_j = problem.each("battery_j")[short], need_j[short], problem.usable_battery_j[short]
    drones = [problem.scenario.uavs.each("propulsion")[u] for u in short]
    hover_s = np.array([drone.hover_time_s for drone in drones if isinstance(drone, Endurance)])
    unscaled_j, remedies = np.broadcast_to(unscaled_j, problem.uavs)[short], []
    # A drone that is known by its hover time would draw as much more as its battery grew.
    if not len(hover_s):
        least_wh = rounded(np.max(need_j / (1 - problem.each("reserve")[short])) / _JOULES_A_WATT_HOUR, up=True)
        remedies.append(for_uavs(problem, "battery_j", short, f"battery >= {least_wh:.12g} Wh"))
    elif len(hover_s) == len(short) and (usable_j > unscaled_j).all():
        least = quantity(np.max(hover_s * (need_j - unscaled_j) / (usable_j - unscaled_j)), units.TIME, up=True)
        remedies.append(for_uavs(problem, "propulsion", short, f"propulsion.hover_time >= {least}"))
    if (reserve := math.floor(1000 * np.min(1 - need_j / battery_j)) / 1000) >= 0:
        remedies.append(for_uavs(problem, "reserve", short, f"reserve <= {reserve:g}"))
    return remedies


def _refute_wind(problem: Problem) -> None:
    """At the wind's own speed a UAV can just hold its place, but it can never come back from another."""
    wind_mps = problem.scenario.wind.speed_mps if problem.scenario.wind else 0.0
    senses_at_home = (problem.homes_m[:, None] == problem.targets_m).all(axis=-1).any(axis=1)
    beaten = np.flatnonzero((problem.max_speed_mps < wind_mps) | (problem.max_speed_mps == wind_mps) & ~senses_at_home)
    if not len(beaten):
        return
    slowest = int(problem.max_speed_mps.argmin())
    remedies = [f"wind.speed <= {quantity(problem.max_speed_mps[slowest], units.SPEED, up=False)}"]
    if all(problem.flights[u].curve.top_speed_mps >= rounded(wind_mps, up=True) for u in beaten):
        remedies.append(raise_for_uavs(problem, "max_speed_mps", beaten, wind_mps, units.SPEED))
    raise Infeasible(
        f"the wind blows at {wind_mps:.4g} m/s, and {problem.ids[slowest]} cannot fly against it with a top "
        f"airspeed of {problem.max_speed_mps[slowest]:.4g} m/s",
        remedies,
    )


def _refute_weak_radar(problem: Problem) -> None:
    rate_bps, radar = problem.radar_rate_bps(problem.max_sensing_power_w), problem.radar
    weak = np.flatnonzero(rate_bps < radar.min_rate_bps)
    if not len(weak):
        return
    worst, least_w = int(rate_bps.argmin()), radar.min_snr / problem.echo_snr_per_w[weak]
    # The echo falls with the fourth power of the altitude.
    highest_m = np.min(problem.altitude_m[weak] * (problem.max_sensing_power_w[weak] / least_w) ** 0.25)
    remedies = [f"radar.min_rate <= {quantity(rate_bps[worst], units.DATA_RATE, up=False)}"]
    if least_w.max() < units.LARGEST:
        remedies += [
            raise_for_uavs(problem, "max_sensing_power_w", weak, least_w.max(), units.POWER),
            for_uavs(problem, "altitude_m", weak, f"altitude <= {quantity(highest_m, units.LENGTH, up=False)}"),
        ]
    got, wanted = (units.format_quantity(rate, units.DATA_RATE) for rate in (rate_bps[worst], radar.min_rate_bps))
    raise Infeasible(
        f"straight above a target and at full power, {problem.ids[worst]} senses at {got}, "
        f"and radar.min_rate is {wanted}",
        remedies,
    )


def _refute_closed_airspace(problem: Problem, access: Access) -> None:
    airspace = problem.scenario.airspace
    if airspace.is_open or not (cause := _airspace_obstacle(problem, access)):
        return

    def clears(changed: AirspaceTable) -> bool:
        return not _airspace_obstacle(problem, Access.of(problem, changed))

    remedies = []
    if airspace.margin_m and clears(airspace.model_copy(update={"margin_m": 0.0})):
        low_m, high_m = 0.0, airspace.margin_m
        for _ in range(_MARGIN_BISECTIONS):
            middle_m = (low_m + high_m) / 2
            opens = clears(airspace.model_copy(update={"margin_m": middle_m}))
            low_m, high_m = (middle_m, high_m) if opens else (low_m, middle_m)
        remedies.append(f"airspace.margin <= {max(math.ceil(10 * low_m - 1.1), 0) / 10:g} m")
    for zone in airspace.no_fly[:_MOST_ZONES_TRIED]:
        if clears(airspace.model_copy(update={"no_fly": tuple(z for z in airspace.no_fly if z is not zone)})):
            remedies.append(f"leaving out the no-fly zone {zone.id}")
    if airspace.fence and clears(airspace.model_copy(update={"fence": None})):
        remedies.append("a wider airspace.fence")
    shut = np.flatnonzero(~access.home_is_open)
    remedies.append(
        f"a home in open airspace for {names([problem.ids[u] for u in shut])}"
        if len(shut)
        else "more targets within their reach"
    )
    raise Infeasible(cause, remedies)


def _airspace_obstacle(problem: Problem, access: Access) -> str | None:
    if len(shut := np.flatnonzero(~access.home_is_open)):
        return f"the home of {names([problem.ids[u] for u in shut])} lies in closed airspace or within its margin"
    if len(crowd := crowded_rows(access.can_sense)):
        who = names([problem.ids[u] for u in crowd])
        left = f"{who} none" if len(crowd) == 1 else f"the {len(crowd)} UAVs {who} only {len(crowd) - 1}"
        return f"each UAV needs a target of its own, and the open airspace leaves {left}"
    return None


def _refute_weak_links(problem: Problem, floor_m: Array) -> None:
    min_sinr, base = problem.radio.min_sinr, problem.scenario.base
    if not min_sinr:
        return

    def snrs(ground_m: Array) -> list[Array]:
        return [link.snr / problem.radio.loss(ground_m, problem.altitude_m) for link in problem.full_power_links()]

    link, snr = min(zip(("upload", "download"), snrs(floor_m), strict=True), key=lambda named: named[1].min())
    if snr.min() >= min_sinr:
        return
    # Remedies leave a path some room, as it keeps a little more than the margin from closed airspace.
    up, down = snrs(floor_m + _ROOM_M + _ROOM_OF_MARGIN * problem.scenario.airspace.margin_m)
    worst, remedies = int(snr.argmin()), [lower_min_sinr(min(up.min(), down.min()))]
    if down.min() > min_sinr:
        weak = np.flatnonzero(up <= min_sinr)
        least_w = np.max(problem.max_power_w[weak] * min_sinr / up[weak])
        remedies.append(raise_for_uavs(problem, "max_power_w", weak, least_w, units.POWER))
    elif up.min() > min_sinr:
        remedies.append(f"base.max_power >= {quantity(base.max_power_w * min_sinr / down.min(), units.POWER, up=True)}")
    where = (
        f"{floor_m[worst]:.0f} m from the base, as near as the airspace allows"
        if floor_m[worst]
        else "straight above the base"
    )
    raise Infeasible(
        f"even {where}, the {link} of {problem.ids[worst]} has an SINR of {units.to_db(snr[worst]):.2f} dB "
        f"at full power{' after the fade margin' * bool(problem.radio.outage)}, "
        f"and radio.min_sinr is {units.to_db(min_sinr):.2f} dB",
        remedies,
    )
