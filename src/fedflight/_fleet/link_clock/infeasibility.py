"""Proofs that no plan exists on the link clock. docs/fleet-link-clock.md gives each argument."""

from collections.abc import Iterable, Iterator

import numpy as np

from fedflight._core import units
from fedflight._core.arrays import Array
from fedflight._core.remedies import NearMiss, Obstacle, Refuted, Setting, at_sites, names, refute_in_turn
from fedflight._core.slack import LENIENCE, PLACE_M
from fedflight._fleet.infeasibility import fewer_rounds, link_settings, radar_settings, too_few_targets
from fedflight._fleet.link_clock.problem import Problem
from fedflight._numerics.matching import crowded_rows, matched_cost


def refute(problem: Problem) -> None:
    refute_in_turn(problem, Problem, (too_few_targets, _weak_link, _targets_out_of_range, _too_little_energy))


def pooled_budget_share(problem: Problem, weight: Array) -> float:
    """A weighted sum of the UAVs' energies, at its least over all plans, over the same sum of their budgets."""
    pooled = weight > 0
    if not pooled.any():
        return 0.0
    sample_j = weight[pooled, None] * problem.least_sample_j()[pooled]
    samples, repeats = np.unique(problem.samples[:, pooled], axis=0, return_counts=True)
    sensing_j = repeats @ [matched_cost(own[:, None] * sample_j) for own in samples]
    return float((sensing_j + problem.rounds * weight @ problem.least_upload_j()) / (weight @ problem.budget_j))


def refute_budget_share(problem: Problem, share: float) -> None:
    """Raises Refuted if that is too much: in every schedule, some UAV needs `share` times its budget."""
    if share > LENIENCE * _energy_slack(problem):
        cause = (
            "the UAVs cannot all sense their nearest targets, and however they take turns, one of them needs at least "
            f"{100 * (share - 1):.3g}% more than its energy_budget"
        )
        raise Refuted(Obstacle(cause, _energy_settings(problem, range(problem.uavs))))


def over_budget(problem: Problem, share: float) -> NearMiss:
    """The error for a search in whose best schedule some UAV needs `share` times its budget."""
    cause = (
        f"No plan was found: in the best schedule tried, a UAV needs {100 * (share - 1):.3g}% more than its "
        "energy_budget, however slowly it works. One may still exist."
    )
    return NearMiss(Obstacle(cause, _energy_settings(problem, range(problem.uavs))))


def _weak_link(problem: Problem) -> Obstacle | None:
    """An upload starts at home, and the download is best heard as near to the base as the slots allow."""
    home_m = np.hypot(*(problem.homes_m - problem.base_m).T)
    nearest_m = home_m - (problem.slots - 1) * problem.max_step_m * LENIENCE
    home_loss, nearest_loss = (problem.link.loss(np.maximum(ground_m - PLACE_M, 0)) for ground_m in (home_m, nearest_m))
    up = problem.max_power_w / problem.uplink_noise_w / home_loss
    down = problem.base.max_power_w / problem.downlink_noise_w / nearest_loss
    if up.min() * LENIENCE < problem.min_sinr:
        cause, snr = f"{problem.ids[up.argmin()]} starts its upload from home, where full power gives", up.min()
    elif down.min() * LENIENCE < problem.min_sinr:
        cause = f"as near as {problem.ids[down.argmin()]} can fly, the base's full power reaches it with"
        snr = down.min()
    else:
        return None
    cause += f" an SINR of {units.to_db(snr):.2f} dB, and radio.min_sinr is {units.to_db(problem.min_sinr):.2f} dB"
    return Obstacle(cause, link_settings(problem, np.flatnonzero(up < problem.min_sinr)))


def _targets_out_of_range(problem: Problem) -> Obstacle | None:
    """Hall's condition: some UAVs have fewer targets in range, between them, than there are of them."""
    if not len(crowd := crowded_rows(problem.in_range)):
        return None
    who = names([problem.ids[u] for u in crowd])
    reach = f"{who} has no target" if len(crowd) == 1 else f"the {len(crowd)} UAVs {who} share only {len(crowd) - 1}"
    cause = f"each UAV needs a target of its own, and {reach} within the radar's range"
    # Behind one crowd there may be others, of any UAVs.
    is_only_crowd = not len(crowded_rows(np.delete(problem.in_range, crowd[0], axis=0)))
    return Obstacle(cause, radar_settings(problem, crowd if is_only_crowd else range(problem.uavs)))


def _too_little_energy(problem: Problem) -> Obstacle | None:
    """Each UAV alone, on its nearest target."""
    upload_j = problem.rounds * problem.least_upload_j()
    least_j = upload_j + problem.samples.sum(axis=0) * problem.least_sample_j().min(axis=1)
    if not len(short := np.flatnonzero(least_j > problem.budget_j * LENIENCE * _energy_slack(problem))):
        return None
    worst = (least_j / problem.budget_j).argmax()
    need, uploads, budget = (
        units.format_quantity(energy_j[worst], units.ENERGY) for energy_j in (least_j, upload_j, problem.budget_j)
    )
    return Obstacle(
        f"however slowly it works, {problem.ids[worst]} needs {need}, of which {uploads} is for its uploads, "
        f"and its energy_budget is {budget}",
        _energy_settings(problem, short),
    )


def _energy_slack(problem: Problem) -> float:
    """The factor by which a UAV could undercut its least energy, by straying as far as `check` forgives."""
    stray_m = PLACE_M + (problem.slots - 1) * problem.max_step_m * (LENIENCE - 1)
    return float(np.max(1 + stray_m / problem.altitude_m))


def _energy_settings(problem: Problem, uavs: Iterable[int]) -> Iterator[Setting]:
    yield from at_sites(problem.scenario, "uavs.energy_budget_j", "J", uavs)
    yield from fewer_rounds(problem)
