"""A mission-clock plan, as the report tells it."""

from fedflight._core import units
from fedflight._core.verdict import BINDING_SLACK
from fedflight._fleet import overview
from fedflight._fleet.mission_clock.evaluate import Evaluation
from fedflight._fleet.mission_clock.problem import Problem
from fedflight._plans.explanation import EnergyAccount, Explanation, Phase, Schedule, field_caveats


def explain(outcome: Evaluation) -> Explanation:
    problem = outcome.problem
    facts = {
        "mission time": units.format_quantity(outcome.duration_s, units.TIME),
        "of a battery used, at most": f"{(outcome.battery_j / problem.each('battery_j')).max():.0%}",
    }
    if approach := outcome.closest_approach():
        facts["closest approach"] = units.format_quantity(round(approach.distance_m, 1), units.LENGTH)
    return Explanation(
        title="Fleet mission",
        subtitle=overview.describe(problem),
        facts=facts,
        landmarks=overview.landmarks(problem),
        map_note="Each UAV senses over a target, may fly toward the base while it uploads, and ends at its home.",
        schedule=_schedule(problem, outcome),
        energy=EnergyAccount(
            problem.ids, outcome.energy_parts_j(), limit_j=problem.usable_battery_j, limit_name="usable battery"
        ),
        caveats=(
            "Paths are not planned to keep UAVs apart. The closest approach is measured in level flight only.",
            *field_caveats(fades=problem.radio.outage is not None, climbs=problem.scenario.mission.takeoff_and_landing),
        ),
    )


def _schedule(problem: Problem, outcome: Evaluation) -> Schedule:
    events, nearly = outcome.events, 1 - BINDING_SLACK
    is_last = events.base_start_s[:, None] - events.upload_end_s <= BINDING_SLACK * outcome.duration_s / problem.rounds
    is_drained = outcome.battery_j >= nearly * problem.usable_battery_j
    is_flat_out = outcome.fastest_mps >= nearly * problem.max_speed_mps
    phases = tuple(Phase(name, *span_s) for name, span_s in outcome.phases_s().items())
    return Schedule(problem.ids, phases, overview.holds_up(is_last, is_drained | is_flat_out))
