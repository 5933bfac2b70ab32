"""Scores anyone's plan against every limit of the mission clock and of the scenario's options."""

import numpy as np

from fedflight._core.arrays import Array
from fedflight._core.slack import HEIGHT_M, LENIENCE, PLACE_M, ROUNDING, TOLERANCE
from fedflight._core.verdict import Audit, Verdict
from fedflight._fleet.check import audit_settings, audit_targets, cells
from fedflight._fleet.mission_clock.evaluate import Evaluation
from fedflight._fleet.mission_clock.plan import Decisions
from fedflight._fleet.mission_clock.problem import Problem


def check(outcome: Evaluation) -> Verdict:
    problem, decisions, audit = outcome.problem, outcome.decisions, Audit(outcome.problem.ids)
    _ends(audit, problem, outcome)
    _flight(audit, problem, outcome)
    _heights(audit, problem, outcome)
    _sensing(audit, problem, decisions, outcome)
    audit_settings(audit, problem, decisions)
    _transfers(audit, problem, outcome)
    warnings = [*_separation(audit, problem, outcome), *_coverage(audit, problem, outcome)]
    return audit.verdict(outcome.duration_s, "s", warnings)


def _ends(audit: Audit, problem: Problem, outcome: Evaluation) -> None:
    paths, everyone = outcome.paths, np.arange(problem.uavs)
    for name, places_m in (("start", paths.start_m[paths.first]), ("end", paths.end_m[paths.last])):
        away_m = np.hypot.reduce(places_m - problem.stops_m(problem.home), axis=1)
        audit.at_most(f"distance from home at the {name}", away_m, 0, "m", devices=everyone, slack=PLACE_M)
    slack_s = TOLERANCE * outcome.duration_s
    for hold in (audit.at_least, audit.at_most):
        hold("start of the path", paths.start_s[paths.first], problem.takeoff_s, "s", devices=everyone, slack=slack_s)


def _flight(audit: Audit, problem: Problem, outcome: Evaluation) -> None:
    paths, uavs = outcome.paths, np.arange(problem.uavs)
    audit.at_most("airspeed", outcome.fastest_mps, problem.max_speed_mps, "m/s", key="uavs.max_speed", **cells(problem))
    # A UAV must beat the wind, not merely match it.
    audit.at_most("wind to hold against", problem.wind_speed_mps, problem.max_speed_mps / LENIENCE, "m/s", devices=uavs)
    audit.at_most("battery energy", outcome.battery_j, problem.usable_battery_j, "J", key="uavs.battery", devices=uavs)
    for name, strays_m in problem.scenario.airspace.trespass_m(paths.start_m[:, :2], paths.end_m[:, :2]).items():
        total_m = outcome.by_round(np.add, strays_m)
        audit.at_most(f"trespass on the {name}", total_m, 0, "m", **cells(problem), slack=TOLERANCE)


def _heights(audit: Audit, problem: Problem, outcome: Evaluation) -> None:
    if not (terrain := problem.scenario.terrain):
        return
    flights, where = [own.en_route for own in outcome.trajectories], cells(problem)
    own_and_pad = zip(flights, problem.homes_m, strict=True)
    least_m, most_m = np.hstack([terrain.ground(pad_m).heights_above_m(own.positions_m) for own, pad_m in own_and_pad])
    audit.at_most("legs over unknown ground", outcome.by_round(np.add, np.isnan(least_m) * 1.0), 0, "", **where)
    lowest_m = terrain.clearance_m - outcome.by_round(np.fmax, terrain.clearance_m - least_m)
    audit.at_least("height above the ground", lowest_m, terrain.clearance_m, "m", **where, slack=HEIGHT_M)
    highest_m = outcome.by_round(np.fmax, most_m)
    audit.at_most("height above the ground", highest_m, problem.ceiling_m, "m", **where, slack=HEIGHT_M)
    rate_mps = np.concatenate([own.steps_m[:, 2] / np.maximum(own.durations_s, 1e-30) for own in flights])
    for name, sign, top_mps in (("climb", 1, problem.climb_mps), ("descent", -1, problem.descent_mps)):
        audit.at_most(f"rate of {name}", outcome.by_round(np.maximum, sign * rate_mps), top_mps, "m/s", **where)


def _sensing(audit: Audit, problem: Problem, decisions: Decisions, outcome: Evaluation) -> None:
    audit_targets(audit, problem, decisions.target, problem.radar_rate_bps(decisions.sensing_power_w))
    paths, events = outcome.paths, outcome.events
    away_m = _distance_while_sensing_m(problem, decisions, outcome)
    audit.at_most("distance from the target", away_m, 0, "m", **cells(problem), slack=PLACE_M)
    # Shuttling within the tolerance would draw less than a hover.
    flown_m = _while_sensing(outcome, np.linalg.norm(paths.end_m - paths.start_m, axis=1))
    audit.at_most("flight while sensing", flown_m, 0, "m", **cells(problem), slack=2 * PLACE_M)
    moving_s = _while_sensing(outcome, paths.duration_s * paths.velocity_mps.any(axis=1)) * problem.has_autopilot
    audit.at_most("sensing outside a hold", moving_s, 0, "s", **cells(problem), slack=TOLERANCE)
    ready_s = np.vstack([problem.takeoff_s, events.download_end_s[:-1]])
    # A share of the round before, and not of the clock, so that what is forgiven cannot add up over the rounds.
    slack_s = TOLERANCE * np.abs(np.diff(ready_s, axis=0, prepend=0)) + ROUNDING * outcome.duration_s
    audit.at_least("start of sensing", events.sensing_start_s, ready_s, "s", **cells(problem), slack=slack_s)


def _transfers(audit: Audit, problem: Problem, outcome: Evaluation) -> None:
    events = outcome.events
    audit.at_least("bits uploaded", events.uploaded_bits, problem.upload_bits, "bit", **cells(problem))
    audit.at_least("bits downloaded", events.downloaded_bits, problem.download_bits, "bit", **cells(problem))


def _separation(audit: Audit, problem: Problem, outcome: Evaluation) -> list[str]:
    """A limit under a real autopilot, and otherwise a warning."""
    separation_m = problem.scenario.airspace.separation_m
    if not separation_m or not (approach := outcome.closest_approach):
        return []
    (first, second), apart_m, (x, y, height_m) = approach.uavs, approach.distance_m, approach.position_m
    height_m -= problem.pad_elevation_m[first]
    if problem.separation_m:
        limit = f"separation from {problem.ids[second]}"
        audit.at_least(limit, apart_m, separation_m, "m", key="airspace.separation", devices=first)
    if problem.separation_m or apart_m >= separation_m * (1 - TOLERANCE):
        return []
    return [
        f"The paths of {problem.ids[first]} and {problem.ids[second]} come within {apart_m:.1f} m, at x = {x:.0f} m, "
        f"y = {y:.0f} m and {height_m:.0f} m up, and airspace.separation is {separation_m:g} m. Give each UAV a pad "
        'and an altitude of its own, and set uavs.autopilot = "ardupilot" or "px4" to have them planned apart.'
    ]


def _coverage(audit: Audit, problem: Problem, outcome: Evaluation) -> list[str]:
    """A limit with `cover_targets`, and otherwise a warning."""
    unsensed = outcome.unsensed_targets
    if problem.covers_targets:
        audit.at_most("targets never sensed", unsensed, 0, "")
    if problem.covers_targets or not unsensed:
        return []
    return [
        f"{unsensed} of the {problem.targets} targets {'is' if unsensed == 1 else 'are'} never sensed. "
        "Set mission.cover_targets = true to sense each at least once."
    ]


def _while_sensing(outcome: Evaluation, of_pieces: Array) -> Array:
    """(round, UAV): how much of a quantity, which each piece gains steadily, is gained while the UAV senses."""
    paths, events = outcome.paths, outcome.events

    def gained(time_s: Array) -> Array:
        piece = paths.piece_at(np.arange(time_s.shape[1]), time_s)
        left = np.clip((paths.end_s[piece] - time_s) / np.maximum(paths.duration_s[piece], 1e-30), 0, 1)
        return np.cumsum(of_pieces)[piece] - left * of_pieces[piece]

    return gained(events.sensing_end_s) - gained(events.sensing_start_s)


def _distance_while_sensing_m(problem: Problem, decisions: Decisions, outcome: Evaluation) -> Array:
    """(round, UAV): the farthest that the UAV is from its target. That is at an end of the sensing, or at a corner."""
    paths, events, uavs = outcome.paths, outcome.events, np.arange(problem.uavs)
    targets_m = problem.stops_m(decisions.target)
    piece, last = paths.piece_at(uavs, events.sensing_start_s), paths.piece_at(uavs, events.sensing_end_s)
    away_m = np.linalg.norm(paths.position_m(piece, events.sensing_start_s) - targets_m, axis=-1)
    for later in range(np.max(last - piece) + 1):
        reached_m = paths.position_m(np.minimum(piece + later, last), events.sensing_end_s)
        away_m = np.maximum(away_m, np.linalg.norm(reached_m - targets_m, axis=-1))
    return away_m
