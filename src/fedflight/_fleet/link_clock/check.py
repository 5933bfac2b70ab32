"""Scores anyone's plan against every limit of the latency paper's Problem 1, and the radio's least SINR."""

import numpy as np

from fedflight._core.slack import TOLERANCE
from fedflight._core.verdict import Audit, Verdict
from fedflight._fleet.check import audit_settings, audit_targets, cells
from fedflight._fleet.link_clock.evaluate import Evaluation
from fedflight._fleet.link_clock.plan import Decisions
from fedflight._fleet.link_clock.problem import Problem


def check(outcome: Evaluation) -> Verdict:
    problem, decisions, audit = outcome.problem, outcome.decisions, Audit(outcome.problem.ids)
    _flight(audit, problem, decisions)
    audit_settings(audit, problem, decisions)
    # Power that is merely forgiven brings no further target into range.
    echo_snr = problem.radar_gain(decisions.target) * np.minimum(decisions.sensing_power_w, problem.max_sensing_power_w)
    audit_targets(audit, problem, decisions.target, problem.radar.rate_bps(echo_snr))
    if problem.min_sinr:
        for limit, snr in (("uplink SINR", outcome.uplink_snr.min(axis=2)), ("download SINR", outcome.downlink_snr)):
            audit.at_least(limit, snr, problem.min_sinr, "", key="radio.min_sinr", **cells(problem))
    spent_j, uavs = outcome.spent_j.sum(axis=0), np.arange(problem.uavs)
    audit.at_most("energy", spent_j, problem.budget_j, "J", key="uavs.energy_budget", devices=uavs)
    return audit.verdict(outcome.latency_s, "s")


def _flight(audit: Audit, problem: Problem, decisions: Decisions) -> None:
    offset_m, step_m = decisions.positions_m[:, :, 0] - problem.homes_m, np.diff(decisions.positions_m, axis=2)
    astray_m = np.hypot(offset_m[..., 0], offset_m[..., 1])
    longest_m = np.hypot(step_m[..., 0], step_m[..., 1]).max(axis=2, initial=0)
    audit.at_most("distance from the start", astray_m, 0, "m", slack=TOLERANCE, **cells(problem))
    audit.at_most("flight in a slot", longest_m, problem.max_step_m, "m", key="uavs.max_speed", **cells(problem))
