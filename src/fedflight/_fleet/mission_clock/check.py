"""Scores anyone's plan against every limit of the mission clock and of the scenario's options."""

import numpy as np

from fedflight._core.arrays import Array
from fedflight._core.verdict import Audit, Verdict
from fedflight._fleet.check import audit_settings, audit_targets, cells
from fedflight._fleet.mission_clock.evaluate import Evaluation, evaluate
from fedflight._fleet.mission_clock.plan import Decisions
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._fleet.mission_clock.separation import shares_home

# With the audit's tolerance of one in a million, a UAV may be a millimetre from where it should be.
_PLACE_SCALE_M = 1e3


def check(problem: Problem, decisions: Decisions) -> Verdict:
    outcome, audit = evaluate(problem, decisions), Audit(problem.ids)
    _ends(audit, problem, outcome)
    _flight(audit, problem, outcome)
    _sensing(audit, problem, decisions, outcome)
    audit_settings(audit, problem, decisions)
    _transfers(audit, problem, outcome)
    return audit.verdict(outcome.duration_s, "s", _separation_warnings(problem, outcome))


def _ends(audit: Audit, problem: Problem, outcome: Evaluation) -> None:
    paths, everyone = outcome.paths, np.arange(problem.uavs)
    for name, places_m in (("start", paths.start_m[paths.first]), ("end", paths.end_m[paths.last])):
        away_m = np.hypot(*(places_m - problem.homes_m).T)
        audit.at_most(f"distance from home at the {name}", away_m, 0, "m", devices=everyone, scale=_PLACE_SCALE_M)
    for hold in (audit.at_least, audit.at_most):
        hold("start of the path", paths.start_s[paths.first], problem.takeoff_s, "s", devices=everyone, scale=100)


def _flight(audit: Audit, problem: Problem, outcome: Evaluation) -> None:
    paths, uavs = outcome.paths, np.arange(problem.uavs)
    audit.at_most("airspeed", outcome.fastest_mps, problem.max_speed_mps, "m/s", key="uavs.max_speed", **cells(problem))
    audit.at_most("battery energy", outcome.battery_j, problem.usable_battery_j, "J", key="uavs.battery", devices=uavs)
    if problem.scenario.airspace.is_open:
        return
    from fedflight._physics.clearance import trespass_m  # Shapely is slow to import.

    for name, strays_m in trespass_m(problem.scenario.airspace, paths.start_m, paths.end_m).items():
        total_m = outcome.by_round(np.add, strays_m)
        audit.at_most(f"trespass on the {name}", total_m, 0, "m", **cells(problem), scale=1)


def _sensing(audit: Audit, problem: Problem, decisions: Decisions, outcome: Evaluation) -> None:
    audit_targets(audit, problem, decisions.target, problem.radar_rate_bps(decisions.sensing_power_w))
    events = outcome.events
    away_m = _distance_while_sensing_m(problem, decisions, outcome)
    audit.at_most("distance from the target", away_m, 0, "m", **cells(problem), scale=_PLACE_SCALE_M)
    ready_s = np.vstack([problem.takeoff_s, events.download_end_s[:-1]])
    audit.at_least("start of sensing", events.sensing_start_s, ready_s, "s", **cells(problem))


def _transfers(audit: Audit, problem: Problem, outcome: Evaluation) -> None:
    events = outcome.events
    audit.at_least("bits uploaded", events.uploaded_bits, problem.upload_bits, "bit", **cells(problem))
    audit.at_least("bits downloaded", events.downloaded_bits, problem.download_bits, "bit", **cells(problem))


def _separation_warnings(problem: Problem, outcome: Evaluation) -> list[str]:
    separation_m, warnings = problem.scenario.airspace.separation_m, []
    if separation_m == 0:
        return []
    if sharing := int(shares_home(problem).any(axis=1).sum()):
        warnings.append(
            f"{sharing} UAVs start and end within airspace.separation = {separation_m:g} m of another. Their ways out "
            "and back are left out of the closest approach. Give each a home or an altitude of its own."
        )
    if (approach := outcome.closest_approach()) and (pairs := approach.pairs_too_near):
        warnings.append(
            f"{pairs} pair{'s' * (pairs > 1)} of UAVs come{'s' * (pairs == 1)} nearer than airspace.separation = "
            f"{separation_m:g} m. The closest are {' and '.join(approach.uavs)}, {approach.distance_m:.1f} m apart at "
            f"{approach.time_s:.1f} s. Altitudes that differ by the separation keep them apart."
        )
    return warnings


def _distance_while_sensing_m(problem: Problem, decisions: Decisions, outcome: Evaluation) -> Array:
    """(round, UAV): the farthest that the UAV is from its target. That is at an end of the sensing, or at a corner."""
    paths, events, uavs = outcome.paths, outcome.events, np.arange(problem.uavs)
    targets_m = problem.targets_m[decisions.target]
    piece, last = paths.piece_at(uavs, events.sensing_start_s), paths.piece_at(uavs, events.sensing_end_s)
    away_m = np.linalg.norm(paths.position_m(piece, events.sensing_start_s) - targets_m, axis=-1)
    for later in range(np.max(last - piece) + 1):
        reached_m = paths.position_m(np.minimum(piece + later, last), events.sensing_end_s)
        away_m = np.maximum(away_m, np.linalg.norm(reached_m - targets_m, axis=-1))
    return away_m
