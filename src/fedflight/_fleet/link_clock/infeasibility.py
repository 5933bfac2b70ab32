"""Proofs that no plan exists on the link clock, each with the smallest changes that remove its obstacle."""

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._core.errors import Infeasible
from fedflight._fleet.infeasibility import refute_too_few_targets
from fedflight._fleet.link_clock.floors import sample_floor_j, upload_floor_j
from fedflight._fleet.link_clock.problem import Problem
from fedflight._fleet.remedies import lower_min_sinr, names, quantity, raise_for_uavs, rounded
from fedflight._numerics.matching import bottleneck_matching, crowded_rows, matched_cost


def refute(problem: Problem) -> None:
    refute_too_few_targets(problem)
    _refute_weak_uplink(problem)
    _refute_weak_downlink(problem)
    _refute_radar_range(problem)
    _refute_energy_floor(problem)


def pooled_budget_share(problem: Problem, weight: Array) -> float:
    """A weighted sum of the UAVs' floors, at its least over all schedules, over the same sum of their budgets."""
    pooled = weight > 0
    if not pooled.any():
        return 0.0
    sample_j = weight[pooled, None] * sample_floor_j(problem)[pooled]
    samples, repeats = np.unique(problem.samples[:, pooled], axis=0, return_counts=True)
    sensing_j = repeats @ [matched_cost(own[:, None] * sample_j) for own in samples]
    return float((sensing_j + problem.rounds * weight @ upload_floor_j(problem)) / (weight @ problem.budget_j))


def refute_budget_share(problem: Problem, least: float, enough: float) -> None:
    """In every schedule some UAV's floors take `least` times its budget, and in some one none takes over `enough`."""
    if least < 1:
        return
    if np.ptp(problem.budget_j) == 0:
        enough_j = enough * problem.budget_j[0]
        remedy = raise_for_uavs(problem, "energy_budget_j", np.arange(problem.uavs), enough_j, units.ENERGY)
    else:
        remedy = f"{rounded(enough, up=True):g} times each UAV's energy_budget"
    raise Infeasible(
        "the UAVs cannot all sense their nearest targets, and however they take turns, one of them needs at least "
        f"{100 * (least - 1):.3g}% more than its energy_budget",
        [remedy],
    )


def _refute_weak_uplink(problem: Problem) -> None:
    """The first slot is at home, which is also the farthest from the base that the best path goes."""
    gain = problem.uplink_gain(problem.best_paths_m)[:, 0]
    snr = gain * problem.max_power_w
    weak = np.flatnonzero(snr < problem.min_sinr)
    if len(weak):
        raise Infeasible(
            f"{problem.ids[snr.argmin()]} starts its upload from home, where full power gives an SINR of "
            f"{units.to_db(snr.min()):.2f} dB, and radio.min_sinr is {units.to_db(problem.min_sinr):.2f} dB",
            [
                raise_for_uavs(problem, "max_power_w", weak, problem.min_sinr / gain[weak].min(), units.POWER),
                lower_min_sinr(snr.min()),
            ],
        )


def _refute_weak_downlink(problem: Problem) -> None:
    gain = problem.downlink_gain(problem.best_paths_m)
    snr = gain.min() * problem.base.max_power_w
    if snr < problem.min_sinr:
        raise Infeasible(
            f"as near as {problem.ids[gain.argmin()]} can fly, the base's full power reaches it with an SINR of "
            f"{units.to_db(snr):.2f} dB, and radio.min_sinr is {units.to_db(problem.min_sinr):.2f} dB",
            [
                f"base.max_power >= {quantity(problem.min_sinr / gain.min(), units.POWER, up=True)}",
                lower_min_sinr(snr),
            ],
        )


def _refute_radar_range(problem: Problem) -> None:
    """Hall's condition: some UAVs have fewer targets in range, between them, than there are of them."""
    crowd = crowded_rows(problem.in_range)
    if not len(crowd):
        return
    need_w = np.where(problem.in_range, 0, min(problem.radar.min_snr, 1e100) / problem.radar_gains)
    matched_w = _bottleneck_costs(need_w)
    snr = -_bottleneck_costs(-problem.radar_gains * problem.max_sensing_power_w[:, None]).max()
    who = names([problem.ids[u] for u in crowd])
    reach = f"{who} has no target" if len(crowd) == 1 else f"the {len(crowd)} UAVs {who} share only {len(crowd) - 1}"
    more_power = raise_for_uavs(problem, "max_sensing_power_w", np.flatnonzero(matched_w), matched_w.max(), units.POWER)
    raise Infeasible(
        f"each UAV needs a target of its own, and {reach} within the radar's range",
        [
            *[more_power] * bool(matched_w.max() < units.LARGEST),
            f"radar.min_rate <= {quantity(float(problem.radar.rate_bps(snr)), units.DATA_RATE, up=False)}",
        ],
    )


def _refute_energy_floor(problem: Problem) -> None:
    """Each UAV alone, on its nearest target. The floor itself is out of reach, or leaves no room for rounding."""
    upload_j = upload_floor_j(problem)
    running_j = np.cumsum(upload_j + problem.samples * sample_floor_j(problem).min(axis=1), axis=0)
    floor_j = running_j[-1]
    short = np.flatnonzero(floor_j >= problem.budget_j)
    if not len(short):
        return
    worst, rounds = (floor_j / problem.budget_j).argmax(), int((running_j < problem.budget_j).all(axis=1).sum())
    need, uploads, budget = (
        units.format_quantity(energy_j[worst], units.ENERGY)
        for energy_j in (floor_j, problem.rounds * upload_j, problem.budget_j)
    )
    raise Infeasible(
        f"however slowly it works, {problem.ids[worst]} needs {need}, of which {uploads} is for its uploads, "
        f"and its energy_budget is {budget}",
        [
            raise_for_uavs(problem, "energy_budget_j", short, floor_j[short].max(), units.ENERGY),
            *[f"mission.rounds <= {rounds}"] * (rounds > 0),
        ],
    )


def _bottleneck_costs(cost: Array) -> Array:
    return cost[np.arange(len(cost)), bottleneck_matching(cost)]
