"""Proofs that no plan exists on the mission clock. docs/fleet-mission-clock.md gives each argument."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import Array, BoolArray, IntArray
from fedflight._core.remedies import Obstacle, Setting, at_sites, names, once_posed, refute_in_turn
from fedflight._core.slack import LENIENCE, PLACE_M, ROUNDING
from fedflight._fleet.infeasibility import link_settings, radar_settings, too_few_targets
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._numerics.matching import crowded_rows
from fedflight._physics.remedies import (
    HEADWAY,
    LEAST_RESERVE,
    MOST_SPEED_MPS,
    lighter_wind,
    narrower_margin,
    wider_airspace,
)
from fedflight._physics.router import router_of

# No remedy flies lower than this, since the ground is taken as flat and clear.
_LOWEST_M = 30.0


@dataclass(frozen=True, eq=False)
class Access:
    """Where the airspace lets each UAV go, at best: it never closes a place that is open.

    `can_sense` is (UAV, target). `closest_m` is the nearest to the base that each UAV can get.
    """

    home_is_open: BoolArray
    can_sense: BoolArray
    closest_m: Array

    @classmethod
    def of(cls, problem: Problem) -> Self:
        router = router_of(problem.scenario.airspace, "optimistic")
        home, target = router.regions(problem.homes_m), router.regions(problem.targets_m)
        nearest_m = router.nearest_reachable(problem.homes_m, problem.base_m[None])
        return cls(home >= 0, (home[:, None] == target) & (target >= 0), np.hypot(*(nearest_m - problem.base_m).T))


def refute(problem: Problem) -> None:
    """All but the battery's proof, which is a bound's."""
    refute_in_turn(problem, Problem, (too_few_targets, _strong_wind, _weak_radar, _closed_airspace, _weak_link))


def short_batteries(problem: Problem, cause: str, need_j: Array) -> Obstacle:
    """The obstacle of UAVs that must each spend `need_j`."""
    short = np.flatnonzero(need_j > problem.usable_battery_j)

    def stands(other: Problem) -> bool:
        is_same_wind = other.wind_speed_mps == problem.wind_speed_mps
        return is_same_wind and bool(np.any(need_j > other.usable_battery_j))

    return Obstacle(cause, _battery_settings(problem, short), once_posed(Problem, stands))


def near_miss(problem: Problem, short: IntArray) -> Obstacle:
    """What kept a search from a plan, if its most frugal schedule drains the batteries of the UAVs in `short`."""
    if len(short):
        who = names([problem.ids[u] for u in short])
        cause = f"No plan was found within the battery of {who}, though one may still exist."
        return Obstacle(cause, _battery_settings(problem, short))
    limits = {
        "between the wind and their top speed": problem.wind_speed_mps * HEADWAY > problem.max_speed_mps.min(),
        "in the open airspace": not problem.scenario.airspace.is_open,
        "within the reach that radio.min_sinr leaves": problem.radio.min_sinr,
    }
    where = ", or ".join(limit for limit, applies in limits.items() if applies)
    cause = "No plan was found, though one may still exist"
    cause += f": the UAVs have next to no room {where}." if where else "."
    links = link_settings(problem, range(problem.uavs)) if problem.radio.min_sinr else ()
    return Obstacle(cause, [*_wind_settings(problem), narrower_margin(problem.scenario), *links])


def _battery_settings(problem: Problem, short: IntArray) -> Iterator[Setting]:
    scenario = problem.scenario
    yield from at_sites(scenario, "uavs.charge_j", "Wh", short, to=problem.each("battery_j")[short].min())
    yield from at_sites(scenario, "uavs.battery_j", "Wh", short)
    yield from at_sites(scenario, "uavs.reserve", "", short, to=LEAST_RESERVE, is_raised=False)
    yield lighter_wind(scenario, problem.max_speed_mps.min())


def _strong_wind(problem: Problem) -> Obstacle | None:
    slowest = int(problem.max_speed_mps.argmin())
    if problem.wind_speed_mps * (1 + ROUNDING) < problem.max_speed_mps[slowest]:
        return None
    return Obstacle(
        f"the wind blows at {problem.wind_speed_mps:.4g} m/s, and {problem.ids[slowest]} cannot fly against it with a "
        f"top airspeed of {problem.max_speed_mps[slowest]:.4g} m/s",
        _wind_settings(problem),
    )


def _wind_settings(problem: Problem) -> Iterator[Setting]:
    least_mps = HEADWAY * problem.wind_speed_mps
    if len(slow := np.flatnonzero(problem.max_speed_mps < least_mps)):
        top_mps = min(MOST_SPEED_MPS, *(problem.aircraft[u].curve.top_speed_mps for u in slow))
        yield lighter_wind(problem.scenario, problem.max_speed_mps.min())
        yield from at_sites(problem.scenario, "uavs.max_speed_mps", "m/s", slow, to=top_mps, above=least_mps)


def _weak_radar(problem: Problem) -> Obstacle | None:
    rate_bps, least_bps = problem.radar_rate_bps(problem.max_sensing_power_w), problem.radar.min_rate_bps
    if not len(weak := np.flatnonzero(rate_bps * LENIENCE < least_bps)):
        return None
    worst = int(rate_bps.argmin())
    got, wanted = (units.format_quantity(rate, units.DATA_RATE) for rate in (rate_bps[worst], least_bps))
    lower = at_sites(problem.scenario, "uavs.altitude_m", "m", weak, to=_LOWEST_M, is_raised=False)
    return Obstacle(
        f"straight above a target and at full power, {problem.ids[worst]} senses at {got}, "
        f"and radar.min_rate is {wanted}",
        chain(radar_settings(problem, weak), lower),
    )


def _closed_airspace(problem: Problem) -> Obstacle | None:
    scenario = problem.scenario
    if scenario.airspace.is_open:
        return None
    access = Access.of(problem)
    if len(shut := np.flatnonzero(~access.home_is_open)):
        cause = f"the home of {names([problem.ids[u] for u in shut])} lies in closed airspace or within its margin"
        return Obstacle(cause, wider_airspace(scenario, problem.homes_m[[shut[0], shut[0]]]))
    if not len(crowd := crowded_rows(access.can_sense)):
        return None
    who = names([problem.ids[u] for u in crowd])
    left = f"{who} none" if len(crowd) == 1 else f"the {len(crowd)} UAVs {who} only {len(crowd) - 1}"
    home_m, closed_m = problem.homes_m[crowd[0]], problem.targets_m[~access.can_sense[crowd].any(axis=0)]
    nearest_m = closed_m[np.hypot(*(closed_m - home_m).T).argmin()]
    return Obstacle(
        f"each UAV needs a target of its own, and the open airspace leaves {left}. More targets within their reach "
        "would help",
        wider_airspace(scenario, np.stack([home_m, nearest_m])),
    )


def _weak_link(problem: Problem) -> Obstacle | None:
    if not (min_sinr := problem.radio.min_sinr):
        return None
    closest_m = Access.of(problem).closest_m
    loss = problem.link.loss(np.maximum(closest_m - PLACE_M, 0))
    up, down = (link.snr / loss for link in problem.full_power_links())
    link, snr = ("upload", up) if up.min() <= down.min() else ("download", down)
    if snr.min() * LENIENCE >= min_sinr:
        return None
    worst = int(snr.argmin())
    where = (
        f"{closest_m[worst]:.0f} m from the base, as near as the airspace allows"
        if closest_m[worst]
        else "straight above the base"
    )
    return Obstacle(
        f"even {where}, the {link} of {problem.ids[worst]} has an SINR of {units.to_db(snr[worst]):.2f} dB "
        f"at full power{' after the fade margin' * bool(problem.radio.outage)}, "
        f"and radio.min_sinr is {units.to_db(min_sinr):.2f} dB",
        link_settings(problem, np.flatnonzero(up < min_sinr)),
    )
