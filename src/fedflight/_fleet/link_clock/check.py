"""Scores anyone's plan against every limit of the latency paper's Problem 1, and the radio's least SINR."""

from typing import Any

import numpy as np

from fedflight._core.units import SMALLEST
from fedflight._core.verdict import Audit, Verdict
from fedflight._fleet.link_clock.evaluate import Evaluation, evaluate
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem


def check(problem: Problem, decisions: Decisions) -> Verdict:
    outcome, audit = evaluate(problem, decisions), Audit(problem.ids)
    _flight(audit, problem, decisions)
    _settings(audit, problem, decisions)
    _sensing(audit, problem, decisions, outcome)
    if problem.min_sinr:
        for limit, snr in (("uplink SINR", outcome.uplink_snr.min(axis=2)), ("download SINR", outcome.downlink_snr)):
            audit.at_least(limit, snr, problem.min_sinr, "", key="radio.min_sinr", **_each(problem))
    spent_j, uavs = outcome.spent_j.sum(axis=0), np.arange(problem.uavs)
    audit.at_most("energy", spent_j, problem.budget_j, "J", key="uavs.energy_budget", devices=uavs)
    return audit.verdict(outcome.latency_s, "s")


def _each(problem: Problem) -> dict[str, Any]:
    """Where each value of a (round, UAV) array belongs."""
    return {"rounds": np.arange(problem.rounds)[:, None], "devices": np.arange(problem.uavs)}


def _flight(audit: Audit, problem: Problem, decisions: Decisions) -> None:
    offset_m, step_m = decisions.positions_m[:, :, 0] - problem.homes_m, np.diff(decisions.positions_m, axis=2)
    astray_m = np.hypot(offset_m[..., 0], offset_m[..., 1])
    longest_m = np.hypot(step_m[..., 0], step_m[..., 1]).max(axis=2, initial=0)
    audit.at_most("distance from the start", astray_m, 0, "m", scale=1, **_each(problem))
    audit.at_most("flight in a slot", longest_m, problem.max_step_m, "m", key="uavs.max_speed", **_each(problem))


def _settings(audit: Audit, problem: Problem, decisions: Decisions) -> None:
    """Every power and clock is above zero, and at most its maximum."""
    uavs, base = _each(problem), {"rounds": np.arange(problem.rounds)[:, None]}
    for limit, value, most, unit, key, where in (
        ("sensing power", decisions.sensing_power_w, problem.max_sensing_power_w, "W", "uavs.max_sensing_power", uavs),
        ("CPU clock", decisions.cpu_hz, problem.max_cpu_hz, "Hz", "uavs.cpu", uavs),
        ("uplink power", decisions.uplink_power_w, problem.max_power_w, "W", "uavs.max_power", uavs),
        ("base power", decisions.base_power_w[:, None], problem.base.max_power_w, "W", "base.max_power", base),
        ("base CPU clock", decisions.base_cpu_hz[:, None], problem.base.cpu_hz, "Hz", "base.cpu", base),
    ):
        by_slot = np.atleast_3d(value)
        audit.at_most(limit, by_slot.max(axis=2), most, unit, key=key, **where)
        audit.at_least(limit, by_slot.min(axis=2), SMALLEST, unit, **where)


def _sensing(audit: Audit, problem: Problem, decisions: Decisions, outcome: Evaluation) -> None:
    round_and_target = decisions.target + problem.targets * np.arange(problem.rounds)[:, None]
    _, group, sizes = np.unique(round_and_target, return_inverse=True, return_counts=True)
    audit.at_most("UAVs on one target", sizes[group], 1, "", **_each(problem))
    least_bps = problem.radar.min_rate_bps
    audit.at_least("radar rate", outcome.radar_rate_bps, least_bps, "bit/s", key="radar.min_rate", **_each(problem))
